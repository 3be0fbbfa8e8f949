//! Matching a program's calls with recorded steps, by name and input and in any order.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    outcomes::{apply_cancellations, keys_in_meta, remove_retried, unfinished_intents},
    queues::{Progress, Queues},
    takes::{Purpose, TakeFilter},
};
use crate::{
    error::{HistoryError, Result},
    history::{
        calls::check_kept,
        changes::{Change, changes, digest},
        kinds::{FORK, INTENT, RUN_END, RUN_RESUME, RUN_START, UNDELIVERED},
        path::without,
    },
    log::Location,
    masking::apply::Masks,
    node::{Field, Node, Payload, Value},
};

/// The maximum number of steps that are compared with an unanswered call, to find the nearest.
const MAX_COMPARED: usize = 200;
/// The kinds of the nodes that stand for no call.
const MARKERS: [&str; 6] = [FORK, INTENT, UNDELIVERED, RUN_START, RUN_RESUME, RUN_END];

/// The identity of a call: a hash of its input, which ignores the order of keys.
type Question = [u8; 32];

/// A set of recorded steps that answers repeated calls. Each step answers one call with the same name and input. Equal
/// calls get their steps in the order in which the steps began.
pub struct Recording {
    progress: Progress,
    take: TakeFilter,
    runs: HashSet<String>,
    unfinished: Vec<Node>,
    named: HashMap<String, Vec<usize>>,
    /// For each signature that has been called, its steps under each of their [`Caller::likenesses`].
    waiting: HashMap<Signature, HashMap<Question, Queues>>,
    inside: HashMap<String, Vec<usize>>,
    masks: Arc<Masks>,
}

/// The function that a call is made to, as far as matching needs to know it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The name under which the function's calls are recorded.
    pub name: String,
    /// The arguments that are not compared, each by its name or by a path such as `messages[*].id`.
    pub ignored: Vec<String>,
    /// A map of the arguments' default values. An argument with its default counts as absent, so that a recording still
    /// matches after the function gains a parameter.
    pub defaults: Option<Value<'static>>,
    /// Whether the caller gets the step's result, and not just a receipt.
    pub needs_result: bool,
}

/// The recorded step that is most similar to a call that has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nearest<'a> {
    /// The recorded step with the call's name whose input is most similar to the call's.
    pub step: &'a Node,
    /// The differences between the step's input and the call's. If there are none, the step was already used.
    pub changes: Vec<Change>,
}

/// The context in which a call is made. Among equal calls, a step that was recorded in a similar context answers first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller<'a> {
    /// The inner run in which the call is made, or `None` for the recording's own run.
    pub run: Option<&'a str>,
    /// The key of the recorded step within which the call is made.
    pub within: Option<&'a str>,
    /// The agent that makes the call.
    pub agent: Option<&'a str>,
    /// The identifier of the object whose method is called, as in a step's `meta.instance`.
    pub instance: Option<&'a str>,
}

impl Caller<'_> {
    /// Returns seven lookup keys for a call, from most to least specific. Each hashes `question` with a subset of the
    /// caller's agent, instance and enclosing step, and the last uses none of them.
    fn likenesses(self, question: Question) -> [Question; 7] {
        let Self { within, agent, instance, .. } = self;
        let levels: [&[_]; 7] = [
            &[agent, instance, within],
            &[agent, instance],
            &[instance, within],
            &[instance],
            &[agent, within],
            &[agent],
            &[],
        ];
        std::array::from_fn(|n| {
            blake3::keyed_hash(&question, format!("{n}{:?}", levels[n]).as_bytes()).into()
        })
    }
}

impl Signature {
    /// Returns the part of an input that is compared, as it is after masking.
    fn compared(&self, masks: &Masks, input: Option<&Value<'_>>) -> Option<Value<'static>> {
        let input = masks.comparable(Field::Input, input)?;
        let Some(arguments) = input.entries() else { return Some(input.clone().into_owned()) };
        let defaults = masks.comparable(Field::Input, self.defaults.as_ref());
        let is_default = |name, value: &Value<'_>| {
            defaults
                .as_ref()
                .and_then(|defaults| defaults.get(name))
                .is_some_and(|default| default.is_same(value))
        };
        let given = Value::map(arguments.filter(|(name, value)| !is_default(*name, value))).ok()?;
        self.ignored.iter().try_fold(given, |rest, path| without(&rest, &format!(".{path}")))
    }

