//! Joining two runs: a three-way merge of their heads' outputs, recorded as a node with both as parents.

use std::{cmp::Ordering, str::FromStr};

use super::{
    calls::check_kept,
    changes::changes,
    kinds::MERGE,
    path::Path,
    three_way::{self, Conflict, Sides, is_same},
    walk::merge_bases,
};
use crate::{
    error::{Error, HistoryError, Result, SettingError},
    log::{FolderReader, FolderWriter, Receipt},
    node::{Field, Index, Node, Precondition, Step, Value},
};

/// A rule that settles every conflict of a merge in favour of one side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Prefers the run that is merged into.
    Ours,
    /// Prefers the node that is being merged in.
    Theirs,
    /// Prefers the head with the later time or, if the times do not decide, the head that was appended later.
    Latest,
    /// Prefers the head with the higher `confidence` in its meta, or else in its output. Conflicts stay unsettled if
    /// the two values are equal or one is missing.
    Confidence,
}

/// The way in which a merge settles conflicts.
#[derive(Clone, Copy, Default)]
pub enum Settle<'a> {
    /// Leaves conflicts unsettled, so that a merge with conflicts appends nothing.
    #[default]
    Never,
    /// Settles conflicts by a rule that prefers one side.
    Strategy(Strategy),
    /// Settles conflicts from a value that is shaped like the output and holds the result for each conflict.
    Resolution(&'a Value<'static>),
    /// Calls a function for a resolution, but only if there are conflicts. The function receives a map with the keys
    /// `base`, `ours`, `theirs` and `conflicts`.
    Ask(&'a dyn Fn(&Value<'_>) -> Result<Value<'static>>),
}

/// The outcome of a merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merge {
    /// The merge node was appended.
    Done {
        /// The receipt of the merge node.
        receipt: Receipt,
        /// The conflicts that were settled.
        conflicts: Vec<Conflict>,
        /// The paths outside the conflicts that a resolution also changed.
        also_changed: Vec<Path>,
    },
    /// Nothing was appended, because the run already descends from the other node. This also applies if the other node
    /// is a merge with the same output as the run, and the run descends from all its parents.
    NothingNew,
    /// Nothing was appended, because these conflicts remain. The value is the input for an arbiter program: a map with
    /// `base`, `ours`, `theirs` and `conflicts`.
    Unsettled(Vec<Conflict>, Value<'static>),
}

/// Merges the output of `from` into the output of the head of the run `into`, in a three-way merge against their common
/// ancestor.
///
/// It fails, and appends nothing, if the run does not exist, was adopted or moves on during the merge, if a needed
/// output is erased or missing, or if a resolution cannot be obtained or is not a map when both outputs are.
pub fn merge(writer: &FolderWriter, into: &str, from: Index, settle: Settle<'_>) -> Result<Merge> {
    let reader = writer.reader()?;
    let absent = || Error::from(HistoryError::NoMergeTarget(into.into()));
    let head = reader.head(into)?.ok_or_else(absent)?;
    if reader.link(head)?.source.is_some() {
        return Err(HistoryError::AdoptedTarget(into.into()).into());
    }
    let bases = merge_bases(&reader, head, from)?;
    if bases.contains(&from) {
        return Ok(Merge::NothingNew);
    }
    let ours = last_with_output(&reader, head)?;
    let theirs = last_with_output(&reader, from)?;
    // Without this check, two runs that merge each other in turn would append merge nodes for ever.
    let other = reader.link(from)?;
    let is_known =
        |&parent: &Index| merge_bases(&reader, head, parent).is_ok_and(|bases| bases.contains(&parent));
    let is_alike = || is_same(&ours.output().cloned(), &theirs.output().cloned());
    if other.header.kind == MERGE && is_alike() && other.parents.iter().all(is_known) {
        return Ok(Merge::NothingNew);
    }
    let base_output = |&base| Ok(last_with_output(&reader, base)?.output().cloned());
    let mut base_outputs = bases.iter().map(base_output).collect::<Result<Vec<_>>>()?;
    base_outputs.resize(bases.len().max(1), None);
    // A side with no output must not be treated as having deleted everything.
    if let Some(silent) =
        [&ours, &theirs].iter().find(|side| side.output().is_none() && base_outputs[0].is_some())
    {
        return Err(HistoryError::NoOutput(silent.index).into());
    }
    let outputs = [&ours, &theirs].map(|node| node.output().cloned());
    let run = |resolution, decide: &mut dyn FnMut(Conflict, _) -> _| {
        three_way::merge(&Path::of("output"), &base_outputs, outputs.clone(), resolution, decide)
    };

    let mut conflicts = Vec::new();
    run(None, &mut |conflict, _| {
        conflicts.push(conflict);
        None
    })?;
    let whole = Sides { base: base_outputs[0].clone(), ours: outputs[0].clone(), theirs: outputs[1].clone() };
    let resolution = match settle {
        Settle::Resolution(value) => Some(value.clone()),
        Settle::Ask(ask) if !conflicts.is_empty() => Some(ask(&question(&whole, &conflicts)?)?),
        _ => None,
    };
    let is_map = |value: &Value<'_>| value.entries().is_some();
    if outputs.iter().flatten().filter(|output| is_map(output)).count() == 2
        && resolution.as_ref().is_some_and(|given| !is_map(given))
    {
        return Err(HistoryError::ResolutionNotAnObject.into());
    }
    let winner = if let Settle::Strategy(strategy) = settle { strategy.winner(&ours, &theirs) } else { None };

    let mut settled = Vec::new();
    let mut unsettled = Vec::new();
    let output = run(resolution.clone(), &mut |conflict, given| {
        let Sides { ours, theirs, .. } = &conflict.sides;
        // A resolution can leave a field out only by agreeing with a side that deleted it.
        let is_resolved = given.is_some() || resolution.is_some() && (ours.is_none() || theirs.is_none());
        let value = winner
            .map(|winner| if winner == Ordering::Greater { ours } else { theirs }.clone())
            .or(is_resolved.then_some(given));
        match &value {
            Some(value) => settled.push((conflict, value.clone())),
            None => unsettled.push(conflict),
        }
        value.flatten()
    })?;
    if !unsettled.is_empty() {
        return Ok(Merge::Unsettled(unsettled, question(&whole, &conflicts)?));
    }

    let mut replayed = settled.iter().map(|(_, value)| value.clone());
    let without_extras = (settled.len() == conflicts.len())
        .then(|| run(None, &mut |_, _| replayed.next().flatten()))
        .transpose()?;
    let extras =
        without_extras.map_or(Vec::new(), |plain| changes("output", plain.as_ref(), output.as_ref()));
    // A resolution that changes other paths and omits a conflict is more likely an error message than a deletion.
    if !extras.is_empty() && settled.iter().any(|(_, value)| value.is_none()) {
        return Ok(Merge::Unsettled(conflicts.clone(), question(&whole, &conflicts)?));
    }

    let also_changed: Vec<_> = extras.into_iter().map(|change| change.path).collect();
    let base_ids = bases.iter().map(|&base| reader.id_at(base)).collect::<Result<Vec<_>>>()?;
    let records = settled.iter().map(|(conflict, value)| record(conflict, value, settle));
    let mut meta = vec![
        ("from", Value::from(other.run())),
        ("bases", Value::encode(&base_ids)?),
        ("conflicts", Value::list(records.collect::<Result<Vec<_>>>()?)?),
    ];
    if !also_changed.is_empty() {
        meta.push(("also_changed", Value::encode(&also_changed)?));
    }
    let meta = Value::map(meta)?;
    let mut step = Step::new(MERGE).run(into).parents([reader.id_at(head)?, reader.id_at(from)?]).meta(meta);
    step.payloads[Field::Output] = output;
    let receipt = writer.append(step.on(Precondition::ExtendsHead))?;
    Ok(Merge::Done {
        receipt,
        conflicts: settled.into_iter().map(|(conflict, _)| conflict).collect(),
        also_changed,
    })
}

