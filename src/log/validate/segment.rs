//! Checking that a segment is sound. An audit, a repair and a replica all use these checks.

use super::{
    arrivals::Arrivals,
    rehash::{KnownIds, Rehashed},
};
use crate::{
    error::Result,
    log::epoch::record::EpochRecord,
    merkle::Hash,
    node::NodeId,
    segment::{Frame, Record, cold::Cold},
    verify::Checkpoint,
};

/// Checks the frames' checksums, that each node hashes to its known id, and that each is in its proper stored form.
/// Returns the records, all of which can then be read.
pub(crate) fn check_frames<'a>(known: &impl KnownIds, frames: &'a [Frame]) -> Result<Vec<Record<'a>>> {
    let records = Rehashed::frames(known, frames)?.records;
    for record in &records {
        record.check_form()?;
    }
    Ok(records)
}

/// Checks what a cold file or a stub says of the rest of its log: the `checkpoint` with which it ends, the `frontier`
/// of the tree at its start, and the ids of its nodes' earlier parents.
pub(crate) fn check_cold_fits(
    cold: &Cold,
    checkpoint: Option<Checkpoint>,
    frontier: &[Hash],
    earlier: &impl KnownIds,
) -> Result<()> {
    let identity = cold.identity();
    let mut fits = checkpoint.as_ref() == Some(&identity.checkpoint) && identity.frontier == frontier;
    if cold.is_evicted() {
        cold.check_heads()?;
    } else if fits {
        for (index, id) in cold.outside()? {
            fits &= earlier.id(index)? == id;
        }
    }
    if fits { Ok(()) } else { Err(cold.damage("it is of another history than the log's").into()) }
}

/// Returns whether an epoch ends among a cold file's nodes, in the segment that the file says.
pub(crate) fn is_sealed_by(cold: &Cold, epoch: &EpochRecord) -> bool {
    let last = epoch.end.size.saturating_sub(1);
    cold.nodes().contains(&last) && cold.identity().segment_of(last).start == epoch.end.segment
}

/// A check of hot frames that no index covers, in order. It gathers their ids for the caller to compare with signed
/// roots.
pub(crate) struct HotCheck<'a, K> {
    earlier: &'a K,
    /// The index of the first frame's first node.
    first: u64,
    ids: Vec<NodeId>,
    arrivals: Arrivals,
    erasure_run: String,
}

impl<'a, K: KnownIds> HotCheck<'a, K> {
    /// Creates a checker for the hot frames that follow the nodes whose ids `earlier` has.
    pub fn new(earlier: &'a K, erasure_run: String) -> Self {
        Self { earlier, first: earlier.count(), ids: Vec::new(), arrivals: Arrivals::default(), erasure_run }
    }

    /// Checks the next frame's checksums, and that its nodes are well formed and hash to their stored ids. Those ids
    /// are collected.
    pub fn take(&mut self, frame: &Frame) -> Result<()> {
        self.ids.extend(frame.ids().iter().copied().map(NodeId));
        check_frames(self, std::slice::from_ref(frame))?;
        self.arrivals.take(frame, &self.erasure_run)
    }

    /// Ends the check, and returns the ids of all the frames' nodes. It fails if a payload is missing and no erasure
    /// record accounts for it.
    pub fn finish(self) -> Result<Vec<NodeId>> {
        self.arrivals.finish()?;
        Ok(self.ids)
    }
}

impl<K: KnownIds> KnownIds for HotCheck<'_, K> {
    fn count(&self) -> u64 {
        self.first + self.ids.len() as u64
    }

    fn id(&self, index: u64) -> Result<NodeId> {
        match index.checked_sub(self.first) {
            Some(n) => Ok(self.ids[n as usize]),
            None => self.earlier.id(index),
        }
    }
}
