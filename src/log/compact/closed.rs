//! A log's closed segments, under the lock that allows rewriting them.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::select::Select;
use crate::{
    disk::Lock,
    error::{ErasureError, Result, warn},
    log::{
        age::Age,
        epoch::{ages::Ages, extent::Extent, file::Epochs},
        folder::Folder,
        read::reader::FolderReader,
    },
    segment::{Affected, Damage, Listed, Segment, Segments, Tier, cold::Cold},
};

/// A closed segment, or several merged ones, and the files that exist for it.
#[derive(Clone)]
pub(crate) struct Closed {
    pub nodes: Range<u64>,
    pub listed: Listed,
}

impl Closed {
    pub fn is_evicted(&self) -> bool {
        self.listed.tier() == Tier::Evicted
    }
}

/// A log's closed segments, with the lock that allows changing their tier. Only one handle holds that lock at a time.
pub(crate) struct ClosedSegments {
    pub folder: Arc<Folder>,
    pub(super) extent: Extent,
    /// A reader of the log, which is opened only if there turns out to be work.
    reader: OnceLock<FolderReader>,
    _lock: Lock,
}

impl ClosedSegments {
    pub(crate) fn new(folder: Arc<Folder>, lock: Lock) -> Result<Self> {
        Ok(Self { extent: Extent::for_reading(&folder)?, folder, reader: OnceLock::new(), _lock: lock })
    }

    /// Reloads the log's segments, epochs and end from the disk, and drops the cached reader.
    pub fn refresh(&mut self) -> Result<()> {
        (self.extent, self.reader) = (Extent::for_reading(&self.folder)?, OnceLock::new());
        Ok(())
    }

    /// Lists the segments again after some were rewritten, and keeps the log's end and the reader.
    pub fn relist(&mut self) {
        self.extent.segments = self.folder.segments();
    }

    /// Opens the cold file or stub of the closed segment with these nodes. It fails if the segment is still hot.
    pub fn open_cold(&self, nodes: &Range<u64>) -> Result<Arc<Cold>> {
        match self.segments().open(nodes.start)? {
            Segment::Cold(cold) => Ok(cold),
            Segment::Hot(_) => Err(Damage::new(
                &self.segments().path(nodes.start),
                0,
                Affected::Among(nodes.clone()),
                "it is still hot",
            )
            .into()),
        }
    }

    pub fn epochs(&self) -> &Epochs {
        &self.extent.epochs
    }

    pub fn segments(&self) -> &Segments {
        &self.extent.segments
    }

    pub fn reader(&self) -> Result<&FolderReader> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        FolderReader::open(self.folder.clone()).map(|reader| self.reader.get_or_init(|| reader))
    }

    /// Returns the selected closed segments, oldest first.
    pub fn select(&self, select: Select) -> Result<Vec<Closed>> {
        let pairs = self.segments().listed()?.array_windows();
        let all = pairs.map(|&[listed, next]| Closed { nodes: listed.first()..next.first(), listed });
        let mut closed: Vec<_> = all.take_while(|one| one.nodes.end <= self.extent.end.segment).collect();
        match select {
            Select::Closed | Select::All | Select::OlderThan(Age::ZERO) => {}
            Select::ThroughEpoch(number) => {
                let size = self.epochs().stamp(number)?.size;
                closed.retain(|one| one.nodes.end <= size);
            }
            Select::OlderThan(age) => {
                let mut ages = Ages::new(age, (self.folder.env.clock)());
                // The last epoch dates a last segment whose own time is wrong.
                for size in closed.iter().map(|one| one.nodes.end).chain([self.epochs().last.end.size]) {
                    ages.add(self.epochs().stamp_within(size)?);
                }
                if let Some(doubt) = ages.delayed_by {
                    warn("some segments were left for later", &ErasureError::DoubtfulTime(doubt).into());
                }
                closed.retain(|one| one.nodes.end <= ages.size);
            }
        }
        Ok(closed)
    }
}
