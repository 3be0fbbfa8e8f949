//! What one node may hold.

/// The stored size of a node's payloads together, in bytes.
pub const PAYLOAD_BYTES: usize = 64 << 20;
/// How many lists and maps may enclose one another in a payload.
pub const NESTING: usize = 128;
/// The size of each text field in a header, in bytes of UTF-8.
pub const HEADER_TEXT_BYTES: usize = 1024;
/// How many parents a node may have.
pub const PARENTS: usize = 65_535;

/// The most nodes in one commit, which is held in memory. It is as many as a file of 16 MiB can have.
pub const COMMIT_NODES: usize = 1 << 21;
