//! Totals for each group of steps.

use std::str::FromStr;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    fold::{Counted, Fold, Reading},
    totals::Totals,
};
use crate::{
    error::{Error, Result, SettingError},
    history::query::Query,
    log::FolderReader,
    node::{Measures, Node, Time},
};

/// What steps can be grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GroupBy {
    /// The step's run.
    Run,
    /// The agent that took the step.
    Agent,
    /// The step's kind.
    Kind,
    /// The name of the tool, model or routine that ran.
    Name,
    /// The model in the step's `meta`.
    Model,
    /// The day of the step's time, in UTC.
    Day,
    /// The hour of the step's time, in UTC.
    Hour,
}

impl GroupBy {
    /// Every way to group steps.
    pub const ALL: [Self; 7] =
        [Self::Run, Self::Agent, Self::Kind, Self::Name, Self::Model, Self::Day, Self::Hour];

    /// Returns the word for this way of grouping, as it is parsed.
    pub fn name(self) -> &'static str {
        ["run", "agent", "kind", "name", "model", "day", "hour"][self as usize]
    }
}

impl FromStr for GroupBy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = Self::ALL.map(Self::name).join(", ");
        let unknown = SettingError::UnknownChoice { what: "groups".into(), choices };
        Ok(Self::ALL.into_iter().find(|by| by.name() == name).ok_or(unknown)?)
    }
}

/// The totals of one group of steps. A label is `None` if the steps were not grouped by it, or do not have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stats {
    /// The steps' run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The steps' agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The steps' kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The steps' name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The steps' model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The steps' day, such as `2026-03-31`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    /// The start of the steps' hour, such as `2026-03-31T18:00:00Z`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hour: Option<String>,
    /// The figures of the group's steps.
    #[serde(flatten)]
    pub totals: Totals,
}

impl Stats {
    /// Returns the group's label for one way of grouping.
    pub fn label(&self, by: GroupBy) -> Option<&str> {
        let Self { run, agent, kind, name, model, day, hour, .. } = self;
        [run, agent, kind, name, model, day, hour][by as usize].as_deref()
    }
}

/// What the steps of one group share: their texts in the order of [`GroupBy`], and the number of their first hour.
#[derive(Default, PartialEq, Eq, Hash)]
struct Key {
    texts: [Option<String>; 5],
    hour: Option<i64>,
}

impl Key {
    fn of(node: &Node, measures: &Measures<'_>, by: &[GroupBy]) -> Self {
        let header = &node.header;
        let mut key = Self::default();
        for &by in by {
            let text = match by {
                GroupBy::Run => Some(node.run()),
                GroupBy::Agent => header.agent.as_deref().map(Into::into),
                GroupBy::Kind => Some(header.kind.to_string()),
                GroupBy::Name => header.name.as_deref().map(Into::into),
                GroupBy::Model => measures.model.map(Into::into),
                GroupBy::Day | GroupBy::Hour => {
                    let hours = if by == GroupBy::Day { 24 } else { 1 };
                    let start = header.time.map(|time| time.hour().div_euclid(hours) * hours);
                    key.hour = key.hour.max(start);
                    continue;
                }
            };
            key.texts[by as usize] = text;
        }
        key
    }

    fn row(self, totals: Totals, by: &[GroupBy]) -> Stats {
        let [run, agent, kind, name, model] = self.texts;
        let start = self.hour.map(|hour| format!("{:.0}", Time::start_of_hour(hour)));
        let day = start.as_ref().filter(|_| by.contains(&GroupBy::Day)).map(|start| start[..10].into());
        let hour = start.filter(|_| by.contains(&GroupBy::Hour));
        Stats { run, agent, kind, name, model, day, hour, totals: totals.rounded() }
    }
}

type Groups = HashMap<Key, Totals>;

/// Returns the totals of the steps that match a query, with a row for each group. With nothing to group by, there is exactly one
/// row. Rows are in order of time, and then have the most tokens, time and steps first.
///
/// The log's own records and its pages are not steps. The query's `inherited`, `pages` and `last` must be unset.
///
/// It fails if the query names a run that does not exist, or if the log or its archive cannot be read.
pub fn stats(
    reader: &FolderReader,
    query: &Query,
    by: &[GroupBy],
    reading: Reading,
) -> Result<Counted<Stats>> {
    let mut all = Groups::from_iter(by.is_empty().then(Default::default));
    let add = |groups: &mut Groups, node: &Node| {
        let measures = node.measures();
        let mut totals = Totals::of(&node.header, &measures);
        // The tokens that a tool call or a record reports were used by its model, and not by the tool.
        if by.contains(&GroupBy::Name)
            && totals.tokens() > 0
            && node.header.kind != "llm_call"
            && measures.model.is_some()
        {
            let mut key = Key::of(node, &measures, by);
            key.texts[GroupBy::Name as usize] = measures.model.map(Into::into);
            groups.entry(key).or_default().add(&totals.take_usage());
        }
        groups.entry(Key::of(node, &measures, by)).or_default().add(&totals);
    };
    let mut merge = |groups: Groups| {
        for (key, totals) in groups {
            all.entry(key).or_default().add(&totals);
        }
    };
    let damage = Fold::new(reader, reading, &add, &mut merge)?.over(query)?;
    let mut rows: Vec<_> = all.into_iter().map(|(key, totals)| key.row(totals, by)).collect();
    rows.sort_by_cached_key(|row| {
        let labels = GroupBy::ALL.map(|by| row.label(by).map(str::to_owned));
        (row.day.clone(), row.hour.clone(), row.totals.rank(), labels)
    });
    Ok(Counted { rows, damage })
}
