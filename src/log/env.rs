//! Everything that a log takes from outside, so that a test can replay it from a seed.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    disk::{OsDisk, error::DiskError, interface::Disk},
    node::Time,
    object_store::{self, Store},
    segment::Remote,
};

/// The disk, the clock, the source of randomness and the way to an archive.
#[derive(Clone)]
pub struct Env {
    /// Where files are kept.
    pub disk: Arc<dyn Disk>,
    /// The time for steps that give none, and for epochs.
    pub clock: Arc<dyn Fn() -> Time + Send + Sync>,
    /// Fills a buffer with secret bytes, for keys and seeds.
    pub random: Arc<Fill>,
    /// How long a writer's background threads wait between two looks at the log. The sealing interval counts each
    /// tick as one second. With `None` there are no threads, and their work waits until the writer is closed.
    pub tick: Option<Duration>,
    /// Opens the archive at a URL, or at a path on the disk. It should not reach the store yet.
    pub connect: Arc<Connect>,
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
