//! What a server does besides answering requests.

use std::time::Duration;

/// The options of a [`Server`](super::Server), other than where it listens.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerOptions {
    /// The interval at which the server takes a snapshot while the log grows, or `None` to take none.
    pub snapshot_every: Option<Duration>,
    /// Whether every receipt waits until the log's standby store has its node, so that none is lost in a failover. In a
    /// replica, this applies once it has been promoted.
    pub waits_for_standby: bool,
}
