//! How much a log holds, and where.

use crate::segment::Tier;
use serde::{Deserialize, Serialize};

use super::{
    reader::{FolderReader, run_starts},
    view::View,
};
use crate::{
    error::Result,
    log::config::ArchiveState,
    segment::{Listed, Segment},
};

/// A log's number of runs, and its storage by tier.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The number of runs.
    pub runs: u64,
    /// The totals of the hot segments, which are stored as they were appended. The active segment is among them.
    pub hot: TierUsage,
    /// The totals of the cold segments, which are compacted and on this disk.
    pub cold: TierUsage,
    /// The totals of the evicted segments, whose payloads are only in the archive.
    pub evicted: TierUsage,
    /// The size in bytes of the stubs that the evicted segments have left on this disk.
    pub stub_bytes: u64,
    /// The size in bytes of the index files.
    pub index_bytes: u64,
    /// The state of the log's archive, if there is one.
    pub archive: Option<ArchiveState>,
}

/// The totals of a set of segments, such as one tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TierUsage {
    /// The number of segments.
    pub segments: u64,
    /// The number of nodes in the segments.
    pub nodes: u64,
    /// The size in bytes of the segments' files.
    pub bytes: u64,
    /// The size in bytes that the segments had when they were hot.
    pub hot_bytes: u64,
}

impl Usage {
    /// Returns the compression ratio of the cold and the evicted segments together, as in [`TierUsage::ratio`], or
    /// `None` if there are none.
    pub fn ratio(&self) -> Option<f64> {
        let bytes = self.cold.bytes + self.evicted.bytes;
        let hot_bytes = self.cold.hot_bytes + self.evicted.hot_bytes;
        TierUsage { bytes, hot_bytes, ..TierUsage::default() }.ratio()
    }
}

impl TierUsage {
    /// Returns the compression ratio, which is the segments' hot size divided by their current size, or `None` if there
    /// are no segments.
    pub fn ratio(&self) -> Option<f64> {
        (self.bytes > 0).then(|| self.hot_bytes as f64 / self.bytes as f64)
    }

    pub(crate) fn add(&mut self, nodes: u64, bytes: u64, hot_bytes: u64) {
        self.segments += 1;
        self.nodes += nodes;
        self.bytes += bytes;
        self.hot_bytes += hot_bytes;
    }
}

impl FolderReader {
    /// Counts the runs, and each tier's nodes and bytes, without contacting the archive. It fails if the log is damaged
    /// or unreadable.
    pub fn usage(&self) -> Result<Usage> {
        let runs = self.with_view(|view| run_starts(view, 0..view.size()))?.len() as u64;
        Ok(Usage { runs, ..self.storage()? })
    }

    /// Counts each tier's nodes and bytes, without contacting the archive. It leaves `runs` at 0, since there may be
    /// millions of runs to count.
    pub(crate) fn storage(&self) -> Result<Usage> {
        self.with_view(|view| {
            let mut usage = Usage {
                index_bytes: view.files.iter().map(|file| file.bytes).sum(),
                archive: self.folder.current_config()?.archive,
                ..Usage::default()
            };
            count_segments(view, &mut usage).map(|()| usage)
        })
    }
}

impl FolderReader {
    /// Returns the index from which on no node's payloads are only in the archive.
    pub(crate) fn evicted_end(&self) -> Result<u64> {
        self.with_view(|view| {
            let listed = view.segments().listed()?;
            let last = listed.iter().rposition(|segment| segment.tier() == Tier::Evicted);
            Ok(last.map_or(0, |last| listed.get(last + 1).map_or(view.size(), Listed::first)))
        })
    }
}

fn count_segments(view: &View, usage: &mut Usage) -> Result<()> {
    let end = view.extent.end;
    let firsts = view.segments().listed()?.iter().map(Listed::first).filter(|&first| first <= end.segment);
    for (first, next) in firsts.clone().zip(firsts.skip(1).chain([end.size])) {
        match view.segments().open(first)? {
            Segment::Hot(hot) => usage.hot.add(next - first, hot.size()?, hot.size()?),
            Segment::Cold(cold) if cold.is_evicted() => {
                usage.evicted.add(next - first, cold.cold_bytes(), cold.hot_bytes());
                usage.stub_bytes += cold.file().size()?;
            }
            Segment::Cold(cold) => usage.cold.add(next - first, cold.cold_bytes(), cold.hot_bytes()),
        }
    }
    Ok(())
}
