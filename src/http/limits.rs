//! A server's limits, and fitting them to the memory and the file descriptors that it has.

use std::time::Duration;

use rustix::process::{Resource, getrlimit};

/// The memory that the default limits are meant for.
pub const DEFAULT_MEMORY_BYTES: u64 = 1 << 30;
/// The descriptors that are left for the log's writer, its indexes, its background work and the runtime.
const RESERVED_FILES: usize = 64;
/// The descriptors that one read may hold.
const FILES_PER_READ: usize = 20;
/// The share of the memory budget for each node of the largest append. A node takes about a sixth of that while it is
/// committed.
const BUDGET_PER_NODE: u64 = 2 << 10;

/// A server's limits on connections and requests. A request that exceeds a limit is not carried out, and gets status
/// 408, 413, 429 or 503.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The maximum number of open connections. It is lowered if the process may not open enough files.
    pub connections: usize,
    /// The maximum size of one request's body, after decompression.
    pub body_bytes: usize,
    /// The maximum total size of the bodies of all requests in progress. One token may use half of that.
    pub total_body_bytes: usize,
    /// The maximum number of lists that are being sent. Single answers, changes and public reads each have a separate limit
    /// of the same size. One token may use a quarter of each, and always gets one.
    pub reads: usize,
    /// How long a client may go without sending or receiving anything. After a head start of this length, a request's
    /// body must also arrive at 64 KiB a second on average.
    pub time_limit: Duration,
    /// The most by which the process's resident memory may grow, which the server keeps to by stopping long reads. The
    /// default is `None`, since the rest of a program has its memory too. Appends are then limited as for 1 GiB.
    pub memory_bytes: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        let mut limits = Self::for_memory(DEFAULT_MEMORY_BYTES);
        limits.memory_bytes = None;
        limits
    }
}

impl Limits {
    /// Returns the limits for a process that does nothing but serve, within this much memory.
    pub fn for_memory(bytes: u64) -> Self {
        Self {
            connections: 512,
            body_bytes: (bytes / 12).min(80 << 20) as usize,
            total_body_bytes: (bytes / 4) as usize,
            reads: 32,
            time_limit: Duration::from_secs(30),
            memory_bytes: Some(bytes),
        }
    }

    /// Returns these limits, lowered to what the process's limit on open files allows.
    pub(crate) fn within_open_files(self) -> Self {
        let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
        let spare = files.saturating_sub(RESERVED_FILES);
        let connections = self.connections.min((spare / 2).max(2));
        let reads = self.reads.min((spare.saturating_sub(connections) / FILES_PER_READ).max(2));
        Self { connections, reads, ..self }
    }

    /// Returns the memory that appends of many nodes may take together while they are parsed and committed.
    pub(crate) fn append_bytes(&self) -> u32 {
        (self.memory_bytes.unwrap_or(DEFAULT_MEMORY_BYTES) / 4).min(u32::MAX.into()) as u32
    }

    /// Returns the most nodes that one request may append.
    pub(crate) fn append_nodes(&self) -> usize {
        (self.memory_bytes.unwrap_or(DEFAULT_MEMORY_BYTES) / BUDGET_PER_NODE) as usize
    }
}
