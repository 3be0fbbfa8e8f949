//! A log's segments, each opened in whatever tier it has reached.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    cipher::Secrecy,
    cold::{Cold, FrameCache, segment::Segment},
    damage::{Affected, Damage},
    error::{Error, Result},
    frame::{Depth, Frame},
    hot::Hot,
    listing::{self, Listed, Tier},
    log_id::LogId,
    position::Position,
    remote::Connect,
};
use crate::disk::{File, Files, absent_as_none, interface::Access};

const MAX_OPEN: usize = 64;

pub(crate) struct Segments {
    files: Files,
    dir: PathBuf,
    log: LogId,
    secrecy: Secrecy,
    archive: Connect,
    /// The segments in ascending order. All but the last are closed.
    listed: Arc<[Listed]>,
    cache: Mutex<Cache>,
    cold_frames: Arc<FrameCache>,
}

#[derive(Default)]
struct Cache {
    open: HashMap<u64, Segment>,
    /// The frame last looked up, and how much of it was checked. Lookups tend to be neighbours.
    frame: Option<(Frame, Depth)>,
}

impl Segments {
    /// Lists the segments in `dir`, without opening them. It fails if the folder exists but cannot be listed.
    pub fn list(files: &Files, dir: PathBuf, log: LogId, secrecy: Secrecy, archive: Connect) -> Result<Self> {
        let listed = listing::list(files, &dir)?.into();
        let cache = Mutex::default();
        let cold_frames = Arc::default();
        Ok(Self { files: files.clone(), dir, log, secrecy, archive, listed, cache, cold_frames })
    }

    /// Returns the same segments with empty caches, for a scan that should neither fill nor contend for the shared
    /// caches.
    pub fn with_own_cache(&self) -> Self {
        let Self { files, dir, log, archive, listed, .. } = self;
        let (cache, cold_frames) = Default::default();
        Self {
            files: files.clone(),
            dir: dir.clone(),
            log: *log,
            secrecy: self.secrecy.clone(),
            archive: archive.clone(),
            listed: listed.clone(),
            cache,
            cold_frames,
        }
    }

    pub fn listed(&self) -> &[Listed] {
        &self.listed
    }

    /// Returns the path of the segment's file, in the tier that the segment had when it was listed.
    pub fn path(&self, first: u64) -> PathBuf {
        self.listed_tier(first).path(&self.dir, first)
    }

    /// Returns the first index of the segment that should hold node `index`.
    pub fn segment_of(&self, index: u64) -> u64 {
        self.holder(index).map_or(0, |listed| listed.first)
    }

    fn holder(&self, index: u64) -> Option<&Listed> {
        self.listed[..self.listed.partition_point(|listed| listed.first <= index)].last()
    }

    fn listed_tier(&self, first: u64) -> Tier {
        self.holder(first).filter(|listed| listed.first == first).map_or(Tier::Hot, Listed::tier)
    }

    /// Opens the segment's file in its current tier. A new tier's file appears before the old file is removed, so a
    /// change of tier cannot hide the segment. It fails if the file is missing or cannot be opened.
    pub fn file(&self, first: u64) -> Result<(Tier, File)> {
        for &tier in &Tier::ALL[self.listed_tier(first) as usize..] {
            if let Some(file) = absent_as_none(self.files.open(&tier.path(&self.dir, first), Access::Read))? {
                return Ok((tier, file));
            }
        }
        Err(self.missing(first))
    }

    fn missing(&self, first: u64) -> Error {
        Damage::new(&self.path(first), 0, Affected::From(first), "the file is missing").into()
    }

    /// Opens the segment whose first node is `first`, or returns it from the cache. It fails if the file is missing or
    /// unreadable, or if a cold file's header or directory is invalid.
    pub fn open(&self, first: u64) -> Result<Segment> {
        if let Some(segment) = self.cache().open.get(&first) {
            return Ok(segment.clone());
        }
        let segment = match self.file(first)? {
            (Tier::Hot, file) => Segment::Hot(Hot::open(file, self.log, &self.secrecy, first)?),
            (tier, file) => {
                let archive = (tier == Tier::Evicted).then(|| self.archive.clone());
                let place = Some((self.log, first));
                Segment::Cold(Cold::open(file, place, &self.secrecy, archive, self.cold_frames.clone())?)
            }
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

    /// Returns whether the payloads of node `index` are only in the archive. It fails if the node's segment cannot be
    /// opened.
    pub fn is_evicted(&self, index: u64) -> Result<bool> {
        Ok(matches!(self.open(self.segment_of(index))?, Segment::Cold(cold) if cold.is_evicted()))
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
