//! A log's segments, read as one sequence.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Affected, Damage, Depth, Frame, Hot, LogId, Position, Result, hot::Frames};
use crate::disk::{Files, absent_as_none};

const MOST_OPEN: usize = 64;

pub(crate) struct Segments {
    files: Files,
    dir: PathBuf,
    log: LogId,
    /// The first index of each segment, ascending. All but the last are closed.
    firsts: Vec<u64>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    open: HashMap<u64, Hot>,
    /// The frame last looked up, and how much of it was checked. Lookups tend to be neighbours.
    frame: Option<(Frame, Depth)>,
}

impl Segments {
    pub fn list(files: &Files, dir: PathBuf, log: LogId) -> Result<Self> {
        let names = absent_as_none(files.list(&dir))?.unwrap_or_default();
        let mut firsts: Vec<u64> = names.iter().filter_map(|name| Hot::first_in(name)).collect();
        firsts.sort_unstable();
        Ok(Self { files: files.clone(), dir, log, firsts, cache: Mutex::default() })
    }

    pub fn firsts(&self) -> &[u64] {
        &self.firsts
    }

    pub fn path(&self, first: u64) -> PathBuf {
        Hot::path(&self.dir, first)
    }

    /// The first index of the segment that should hold node `index`.
    pub fn segment_of(&self, index: u64) -> u64 {
        self.firsts[..self.firsts.partition_point(|&first| first <= index)].last().copied().unwrap_or(0)
    }

    pub fn open(&self, first: u64) -> Result<Hot> {
        if let Some(segment) = self.cache().open.get(&first) {
            return Ok(segment.clone());
        }
        let is_closed = self.firsts.last().is_some_and(|&last| first < last);
        let segment = Hot::open(&self.files, &self.dir, self.log, first, is_closed)?;
        let open = &mut self.cache().open;
        if open.len() >= MOST_OPEN {
            open.clear();
        }
        open.insert(first, segment.clone());
        Ok(segment)
    }

    /// The checked frame that holds node `index`. `near` gives the start of that frame or one shortly before.
    pub fn frame_of(&self, index: u64, near: Position, depth: Depth) -> Result<Frame> {
        if let Some((frame, checked)) = &self.cache().frame
            && frame.nodes().contains(&index)
            && *checked >= depth
        {
            return Ok(frame.clone());
        }
        let frame = self.open(near.segment)?.frame_of(index, near, depth)?;
        frame.check(depth)?;
        self.cache().frame = Some((frame.clone(), depth));
        Ok(frame)
    }

    /// The frames between two positions, not yet checked. It ends after an error.
    pub fn scan(&self, from: Position, to: Position) -> impl Iterator<Item = Result<Frame>> + Send {
        let mut scan = Scan { segments: self, from, to, frames: None };
        let mut failed = false;
        std::iter::from_fn(move || {
            let frame = if failed { None } else { scan.advance().transpose() };
            failed |= matches!(frame, Some(Err(_)));
            frame
        })
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Scan<'a> {
    segments: &'a Segments,
    from: Position,
    to: Position,
    frames: Option<Frames>,
}

impl Scan<'_> {
    fn advance(&mut self) -> Result<Option<Frame>> {
        loop {
            let is_last = self.from.segment >= self.to.segment;
            let frames = match &mut self.frames {
                Some(frames) => frames,
                none => none.insert(
                    self.segments.open(self.from.segment)?.frames(self.from, is_last.then_some(self.to)),
                ),
            };
            match frames.next() {
                Some(frame) => return frame.map(Some),
                None if is_last => return Ok(None),
                None => frames.check_end_of_file()?,
            }
            let next = frames.at.size;
            let inner = self.segments.segment_of(next - 1);
            if inner != self.from.segment {
                let cause = "it overlaps the segment before it";
                return Err(
                    Damage::new(&self.segments.path(inner), 0, Affected::Among(inner..next), cause).into()
                );
            }
            (self.from, self.frames) = (Position::start_of(next), None);
        }
    }
}
