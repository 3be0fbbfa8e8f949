//! How two runs or two nodes differ.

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

/// Compares two runs step by step, or two nodes path by path.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Diff {
    /// A run or a node.
    pub a: String,
    /// Another.
    pub b: String,
    /// Whether two runs stand for their heads.
    #[serde(default)]
    pub heads: bool,
    /// How many differences to give at most, after where the runs part.
    pub limit: Option<usize>,
}

/// The answer to [`Diff`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compared {
    /// How the runs line up, if both are runs.
    pub runs: Option<RunsCompared>,
    /// The steps that differ. For two nodes that is one pair, or none.
    pub differences: Vec<StepDiff>,
}

/// The counts of a [`RunDiff`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RunsCompared {
    /// How many steps each has.
    pub steps: [usize; 2],
    /// How many they have in common before they part.
    pub common: usize,
    /// How many of the differences show where they do.
    pub parting: usize,
    /// How many there are in all.
    pub differences: usize,
}

/// A step that only one side has, or a step and its changed counterpart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepDiff {
    /// The step on the first side.
    pub before: Option<Index>,
    /// The step on the second.
    pub after: Option<Index>,
    /// Who did what.
    pub title: String,
    /// What it said, if it has no counterpart.
    pub said: Option<String>,
    /// How the two differ, if it has.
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
            let (a, b) = (node(&self.a)?, node(&self.b)?);
            let (before, after, changes) = (Some(a.index), Some(b.index), diff_nodes(&a, &b));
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
