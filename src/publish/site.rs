//! Writing a log's tiles and checkpoint where a static host serves them.

use std::{
    io,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use serde::Serialize;

use super::tiles::encode_tile;
use crate::{
    archive::url::normalise,
    disk::{error::DiskError, is_within},
    error::{ArchiveError, ConsistencyError, Error, Result},
    log::{FolderReader, Progress},
    merkle::{size::TreeSize, tiles::Tile},
    object_store::{connect::open_site, site::Site},
    verify::Checkpoint,
    witness,
};

/// The number of tiles written concurrently. Each waits on a round trip or a sync, so the number of cores is
/// irrelevant.
const AT_ONCE: usize = 16;

/// The result of publishing a log: where it was published, the checkpoint's size, and the number of tiles written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// The URL or absolute path that the log was published to.
    pub url: String,
    /// The tree size of the checkpoint that is now published.
    pub size: TreeSize,
    /// The number of tiles and bundles of ids that were written.
    pub tiles: u64,
}

/// Publishes the latest checkpoint to a folder or to `s3://BUCKET/PREFIX`, after the tiles that it needs. A published
/// checkpoint is replaced only by one that extends it, even if another writer is at work.
///
/// It fails if `url` is invalid, cannot be written, overlaps the log's folder or holds another log's files, or if the
/// log does not extend the checkpoint that is published there.
pub fn write(reader: &FolderReader, url: &str, progress: Progress<'_>) -> Result<Published> {
    let url = normalise(url)?;
    if is_within(url.as_ref(), &reader.folder.dir) || is_within(&reader.folder.dir, url.as_ref()) {
        return Err(ArchiveError::OverlapsLog(url).into());
    }
    let site = open_site(&url).map_err(DiskError::at("reach", url.as_ref()))?;
    let place = Place { site: &*site, url: &url, is_resuming: AtomicBool::new(false) };
    let written = AtomicU64::new(0);
    loop {
        let there = place.site.get("checkpoint").map_err(place.failed("read", "checkpoint"))?;
        let old = there
            .as_ref()
            .map(|(text, _)| check_published(reader, text, &url))
            .transpose()?
            .unwrap_or_default();
        let new = witness::with_cosignatures(reader, reader.latest_epoch().checkpoint)?;
        let between = partial_tiles_between(reader, old, new.size())?;
        let total = (Tile::added(old, new.size()).count() + between.len()) as u64;
        let tiles = Mutex::new(Tile::added(old, new.size()).chain(between));
        let done = AtomicU64::new(0);
        let work = || {
            std::iter::from_fn(|| tiles.lock().ok()?.next()).try_for_each(|tile| {
                let is_new = place.add(tile, encode_tile(reader, tile)?)?;
                written.fetch_add(is_new.into(), Relaxed);
                progress(done.fetch_add(1, Relaxed), total);
                Ok::<_, Error>(())
            })
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;

        place.check_refuses_overwrites(old, new.size(), reader)?;
        let replacing = there.as_ref().map(|(_, version)| &**version);
        if place
            .site
            .put("checkpoint", new.to_string().into(), replacing)
            .map_err(place.failed("write", "checkpoint"))?
        {
            place.remove_superseded(old, new.size())?;
            return Ok(Published { size: new.size(), tiles: written.into_inner(), url });
        }
        // Another writer came first, unless the store does not compare versions as it should.
        if place.site.get("checkpoint").map_err(place.failed("read", "checkpoint"))? == there {
            return Err(place.failed("write", "checkpoint")(io::Error::other(
                "the store refused a conditional write",
            ))
            .into());
        }
    }
}

/// Returns the partial tiles of the epochs between two sizes. A client that has the checkpoint of such an epoch needs them
/// until their full tile exists.
fn partial_tiles_between(reader: &FolderReader, old: TreeSize, new: TreeSize) -> Result<Vec<Tile>> {
    reader.with_view(|view| {
        let mut tiles = Vec::new();
        for (tile, sizes) in
            Tile::added(old, new).flat_map(Tile::narrower).filter(|(tile, _)| !tile.is_within(old))
        {
            if view.epochs().stamp_within(sizes.end - 1)?.size >= sizes.start {
                tiles.push(tile);
            }
        }
        Ok(tiles)
    })
}

/// Returns the size of a published checkpoint. It fails unless this log extends that checkpoint.
fn check_published(reader: &FolderReader, text: &[u8], url: &str) -> Result<TreeSize> {
    let published = String::from_utf8_lossy(text)
        .parse::<Checkpoint>()
        .map_err(|_| Error::Archive(ArchiveError::OtherArchive(url.into())))?;
    match reader.check_own(&published) {
        Err(Error::Verify(_)) => Err(ArchiveError::OtherArchive(url.into()).into()),
        Err(Error::Consistency(ConsistencyError::CutShort { signed, size })) => {
            Err(ConsistencyError::RolledBack {
                place: reader.folder.dir.display().to_string(),
                size,
                seen: signed,
            }
            .into())
        }
        checked => checked.map(|()| published.size()),
    }
}

struct Place<'a> {
    site: &'a dyn Site,
    url: &'a str,
    /// Whether the last tile was there already, from an attempt that failed. The next is then looked for before it is sent.
    is_resuming: AtomicBool,
}

