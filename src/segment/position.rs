//! A place in a log's segments.

use super::fields;

pub(crate) const HEADER_BYTES: u64 = 44;

/// A position in the log, at a boundary between two frames of a segment. Later positions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct Position {
    /// The index of the segment's first node, which is also its name.
    pub segment: u64,
    /// The byte offset in the hot file. It has no meaning once the segment is compacted.
    pub offset: u64,
    /// The number of nodes in the log before this position.
    pub size: u64,
}

impl Position {
    /// The exclusive upper bound on node indexes and offsets, which have 38 bits in an index file.
    pub const LIMIT: u64 = 1 << 38;

    pub fn start_of(segment: u64) -> Self {
        Self { segment, offset: HEADER_BYTES, size: segment }
    }

    pub fn encode(&self) -> Vec<u8> {
        [self.segment, self.offset, self.size].map(u64::to_le_bytes).concat()
    }

    pub fn decode(rest: &mut &[u8]) -> Option<Self> {
        let mut next =
            || fields::take(rest).map(|bytes| u64::from_le_bytes(*bytes)).filter(|&n| n < Self::LIMIT);
        let position = Self { segment: next()?, offset: next()?, size: next()? };
        (position.segment <= position.size && position.offset >= HEADER_BYTES).then_some(position)
    }
}
