//! A run's steps as answers for a program that makes the same calls again, in any order.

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

/// How many steps are compared with a call that has no answer, to find the nearest.
const MAX_COMPARED: usize = 200;

/// What a call is known by: a hash of its name and its input, without the order of keys.
type Question = [u8; 32];

/// Answers each call once, with the step of the same name and input. Equal calls are answered in the order in which
/// they began.
pub struct Recording {
    steps: Vec<Node>,
    is_used: Vec<bool>,
    /// Places in `steps`, under each of their [likenesses](Caller::likenesses).
    waiting: HashMap<Question, VecDeque<usize>>,
    inside: HashMap<String, Vec<usize>>,
    masks: Arc<Masks>,
}

/// The step that is most like a call that has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nearest<'a> {
    /// That step.
    pub step: &'a Node,
    /// How the call's input differs from its. If it does not, the step has answered already.
    pub changes: Vec<Change>,
}

/// Who makes a call. Among equal calls, a step that was made alike answers first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller<'a> {
    /// The key of the recorded step that it is within.
    pub within: Option<&'a str>,
    /// Its agent.
    pub agent: Option<&'a str>,
    /// What stands for the object whose method it is, as in a step's `meta.instance`.
    pub instance: Option<&'a str>,
}

impl Caller<'_> {
    /// From the closest likeness to none.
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
    /// With the `log` that they are from, a call also matches a step whose input that log masked.
    pub fn new(mut steps: Vec<Node>, log: Option<&Location>) -> Result<Self> {
        steps.retain(|step| step.header.is_in_a_run() && step.header.kind != FORK);
        steps.sort_by_key(|step| (step.header.time, step.index));
        let masks = log.map(|log| log.folder()?.masks()).transpose()?.unwrap_or_default();
        let (is_used, (waiting, inside)) = (vec![false; steps.len()], Default::default());
        let mut recording = Self { steps, is_used, waiting, inside, masks };
        for (place, step) in recording.steps.iter().enumerate() {
            let (within, instance) =
                (step.header.within.as_deref(), step.meta().and_then(|meta| meta.get("instance")));
            let caller = Caller {
                within,
                agent: step.header.agent.as_deref(),
                instance: instance.as_ref().and_then(Value::as_str),
            };
            within.iter().for_each(|&key| recording.inside.entry(key.into()).or_default().push(place));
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

    /// Uses up the next step that answers a call.
    pub fn answer(&mut self, name: &str, input: Option<&Value<'_>>, caller: Caller<'_>) -> Option<Node> {
        let place = caller.likenesses(self.question(name, input)).into_iter().find_map(|likeness| {
            let waiting = self.waiting.get_mut(&likeness)?;
            std::iter::from_fn(|| waiting.pop_front()).find(|&place| !self.is_used[place])
        })?;
        self.is_used[place] = true;
        Some(self.steps[place].clone())
    }

    /// Uses up all that happened within the step that has this key, since that is not done again.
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

    /// How a new output differs from a step's.
    pub fn changes(&self, step: &Node, output: Option<&Value<'_>>) -> Result<Vec<Change>> {
        check_kept(step, Field::Output)?;
        Ok(self.changes_in(step, Field::Output, output))
    }

    fn changes_in(&self, step: &Node, field: Field, new: Option<&Value<'_>>) -> Vec<Change> {
        let step = step.clone().with_erasures_as_text();
        let [old, new] = [step.payloads[field].value(), new].map(|value| self.masks.comparable(field, value));
        changes(field.name(), old.as_ref(), new.as_ref())
    }

    /// Among the steps of that name, unless there is none.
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

    /// The steps that have answered nothing, in the order in which they began.
    pub fn unused(&self) -> impl Iterator<Item = &Node> {
        self.steps.iter().zip(&self.is_used).filter(|&(_, is_used)| !is_used).map(|(step, _)| step)
    }
}

fn name_of(step: &Node) -> &str {
    step.header.name.as_deref().unwrap_or(&step.header.kind)
}

/// How much of the two sides is outside their common start and end.
fn distance(change: &Change) -> usize {
    let [old, new] =
        [&change.before, &change.after].map(|side| side.as_ref().map(Value::to_string).unwrap_or_default());
    let start = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let end = old.bytes().rev().zip(new.bytes().rev()).take_while(|(old, new)| old == new).count();
    (old.len() + new.len()).saturating_sub(2 * (start + end))
}