/// Returns the node at `index` or, while a node has no output and exactly one parent, that parent. A fork thus stands
/// for the node that it was forked from.
fn last_with_output(reader: &FolderReader, mut index: Index) -> Result<Node> {
    loop {
        let node = reader.node(index)?;
        check_kept(&node, Field::Output)?;
        match reader.link(index)?.parents[..] {
            [parent] if node.output().is_none() => index = parent,
            _ => return Ok(node),
        }
    }
}

impl FromStr for Strategy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || {
            Error::from(SettingError::UnknownChoice {
                what: "strategies".into(),
                choices: Self::ALL.map(Self::name).join(", "),
            })
        };
        Self::ALL.into_iter().find(|strategy| strategy.name() == name).ok_or_else(unknown)
    }
}

impl Strategy {
    /// Every merge strategy: ours, theirs, latest and confidence.
    pub const ALL: [Self; 4] = [Self::Ours, Self::Theirs, Self::Latest, Self::Confidence];

    /// Returns the strategy's name, as the merge node records it.
    pub fn name(self) -> &'static str {
        ["ours", "theirs", "latest", "confidence"][self as usize]
    }

    /// Returns `Greater` if `ours` wins, `Less` if `theirs` wins, and `None` if the rule cannot decide.
    fn winner(self, ours: &Node, theirs: &Node) -> Option<Ordering> {
        let confidence = |node: &Node| {
            [node.meta(), node.output()].into_iter().find_map(|value| {
                let given = value?.get("confidence")?;
                given.as_f64().or_else(|| given.as_str()?.parse().ok())
            })
        };
        let by_time = ours
            .header
            .time
            .zip(theirs.header.time)
            .map_or(Ordering::Equal, |(ours, theirs)| ours.0.cmp(&theirs.0));
        match self {
            Self::Ours => Some(Ordering::Greater),
            Self::Theirs => Some(Ordering::Less),
            Self::Latest => Some(by_time.then(ours.index.cmp(&theirs.index))),
            Self::Confidence => {
                confidence(ours)?.partial_cmp(&confidence(theirs)?).filter(|order| order.is_ne())
            }
        }
    }
}

fn question(whole: &Sides, conflicts: &[Conflict]) -> Result<Value<'static>> {
    let absent = [("base", Value::from_json("{}")?), ("ours", Value::null()), ("theirs", Value::null())];
    Ok(Value::map(
        absent.into_iter().chain(whole.entries()).chain([("conflicts", Value::encode(conflicts)?)]),
    )?)
}

/// Returns the entry for the merge node's meta that records how one conflict was settled.
fn record(conflict: &Conflict, value: &Option<Value<'static>>, settle: Settle<'_>) -> Result<Value<'static>> {
    let by = match settle {
        Settle::Strategy(strategy) => strategy.name(),
        Settle::Never | Settle::Resolution(_) => "resolution",
        Settle::Ask(_) => "arbiter",
    };
    let sides = [("ours", &conflict.sides.ours), ("theirs", &conflict.sides.theirs)];
    let took = sides.into_iter().find(|(_, side)| is_same(side, value)).map_or("neither", |(name, _)| name);
    let known = Value::encode(conflict)?;
    let how = [("settled_by", by.into()), ("took", took.into())];
    Ok(Value::map(
        known.entries().into_iter().flatten().chain(how).chain(value.clone().map(|value| ("value", value))),
    )?)
}
