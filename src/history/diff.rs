//! Comparing two nodes, and finding where two runs diverge.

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

/// Returns the differences between two nodes in kind, name, agent, status and payloads. Where and when the nodes were
/// recorded is ignored.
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

/// The result of comparing two runs step by step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunDiff {
    /// The number of steps in each run.
    pub steps: [usize; 2],
    /// The number of steps that the runs have in common before they diverge.
    pub common: usize,
    /// The steps that differ, in order. The list starts with what each run did right after the common steps.
    pub differences: Vec<Difference>,
    /// The number of leading `differences` that show where the runs diverge. It is 2 if the next step of each run has
    /// no counterpart in the other, 0 if the runs do not differ, and otherwise 1.
    pub parting: usize,
}

/// A step that only one run has, or a step and its changed counterpart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The index of the step in the first run, if that run has the step.
    pub before: Option<Index>,
    /// The index of the step in the second run, if that run has the step.
    pub after: Option<Index>,
}

/// One run's steps: their indexes, hashes of what they did, and hashes of which tool or model did it.
#[derive(Default)]
struct Steps {
    indexes: Vec<Index>,
    fingerprints: Vec<[u8; 32]>,
    likenesses: Vec<[u8; 32]>,
}

/// A position in each of two runs' lists of steps.
type Pair = (Option<usize>, Option<usize>);

impl Steps {
    fn differing(&self, theirs: &Self) -> Vec<Pair> {
        differing([&self.fingerprints, &theirs.fingerprints], [&self.likenesses, &theirs.likenesses])
    }

    fn beside(&self, theirs: &Self, (a, b): Pair) -> Difference {
        Difference { before: a.map(|a| self.indexes[a]), after: b.map(|b| theirs.indexes[b]) }
    }
}

/// Compares the [histories](run_history) of two runs step by step, by kind, name, status, input and output. It fails if
/// either run does not exist, or if a step cannot be read.
pub fn diff_runs(reader: &FolderReader, before: &str, after: &str) -> Result<RunDiff> {
    let ours = steps_of(reader, before)?;
    let theirs = steps_of(reader, after)?;
    let mut pairs = ours.differing(&theirs);
    let common = pairs.first().and_then(|&(a, b)| a.or(b)).unwrap_or(ours.indexes.len());
    let theirs_next = pairs.iter().position(|&pair| pair == (None, Some(common))).filter(|&place| place > 0);
    for &place in theirs_next.iter() {
        pairs[1..=place].rotate_right(1);
    }
    Ok(RunDiff {
        steps: [ours.indexes.len(), theirs.indexes.len()],
        common,
        parting: pairs.len().min(1) + usize::from(theirs_next.is_some()),
        differences: pairs.into_iter().map(|pair| ours.beside(&theirs, pair)).collect(),
    })
}

/// Returns every step of two runs in order, each paired with its counterpart and a flag that is true if the two are the
/// same. Steps are compared as in [`diff_runs`]. It fails if either run does not exist, or if a step cannot be read.
pub fn align_runs(reader: &FolderReader, before: &str, after: &str) -> Result<Vec<(Difference, bool)>> {
    let ours = steps_of(reader, before)?;
    let theirs = steps_of(reader, after)?;
    let mut rows = Vec::new();
    let mut next = (0, 0);
    let end = (Some(ours.indexes.len()), Some(theirs.indexes.len()));
    for (a, b) in ours.differing(&theirs).into_iter().chain([end]) {
        let same = a.map(|a| a - next.0).or(b.map(|b| b - next.1)).unwrap_or_default();
        rows.extend((0..same).map(|n| (ours.beside(&theirs, (Some(next.0 + n), Some(next.1 + n))), true)));
        rows.extend(((a, b) != end).then(|| (ours.beside(&theirs, (a, b)), false)));
        next = (next.0 + same + usize::from(a.is_some()), next.1 + same + usize::from(b.is_some()));
    }
    Ok(rows)
}

/// Returns how the two steps of a difference differ in status, input and output. The list is empty if the difference
/// has only one step. It fails if either step cannot be read.
pub fn changes_in(reader: &FolderReader, difference: Difference) -> Result<Vec<Change>> {
    let Some((before, after)) = difference.before.zip(difference.after) else { return Ok(Vec::new()) };
    let before = reader.node(before)?.with_erasures_as_text();
    let after = reader.node(after)?.with_erasures_as_text();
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

/// Returns a hash of what a step did and a hash of which tool or model did it, or `None` for a node that is not
/// compared. The hashes are unsalted, so they are never stored.
pub(crate) fn fingerprint(node: &Node) -> Result<Option<([u8; 32], [u8; 32])>> {
    // Forks, and the bookkeeping records of a transcript or of the log, are not actions and are skipped.
    let header = &node.header;
    let has_failed = node.header.status == Status::Error;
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
