//! Holding receipts back until the standby store has their nodes.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use super::{engine::Close, pending::Reply, sequencer::Receipt, shared_engine::SharedEngine};
use crate::{
    error::{Error, Result, StandbyError},
    parallel::locked,
    worker::Worker,
};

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
        if self.is_on.load(SeqCst) { self.confirm(receipts, self.seals.load(SeqCst)) } else { Ok(()) }
    }

    /// Sends an outcome to its caller once its receipts may be handed out, and returns at once.
    pub fn send(self: &Arc<Self>, outcome: Result<Vec<Receipt>>, reply: Reply) {
        match outcome {
            Ok(receipts) if self.is_on.load(SeqCst) => {
                let confirmer = self.clone();
                let seals_before = self.seals.load(SeqCst);
                self.worker.run(move || {
                    _ = reply.send(confirmer.confirm(&receipts, seals_before).map(|()| receipts));
                });
            }
            outcome => _ = reply.send(outcome),
        }
    }

    /// Seals the log unless a seal has covered the receipts. If one has failed since `seals_before` were counted, that failure
    /// is returned, so that a queue of callers does not wait for one timeout each.
    fn confirm(&self, receipts: &[Receipt], seals_before: u64) -> Result<()> {
        let mut last = locked(&self.last);
        if receipts.iter().all(|receipt| receipt.index.0 < last.size) {
            return Ok(());
        }
        if let Some(failure) = last.failure.as_ref().filter(|_| self.seals.load(SeqCst) > seals_before) {
            return Err(failure.clone());
        }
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
        last.failure = sealed.clone().err();
        last.size = sealed?;
        Ok(())
    }
}
