//! Removing the bytes that erasure records cover.

use super::{
    closed::{Closed, ClosedSegments},
    select::Select,
};
use crate::{
    disk::{absent_as_none, interface::Access},
    error::{Result, top::unless_damaged},
    log::{
        epoch::extent::Extent,
        layout::{SEGMENTS, SET_ASIDE},
        lock::WriteLock,
    },
    node::erasure::ErasureSet,
    segment::{SegmentName, Tier, cold::Cold},
};

/// A test of whether some bytes may contain a text that is to be erased.
pub(crate) type HasText<'a> = &'a dyn Fn(&[u8]) -> bool;

/// A closed segment with nodes that some erasure record covers.
pub(crate) struct Touched {
    pub segment: Closed,
    /// Whether the segment's file may still hold payloads that should be erased.
    pub is_stale: bool,
}

impl ClosedSegments {
    /// Returns whether a sealed erasure record has yet to be carried out in a cold file.
    pub fn is_stale(&self, cold: &Cold) -> Result<bool> {
        let sealed = self.reader()?.latest_epoch().checkpoint.size();
        let due = self.reader()?.with_view(|view| view.erasures_due(cold))?;
        Ok(due.iter().any(|record| record.index.0 < sealed.0))
    }

    /// Returns the closed segments that have a node in `only` or, if that is `None`, a node that any erasure record
    /// covers.
    pub fn touched(&self, only: Option<&ErasureSet>) -> Result<Vec<Touched>> {
        let reader = self.reader()?;
        let mut touched = Vec::new();
        for segment in self.select(Select::Closed)? {
            let Closed { nodes, listed } = segment.clone();
            let is_touched = match only {
                Some(only) => only.touches(&nodes),
                None => reader.erasures()?.touch(&nodes),
            };
            if is_touched {
                let is_stale = match listed.has(Tier::Hot) {
                    // A record in the same segment as its nodes describes copied nodes that arrived already erased.
                    true => !reader.with_view(|view| view.erasure_records(&nodes, nodes.end))?.is_empty(),
                    // A damaged segment counts as stale, so that rewriting it reports the damage.
                    false => unless_damaged(self.open_cold(&nodes).and_then(|cold| self.is_stale(&cold)))?
                        .unwrap_or(true),
                };
                touched.push(Touched { segment, is_stale });
            }
        }
        Ok(touched)
    }

    /// Deletes the files that merges replaced, and the temporary files and set-aside damaged copies of these segments, which could still hold erased
    /// payloads. Returns how many set-aside files were deleted. If any of the segments still needs rewriting, every
    /// set-aside file is deleted, since an interrupted commit was most likely sent again.
    pub fn remove_leftovers(&self, touched: &[Touched]) -> Result<u64> {
        let files = &self.folder.files;
        let any_is_stale = touched.iter().any(|one| one.is_stale);
        self.folder.remove_replaced(self.segments())?;
        let mut removed = 0;
        let is_of_touched = |name: &str| {
            SegmentName::starting(name).map(SegmentName::known_nodes).is_some_and(|nodes| {
                let next = touched.get(touched.partition_point(|one| one.segment.nodes.end <= nodes.start));
                next.is_some_and(|one| one.segment.nodes.start < nodes.end)
            })
        };
        for part in [SET_ASIDE, SEGMENTS].into_iter().filter(|_| !touched.is_empty()) {
            let dir = self.folder.path(part);
            let Some(names) = absent_as_none(files.list(&dir))? else { continue };
            let goes = |name: &&String| match part {
                SET_ASIDE => any_is_stale || is_of_touched(name),
                _ => name.ends_with(".tmp") && is_of_touched(name),
            };
            for name in names.iter().filter(goes) {
                files.remove(&dir.join(name))?;
                removed += u64::from(part == SET_ASIDE);
            }
            self.settle(part)?;
        }
        Ok(removed)
    }

    /// Deletes every file in the `set-aside` folder that may contain the text to erase, and returns how many were
    /// deleted. The text of an interrupted commit may be in such a file without being in any node.
    pub fn remove_set_aside(&self, has_text: HasText<'_>) -> Result<u64> {
        let files = &self.folder.files;
        let dir = self.folder.path(SET_ASIDE);
        let mut removed = 0;
        for name in absent_as_none(files.list(&dir))?.unwrap_or_default() {
            let bytes = files.open(&dir.join(&name), Access::Read)?.read_all()?;
            if self.folder.secrecy.is_encrypted() || name.contains(".cold") || has_text(&bytes) {
                files.remove(&dir.join(name))?;
                removed += 1;
            }
        }
        // `remove_leftovers` syncs this folder only if some node is erased.
        if removed > 0 { self.settle(SET_ASIDE).map(|()| removed) } else { Ok(0) }
    }

    /// Syncs a subfolder to make removals durable, including those of a process that was killed before it synced.
    fn settle(&self, part: &str) -> Result<()> {
        Ok(absent_as_none(self.folder.files.sync_dir(&self.folder.path(part))).map(drop)?)
    }

    /// Resumes any interrupted erasure, by rewriting the local segments that still hold erased payloads. If no archive
    /// can hold other copies, that finishes the erasure.
    pub fn resume_erasing(&mut self) -> Result<()> {
        if self.folder.erasing()?.is_empty() {
            return Ok(());
        }
        let begun = self.begun()?;
        let touched = self.touched(None)?;
        self.remove_leftovers(&touched)?;
        for one in touched.iter().filter(|one| one.is_stale && !one.segment.is_evicted()) {
            self.rewrite(std::slice::from_ref(&one.segment))?;
        }
        let has_archive = self.folder.current_config()?.archive.is_some();
        if touched.iter().all(|one| !has_archive && !one.segment.is_evicted()) {
            self.end_erasing(&begun)?;
        }
        self.refresh()
    }

    /// Lists the markers of the erasures that may be unfinished, and then refreshes this handle. Returns the markers
    /// with the log's size.
    pub fn begun(&mut self) -> Result<Begun> {
        let folder = self.folder.clone();
        let markers = self.folder.erasing()?;
        let reach = match folder.config.replica {
            Some(_) => 0,
            // No reader sees a killed writer's last commit until another writer has recovered the log.
            None => {
                WriteLock::open(&folder.files, &folder.dir)?
                    .take()
                    .and_then(|_held| Extent::for_writing(&folder))?
                    .end
                    .size
            }
        };
        self.refresh().map(|()| Begun { markers, reach })
    }

    /// Marks the `begun` erasures as finished by removing their marker files. It does nothing if some of their records
    /// may not be sealed in this folder yet.
    pub fn end_erasing(&self, begun: &Begun) -> Result<()> {
        // A hot file that came back after a power cut would go unnoticed.
        self.settle(SEGMENTS)?;
        let reader = self.reader()?;
        let sealed = reader.latest_epoch().checkpoint.size().0;
        if reader.size().0 < begun.reach
            || reader.head(&self.folder.erasure_run())?.is_some_and(|newest| newest.0 >= sealed)
        {
            return Ok(());
        }
        begun
            .markers
            .iter()
            .filter(|&&size| size <= sealed)
            .try_for_each(|&size| self.folder.end_erasing(size))
    }
}

/// The markers of the erasures that may be unfinished, and the log's size when the markers were listed.
pub(crate) struct Begun {
    markers: Vec<u64>,
    /// The number of nodes that the log's files held when the markers were listed, or 0 in a replica.
    reach: u64,
}
