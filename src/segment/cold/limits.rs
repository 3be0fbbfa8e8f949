//! The sizes of a cold file's frames and blocks.

use crate::node::limits;

/// The number of uncompressed bytes in each frame of bodies. Larger frames compress better, but make reading one node
/// cost more.
pub(super) const BODY_FRAME_BYTES: u64 = 512 << 10;
/// The frame size of the other streams. They gain little from larger frames, and lookups by key read only these
/// streams.
pub(super) const OTHER_FRAME_BYTES: u64 = 128 << 10;
/// The maximum number of nodes in a block.
pub(super) const BLOCK_NODES: u64 = 128;
/// The size of a block's heads, or of its bodies, at which the block takes no more nodes.
pub(super) const BLOCK_BYTES: u64 = 64 << 10;
/// The maximum size in bytes of a node's body: the largest payloads, with their lengths, salts and commitments.
pub(super) const MAX_BODY_BYTES: u64 = limits::PAYLOAD_BYTES as u64 + 128;
