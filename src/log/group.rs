//! Group commit: threads that arrive during a sync are all served by the next one.

use std::{
    collections::HashMap,
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
};

/// A queue in which one of the waiting callers does the work for all.
pub(super) struct Group<Q, A> {
    state: Mutex<State<Q, A>>,
    turn_ended: Condvar,
}

struct State<Q, A> {
    waiting: Vec<Q>,
    /// Tickets count requests. Those below `taken` have left `waiting`, and those below `served` are done.
    taken: u64,
    served: u64,
    answers: HashMap<u64, A>,
}

impl<Q, A> Group<Q, A> {
    pub fn new() -> Self {
        let state = State { waiting: Vec::new(), taken: 0, served: 0, answers: HashMap::new() };
        Self { state: Mutex::new(state), turn_ended: Condvar::new() }
    }

    /// Has `request` answered, by `serve` on this thread or on another that is calling this too.
    pub fn submit(&self, request: Q, serve: impl FnOnce(Vec<Q>) -> Vec<A>) -> A {
        let mut state = self.state();
        let ticket = state.taken + state.waiting.len() as u64;
        state.waiting.push(request);
        let others_are_working =
            |state: &mut State<Q, A>| state.served <= ticket && state.served < state.taken;
        state = self.turn_ended.wait_while(state, others_are_working).unwrap_or_else(PoisonError::into_inner);

        if state.served <= ticket {
            let (requests, first) = (mem::take(&mut state.waiting), state.taken);
            state.taken += requests.len() as u64;
            drop(state);
            let turn = Turn(self);
            let answers = serve(requests);
            self.state().answers.extend((first..).zip(answers));
            drop(turn);
            state = self.state();
        }
        state.answers.remove(&ticket).expect("the thread that was committing this request panicked")
    }

    fn state(&self) -> MutexGuard<'_, State<Q, A>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends a turn even on a panic, so that nobody waits for ever.
struct Turn<'a, Q, A>(&'a Group<Q, A>);

impl<Q, A> Drop for Turn<'_, Q, A> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.served = state.taken;
        drop(state);
        self.0.turn_ended.notify_all();
    }
}
