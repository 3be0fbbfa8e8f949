//! The sizes of a cold file's frames and blocks.

use crate::node::limits;

/// How much of the bodies each frame holds. Larger ones compress better, and cost more to read one node from.
pub(super) const BODY_FRAME_BYTES: u64 = 512 << 10;
/// The other streams gain little from size, and lookups by key read nothing else.
pub(super) const OTHER_FRAME_BYTES: u64 = 128 << 10;
/// A block takes no more nodes once it has this many, or this many bytes of heads or of bodies.
pub(super) const BLOCK_NODES: u64 = 128;
pub(super) const BLOCK_BYTES: u64 = 64 << 10;
/// The largest payloads, with their lengths and remnants.
pub(super) const MAX_BODY_BYTES: u64 = limits::PAYLOAD_BYTES as u64 + 128;
