//! The requests for totals of runs and of other groups of steps.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{
    call::{Call, Emit, Local},
    item::Record,
};
use crate::{
    error::Result,
    history::{self, Counted, Filter, GroupBy, Query, Reading, RunSummary, Stats},
    node::filter::one_or_many,
    tokens::Rights,
};

/// A request for the runs that have a step which passes a filter, oldest first, each with the figures of all its own steps.
///
/// Only a filter's conditions use the archive. Evicted steps are counted by their headers.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListRuns {
    /// The tests that one of a run's steps must pass.
    #[serde(flatten)]
    pub filter: Filter,
    /// The maximum number of runs to return. The newest are kept.
    pub last: Option<u64>,
    /// Whether to read no payloads, and so leave out tokens, costs and the durations of steps.
    pub headers: bool,
}

impl Call for ListRuns {
    const PATH: &str = "/v1/runs";
    const IS_LIST: bool = true;
    type Item = RunSummary;

    fn needs(&self) -> Rights {
        rights_for(&self.filter)
    }

    fn shows_payloads(&self) -> bool {
        !self.headers || !self.filter.conditions.is_empty()
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, RunSummary>) -> Result<()> {
        let Counted { mut rows, damage } = history::runs_with(at.reader, &self.filter)?;
        rows.drain(..self.last.map_or(0, |last| rows.len().saturating_sub(last as usize)));
        let reading = if at.sees_payloads && !self.headers { Reading::Local } else { Reading::Headers };
        let summaries = history::summarise_runs(at.reader, rows, reading)?;
        emit_counted(Counted { damage: damage.or(summaries.damage), ..summaries }, emit)
    }
}

/// A request for the totals of the steps that pass a filter, with a row for each group.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GetStats {
    /// What to group the steps by. With nothing, there is one row for all of them.
    #[serde(deserialize_with = "groups")]
    pub by: Vec<GroupBy>,
    /// The run whose own steps are counted, or `None` for the whole log.
    pub run: Option<String>,
    /// The tests that a step must pass.
    #[serde(flatten)]
    pub filter: Filter,
}

impl Call for GetStats {
    const PATH: &str = "/v1/stats";
    const IS_LIST: bool = true;
    type Item = Stats;

    fn needs(&self) -> Rights {
        if self.by.contains(&GroupBy::Model) { Rights::PAYLOADS } else { rights_for(&self.filter) }
    }

    fn shows_payloads(&self) -> bool {
        true
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Stats>) -> Result<()> {
        let query = Query { run: self.run.clone(), filter: self.filter.clone(), ..Query::default() };
        let reading = if at.sees_payloads { Reading::All } else { Reading::Headers };
        emit_counted(history::stats(at.reader, &query, &self.by, reading)?, emit)
    }
}

/// Deserializes groups that are given one by one, or joined by commas.
fn groups<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<GroupBy>, D::Error> {
    let lists: Vec<String> = one_or_many(deserializer)?;
    lists.iter().flat_map(|list| list.split(',')).map(|name| name.parse().map_err(D::Error::custom)).collect()
}

fn rights_for(filter: &Filter) -> Rights {
    if filter.conditions.is_empty() { Rights::HEADERS } else { Rights::PAYLOADS }
}

fn emit_counted<T>(Counted { rows, damage }: Counted<T>, emit: Emit<'_, T>) -> Result<()> {
    emit.all(rows.into_iter().map(Ok).chain(damage.map(Err)))
}

impl Record for RunSummary {}
impl Record for Stats {}
