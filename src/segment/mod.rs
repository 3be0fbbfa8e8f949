//! The files that hold the nodes, as `spec/storage.md` lays them out. Nothing here writes to an old one.

mod cipher;
pub(crate) mod cold;
mod damage;
pub(crate) mod fields;
mod frame;
mod hot;
mod listing;
mod outline;
mod record;
mod remote;
mod scan;
mod set;

use std::fmt;

pub(crate) use cipher::{Cipher, Secrecy, SecretCheck};
pub use damage::{Affected, Damage};
pub(crate) use frame::{Depth, Frame};
pub(crate) use hot::{
    HEADER_BYTES, Hot, NewRecord, Reach, Rest, Survey, Trust, encode_closing, encode_commit, mend,
};
pub use listing::Tier;
pub(crate) use outline::{Label, Outline};
pub(crate) use record::{Head, Record, Source};
pub(crate) use remote::{Connect, Remote};
pub(crate) use scan::Span;
use serde::{Deserialize, Serialize};
pub(crate) use set::{Segment, Segments};

use crate::disk::DiskError;

/// The random name of one log. Its files are bound to it, so that another log's are never taken for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogId(
    #[serde(serialize_with = "hex::serialize", deserialize_with = "hex::deserialize")] pub [u8; 16],
);

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// A place between two frames. Later places compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    /// The index of the segment's first node, which is also its name.
    pub segment: u64,
    /// In the hot file. It means nothing once that is compacted.
    pub offset: u64,
    /// How many nodes come before it.
    pub size: u64,
}

impl Position {
    /// Indexes and offsets have 38 bits in an index file.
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

#[derive(Clone, Debug)]
pub(crate) enum Error {
    Disk(DiskError),
    Damaged(Box<Damage>),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::Disk(error)
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage.into())
    }
}
