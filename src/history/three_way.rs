//! The three-way merge of two values that derive from a common base.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::path::Path;
use crate::{error::Result, node::Value};

/// The values that the common ancestor and the two sides of a merge have at one path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides {
    /// The common ancestor's value, if it has one.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub base: Option<Value<'static>>,
    /// The value in the run that is merged into, if it has one.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub ours: Option<Value<'static>>,
    /// The value in the node that is being merged in, if it has one.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub theirs: Option<Value<'static>>,
}

/// A path that both sides of a merge changed, in different ways.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conflict {
    /// The path of the conflicting value.
    pub path: Path,
    /// The values that the base and the two sides have at the path.
    #[serde(flatten)]
    pub sides: Sides,
}

impl Sides {
    /// Returns the values that are present, each with the name of its side.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&'static str, Value<'_>)> {
        let named = [("base", &self.base), ("ours", &self.ours), ("theirs", &self.theirs)];
        named.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.borrowed())))
    }
}

type Slot = Option<Value<'static>>;

/// A callback that settles a conflict. It also receives the resolution's value at the conflict's path.
pub(super) type Decide<'a> = &'a mut dyn FnMut(Conflict, Slot) -> Slot;

/// Merges two values against their bases. Maps are merged key by key, and any other value as a whole. With several
/// bases, a side is unchanged only if it equals them all. A value in `resolution` wins even where there is no conflict.
pub(super) fn merge(
    path: &Path,
    bases: &[Slot],
    [ours, theirs]: [Slot; 2],
    resolution: Slot,
    decide: Decide<'_>,
) -> Result<Slot> {
    let is_unchanged = |side: &Slot| bases.iter().all(|base| is_same(base, side));
    let agreed = [
        (is_same(&ours, &theirs) || is_unchanged(&theirs)).then_some(&ours),
        is_unchanged(&ours).then_some(&theirs),
    ];
    if let Some(agreed) = agreed.into_iter().flatten().next() {
        return overlay(agreed.clone(), resolution);
    }
    if !(is_map(&ours) && is_map(&theirs) && (resolution.is_none() || is_map(&resolution))) {
        let sides = Sides { base: bases.first().cloned().flatten(), ours, theirs };
        return Ok(decide(Conflict { path: path.clone(), sides }, resolution));
    }

    let mut seen = HashSet::default();
    let mut merged = Vec::new();
    let keys = [&ours, &theirs, &resolution]
        .into_iter()
        .flat_map(entries)
        .map(|(key, _)| key)
        .filter(|key| seen.insert(*key));
    let [mut our_entries, mut their_entries, mut resolved] = [&ours, &theirs, &resolution].map(by_key);
    let mut base_entries: Vec<_> = bases.iter().map(by_key).collect();
    for key in keys {
        let bases: Vec<_> = base_entries.iter_mut().map(|base| base.remove(key)).collect();
        let sides = [our_entries.remove(key), their_entries.remove(key)];
        merged.extend(
            merge(&path.key(key), &bases, sides, resolved.remove(key), decide)?.map(|value| (key, value)),
        );
    }
    Ok(Some(Value::map(merged)?))
}

fn overlay(under: Slot, over: Slot) -> Result<Slot> {
    if !(is_map(&under) && is_map(&over)) {
        return Ok(over.or(under));
    }
    let mut below = by_key(&under);
    let mut all = entries(&under).collect::<Vec<_>>();
    for (key, value) in entries(&over) {
        all.extend(overlay(below.remove(key), Some(value))?.map(|value| (key, value)));
    }
    Ok(Some(Value::map(all)?))
}

pub(super) fn is_same(ours: &Slot, theirs: &Slot) -> bool {
    ours.as_ref().zip(theirs.as_ref()).map_or(ours == theirs, |(ours, theirs)| ours.is_same(theirs))
}

fn is_map(slot: &Slot) -> bool {
    slot.as_ref().is_some_and(|value| value.entries().is_some())
}

fn entries(slot: &Slot) -> impl Iterator<Item = (&str, Value<'static>)> {
    slot.iter().filter_map(Value::entries).flatten().map(|(key, value)| (key, value.into_owned()))
}

fn by_key(slot: &Slot) -> HashMap<&str, Value<'static>> {
    entries(slot).collect()
}
