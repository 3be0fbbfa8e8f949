//! Reading around damage, and saying which nodes it touches. None of this runs for a sound log.

use super::view::View;
use crate::{
    error::{Error, Result, top::unless_damaged},
    log::validate::rehash::Rehashed,
    segment::{self, Affected, Depth, Frame, Listed, Position, Segment},
};

impl View {
    /// Recovers from `error` in reading the frame that holds node `index`: returns the frame anyway if that node still
    /// hashes to its id. Otherwise it fails with the damage.
    #[cold]
    pub(crate) fn salvage(&self, index: u64, near: Position, error: Error) -> Result<Frame> {
        if !matches!(error, Error::Damaged(_)) {
            return Err(error);
        }
        // If a segment file is missing, the listing attributes its nodes to the segment before.
        let holder = self.segments().holder(index)?;
        let is_merged = holder.is_some_and(|listed| listed.name.known_nodes().contains(&index));
        if let Some(first) = self.segment_of(index).map(|nodes| nodes.start)
            && first > near.segment
            && !is_merged
        {
            return Err(self.bounded(self.segments().open(first).err().map_or(error, Error::from)));
        }
        // A checksum can only blame a whole frame. A node that hashes to its id in the tree is sound.
        let frame = self.segments().unchecked_frame_of(index, near, Depth::Heads).ok().filter(Frame::is_hot);
        let sound =
            frame.and_then(|_| self.segments().unchecked_frame_of(index, near, Depth::Whole).ok()).filter(
                |frame| frame.record(index).is_ok_and(|record| Rehashed::records(self, vec![record]).is_ok()),
            );
        sound.ok_or_else(|| self.bounded(error))
    }

    /// Returns the range of nodes in the segment that should hold node `index`, according to the epochs and not the
    /// files.
    fn segment_of(&self, index: u64) -> Option<std::ops::Range<u64>> {
        let end = self.extent.end;
        if index >= end.segment {
            Some(end.segment..end.size)
        } else {
            self.epochs().segment_of(index).ok()?
        }
    }

    /// Limits damage that has no known end to the end of its file, or of the files that are missing. Any other error is
    /// returned unchanged.
    pub(crate) fn bounded(&self, error: Error) -> Error {
        let Error::Damaged(mut damage) = error else { return error };
        if let Affected::From(first) = damage.nodes
            && let Some(end) = self.end_of_file(first).filter(|&end| first < end)
            && (end < self.extent.end.size || self.extent.rest.is_none())
        {
            damage.nodes = Affected::Among(first..end);
        }
        Error::Damaged(damage)
    }

    /// Returns the index at which the file that should hold node `index` ends.
    fn end_of_file(&self, index: u64) -> Option<u64> {
        let listed = self.segments().listed().ok()?;
        let (before, after) = listed.split_at(listed.partition_point(|listed| listed.first() <= index));
        let by_name = before.last().and_then(|own| own.name.end).filter(|&end| index < end);
        let by_epochs = self.segment_of(index).map(|nodes| nodes.end);
        by_name.or(by_epochs.max(after.first().map(Listed::first)))
    }

    /// Extends damage in a cold file to all the later nodes that repeat the damaged bytes. It may read the whole file.
    pub(crate) fn to_full_extent(&self, error: Error) -> Error {
        let Error::Damaged(damage) = &error else { return error };
        let file = damage.first_node().map(|first| self.segments().open(self.segments().segment_of(first)?));
        match file {
            Some(Ok(Segment::Cold(cold))) if !cold.is_evicted() => {
                cold.to_full_extent(segment::Error::Damaged(damage.clone())).into()
            }
            _ => error,
        }
    }

    /// Returns whether there is damage between the start of a position's segment and the log's end.
    pub(crate) fn is_damaged_through(&self, position: Position) -> Result<bool> {
        let mut spans = self.segments().scan(Position::start_of(position.segment), self.extent.end);
        let checked = spans.try_for_each(|span| Ok(span?.load(Depth::Ids)?.check(Depth::Heads)?));
        Ok(unless_damaged(checked)?.is_none())
    }
}
