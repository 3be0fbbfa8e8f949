//! How much a log holds, and where.

use serde::{Deserialize, Serialize};

use super::{
    reader::{FolderReader, run_starts},
    view::View,
};
use crate::{error::Result, log::config::ArchiveState, segment::Segment};

/// How much a log holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The number of runs.
    pub runs: u64,
    /// The segments that are as they were appended, the active one among them.
    pub hot: TierUsage,
    /// Those that are compacted, and on this disk.
    pub cold: TierUsage,
    /// Those whose payloads are in the archive alone.
    pub evicted: TierUsage,
    /// What the evicted ones have left on this disk.
    pub stub_bytes: u64,
    /// The size of the index files.
    pub index_bytes: u64,
    /// The archive, if there is one.
    pub archive: Option<ArchiveState>,
}

/// How much some segments hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TierUsage {
    /// How many there are.
    pub segments: u64,
    /// Their nodes.
    pub nodes: u64,
    /// The size of their files.
    pub bytes: u64,
    /// Their size when they were hot.
    pub hot_bytes: u64,
}

impl Usage {
    /// [`TierUsage::ratio`] over the cold and the evicted segments.
    pub fn ratio(&self) -> Option<f64> {
        let (bytes, hot_bytes) =
            (self.cold.bytes + self.evicted.bytes, self.cold.hot_bytes + self.evicted.hot_bytes);
        TierUsage { bytes, hot_bytes, ..TierUsage::default() }.ratio()
    }
}

impl TierUsage {
    /// How many times smaller than when they were hot they are, if there are any.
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
    /// Counts the runs, and each tier's nodes and bytes. The archive is not asked.
    pub fn usage(&self) -> Result<Usage> {
        let runs = self.with_view(|view| run_starts(view, 0..view.size()))?.len() as u64;
        Ok(Usage { runs, ..self.storage()? })
    }

    /// The same without the runs, of which there may be millions.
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

fn count_segments(view: &View, usage: &mut Usage) -> Result<()> {
    let end = view.extent.end;
    let firsts =
        view.segments().listed().iter().map(|listed| listed.first).filter(|&first| first <= end.segment);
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
