//! Hashing many nodes at once, one message to each vector lane.
//!
//! The blake3 crate spreads one long input across lanes, but a node is several short inputs, and the crate has no
//! supported call for a batch. The results match the crate's, bit for bit.

mod batch;
#[cfg(target_arch = "x86_64")]
mod kernel;
mod message;
#[cfg(target_arch = "x86_64")]
mod vector;

pub(crate) use batch::{content_digests, digests_and_covers, ids};
