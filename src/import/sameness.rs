//! Recognising a step that an earlier release imported. How a record's fields are shared out among a step's payloads has changed,
//! but none was ever dropped. So two steps come from the same record if they have the same texts and numbers between them.

use std::collections::BTreeSet;

use super::{
    labels::{MOVED_AGENT, MOVED_NAME},
    part::Part,
};
use crate::{
    history::imported::MAIN,
    masking::apply::Masks,
    node::{
        Field, Node, Step, Value,
        measures::{COST, STARTED, TOKEN_FIELDS},
    },
};

/// The key in `meta` for the preview of a result whose whole text came from a side file.
pub(super) const PREVIEW: &str = "stepseal.preview";
/// The keys in `meta` that an importer works out from other records, or that differ between copies of one record.
const DERIVED: [&str; 8] =
    ["seconds", STARTED, "sessionId", "ordinal", MAIN, MOVED_NAME, MOVED_AGENT, PREVIEW];
/// The keys in `meta` that repeat a part of the file, and that an earlier release may not have given the step.
const ADDED: [&str; 2] = ["model", COST];

/// The hashes of all the texts, numbers and booleans in some values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Leaves(BTreeSet<[u8; 32]>);

impl Leaves {
    fn of(values: &[Option<Value<'_>>]) -> Self {
        let mut leaves = BTreeSet::new();
        let mut unseen: Vec<_> = values.iter().map(Part::from).collect();
        while let Some(part) = unseen.pop() {
            if part.is_map() || part.is_list() {
                unseen.extend(part.entries().map(|(_, value)| value).chain(part.items()));
            } else if let Some(leaf) = part.value().filter(|leaf| !leaf.is_null()) {
                leaves.insert(blake3::hash(leaf.as_msgpack()).into());
            }
        }
        Self(leaves)
    }

    /// Returns the leaves by which a stored node is matched with a whole record.
    pub fn of_node(masks: &Masks, node: &Node) -> Self {
        Self::without_model(own_payloads(masks, Field::ALL.map(|field| node.payloads[field].value())))
    }

    pub fn of_record(masks: &Masks, record: Part<'_>) -> Self {
        Self::without_model(own_payloads(masks, [None, None, record.value().as_ref()]))
    }

    /// Leaves out the model, which some formats copy from an earlier record.
    fn without_model([input, output, meta]: [Option<Value<'static>>; 3]) -> Self {
        let rest = Part::from(&meta);
        Self::of(&[input, output, if rest.is_map() { rest.without(&["model"]) } else { rest.value() }])
    }
}

/// Returns a step's payloads as masks leave them, with only what its own record gave them.
fn own_payloads(masks: &Masks, payloads: [Option<&Value<'_>>; 3]) -> [Option<Value<'static>>; 3] {
    let [input, output, meta] = Field::ALL.map(|field| masks.comparable(field, payloads[field as usize]));
    let rest = Part::from(&meta);
    let output = rest.get(PREVIEW).value().or(output);
    let rest =
        if rest.is_map() { rest.without(&[&DERIVED[..], &TOKEN_FIELDS].concat()) } else { rest.value() };
    [input, output, rest].map(|payload| payload.map(Value::into_owned))
}

/// How a step compares with the stored node that has its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    Same,
    /// All that was not erased is the same.
    Assumed,
    Different,
}

pub(super) fn likeness(masks: &Masks, node: &Node, step: &Step<'_>) -> Likeness {
    let stored = own_payloads(masks, Field::ALL.map(|field| node.payloads[field].value()));
    let mut new = own_payloads(masks, Field::ALL.map(|field| step.payloads[field].as_ref()));
    for name in ADDED.into_iter().filter(|name| !Part::from(&stored[2]).get(name).is_given()) {
        if Part::from(&new[2]).get(name).is_given() {
            new[2] = Part::from(&new[2]).without(&[name]);
        }
    }
    let each = |payloads: &[Option<Value<'_>>; 3]| [0, 1, 2].map(|n| Leaves::of(&payloads[n..=n]));
    if is_erased(node) {
        let is_alike = node.header.kind == step.header.kind && node.header.name == step.header.name;
        let is_rest_same = Leaves::of(&stored).0.is_subset(&Leaves::of(&new).0);
        return if is_alike && is_rest_same { Likeness::Assumed } else { Likeness::Different };
    }
    // If no leaf has moved to another payload, the mapping is the same, and any other difference is the record's.
    let digests = |payloads: &[Option<Value<'_>>; 3]| {
        payloads.each_ref().map(|payload| payload.as_ref().map(Value::digest))
    };
    let is_same = stored == new
        || digests(&stored) == digests(&new)
        || Leaves::of(&stored) == Leaves::of(&new) && each(&stored) != each(&new);
    if is_same { Likeness::Same } else { Likeness::Different }
}

pub(super) fn is_erased(node: &Node) -> bool {
    node.payloads.0.iter().any(|payload| payload.erased_by().is_some())
}
