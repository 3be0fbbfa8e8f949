//! Using recorded steps to answer a program that makes the same calls again, in any order.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;

use super::{
    calls::check_kept,
    changes::{Change, changes, digest},
    kinds::FORK,
};
use crate::{
    error::Result,
    log::Location,
    masking::apply::Masks,
    node::{Field, Node, Value},
};

/// The maximum number of steps that are compared with an unanswered call, to find the nearest.
const MAX_COMPARED: usize = 200;

/// The identity of a call: a hash of its name and its input, which ignores the order of keys.
type Question = [u8; 32];

/// A set of recorded steps that answers repeated calls. Each step answers one call with the same name and input. Equal
/// calls get their steps in the order in which the steps began.
pub struct Recording {
    steps: Vec<Node>,
    is_used: Vec<bool>,
    /// A queue of positions in `steps` for each lookup key, which is a hash of a call's name, input and part of its
    /// caller's context. Each step is queued under all the keys from [`Caller::likenesses`].
    waiting: HashMap<Question, VecDeque<usize>>,
    inside: HashMap<String, Vec<usize>>,
    masks: Arc<Masks>,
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
        let Self { within, agent, instance } = self;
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

impl Recording {
    /// Creates a recording from steps, leaving out forks, page versions and the log's own records. If the steps' `log`
    /// is given, a call also matches a step whose input that log masked.
    ///
    /// It fails if `log` cannot be opened, or if its masking rules cannot be read.
    pub fn new(mut steps: Vec<Node>, log: Option<&Location>) -> Result<Self> {
        steps.retain(|step| step.header.is_in_a_run() && step.header.kind != FORK);
        steps.sort_by_key(|step| (step.header.time, step.index));
        let masks = log.map(|log| log.folder()?.masks()).transpose()?.unwrap_or_default();
        let is_used = vec![false; steps.len()];
        let (waiting, inside) = Default::default();
        let mut recording = Self { steps, is_used, waiting, inside, masks };
        for (place, step) in recording.steps.iter().enumerate() {
            let within = step.header.within.as_deref();
            let instance = step.meta().and_then(|meta| meta.get("instance"));
            let caller = Caller {
                within,
                agent: step.header.agent.as_deref(),
                instance: instance.as_ref().and_then(Value::as_str),
            };
            for &key in within.iter() {
                recording.inside.entry(key.into()).or_default().push(place);
            }
            for likeness in caller.likenesses(recording.question(name_of(step), step.input())) {
                recording.waiting.entry(likeness).or_default().push_back(place);
            }
        }
        Ok(recording)
    }

    fn question(&self, name: &str, input: Option<&Value<'_>>) -> Question {
        let input = self.masks.comparable(Field::Input, input).map(|input| digest(&input));
        blake3::keyed_hash(&input.unwrap_or_default(), name.as_bytes()).into()
    }

    /// Returns the next unused step with this name and input, and marks it as used. Returns `None` if none is left.
    pub fn answer(&mut self, name: &str, input: Option<&Value<'_>>, caller: Caller<'_>) -> Option<Node> {
        let place = caller.likenesses(self.question(name, input)).into_iter().find_map(|likeness| {
            let waiting = self.waiting.get_mut(&likeness)?;
            std::iter::from_fn(|| waiting.pop_front()).find(|&place| !self.is_used[place])
        })?;
        self.is_used[place] = true;
        Some(self.steps[place].clone())
    }

    /// Marks every step nested within the step that has this key as used, because those steps will not be repeated.
    pub fn skip_inside(&mut self, key: &str) {
        let mut places = self.inside.remove(key).unwrap_or_default();
        while let Some(place) = places.pop() {
            self.is_used[place] = true;
            places.extend(
                self.steps[place]
                    .header
                    .key
                    .as_deref()
                    .and_then(|key| self.inside.remove(key))
                    .unwrap_or_default(),
            );
        }
    }

    /// Returns the differences between a step's recorded output and a new output. It fails if the recorded output was
    /// erased.
    pub fn changes(&self, step: &Node, output: Option<&Value<'_>>) -> Result<Vec<Change>> {
        check_kept(step, Field::Output)?;
        Ok(self.changes_in(step, Field::Output, output))
    }

    fn changes_in(&self, step: &Node, field: Field, new: Option<&Value<'_>>) -> Vec<Change> {
        let step = step.clone().with_erasures_as_text();
        let [old, new] = [step.payloads[field].value(), new].map(|value| self.masks.comparable(field, value));
        changes(field.name(), old.as_ref(), new.as_ref())
    }

    /// Returns the step with this name whose input is most similar to `input`, or `None` if no step has the name. At
    /// most 200 steps are compared, unused steps first.
    pub fn nearest(&self, name: &str, input: Option<&Value<'_>>) -> Option<Nearest<'_>> {
        let mut named: Vec<_> =
            self.steps.iter().zip(&self.is_used).filter(|(step, _)| name_of(step) == name).collect();
        named.sort_by_key(|&(_, is_used)| is_used);
        let compared = named
            .into_iter()
            .take(MAX_COMPARED)
            .map(|(step, _)| Nearest { step, changes: self.changes_in(step, Field::Input, input) });
        compared.min_by_key(|near| (near.changes.len(), near.changes.iter().map(distance).sum::<usize>()))
    }

    /// Returns the steps that are not used yet, in the order in which they began.
    pub fn unused(&self) -> impl Iterator<Item = &Node> {
        self.steps.iter().zip(&self.is_used).filter(|&(_, is_used)| !is_used).map(|(step, _)| step)
    }
}

fn name_of(step: &Node) -> &str {
    step.header.name.as_deref().unwrap_or(&step.header.kind)
}

/// Returns how many bytes of a change's two sides lie outside their common prefix and suffix.
fn distance(change: &Change) -> usize {
    let [old, new] =
        [&change.before, &change.after].map(|side| side.as_ref().map(Value::to_string).unwrap_or_default());
    let start = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let end = old.bytes().rev().zip(new.bytes().rev()).take_while(|(old, new)| old == new).count();
    (old.len() + new.len()).saturating_sub(2 * (start + end))
}
