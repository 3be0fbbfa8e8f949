//! The segment files, which hold the nodes, as `spec/storage.md` lays them out. Nothing here modifies an existing
//! segment.

mod body;
mod cipher;
pub(crate) mod cold;
mod damage;
mod error;
pub(crate) mod fields;
pub(crate) mod frame;
mod head;
#[cfg(feature = "store")]
mod hot;
#[cfg(feature = "store")]
mod listing;
pub(crate) mod log_id;
mod name;
mod objects;
mod outline;
mod position;
mod record;
mod remote;
#[cfg(feature = "store")]
mod scan;
#[cfg(feature = "store")]
mod set;

pub(crate) use body::any_payload_in;
pub(crate) use cipher::{Cipher, Secrecy, SecretCheck};
#[cfg(feature = "store")]
pub(crate) use cold::segment::Segment;
pub use damage::{Affected, Damage};
pub(crate) use error::{Error, Result};
pub(crate) use frame::{Depth, Frame};
pub(crate) use head::{Head, Source};
#[cfg(feature = "store")]
pub(crate) use hot::{Hot, NewRecord, Reach, Rest, Survey, Trust, encode_closing, encode_commit, mend};
#[cfg(feature = "store")]
pub(crate) use listing::Listed;
#[cfg(feature = "store")]
pub use listing::Tier;
pub use log_id::LogId;
pub(crate) use name::SegmentName;
pub(crate) use objects::{ID_BYTES, Listing, Object};
pub(crate) use outline::Outline;

pub(crate) use position::{HEADER_BYTES, Position};
pub(crate) use record::Record;
pub(crate) use remote::{Connect, Remote};
#[cfg(feature = "store")]
pub(crate) use scan::Span;
#[cfg(feature = "store")]
pub(crate) use set::{SegmentFile, Segments};