    fn question(&self, masks: &Masks, input: Option<&Value<'_>>) -> Question {
        self.compared(masks, input).as_ref().map(digest).unwrap_or_default()
    }
}

impl Recording {
    /// Creates a recording from the steps of one take, given oldest first. If the steps' `log` is given, a call also
    /// matches a step whose input that log masked.
    ///
    /// It fails if the log's masking rules cannot be read, or if an input is withheld. To resume, it also fails if an
    /// input is erased or was masked by an unknown rule, since that call would then be made again.
    pub fn new(mut steps: Vec<Node>, take: &TakeFilter, log: Option<&Location>) -> Result<Self> {
        let masks = log.map(|log| log.folder()?.masks()).transpose()?.unwrap_or_default();
        steps.retain(|step| step.header.is_in_a_run() && take.accepts(step));
        remove_retried(&mut steps, take);
        apply_cancellations(&mut steps);
        let unfinished = unfinished_intents(&steps, take);
        steps.retain(|step| !MARKERS.contains(&&*step.header.kind));
        steps.iter().try_for_each(|step| check_matchable(step, take.purpose, &masks))?;
        steps.sort_by_key(|step| (step.header.time, step.index));
        let mut named = HashMap::<_, Vec<_>>::default();
        let mut inside = HashMap::<_, Vec<_>>::default();
        for (place, step) in steps.iter().enumerate() {
            named
                .entry(step.header.name.as_deref().unwrap_or(&step.header.kind).into())
                .or_default()
                .push(place);
            if let Some(key) = step.header.within.as_deref() {
                inside.entry(key.into()).or_default().push(place);
            }
        }
        // A call that ran again after a crash got some of its inner steps from the attempt before.
        let places: HashMap<_, _> = steps.iter().map(|step| step.header.key.as_deref()).zip(0..).collect();
        for step in &steps {
            for answered in keys_in_meta(step, "resumed_steps") {
                if let Some((key, &place)) = step.header.key.as_deref().zip(places.get(&Some(&*answered))) {
                    inside.entry(key.into()).or_default().push(place);
                }
            }
        }
        let runs = steps.iter().map(Node::run).collect();
        let progress = Progress::new(steps, take.is_one_execution);
        Ok(Self {
            take: take.clone(),
            runs,
            progress,
            unfinished,
            named,
            waiting: HashMap::default(),
            inside,
            masks,
        })
    }

    /// Returns the intents whose calls may or may not have taken effect, because no outcome was recorded.
    pub fn unfinished(&self) -> &[Node] {
        &self.unfinished
    }

    /// Returns the next unused step with this signature's name and this input, and marks it as used. Returns `None` if
    /// none is left. It fails if the run holds several executions that would answer differently.
    pub fn answer(
        &mut self,
        signature: &Signature,
        input: Option<&Value<'_>>,
        caller: Caller<'_>,
    ) -> Result<Option<Node>> {
        if !self.waiting.contains_key(signature) {
            self.waiting.insert(signature.clone(), self.queues_of(signature));
        }
        let question = signature.question(&self.masks, input);
        let resumes = self.take.purpose == Purpose::Resume;
        let mut likenesses = caller.likenesses(question).to_vec();
        if resumes {
            // The recording may lack the call, and then another agent's or object's step must not answer it.
            likenesses.splice(2.., [Caller::default().likenesses(question)[1]]);
        }
        // A fork has its inner runs' steps in its own run, and in a replay an inner run may have a new name.
        let run = caller.run.unwrap_or(&self.take.run);
        let run = Some(run).filter(|&run| {
            !self.take.inherits && (resumes || caller.run.is_none() || self.runs.contains(run))
        });
        for likeness in likenesses {
            if let Some(queues) =
                self.waiting.get_mut(signature).and_then(|waiting| waiting.get_mut(&likeness))
                && let Some(place) = self.progress.take(queues, run, signature.needs_result)?
            {
                return Ok(Some(self.progress.steps[place].clone()));
            }
        }
        Ok(None)
    }

