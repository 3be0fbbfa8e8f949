//! Hashing many nodes at once, one message to each vector lane.
//!
//! The blake3 crate spreads one long input across lanes, but a node is several short inputs, and the crate has no
//! supported call for a batch. The results match the crate's, bit for bit.

#[cfg(feature = "cold")]
mod batch;
#[cfg(feature = "store")]
mod kernel;
mod many;
mod message;
#[cfg(feature = "store")]
mod portable;
#[cfg(feature = "store")]
mod vector;
#[cfg(all(target_arch = "x86_64", feature = "store"))]
mod x86;

#[cfg(feature = "history")]
pub(crate) use batch::computed_ids;
#[cfg(feature = "cold")]
pub(crate) use batch::content_digests;
#[cfg(feature = "store")]
pub(crate) use batch::{digests_and_covers, ids};
pub(crate) use many::{Joined, hash_all};
pub(crate) use message::Message;
