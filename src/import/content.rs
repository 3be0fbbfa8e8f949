//! Telling a record's content from its bookkeeping. Runs are compared by content, so a field is content unless it is known
//! not to be.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::part::{Part, map, meta};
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
        map(object.entries().filter(|&(name, value)| {
            let stays = known.contains(&name) || is_bookkeeping(name, value);
            if !stays {
                self.add(name, value);
            }
            stays
        }))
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
            let find = |test: fn(Part<'_>) -> bool| mains.iter().copied().find(|name| test(object.get(name)));
            find(|part| part.is_given()).or_else(|| find(|part| part.is_there()))
        };
        let nest = nests.iter().copied().find(|name| outer.get(name).is_map() && main_in(outer).is_none());
        let inner = nest.map_or(outer, |name| outer.get(name));
        Self { outer, nest, inner, main: main_in(inner).or(mains.first().copied()).unwrap_or_default() }
    }

    pub fn any(&self, names: &[&str]) -> Part<'a> {
        self.inner.any(names).or(self.outer.any(names))
    }

    pub fn main(&self) -> Part<'a> {
        self.inner.get(self.main)
    }

    pub fn main_name(&self) -> &'static str {
        self.main
    }

    /// Returns the entry's bookkeeping, without the fields that are `taken` elsewhere, and gives its unknown fields to `other`.
    pub fn bookkeeping(&self, taken: &[&str], other: &mut OtherContent) -> Option<Value<'static>> {
        let rest = self.inner.without(&[taken, &[self.main]].concat());
        let rest = rest.and_then(|rest| Part::from(&other.take_from(Part::from(&rest), &[])).without(&[]));
        let Some(nest) = self.nest else { return rest };
        Part::from(&other.take_from(Part::from(&self.outer.with(nest, Part::from(&rest))), &[]))
            .without(taken)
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
