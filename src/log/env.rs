//! Everything that a log takes from outside, so that a test can replay it from a seed.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::agent::{KeyAgent, SshAgent};
use crate::{
    disk::{OsDisk, error::DiskError, interface::Disk},
    node::Time,
    object_store::{self, Store},
    segment::Remote,
};

/// A log's environment: the disk, the clock, the source of randomness, the connector for archives and the key agent.
#[derive(Clone)]
pub struct Env {
    /// The file system that holds the log and its keys.
    pub disk: Arc<dyn Disk>,
    /// The clock that dates epochs, and steps that give no time of their own.
    pub clock: Arc<dyn Fn() -> Time + Send + Sync>,
    /// The source of randomness, which fills a buffer with secret bytes for keys and seeds.
    pub random: Arc<Fill>,
    /// How long a writer's background threads wait between checks of the log. The sealing interval counts each tick as
    /// one second. With `None` there are no background threads, and their work waits until the writer is closed.
    pub tick: Option<Duration>,
    /// The function that opens the archive at a URL, or at a path on the disk. It should not contact the store yet.
    pub connect: Arc<Connect>,
    /// The agent that signs for a log whose key is not in its key folder. By default it is the one at `SSH_AUTH_SOCK`.
    pub agent: Arc<dyn KeyAgent>,
}

type Connect = dyn Fn(&str, &Arc<dyn Disk>) -> io::Result<Arc<dyn Store>> + Send + Sync;

type Fill = dyn Fn(&mut [u8]) + Send + Sync;

impl Default for Env {
    fn default() -> Self {
        Self {
            disk: Arc::new(OsDisk),
            clock: Arc::new(|| {
                Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i64))
            }),
            random: Arc::new(|bytes| getrandom::fill(bytes).expect("the system has a source of randomness")),
            tick: Some(Duration::from_secs(1)),
            connect: Arc::new(object_store::connect),
            agent: Arc::new(SshAgent::default()),
        }
    }
}

impl Env {
    pub(crate) fn remote(&self, url: &str) -> Result<Remote, DiskError> {
        let store = (self.connect)(url, &self.disk).map_err(DiskError::at("reach", url.as_ref()))?;
        Ok(Remote { url: url.to_owned(), store })
    }

    pub(crate) fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        (self.random)(&mut bytes);
        bytes
    }
}
