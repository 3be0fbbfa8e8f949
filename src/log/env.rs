//! Everything that a log takes from outside, so that a test can replay it from a seed.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    disk::{Disk, OsDisk},
    node::Time,
};

/// The disk, the clock and the source of randomness.
#[derive(Clone)]
pub struct Env {
    /// Where files are kept.
    pub disk: Arc<dyn Disk>,
    /// The time for steps that give none, and for epochs.
    pub clock: Arc<dyn Fn() -> Time + Send + Sync>,
    /// Fills a buffer with secret bytes, for keys and seeds.
    pub random: Arc<Fill>,
    /// How long a writer must be idle before its own thread seals an epoch. That thread also merges indexes.
    /// With `None` there is no such thread, and both wait for [`Writer::close`](super::Writer::close).
    pub idle: Option<Duration>,
}

type Fill = dyn Fn(&mut [u8]) + Send + Sync;

impl Default for Env {
    fn default() -> Self {
        Self {
            disk: Arc::new(OsDisk),
            clock: Arc::new(|| {
                Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i64))
            }),
            random: Arc::new(|bytes| getrandom::fill(bytes).expect("the system has a source of randomness")),
            idle: Some(Duration::from_secs(1)),
        }
    }
}

impl Env {
    pub(crate) fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        (self.random)(&mut bytes);
        bytes
    }
}
