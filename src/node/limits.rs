//! Size limits for nodes and commits.

/// The maximum stored size of a node's payloads together, in bytes.
pub const PAYLOAD_BYTES: usize = 64 << 20;
/// The maximum depth to which lists and maps may be nested in a payload.
pub const NESTING: usize = 128;
/// The maximum size of each text field in a header, in bytes of UTF-8.
pub const HEADER_TEXT_BYTES: usize = 1024;
/// The maximum number of parents of a node.
pub const PARENTS: usize = 65_535;

/// The maximum number of nodes in one commit, since a commit is held in memory. An input file of 16 MiB cannot hold
/// more nodes than this.
pub const COMMIT_NODES: usize = 1 << 21;
