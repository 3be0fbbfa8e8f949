//! Turning the beginnings and ends of calls into steps. It only makes them ready, and its session commits them.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use foldhash::HashMap;

use super::{
    call::{Call, LLM_CALL, Outcome, TOOL_CALL},
    causes::{Causes, Placement},
};
use crate::{
    history::kinds::{FORK, INTENT, RUN_END, RUN_START},
    import::part::{Part, meta},
    log::Env,
    node::{Field, Node, Status, Step, Time, Value},
};

/// The recorder of one execution.
pub(super) struct Recorder {
    pub causes: Causes,
    env: Env,
    /// The calls that have begun and not ended, by their tickets.
    pub open: HashMap<u64, OpenCall>,
    /// The number of calls that have begun.
    pub calls: u64,
}

pub(super) struct OpenCall {
    call: Call,
    key: String,
    placement: Placement,
    began: Time,
}

impl Recorder {
    pub fn new(run: &str, env: Env) -> Self {
        let causes = Causes::new(run, &hex::encode(env.random_bytes::<8>()));
        Self { causes, env, open: HashMap::default(), calls: 0 }
    }

    /// Begins a new take.
    pub fn start(&mut self) {
        let start = self.causes.add(Step::new(RUN_START), &[]);
        self.causes.latest.clone_from(&start);
        self.causes.start = start;
    }

    /// Begins a fork from the step that a replay has answered last.
    pub fn fork(&mut self) {
        let latest = [self.causes.latest.clone()];
        let fork = self.causes.add(Step::new(FORK), &latest);
        self.causes.latest.clone_from(&fork);
        self.causes.start = fork;
    }

    fn place(&mut self, call: &Call, is_live: bool) -> Placement {
        match (&*call.kind, &call.name) {
            (LLM_CALL, _) => self.causes.place_model_call(Part::from(&call.input), is_live),
            (TOOL_CALL, Some(tool)) => self.causes.place_tool_call(tool, &call.input),
            _ => self.causes.place_next(),
        }
    }

    /// Makes a call's intent ready, after any messages that are new in it, and returns the call's ticket.
    pub fn begin(&mut self, call: Call) -> u64 {
        let began = (self.env.clock)();
        let mut placement = self.place(&call, true);
        let key = self.causes.new_key();
        let intent = Step::new(INTENT).labelled(None, call.name.as_deref()).input(call.input.borrowed());
        let intent = self.causes.add(intent.key(format!("{key}.intent")).time(began), &placement.parents);
        placement.parents.push(intent);
        self.calls += 1;
        self.open.insert(self.calls, OpenCall { call, key, placement, began });
        self.calls
    }

    /// Makes the step of the call with this ticket ready.
    pub fn end(&mut self, ticket: u64, outcome: Outcome) {
        let Some(OpenCall { call, key, placement, began }) = self.open.remove(&ticket) else { return };
        let now = (self.env.clock)();
        let seconds = Value::encode(&now.since(began).as_secs_f64()).ok();
        let instance = Value::from(&*call.instance);
        let common = [
            ("seconds", Part::from(&seconds)),
            ("call_id", Part::from(&placement.call_id)),
            ("instance", Part::from(&instance)),
        ];
        let agent = [LLM_CALL, TOOL_CALL].contains(&&*call.kind).then_some("assistant");
        let step = Step::new(&*call.kind)
            .labelled(agent, call.name.as_deref())
            .key(&key)
            .time(began)
            .status(Status::failed_if(outcome.has_failed))
            .input(call.input.borrowed())
            .with(Field::Output, outcome.output.as_ref().map(Value::borrowed))
            .with(Field::Meta, meta(&common, Part::from(&outcome.meta)));
        self.causes.add(step, &placement.parents);
        self.note_end(&call, &key, &placement, outcome.output.as_ref());
    }

    /// Notes that a replay has answered a call with `step`, from which a fork's steps may then follow.
    pub fn note_answered(&mut self, call: &Call, step: &Node) {
        let placement = self.place(call, false);
        self.note_end(call, &step.id.to_string(), &placement, step.output());
    }

    fn note_end(&mut self, call: &Call, key: &str, placement: &Placement, output: Option<&Value<'_>>) {
        let response = output.filter(|_| call.kind == LLM_CALL).map(Part::from).unwrap_or_default();
        self.causes.note_end(key, placement, response, (self.env.clock)());
    }

    /// Makes a message that is no call ready, as a step of this kind.
    pub fn note_message(&mut self, Call { kind, name, input, .. }: Call) {
        let step = Step::new(kind).labelled(None, name.as_deref()).output(input);
        let latest = [self.causes.latest.clone()];
        self.causes.add(step, &latest);
    }

    /// Makes the step ready that ends the take, and that follows from every other.
    pub fn finish(&mut self, status: ExitStatus) {
        let [code, signal] = [status.code(), status.signal()].map(|number| Value::encode(&number).ok());
        let common = [("exit_code", Part::from(&code)), ("signal", Part::from(&signal))];
        let step = Step::new(RUN_END).status(Status::failed_if(!status.success()));
        let parents = self.causes.last_steps();
        self.causes.add(step.with(Field::Meta, meta(&common, Part::default())), &parents);
    }
}
