//! Group commit: threads that arrive during a sync are all served by the next one.

use std::{
    collections::VecDeque,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{SyncSender, sync_channel},
    },
};

/// A queue in which one of the waiting callers does the work for all. Each is woken once, and by itself.
pub(crate) struct CommitQueue<Q, A> {
    /// None while nobody is working.
    waiting: Mutex<Option<VecDeque<Waiter<Q, A>>>>,
}

type Waiter<Q, A> = (Q, SyncSender<Call<Q, A>>);

enum Call<Q, A> {
    Answer(A),
    /// It is the waiter's turn to work, so it gets its request back.
    Turn(Q),
}

impl<Q, A> CommitQueue<Q, A> {
    pub fn new() -> Self {
        Self { waiting: Mutex::new(None) }
    }

    /// Has `request` answered, by `serve` on this thread or on another that is calling this too.
    pub fn submit(&self, request: Q, serve: impl FnOnce(Vec<Q>) -> Vec<A>) -> A {
        let own = match self.wait(request) {
            Call::Answer(answer) => return answer,
            Call::Turn(own) => own,
        };
        let turn = Turn(self);
        let mut all = (vec![own], Vec::new());
        all.extend(self.waiting().replace(VecDeque::new()).into_iter().flatten());
        let mut answers = serve(all.0).into_iter();
        // The next sync is under way while these are woken.
        drop(turn);
        let own = answers.next().expect("each request has an answer");
        all.1.into_iter().zip(answers).for_each(|(waiter, answer)| _ = waiter.send(Call::Answer(answer)));
        own
    }

    fn wait(&self, request: Q) -> Call<Q, A> {
        let mut waiting = self.waiting();
        let Some(queue) = &mut *waiting else {
            *waiting = Some(VecDeque::new());
            return Call::Turn(request);
        };
        let (caller, called) = sync_channel(1);
        queue.push_back((request, caller));
        drop(waiting);
        called.recv().expect("the thread that was committing this request panicked")
    }

    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<Waiter<Q, A>>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Passes the turn on, even after a panic, so that nobody waits for ever.
struct Turn<'a, Q, A>(&'a CommitQueue<Q, A>);

impl<Q, A> Drop for Turn<'_, Q, A> {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting();
        let Some((request, waiter)) = waiting.as_mut().and_then(VecDeque::pop_front) else {
            return *waiting = None;
        };
        drop(waiting);
        let _ = waiter.send(Call::Turn(request));
    }
}