    fn queues_of(&self, signature: &Signature) -> HashMap<Question, Queues> {
        let mut waiting = HashMap::<_, Queues>::default();
        for &place in self.named.get(&signature.name).into_iter().flatten() {
            let step = &self.progress.steps[place];
            let instance = step.meta().and_then(|meta| meta.get("instance"));
            let caller = Caller {
                run: None,
                within: step.header.within.as_deref(),
                agent: step.header.agent.as_deref(),
                instance: instance.as_ref().and_then(Value::as_str),
            };
            for likeness in caller.likenesses(signature.question(&self.masks, step.input())) {
                self.progress.enqueue(waiting.entry(likeness).or_default(), place);
            }
        }
        waiting
    }

    /// Marks every step nested within the step that has this key as used, because those steps will not be repeated.
    /// Returns their keys.
    pub fn skip_inside(&mut self, key: &str) -> Vec<String> {
        let mut keys = Vec::new();
        let mut places = self.inside.remove(key).unwrap_or_default();
        while let Some(place) = places.pop() {
            self.progress.is_used[place] = true;
            if let Some(key) = self.progress.steps[place].header.key.as_deref() {
                places.extend(self.inside.remove(key).unwrap_or_default());
                keys.push(key.into());
            }
        }
        keys
    }

    /// Returns the keys of the steps that this recording's steps ran within, except those that were skipped.
    pub fn enclosing_keys(&self) -> impl Iterator<Item = &str> {
        self.inside.keys().map(String::as_str)
    }

    /// Returns the differences between a step's recorded output and a new output. It fails if the recorded output was
    /// erased.
    pub fn changes(&self, step: &Node, output: Option<&Value<'_>>) -> Result<Vec<Change>> {
        check_kept(step, Field::Output)?;
        let [old, new] = [step.output(), output].map(|value| self.masks.comparable(Field::Output, value));
        Ok(changes(Field::Output.name(), old.as_ref(), new.as_ref()))
    }

    /// Returns the step with this signature's name whose input is most similar to `input`, or `None` if no step has the
    /// name. At most 200 steps are compared, unused steps first.
    pub fn nearest(&self, signature: &Signature, input: Option<&Value<'_>>) -> Option<Nearest<'_>> {
        let mut places = self.named.get(&signature.name)?.clone();
        places.sort_by_key(|&place| self.progress.is_used[place]);
        let new = signature.compared(&self.masks, input);
        let compared = places.into_iter().take(MAX_COMPARED).map(|place| {
            let step = &self.progress.steps[place];
            let old = signature.compared(&self.masks, step.clone().with_erasures_as_text().input());
            Nearest { step, changes: changes(Field::Input.name(), old.as_ref(), new.as_ref()) }
        });
        compared.min_by_key(|near| (near.changes.len(), near.changes.iter().map(distance).sum::<usize>()))
    }

    /// Returns whether any step with this name is not used yet.
    pub fn has_unused(&self, name: &str) -> bool {
        self.named
            .get(name)
            .is_some_and(|places| places.iter().rev().any(|&place| !self.progress.is_used[place]))
    }

    /// Returns the steps that are not used yet, in the order in which they began.
    pub fn unused(&self) -> impl Iterator<Item = &Node> {
        let Progress { steps, is_used, .. } = &self.progress;
        steps.iter().zip(is_used).filter(|&(_, is_used)| !is_used).map(|(step, _)| step)
    }
}

fn check_matchable(step: &Node, purpose: Purpose, masks: &Masks) -> Result<()> {
    let is_masked = |input: &Value<'_>| memchr::memmem::find(input.as_msgpack(), b"[masked:").is_some();
    let why = match &step.payloads[Field::Input] {
        Payload::Withheld => "is withheld",
        _ if purpose == Purpose::Replay => return Ok(()),
        Payload::Erased(_) => "is erased",
        Payload::Present(input) if masks.lack_a_rule_of(step.meta()) && is_masked(input) => {
            "was masked by a rule that is not known here"
        }
        _ => return Ok(()),
    };
    Err(HistoryError::UnmatchableStep { index: step.index, why: why.into() }.into())
}

/// Returns how many bytes of a change's two sides lie outside their common prefix and suffix.
fn distance(change: &Change) -> usize {
    let [old, new] =
        [&change.before, &change.after].map(|side| side.as_ref().map(Value::to_string).unwrap_or_default());
    let start = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let end = old.bytes().rev().zip(new.bytes().rev()).take_while(|(old, new)| old == new).count();
    (old.len() + new.len()).saturating_sub(2 * (start + end))
}
