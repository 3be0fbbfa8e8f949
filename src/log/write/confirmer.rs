//! Holding receipts back until the standby store has their nodes.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use super::{engine::Close, pending::Reply, sequencer::Receipt, shared_engine::SharedEngine};
use crate::{
    error::{Error, Result, StandbyError},
    parallel::locked,
    worker::Worker,
};

/// The longest that a seal waits for more receipts to share it.
const MAX_LINGER: Duration = Duration::from_millis(10);

/// The stage between a commit and its receipts. Once it is on, receipts wait for a seal, which all that wait share.
pub(super) struct Confirmer {
    engine: Arc<SharedEngine>,
    pub is_on: AtomicBool,
    /// The outcome of the last seal. It is locked while sealing.
    last: Mutex<LastSeal>,
    /// The number of seals that have ended.
    seals: AtomicU64,
    pub worker: Worker,
}

#[derive(Default)]
struct LastSeal {
    /// The number of nodes that the store is known to have.
    size: u64,
    failure: Option<Error>,
    took: Duration,
}

impl Confirmer {
    pub fn new(engine: Arc<SharedEngine>) -> Self {
        Self {
            engine,
            is_on: AtomicBool::new(false),
            last: Mutex::default(),
            seals: AtomicU64::new(0),
            worker: Worker::default(),
        }
    }

    /// Blocks until the receipts may be handed out. It fails if the standby store has not confirmed their nodes.
    pub fn wait(&self, receipts: &[Receipt]) -> Result<()> {
        self.wait_for_size(|| Ok(size_covering(receipts)))
    }

    /// Blocks until the standby store has as many nodes as `size` returns, if receipts wait for it.
    pub fn wait_for_size(&self, size: impl FnOnce() -> Result<u64>) -> Result<()> {
        if self.is_on.load(SeqCst) { self.confirm(size()?, self.seals.load(SeqCst)) } else { Ok(()) }
    }

    /// Sends an outcome to its caller once its receipts may be handed out, and returns at once.
    pub fn send(self: &Arc<Self>, outcome: Result<Vec<Receipt>>, reply: Reply) {
        match outcome {
            Ok(receipts) if self.is_on.load(SeqCst) => {
                let confirmer = self.clone();
                let seals_before = self.seals.load(SeqCst);
                self.worker.run(move || {
                    _ = reply
                        .send(confirmer.confirm(size_covering(&receipts), seals_before).map(|()| receipts));
                });
            }
            outcome => _ = reply.send(outcome),
        }
    }

    /// Seals the log unless a seal has covered `size` nodes. If one has failed since `seals_before` were counted, that failure
    /// is returned, so that a queue of callers does not wait for one timeout each.
    fn confirm(&self, size: u64, seals_before: u64) -> Result<()> {
        let mut last = locked(&self.last);
        if size <= last.size {
            return Ok(());
        }
        if self.seals.load(SeqCst) > seals_before {
            last.failure.clone().map_or(Ok(()), Err)?;
            // The callers whom that seal has just released are about to append again, and would miss this one.
            thread::sleep((last.took / 16).min(MAX_LINGER));
        }
        let start = Instant::now();
        let sealed = self.engine.seal(Close::IfFull).and_then(|epoch| {
            match self.engine.primary.folder().current_config()?.standby {
                Some(_) => Ok(epoch.checkpoint.size().0),
                None => Err(StandbyError::NotSet.into()),
            }
        });
        // Whatever failed, the nodes are stored here, and may have reached the store.
        let sealed = sealed.map_err(|error| match error {
            Error::Standby(StandbyError::Unconfirmed(_)) => error,
            error => StandbyError::Unconfirmed(error.to_string()).into(),
        });
        self.seals.fetch_add(1, SeqCst);
        last.took = start.elapsed();
        last.failure = sealed.clone().err();
        last.size = sealed?;
        Ok(())
    }
}

fn size_covering(receipts: &[Receipt]) -> u64 {
    receipts.iter().map(|receipt| receipt.index.0 + 1).max().unwrap_or(0)
}
