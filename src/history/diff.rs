//! How two nodes differ, and where two runs part.

use super::{
    changes::{Change, changes, digest},
    kinds::FORK,
    walk::run_history,
};
use crate::{
    align::differing,
    error::Result,
    log::FolderReader,
    node::{Field, Index, Node, Status, Value},
};

/// The differences in what two nodes are and in their payloads. Where and when they were recorded is none.
pub fn diff_nodes(before: &Node, after: &Node) -> Vec<Change> {
    let [before, after] = &[before, after].map(|node| node.clone().with_erasures_as_text());
    let texts = |node: &Node| {
        let header = &node.header;
        [Some(&*header.kind), header.name.as_deref(), header.agent.as_deref(), Some(header.status.name())]
            .map(|text| text.map(|text| Value::from(text).into_owned()))
    };
    let header =
        ["kind", "name", "agent", "status"].into_iter().zip(texts(before).into_iter().zip(texts(after)));
    let header = header.flat_map(|(field, (before, after))| changes(field, before.as_ref(), after.as_ref()));
    let payloads = Field::ALL.into_iter().flat_map(|field| {
        changes(field.name(), before.payloads[field].value(), after.payloads[field].value())
    });
    header.chain(payloads).collect()
}

/// Two runs, step by step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunDiff {
    /// How many steps each has.
    pub steps: [usize; 2],
    /// How many they have in common before they part.
    pub common: usize,
    /// The steps that differ, in order. First comes what each did next after those in common.
    pub differences: Vec<Difference>,
    /// How many differences that takes: two if each did something that has no counterpart in the other.
    pub parting: usize,
}

/// A step that only one run has, or a step and its changed counterpart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Difference {
    /// The step in the first run.
    pub before: Option<Index>,
    /// The step in the second.
    pub after: Option<Index>,
}

/// Of one run's steps: where they are, what they did, and which tool or model did it.
#[derive(Default)]
struct Steps {
    indexes: Vec<Index>,
    fingerprints: Vec<[u8; 32]>,
    likenesses: Vec<[u8; 32]>,
}

/// A place in each of two runs' steps.
type Pair = (Option<usize>, Option<usize>);

impl Steps {
    fn differing(&self, theirs: &Self) -> Vec<Pair> {
        differing([&self.fingerprints, &theirs.fingerprints], [&self.likenesses, &theirs.likenesses])
    }

    fn beside(&self, theirs: &Self, (a, b): Pair) -> Difference {
        Difference { before: a.map(|a| self.indexes[a]), after: b.map(|b| theirs.indexes[b]) }
    }
}

/// Lines up the [histories](Self::history) of two runs by kind, name, status, input and output.
pub fn diff_runs(reader: &FolderReader, before: &str, after: &str) -> Result<RunDiff> {
    let (ours, theirs) = (steps_of(reader, before)?, steps_of(reader, after)?);
    let mut pairs = ours.differing(&theirs);
    let common = pairs.first().and_then(|&(a, b)| a.or(b)).unwrap_or(ours.indexes.len());
    let theirs_next = pairs.iter().position(|&pair| pair == (None, Some(common))).filter(|&place| place > 0);
    theirs_next.iter().for_each(|&place| pairs[1..=place].rotate_right(1));
    Ok(RunDiff {
        steps: [ours.indexes.len(), theirs.indexes.len()],
        common,
        parting: pairs.len().min(1) + usize::from(theirs_next.is_some()),
        differences: pairs.into_iter().map(|pair| ours.beside(&theirs, pair)).collect(),
    })
}

/// Every step of the two in that order, each beside its counterpart, with whether they are the same.
pub fn align_runs(reader: &FolderReader, before: &str, after: &str) -> Result<Vec<(Difference, bool)>> {
    let (ours, theirs) = (steps_of(reader, before)?, steps_of(reader, after)?);
    let (mut rows, mut next) = (Vec::new(), (0, 0));
    let end = (Some(ours.indexes.len()), Some(theirs.indexes.len()));
    for (a, b) in ours.differing(&theirs).into_iter().chain([end]) {
        let same = a.map(|a| a - next.0).or(b.map(|b| b - next.1)).unwrap_or_default();
        rows.extend((0..same).map(|n| (ours.beside(&theirs, (Some(next.0 + n), Some(next.1 + n))), true)));
        rows.extend(((a, b) != end).then(|| (ours.beside(&theirs, (a, b)), false)));
        next = (next.0 + same + usize::from(a.is_some()), next.1 + same + usize::from(b.is_some()));
    }
    Ok(rows)
}

/// How the two steps of a difference differ in what runs are compared by. It is empty if there is only one.
pub fn changes_in(reader: &FolderReader, difference: Difference) -> Result<Vec<Change>> {
    let Some((before, after)) = difference.before.zip(difference.after) else { return Ok(Vec::new()) };
    let (before, after) =
        (reader.node(before)?.with_erasures_as_text(), reader.node(after)?.with_erasures_as_text());
    let change =
        |field: Field| changes(field.name(), before.payloads[field].value(), after.payloads[field].value());
    let [ours, theirs] = [&before, &after].map(|node| Value::from(node.header.status.name()));
    Ok([changes("status", Some(&ours), Some(&theirs)), change(Field::Input), change(Field::Output)].concat())
}

fn steps_of(reader: &FolderReader, run: &str) -> Result<Steps> {
    let mut steps = Steps::default();
    for node in reader.nodes_at(run_history(reader, run)?) {
        let node = node?.with_erasures_as_text();
        if let Some((fingerprint, likeness)) = fingerprint(&node)? {
            steps.indexes.push(node.index);
            steps.fingerprints.push(fingerprint);
            steps.likenesses.push(likeness);
        }
    }
    Ok(steps)
}

/// Hashes of what a step did, and of which tool or model did it. They are unsalted, so they are never stored.
pub(crate) fn fingerprint(node: &Node) -> Result<Option<([u8; 32], [u8; 32])>> {
    // A fork did nothing, and nor did what a transcript or a log notes about itself.
    let (header, has_failed) = (&node.header, node.header.status == Status::Error);
    let is_silent = !has_failed && node.input().or(node.output()).is_none();
    if header.is_record() || is_silent && [FORK, "record"].contains(&&*header.kind) {
        return Ok(None);
    }
    let likeness = digest(&Value::encode(&(&header.kind, &header.name))?);
    let [input, output] = [node.input(), node.output()].map(|value| value.map(digest).unwrap_or_default());
    Ok(Some((
        blake3::hash([likeness, input, output, [has_failed.into(); 32]].as_flattened()).into(),
        likeness,
    )))
}
