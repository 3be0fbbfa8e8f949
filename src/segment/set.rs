//! A log's segments, each opened in whatever tier it has reached.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::{
    cipher::Secrecy,
    cold::{Cold, FrameCache, segment::Segment},
    damage::{Affected, Damage},
    error::{Error, Result},
    frame::{Depth, Frame},
    hot::Hot,
    listing::{Found, Listed, Tier},
    log_id::LogId,
    name::SegmentName,
    position::Position,
    remote::Connect,
};
use crate::disk::{File, Files, absent_as_none, interface::Access};

const MAX_OPEN: usize = 16;
/// How often the folder is listed again for a segment whose files keep being replaced.
const MAX_LISTINGS: usize = 8;
const MAX_LOOKUPS_SPARED: usize = 16;

/// A log's segments. Their folder is listed only when that is needed, so appending costs the same however many there are.
pub(crate) struct Segments {
    files: Files,
    dir: PathBuf,
    log: LogId,
    secrecy: Secrecy,
    archive: Connect,
    found: Arc<OnceLock<Found>>,
    lookups_spared: AtomicUsize,
    cache: Mutex<Cache>,
    cold_frames: Arc<FrameCache>,
}

/// An open file of segments, of which nothing is read yet.
pub(crate) struct SegmentFile {
    pub name: SegmentName,
    pub tier: Tier,
    pub file: File,
}

#[derive(Default)]
struct Cache {
    open: HashMap<u64, Segment>,
    /// The frame last looked up, and how much of it was checked. Lookups tend to be neighbours.
    frame: Option<(Frame, Depth)>,
}

impl Segments {
    pub fn new(files: &Files, dir: PathBuf, log: LogId, secrecy: Secrecy, archive: Connect) -> Self {
        let (found, lookups_spared, cache, cold_frames) = Default::default();
        Self { files: files.clone(), dir, log, secrecy, archive, found, lookups_spared, cache, cold_frames }
    }

    /// Returns the same segments with empty caches, for a scan that should neither fill nor contend for the shared
    /// caches.
    pub fn with_own_cache(&self) -> Self {
        let Self { files, dir, log, secrecy, archive, found, .. } = self;
        Self { found: found.clone(), ..Self::new(files, dir.clone(), *log, secrecy.clone(), archive.clone()) }
    }

    fn found(&self) -> Result<&Found> {
        match self.found.get() {
            Some(found) => Ok(found),
            None => Found::in_folder(&self.files, &self.dir).map(|found| self.found.get_or_init(|| found)),
        }
    }

    /// Returns whether a lookup should find its segment in another way, since so few have needed the listing yet.
    pub fn is_worth_sparing_listing(&self) -> bool {
        self.found.get().is_none() && self.lookups_spared.fetch_add(1, Relaxed) < MAX_LOOKUPS_SPARED
    }

    /// Returns the segments in ascending order, as they were at the first call. It fails if the folder exists but cannot
    /// be listed.
    pub fn listed(&self) -> Result<&[Listed]> {
        Ok(&self.found()?.current)
    }

    /// Returns the segments that a merged file has replaced, and that have yet to be deleted. It fails if the folder
    /// cannot be listed.
    pub fn replaced(&self) -> Result<&[Listed]> {
        Ok(&self.found()?.replaced)
    }

    /// Returns the listed segment that should hold node `index`. It fails if the folder cannot be listed.
    pub fn holder(&self, index: u64) -> Result<Option<Listed>> {
        Ok(self.found()?.holder(index))
    }

    /// Returns the first index of the file that should hold node `index`. It fails if the folder cannot be listed.
    pub fn segment_of(&self, index: u64) -> Result<u64> {
        Ok(self.holder(index)?.map_or(0, |listed| listed.first()))
    }

    /// Returns the path of the file of the segment whose first node is `first`, for a message.
    pub fn path(&self, first: u64) -> PathBuf {
        match self.found().ok().and_then(|found| found.with_segment(first)) {
            Some(listed) => listed.tier().path(&self.dir, listed.name),
            None => Tier::Hot.path(&self.dir, first),
        }
    }

    /// Opens the file that holds the segment whose first node is `first`. A new file appears before those that it
    /// replaces are removed, so neither a change of tier nor a merge can hide a segment. It fails if the file is missing or
    /// cannot be opened.
    pub fn file(&self, first: u64) -> Result<SegmentFile> {
        let listed = self.found.get().and_then(|found| found.with_segment(first));
        let mut file = match listed {
            Some(listed) => self.open_first(listed.name, &[listed.tier()])?,
            None => self.open_first(first.into(), &[Tier::Cold, Tier::Evicted, Tier::Hot])?,
        };
        if file.is_none() && self.found.get().is_none() && self.found()?.with_segment(first).is_some() {
            return self.file(first);
        }
        for _ in 0..MAX_LISTINGS {
            if file.is_some() {
                break;
            }
            let Some(listed) = Found::in_folder(&self.files, &self.dir)?.with_segment(first) else { break };
            file = self.open_first(listed.name, &[listed.tier(), Tier::Evicted])?;
        }
        file.ok_or_else(|| self.missing(first))
    }

