//! One execution of a program: deciding what becomes of each call, and making its steps durable.

use std::{
    process::ExitStatus,
    sync::{Arc, Mutex},
};

use super::{
    call::{Call, Decision, Outcome},
    recorder::Recorder,
    replayer::{ReplayOptions, Replayer},
    secrets::Secrets,
};
use crate::{
    error::{Error, Refusal, Result},
    log::{Env, Pending, Receipt},
    parallel::locked,
    service::Service,
};

/// One execution of a program, whose calls are recorded, replayed, or replayed and then recorded in a fork.
pub struct Session {
    service: Arc<Service>,
    pub(super) secrets: Secrets,
    state: Mutex<State>,
}

struct State {
    recorder: Recorder,
    mode: Mode,
    totals: Totals,
}

enum Mode {
    Live,
    Replay { replayer: Box<Replayer>, may_fork: bool },
}

/// What became of the calls of one execution.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Totals {
    /// The number of calls that were really made, and recorded.
    pub recorded: u64,
    /// The number of calls that the recording answered.
    pub answered: u64,
    /// The number of calls that failed because the recording had no answer.
    pub missed: u64,
    /// The number of recorded calls that a replay which never forked did not make.
    pub unused: u64,
    /// The first failure to write to the log. The program got an error in place of each answer that could not be recorded.
    pub failure: Option<Error>,
}

/// Some steps that are queued in the log.
struct Commit {
    keys: Vec<String>,
    pending: Pending<Vec<Receipt>>,
}

impl Session {
    /// Begins a new take of `run`. It fails if the log cannot be written, or the name is not allowed.
    pub fn record(service: Arc<Service>, run: &str) -> Result<Self> {
        let session = Self::new(service, run, Mode::Live);
        let commit = session.change(|state| state.recorder.start()).1;
        commit.map(|commit| commit.pending.wait()).transpose()?;
        Ok(session)
    }

    /// Begins a replay of `run`. It fails if there is no such run or take, if the proxy did not record it, or if the run to fork
    /// into exists.
    pub fn replay(service: Arc<Service>, run: &str, options: &ReplayOptions<'_>) -> Result<Self> {
        let replayer = Replayer::load(&service, run, options)?;
        if let Some(fork) = options.fork {
            service.start_maintenance()?;
            if service.head(fork)?.is_some() {
                return Err(Error::Refused { position: 0, refusal: Refusal::RunExists(fork.into()) });
            }
        }
        let start = replayer.start.clone();
        let mode = Mode::Replay { replayer: replayer.into(), may_fork: options.fork.is_some() };
        let session = Self::new(service, options.fork.unwrap_or(run), mode);
        locked(&session.state).recorder.causes.latest = start;
        Ok(session)
    }

    fn new(service: Arc<Service>, run: &str, mode: Mode) -> Self {
        let env = service.location().map_or_else(|_| Env::default(), |log| log.env().clone());
        let state = State { recorder: Recorder::new(run, env), mode, totals: Totals::default() };
        Self { service, secrets: Secrets::from_env(), state: state.into() }
    }

    /// Returns whether any call may yet be forwarded.
    pub(super) fn may_go_live(&self) -> bool {
        !matches!(locked(&self.state).mode, Mode::Replay { may_fork: false, .. })
    }

    pub(super) fn has_open_calls(&self) -> bool {
        !locked(&self.state).recorder.open.is_empty()
    }

    /// Changes the state, and queues the steps that this makes ready. Both happen under one lock, so that every step is in the
    /// log after its parents.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> (T, Option<Commit>) {
        let mut state = locked(&self.state);
        let result = change(&mut state);
        let steps = std::mem::take(&mut state.recorder.causes.ready);
        let keys = steps.iter().filter_map(|step| step.header.key.as_deref()).map(Into::into).collect();
        // Handing a commit to another thread and back takes as long as a sync, and a lone call has none to share it with.
        let is_alone = state.recorder.open.len() <= 1 && self.service.location().is_ok();
        let commit = |steps| {
            if is_alone { Pending::ready(self.service.commit(steps)) } else { self.service.submit_all(steps) }
        };
        (result, (!steps.is_empty()).then(|| Commit { keys, pending: commit(steps) }))
    }

    /// Does what [`Self::change`] does, and waits until the steps are durable.
    async fn change_durably<T>(&self, change: impl FnOnce(&mut State) -> T) -> (T, Result<()>) {
        let (result, commit) = self.change(change);
        let Some(Commit { keys, pending }) = commit else { return (result, Ok(())) };
        (result, pending.await.map(drop).inspect_err(|error| self.note_failure(keys, error)))
    }

    fn note_failure(&self, keys: Vec<String>, error: &Error) {
        let mut state = locked(&self.state);
        state.recorder.causes.lost.extend(keys);
        state.totals.failure.get_or_insert_with(|| error.clone());
    }

    /// Decides what becomes of a call. If it is to be forwarded, this returns once it is durable, and fails if it cannot be.
    pub(super) async fn begin(&self, call: Call) -> Result<Decision> {
        let call = Call { input: self.secrets.scrub(call.input), ..call };
        let (decision, committed) = self.change_durably(|state| state.decide(call)).await;
        if let (Decision::Forward(ticket), Err(_)) = (&decision, &committed) {
            locked(&self.state).recorder.open.remove(ticket);
        }
        committed.map(|()| decision)
    }

    /// Records the end of a call that was forwarded, and returns once that is durable. It fails if the log cannot be written.
    pub(super) async fn end(&self, ticket: u64, outcome: Outcome) -> Result<()> {
        let output = outcome.output.map(|output| self.secrets.scrub(output));
        let outcome = Outcome { output, meta: self.secrets.scrub(outcome.meta), ..outcome };
        self.change_durably(|state| state.recorder.end(ticket, outcome)).await.1
    }

    /// Records a message that expects no answer, unless this is a replay. It fails if the log cannot be written.
    pub(super) async fn note(&self, message: Call) -> Result<()> {
        let message = Call { input: self.secrets.scrub(message.input), ..message };
        let note = |state: &mut State| {
            if let Mode::Live = state.mode {
                state.recorder.note_message(message);
            }
        };
        self.change_durably(note).await.1
    }

    /// Ends the execution with the program's exit status. It fails if the log cannot be written.
    pub(super) fn finish(&self, status: ExitStatus) -> Result<Totals> {
        let (totals, commit) = self.change(|State { recorder, mode, totals }| {
            match mode {
                Mode::Live => recorder.finish(status),
                Mode::Replay { replayer, .. } => totals.unused = replayer.unused(),
            }
            Totals { recorded: recorder.calls, ..totals.clone() }
        });
        commit.map(|commit| commit.pending.wait()).transpose()?;
        Ok(totals)
    }
}

impl State {
    fn decide(&mut self, call: Call) -> Decision {
        if let Mode::Replay { replayer, may_fork } = &mut self.mode {
            let why = match replayer.answer(&call) {
                Ok(Some((step, outcome))) => {
                    self.totals.answered += 1;
                    if *may_fork {
                        self.recorder.note_answered(&call, &step);
                    }
                    return Decision::Answer(outcome);
                }
                Ok(None) => replayer.explain_miss(&call),
                Err(error) => error.to_string(),
            };
            if !*may_fork {
                tracing::warn!("{why}");
                self.totals.missed += 1;
                return Decision::Miss(why);
            }
            tracing::info!("Going on live, since {why}");
            self.mode = Mode::Live;
            self.recorder.fork();
        }
        Decision::Forward(self.recorder.begin(call))
    }
}
