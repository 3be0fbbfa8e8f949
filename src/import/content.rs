//! Telling a record's content from its bookkeeping. Runs are compared by content, so a field is content unless it is known
//! not to be.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::part::{Part, map, map_if_any, meta};
use crate::{
    history::imported::MAIN,
    node::{Field, Step, Value},
};

/// The names of fields that say who, when, where or at what cost, or that repeat the content for display.
const BOOKKEEPING: &str = "
    id uuid type subtype role name model status index object created time ts date timestamp version source kind phase
    usage usageMetadata tokens metrics cost latency duration level flags tags environment release
    signature thoughtSignature thought_signature encrypted_content cache_control caller tool_name logprobs
    finish_reason stop_reason stop_sequence stop_details context_management container system_fingerprint service_tier
    cwd gitBranch userType slug entrypoint permissionMode thinkingMetadata toolUseResult origin agentName teamName
    forkedFrom contextWindowSize toolCallResult displayName displayContent resultDisplay renderOutputAsMarkdown
    projectHash lastUpdated ordinal record_type message_type model_name reasoning_effort
    trial reward score info";
/// The endings of the names of ids, times and counts.
const ENDINGS: [&str; 19] = [
    "_id",
    "Id",
    "ID",
    "_ids",
    "Ids",
    "uuid",
    "Uuid",
    "UUID",
    "_at",
    "At",
    "_time",
    "Time",
    "timestamp",
    "Timestamp",
    "_ms",
    "Ms",
    "_tokens",
    "Tokens",
    "_count",
];

/// Returns whether a field is empty or known to be bookkeeping, or is a map of such fields.
pub(super) fn is_bookkeeping(name: &str, value: Part<'_>) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| BOOKKEEPING.split_whitespace().collect());
    let is_flag =
        name.strip_prefix("is").is_some_and(|rest| rest.starts_with(|c: char| c == '_' || c.is_uppercase()));
    NAMES.contains(name)
        || value.is_empty()
        || is_flag
        || ENDINGS.iter().any(|end| name.ends_with(end))
        || value.is_map() && value.entries().all(|(name, value)| is_bookkeeping(name, value))
}

/// The fields of a record that are content besides its main one.
#[derive(Default)]
pub(super) struct OtherContent(Vec<(String, Value<'static>)>);

impl OtherContent {
    /// Takes the unknown fields of `object`, and returns the object without them. The `known` fields stay in it.
    pub fn take_from(&mut self, object: Part<'_>, known: &[&str]) -> Value<'static> {
        map(object.entries().filter(|&(name, value)| known.contains(&name) || self.leaves(name, value)))
    }

    /// Takes a field unless it is bookkeeping. Returns whether it was left.
    fn leaves(&mut self, name: &str, value: Part<'_>) -> bool {
        let is_left = is_bookkeeping(name, value);
        if !is_left {
            self.add(name, value);
        }
        is_left
    }

    pub fn add(&mut self, name: &str, value: Part<'_>) {
        self.0.extend(value.value().map(|value| (name.into(), value.into_owned())));
    }

    /// Sets a payload of a step that has its `meta` already. The payload is `main` if there is no other content, and otherwise a
    /// map of both, with `main` under `name`. An empty `name` says that such a record has no main content.
    pub fn put<'a>(self, mut step: Step<'a>, field: Field, name: &str, main: Option<Value<'a>>) -> Step<'a> {
        if self.0.is_empty() {
            return step.with(field, main);
        }
        // Fields from different levels of a record may share a name.
        let mut names = HashSet::from_iter([name.to_owned()]);
        let others = self.0.iter().enumerate().map(|(place, (other, value))| {
            (
                if names.insert(other.clone()) { other.clone() } else { format!("{other}#{place}") },
                Part::from(value),
            )
        });
        let whole = map([(name.to_owned(), Part::from(&main))].into_iter().chain(others));
        if !name.is_empty() {
            let before = step.payloads[Field::Meta].take();
            let name = Value::from(name);
            let names = meta(&[(field.name(), Part::from(&name))], Part::from(&before).get(MAIN));
            step.payloads[Field::Meta] =
                Some(map(Part::from(&before).entries().chain([(MAIN, Part::from(&names))])));
        }
        step.with(field, Some(whole))
    }
}

/// An object whose main content is in one of its fields, or in a field of one object within it.
pub(super) struct Entry<'a> {
    outer: Part<'a>,
    nest: Option<&'static str>,
    inner: Part<'a>,
    main: &'static str,
}

impl<'a> Entry<'a> {
    /// Finds the first of the fields `mains` in the object itself, or else in the first of `nests` that it has.
    pub fn new(outer: Part<'a>, nests: &[&'static str], mains: &[&'static str]) -> Self {
        let main_in = |object: Part<'_>| {
            let found =
                object.first_of(mains, Part::is_given).or_else(|| object.first_of(mains, Part::is_there));
            found.map(|(name, _)| name)
        };
        let own = main_in(outer);
        let nested = own.is_none().then(|| outer.first_of(nests, Part::is_map)).flatten();
        let main = nested.map_or(own, |(_, inner)| main_in(inner));
        Self {
            outer,
            nest: nested.map(|(name, _)| name),
            inner: nested.map_or(outer, |(_, inner)| inner),
            main: main.or(mains.first().copied()).unwrap_or_default(),
        }
    }

    pub fn any(&self, names: &[&str]) -> Part<'a> {
        let inner = self.inner.any(names);
        if self.nest.is_some() { inner.or(self.outer.any(names)) } else { inner }
    }

    pub fn main(&self) -> Part<'a> {
        self.inner.get(self.main)
    }

    pub fn main_name(&self) -> &'static str {
        self.main
    }

    /// Returns the entry's bookkeeping, without the fields that are `taken` elsewhere, and gives its unknown fields to `other`.
    pub fn bookkeeping(&self, taken: &[&str], other: &mut OtherContent) -> Option<Value<'static>> {
        let fields = self.inner.entries().filter(|(name, _)| *name != self.main && !taken.contains(name));
        let rest = map_if_any(fields.filter(|&(name, value)| other.leaves(name, value)));
        let Some(nest) = self.nest else { return rest };
        let fields = self.outer.entries();
        let fields = fields.map(|(name, value)| (name, if name == nest { Part::from(&rest) } else { value }));
        map_if_any(
            fields.filter(|&(name, value)| {
                value.is_there() && other.leaves(name, value) && !taken.contains(&name)
            }),
        )
    }

    /// Returns a step of this kind with `main` as its main content, and the rest of the entry sorted into content and `meta`.
    pub fn step(&self, kind: &'static str, main: Option<Value<'a>>, taken: &[&str]) -> Step<'a> {
        let mut other = OtherContent::default();
        let step = Step::new(kind).with(Field::Meta, self.bookkeeping(taken, &mut other));
        other.put(step, field_of(kind), self.main, main)
    }
}

/// Returns the payload that holds the main content of a transcript's step.
pub(super) fn field_of(kind: &str) -> Field {
    if kind == "tool_call" { Field::Input } else { Field::Output }
}