    /// Opens the first of a segment's files in these tiers that exists.
    fn open_first(&self, name: SegmentName, tiers: &[Tier]) -> Result<Option<SegmentFile>> {
        for &tier in tiers {
            if let Some(file) = absent_as_none(self.files.open(&tier.path(&self.dir, name), Access::Read))? {
                return Ok(Some(SegmentFile { name, tier, file }));
            }
        }
        Ok(None)
    }

    fn missing(&self, first: u64) -> Error {
        Damage::new(&self.path(first), 0, Affected::From(first), "the file is missing").into()
    }

    /// Opens the segment whose first node is `first`, or the merged file that holds it. It fails if the file is missing or
    /// unreadable, or if a cold file's header or directory is invalid.
    pub fn open(&self, first: u64) -> Result<Segment> {
        // A file that was opened before the folder was listed may have been merged into the listed one.
        let listed_end = self.found.get().and_then(|found| found.with_segment(first)?.name.end);
        let is_as_listed = |segment: &&Segment| match segment {
            Segment::Cold(cold) => cold.name().end >= listed_end,
            Segment::Hot(_) => listed_end.is_none(),
        };
        if let Some(segment) = self.cache().open.get(&first).filter(is_as_listed) {
            return Ok(segment.clone());
        }
        let SegmentFile { name, tier, file } = self.file(first)?;
        let segment = if tier == Tier::Hot {
            Segment::Hot(Hot::open(file, self.log, &self.secrecy, first)?)
        } else {
            let archive = (tier == Tier::Evicted).then(|| self.archive.clone());
            let place = Some((self.log, name.first));
            let cold = Cold::open(file, place, &self.secrecy, archive, self.cold_frames.clone())?;
            if cold.name() != name {
                return Err(cold.damage("it does not end where its name says").into());
            }
            Segment::Cold(cold)
        };
        let open = &mut self.cache().open;
        if open.len() >= MAX_OPEN {
            open.clear();
        }
        open.insert(first, segment.clone());
        Ok(segment)
    }

    /// Opens the active segment, which according to the listing starts at `first`. It fails if that segment cannot be
    /// opened or is not hot.
    pub fn open_active(&self, first: u64) -> Result<Hot> {
        match self.open(first)? {
            Segment::Hot(hot) => Ok(hot),
            Segment::Cold(cold) => Err(self.missing(cold.nodes().end)),
        }
    }

    /// Opens a closed segment's hot file, even if the segment also has a cold file. It fails if the hot file cannot be
    /// opened or read.
    pub fn open_original(&self, first: u64) -> Result<Hot> {
        Hot::open(
            self.files.open(&Tier::Hot.path(&self.dir, first), Access::Read)?,
            self.log,
            &self.secrecy,
            first,
        )
    }

    /// Returns the frame that holds node `index`, checked to `depth`. `near` is the start of that frame or of one
    /// shortly before. It fails if the frame cannot be read or is damaged.
    pub fn frame_of(&self, index: u64, near: Position, depth: Depth) -> Result<Frame> {
        if let Some((frame, checked)) = &self.cache().frame
            && frame.nodes().contains(&index)
            && *checked >= depth
        {
            return Ok(frame.clone());
        }
        let frame = self.unchecked_frame_of(index, near, depth)?;
        frame.check(depth)?;
        self.cache().frame = Some((frame.clone(), depth));
        Ok(frame)
    }

    /// Returns the frame that holds node `index`, without verifying a hot frame's checksums. `near` is the start of
    /// that frame or of one shortly before. It fails if the frame cannot be read or found.
    pub fn unchecked_frame_of(&self, index: u64, near: Position, depth: Depth) -> Result<Frame> {
        match self.open(near.segment)? {
            Segment::Hot(hot) => hot.frame_of(index, near, depth),
            Segment::Cold(cold) if index >= cold.nodes().end => Err(self.missing(cold.nodes().end)),
            Segment::Cold(cold) => cold.frame_of(index, depth),
        }
    }

    /// Returns whether the payloads of the segment that starts at `first` are only in the archive. It fails if it cannot be
    /// opened.
    pub fn is_evicted(&self, first: u64) -> Result<bool> {
        Ok(matches!(self.open(first)?, Segment::Cold(cold) if cold.is_evicted()))
    }

    /// Closes the files that are kept open for later reads. A deleted file takes up space until it is closed.
    pub fn close_files(&self) {
        *self.cache() = Cache::default();
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