impl Place<'_> {
    fn failed(&self, action: &'static str, path: &str) -> impl FnOnce(io::Error) -> DiskError {
        let path = format!("{}/{path}", self.url);
        move |cause| DiskError::at(action, path.as_ref())(cause)
    }

    /// Writes a tile, and returns whether it is new. A tile is never replaced, so one that an earlier attempt left must have the same contents.
    fn add(&self, tile: Tile, contents: Vec<u8>) -> Result<bool> {
        let path = &tile.to_string();
        // A writer that is further on may remove a partial tile's folder at any moment.
        let is_superseded =
            || path.split_once(".p/").is_some_and(|(full, _)| matches!(self.site.get(full), Ok(Some(_))));
        self.add_at(path, contents).or_else(|error| if is_superseded() { Ok(false) } else { Err(error) })
    }

    fn add_at(&self, path: &str, contents: Vec<u8>) -> Result<bool> {
        let looked = self.is_resuming.load(Relaxed).then(|| self.site.get_durable(path));
        let mut found = looked.transpose().map_err(self.failed("read", path))?.flatten();
        let is_new = found.is_none()
            && self.site.put(path, contents.clone(), None).map_err(self.failed("write", path))?;
        self.is_resuming.store(!is_new, Relaxed);
        if !is_new && found.is_none() {
            found = self.site.get(path).map_err(self.failed("read", path))?.map(|(found, _)| found);
        }
        if is_new || found == Some(contents) {
            Ok(is_new)
        } else {
            Err(ArchiveError::OtherArchive(format!("{}/{path}", self.url)).into())
        }
    }

    /// Fails if the store lets a tile be written twice, since a stale writer could then replace the checkpoint. It is tried
    /// on the first publication only.
    fn check_refuses_overwrites(&self, old: TreeSize, new: TreeSize, reader: &FolderReader) -> Result<()> {
        let Some(tile) = Tile::added(old, new).next().filter(|_| old.0 == 0) else { return Ok(()) };
        let path = &tile.to_string();
        let write_again = || {
            Ok::<_, Error>(
                self.site.put(path, encode_tile(reader, tile)?, None).map_err(self.failed("write", path))?,
            )
        };
        // Another writer may have removed a partial tile, so one success shows nothing.
        if write_again()? && write_again()? {
            return Err(ArchiveError::Overwrites(self.url.into()).into());
        }
        Ok(())
    }

    /// Removes the partial tiles whose full tile has just been published. They must stay until then.
    fn remove_superseded(&self, old: TreeSize, new: TreeSize) -> Result<()> {
        Tile::added(old, new).filter(|tile| tile.is_full() && tile.start() < old).try_for_each(|tile| {
            let partial = format!("{tile}.p");
            Ok(self.site.remove_folder(&partial).map_err(self.failed("remove", &partial))?)
        })
    }
}
