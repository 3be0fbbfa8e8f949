//! The request that compares two runs or two nodes.

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    item::Record,
};
use crate::{
    error::Result,
    history::{self, Change, Difference, RunDiff, diff_nodes},
    log::FolderReader,
    node::Index,
    tokens::Rights,
};

/// A request to compare two runs step by step, or two nodes path by path.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Diff {
    /// The first run or node to compare.
    pub a: String,
    /// The second run or node to compare.
    pub b: String,
    /// Whether to compare only the heads of two runs, as nodes.
    #[serde(default)]
    pub heads: bool,
    /// The maximum number of differences to return, beyond those that show where the runs diverge.
    pub limit: Option<usize>,
}

/// The result of comparing two runs or two nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compared {
    /// The counts of steps and differences, if two runs were compared step by step.
    pub runs: Option<RunsCompared>,
    /// The steps that differ. For two nodes there is one entry, or none if the nodes do not differ.
    pub differences: Vec<StepDiff>,
}

/// The counts from comparing two runs: their steps, the steps in common, and the differences.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunsCompared {
    /// The number of steps in each run.
    pub steps: [usize; 2],
    /// The number of steps that the runs have in common before they diverge.
    pub common: usize,
    /// The number of leading differences that show where the runs diverge.
    pub parting: usize,
    /// The total number of differences, including any that a limit left out.
    pub differences: usize,
}

/// A step that only one side has, or a step and its changed counterpart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepDiff {
    /// The index of the step on the first side, if that side has the step.
    pub before: Option<Index>,
    /// The index of the step on the second side, if that side has the step.
    pub after: Option<Index>,
    /// A short description of the step: its agent, kind and name, and whether it failed.
    pub title: String,
    /// A preview of the step's content, if the step has no counterpart.
    pub said: Option<String>,
    /// The changes between the step and its counterpart. The list is empty if there is no counterpart.
    pub changes: Vec<Change>,
}

impl Call for Diff {
    const PATH: &str = "/v1/diff";
    type Item = Compared;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, &Local { reader, .. }: &Local<'_>, emit: Emit<'_, Compared>) -> Result<()> {
        if self.heads || reader.head(&self.a)?.and(reader.head(&self.b)?).is_none() {
            let node = |name| reader.node(history::through_forks(reader, reader.resolve(name)?)?);
            let a = node(&self.a)?;
            let b = node(&self.b)?;
            let before = Some(a.index);
            let after = Some(b.index);
            let changes = diff_nodes(&a, &b);
            let pair = StepDiff { before, after, title: a.header.title(), said: None, changes };
            return emit.one(Compared {
                runs: None,
                differences: Some(pair).filter(|pair| !pair.changes.is_empty()).into_iter().collect(),
            });
        }
        let RunDiff { steps, common, differences, parting } = history::diff_runs(reader, &self.a, &self.b)?;
        let wanted = differences.iter().take(parting.saturating_add(self.limit.unwrap_or(usize::MAX)));
        emit.one(Compared {
            runs: Some(RunsCompared { steps, common, parting, differences: differences.len() }),
            differences: wanted.map(|&difference| describe(difference, reader)).collect::<Result<_>>()?,
        })
    }
}

fn describe(
    difference @ Difference { before, after }: Difference,
    reader: &FolderReader,
) -> Result<StepDiff> {
    let node = reader.node(before.or(after).expect("a difference has a side"))?;
    let said = before.and(after).is_none().then(|| node.preview(usize::MAX));
    Ok(StepDiff {
        before,
        after,
        title: node.header.title(),
        said,
        changes: history::changes_in(reader, difference)?,
    })
}
impl Record for Compared {}
