//! Notes of how far another log was last read, so that the next look costs only what is new. They can be deleted.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::peer::Peer;
use crate::{
    disk::Access,
    error::{ConsistencyError, Error, Result},
    log::{
        FolderReader,
        config::{read_note, to_json},
        layout::SEEN,
    },
    merkle::{hash::Hash, size::TreeSize},
    verify::{Checkpoint, VerifiedCheckpoint},
};

/// What a look at another log found, with the state of both logs at that time.
#[derive(Serialize, Deserialize)]
pub(super) struct LastLook<T> {
    pub size: TreeSize,
    root: Hash,
    checkpoint: String,
    pub found: T,
}

impl<T: Serialize + DeserializeOwned> LastLook<T> {
    /// Reads the note with this name, unless it is missing or this log no longer has the nodes that it had then.
    pub fn read(reader: &FolderReader, name: &str) -> Result<Option<(Self, Checkpoint)>> {
        let folder = &reader.folder;
        let Some(look) = read_note::<Self>(&folder.files, &folder.path(SEEN).join(name))? else {
            return Ok(None);
        };
        let is_own = look.size <= reader.size() && reader.root(look.size)? == look.root;
        Ok(look.checkpoint.parse().ok().filter(|_| is_own).map(|checkpoint| (look, checkpoint)))
    }

    /// Notes what was found in the other log's `checkpoint`, against this log's first `size` nodes. A folder that may not be
    /// written gets no note.
    pub fn write(
        reader: &FolderReader,
        name: &str,
        size: TreeSize,
        checkpoint: &Checkpoint,
        found: T,
    ) -> Result<()> {
        let look = Self { size, root: reader.root(size)?, checkpoint: checkpoint.to_string(), found };
        let json = to_json(&look)?;
        let files = &reader.folder.files;
        let dir = reader.folder.path(SEEN);
        // Two commands may write it at once, and a mixture of both could still parse.
        let write = || {
            files.create_dir(&dir)?;
            let _lock = files.open(&dir.join("lock"), Access::Create)?.lock()?;
            files.replace(&dir.join(name), &json)
        };
        let _ = write();
        Ok(())
    }
}

/// Checks that a peer's checkpoint extends one that it showed earlier.
pub(super) fn check_grew(peer: &Peer, now: &VerifiedCheckpoint, before: &Checkpoint) -> Result<()> {
    if before.size() > now.size() {
        let place = peer.place().into();
        return Err(Error::from(ConsistencyError::RolledBack {
            place,
            size: now.size(),
            seen: before.size(),
        }));
    }
    peer.check_extends(now, before)
}
