//! A log's checkpoint and tiles, as c2sp.org/tlog-tiles names them.

use crate::{
    error::Result,
    log::{FolderReader, read::prove::reached},
    merkle::tiles::Tile,
    witness,
};

/// Returns the file that c2sp.org/tlog-tiles puts at a path, such as `checkpoint` or `tile/0/000`, or `None` if the log
/// has no such file. These files hold only hashes, and cover only sealed nodes.
///
/// It fails if the log's hashes, settings or cosignatures cannot be read.
pub fn read(reader: &FolderReader, path: &str) -> Result<Option<Vec<u8>>> {
    let latest = reader.latest_epoch().checkpoint;
    if path == "checkpoint" {
        return Ok(Some(witness::with_cosignatures(reader, latest)?.to_string().into()));
    }
    let tile = Tile::from_path(path).filter(|tile| tile.is_within(latest.size()));
    tile.map(|tile| encode_tile(reader, tile)).transpose()
}

pub(crate) fn encode_tile(reader: &FolderReader, tile: Tile) -> Result<Vec<u8>> {
    reader.with_view(|view| {
        reached(view, tile.end())?;
        tile.encode(|index| view.id(index).map(|id| id.0), view)
    })
}
