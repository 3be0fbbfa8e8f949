//! Group commit: requests that arrive during one sync are all written by the next, in the order of their arrival.
//!
//! One thread at a time leads, and commits all that are waiting. A caller that blocks leads on its own thread, so a
//! lone append never switches threads. For callers that hold a [`Pending`], a background thread leads.

use std::{
    collections::VecDeque,
    iter, mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    confirmer::Confirmer,
    idempotency::compare_with_evicted,
    pending::{Pending, Reply},
    sequencer::{CommitOutcome, CommitRequest, OnRefusal, Receipt},
    shared_engine::SharedEngine,
};
use crate::{parallel::locked, worker::Worker};

/// The requests that wait to be committed.
pub(super) struct CommitQueue {
    engine: Arc<SharedEngine>,
    /// The queued requests and their callers, or `None` while no thread is the leader that commits them.
    waiting: Mutex<Option<VecDeque<(CommitRequest, Caller)>>>,
    /// The number of commits that have been attempted.
    pub commits: AtomicU64,
    committer: Worker,
    /// The thread that fetches evicted nodes for pending requests that repeat their keys, so that no leader waits for
    /// an archive.
    fetcher: Worker,
    pub confirmer: Arc<Confirmer>,
}

enum Caller {
    Blocked(oneshot::Sender<Wakeup>),
    Pending(Reply),
}

/// Why a blocked caller is woken: its request has been committed, or it must now commit the queue itself. Either way it
/// gets its request back.
enum Wakeup {
    Committed(CommitRequest, CommitOutcome),
    Lead(CommitRequest),
}

impl CommitQueue {
    pub fn new(engine: Arc<SharedEngine>) -> Self {
        Self {
            confirmer: Confirmer::new(engine.clone()).into(),
            engine,
            waiting: Mutex::new(None),
            commits: AtomicU64::new(0),
            committer: Worker::default(),
            fetcher: Worker::default(),
        }
    }

    /// Commits a request, and returns once it is on the disk or has failed.
    pub fn commit(self: &Arc<Self>, request: CommitRequest) -> CommitOutcome {
        let (request, outcome) = self.attempt(request);
        let outcome = self.settle(request, outcome);
        self.confirmer.wait(&outcome.receipts).map_or_else(CommitOutcome::failed, |()| outcome)
    }

    /// Queues a request, and returns at once.
    pub fn submit(self: &Arc<Self>, request: CommitRequest) -> Pending<Vec<Receipt>> {
        let (reply, pending) = Pending::new();
        let mut waiting = locked(&self.waiting);
        let has_leader = waiting.is_some();
        waiting.get_or_insert_default().push_back((request, Caller::Pending(reply)));
        drop(waiting);
        if !has_leader {
            self.lead_in_background();
        }
        pending
    }

    /// Waits for every request that was queued before this call, and ends the background threads.
    pub fn drain(self: &Arc<Self>) {
        if locked(&self.waiting).is_some() {
            // An empty request is answered after all that came before it.
            self.commit(CommitRequest::new(Vec::new(), OnRefusal::DropAll));
        }
        self.committer.finish();
        self.fetcher.finish();
        self.confirmer.worker.finish();
    }

    /// Returns a request's final outcome. While the request repeats the keys of evicted nodes that it has not been
    /// compared with, this fetches and compares those nodes, and commits the request again.
    fn settle(self: &Arc<Self>, mut request: CommitRequest, mut outcome: CommitOutcome) -> CommitOutcome {
        while !outcome.to_compare.is_empty() {
            match compare_with_evicted(self.engine.primary.folder(), request.steps(), &outcome.to_compare) {
                Ok(compared) => request.compared.extend(compared),
                Err(error) => return CommitOutcome::failed(error),
            }
            (request, outcome) = self.attempt(request);
        }
        outcome
    }

    fn attempt(self: &Arc<Self>, request: CommitRequest) -> (CommitRequest, CommitOutcome) {
        match self.wait(request) {
            Wakeup::Committed(request, outcome) => (request, outcome),
            Wakeup::Lead(own) => self.lead(Some(own)).expect("a leader gets its own request back"),
        }
    }

    fn wait(&self, request: CommitRequest) -> Wakeup {
        let mut waiting = locked(&self.waiting);
        let Some(queue) = &mut *waiting else {
            *waiting = Some(VecDeque::new());
            return Wakeup::Lead(request);
        };
        let (wake, woken) = oneshot::channel();
        queue.push_back((request, Caller::Blocked(wake)));
        drop(waiting);
        woken.recv().expect("the thread that was committing this request panicked")
    }

    fn lead_in_background(self: &Arc<Self>) {
        let queue = self.clone();
        self.committer.run(move || drop(queue.lead(None)));
    }

    /// Commits the leader's `own` request and all that are waiting with one sync, and answers their callers.
    fn lead(self: &Arc<Self>, own: Option<CommitRequest>) -> Option<(CommitRequest, CommitOutcome)> {
        let turn = Turn(self);
        let has_own = own.is_some();
        let mut requests = Vec::from_iter(own);
        let mut callers = Vec::new();
        for (request, caller) in mem::take(locked(&self.waiting).get_or_insert_default()) {
            requests.push(request);
            callers.push(caller);
        }
        let outcomes = self.engine.commit(&requests).unwrap_or_else(|error| {
            iter::repeat_n(error, requests.len()).map(CommitOutcome::failed).collect()
        });
        self.commits.fetch_add(1, Relaxed);
        // The next sync is under way while these callers are woken.
        drop(turn);
        let mut answers = requests.into_iter().zip(outcomes);
        let own = if has_own { answers.next() } else { None };
        for (caller, (request, outcome)) in callers.into_iter().zip(answers) {
            self.answer(caller, request, outcome);
        }
        own
    }

    /// Sends a caller its outcome. If the caller has gone away, its nodes stay in the log all the same.
    fn answer(self: &Arc<Self>, caller: Caller, request: CommitRequest, outcome: CommitOutcome) {
        match caller {
            Caller::Blocked(wake) => _ = wake.send(Wakeup::Committed(request, outcome)),
            Caller::Pending(reply) if outcome.to_compare.is_empty() => {
                self.confirmer.send(outcome.into_result(), reply)
            }
            Caller::Pending(reply) => {
                let queue = self.clone();
                self.fetcher
                    .run(move || queue.confirmer.send(queue.settle(request, outcome).into_result(), reply));
            }
        }
    }
}

/// A guard for a thread's turn as the leader, which commits the queued requests. Dropping it passes the lead on, even
/// after a panic, so that no caller waits for ever.
struct Turn<'a>(&'a Arc<CommitQueue>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut waiting = locked(&self.0.waiting);
        let queue = waiting.get_or_insert_default();
        match queue.pop_front() {
            None => *waiting = None,
            Some((request, Caller::Blocked(wake))) => {
                drop(waiting);
                let _ = wake.send(Wakeup::Lead(request));
            }
            Some(pending) => {
                queue.push_front(pending);
                drop(waiting);
                self.0.lead_in_background();
            }
        }
    }
}
