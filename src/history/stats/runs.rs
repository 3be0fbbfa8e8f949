//! When each run began, how it ended, and what it used.

use std::ops::Deref;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{
    fold::{Counted, Fold, Reading, note_damage},
    totals::Totals,
};
use crate::{
    error::Result,
    history::{
        filter::Filter,
        kinds::{CONTENT, RUN_END, RUN_RESUME, RUN_START},
        query::Query,
    },
    log::{FolderReader, Run},
    node::{Node, Status, Time, measures::Interval},
};

/// How a run ended. That is how its latest take did or, if it has no takes, its last step that is within no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    /// The take or the step succeeded.
    #[default]
    Finished,
    /// The take or the step failed.
    Failed,
    /// The take has not ended: it is still going on, or its program crashed.
    Unfinished,
}

impl RunOutcome {
    /// Returns the outcome as text: `finished`, `failed` or `unfinished`.
    pub fn name(self) -> &'static str {
        ["finished", "failed", "unfinished"][self as usize]
    }
}

/// A run with the figures of its own steps. It dereferences to the [`Run`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's name, size and head.
    #[serde(flatten)]
    pub run: Run,
    /// The earliest time of the run's steps.
    pub start: Option<Time>,
    /// The time from `start` until the last step ended, or `None` if the steps have no times of their own.
    pub seconds: Option<f64>,
    /// How the run ended, or `None` if none of its steps could be read.
    pub outcome: Option<RunOutcome>,
    /// The figures of the run's steps.
    #[serde(flatten)]
    pub totals: Totals,
}

impl Deref for RunSummary {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

/// How much a step says of how its run ended. A later step decides, unless an earlier one said more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Say {
    Bookkeeping,
    Inner,
    Outermost,
    Take,
}

/// What some steps of one run add up to.
#[derive(Default)]
struct Tally {
    totals: Totals,
    interval: Interval,
    ending: Option<(Say, RunOutcome)>,
}

impl Tally {
    fn of(node: &Node) -> Self {
        let header = &node.header;
        let measures = node.measures();
        let mut interval = Interval::default();
        interval.add(&measures);
        let outcome = if header.status == Status::Error { RunOutcome::Failed } else { RunOutcome::Finished };
        let ending = match &*header.kind {
            RUN_START | RUN_RESUME => (Say::Take, RunOutcome::Unfinished),
            RUN_END => (Say::Take, outcome),
            "record" | CONTENT if outcome == RunOutcome::Finished => (Say::Bookkeeping, outcome),
            _ if header.within.is_some() => (Say::Inner, outcome),
            _ => (Say::Outermost, outcome),
        };
        Self { totals: Totals::of(header, &measures), interval, ending: Some(ending) }
    }

    fn add_later(&mut self, later: &Self) {
        self.totals.add(&later.totals);
        self.interval.merge(later.interval);
        self.ending = self.ending.into_iter().chain(later.ending).max_by_key(|&(say, _)| say);
    }
}

type Tallies = HashMap<String, Tally>;

/// Returns the runs that have a step which passes a filter, oldest first. It fails if the log cannot be read.
pub fn runs_with(reader: &FolderReader, filter: &Filter) -> Result<Counted<Run>> {
    let query = Query { filter: filter.clone(), ..Query::default() };
    let mut names = HashSet::default();
    let mut damage = None;
    if query.is_selective() {
        let add = |names: &mut HashSet<String>, node: &Node| _ = names.insert(node.run());
        damage = Fold::new(reader, Reading::Headers, &add, &mut |more| names.extend(more))?.over(&query)?;
    }
    let mut rows = Vec::new();
    for run in reader.runs()? {
        match run {
            Ok(run) if query.is_selective() && !names.contains(&run.name) => {}
            Ok(run) => rows.push(run),
            Err(error) => note_damage(error, &mut damage)?,
        }
    }
    Ok(Counted { rows, damage })
}

/// Returns each of these runs with the figures of all its own steps. It fails if the log cannot be read.
pub fn summarise_runs(
    reader: &FolderReader,
    runs: Vec<Run>,
    reading: Reading,
) -> Result<Counted<RunSummary>> {
    let mut all: Tallies = runs.iter().map(|run| (run.name.clone(), Tally::default())).collect();
    let add = |tallies: &mut Tallies, node: &Node| {
        tallies.entry(node.run()).or_default().add_later(&Tally::of(node))
    };
    let mut merge = |tallies: Tallies| {
        for (name, later) in tallies {
            all.entry(name).and_modify(|tally| tally.add_later(&later));
        }
    };
    let fold = Fold::new(reader, reading, &add, &mut merge)?;
    let first = runs.iter().map(|run| run.first_index.0).min().unwrap_or(0);
    let end = runs.iter().map(|run| run.head_index.0 + 1).max().unwrap_or(0);
    // Reading a node alone costs several times as much as reading it among its neighbours.
    let damage = if runs.iter().map(|run| run.nodes).sum::<u64>() * 8 < end - first {
        let mut members = runs.iter().map(|run| reader.run(&run.name)).collect::<Result<Vec<_>>>()?.concat();
        members.sort_unstable();
        fold.over_indexes(&members, &Query::default())?
    } else {
        fold.over(&Query { among: Some(first..end), ..Query::default() })?
    };
    let summary = |run: Run| {
        let Tally { totals, interval, ending } = &all[&run.name];
        let outcome = ending.map(|(_, outcome)| outcome);
        RunSummary {
            start: interval.start(),
            seconds: interval.seconds(),
            outcome,
            totals: totals.rounded(),
            run,
        }
    };
    Ok(Counted { rows: runs.into_iter().map(summary).collect(), damage })
}
