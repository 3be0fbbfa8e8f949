//! Totals of steps, failures, tokens, costs and durations, in a table and over time.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::Run,
    filters::{Filters, choice, field},
    frame::{Answer, Pager, Reply, Tab, alert, first_steps},
    parts::name_meant,
    plot::Plot,
    run_table::reading,
    runs::Runs,
    site::{Site, View, given},
};
use crate::{
    api::Local,
    error::Result,
    history::{self, GroupBy, Query, Totals},
    html::{many, number, text::isolated},
    node::{Time, Value},
};

const ROWS: usize = 100;
/// How many of the newest nodes are counted, unless the visitor asks for all.
const COUNTED_NODES: u64 = 500_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Stats {
    by: Option<GroupBy>,
    run: Option<String>,
    #[serde(flatten)]
    filters: Filters,
    all: Option<bool>,
    from: Option<usize>,
}

impl View for Stats {
    const NAME: &str = "stats";

    fn needs_payloads(&self) -> bool {
        given(&self.filters.condition).is_some() || self.by == Some(GroupBy::Model)
    }

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let answer = Answer::of(self.results(at))?;
        let groups = GroupBy::ALL.into_iter().filter(|&by| at.sees_payloads || by != GroupBy::Model);
        let groups: Vec<_> = groups.map(|by| (by.name(), by.name())).collect();
        let main = html! {
            h1 { "Stats" }
            @if at.reader.size().0 == 0 { (first_steps()) } @else {
                form.filters action="stats" {
                    (choice("A row for each", "by", Some(self.group().name()), &groups))
                    (field("Run", "run", &self.run, ""))
                    (self.filters.fields(at.sees_payloads))
                    @if self.all == Some(true) { input type="hidden" name="all" value="true"; }
                    button { "Count" }
                }
                (answer.markup)
            }
        };
        Ok(answer.page(Tab::Stats, "Stats", main))
    }
}

impl Stats {
    pub fn of_run(run: &str) -> Self {
        Self { run: Some(run.into()), ..Self::default() }
    }

    fn group(&self) -> GroupBy {
        self.by.unwrap_or(GroupBy::Name)
    }

    fn results(&self, at: &Local<'_>) -> Result<Markup> {
        let by = self.group();
        let size = at.reader.size().0;
        let run = given(&self.run).map(|run| name_meant(at, run, &self.run)).transpose()?;
        let skipped =
            if self.all == Some(true) || run.is_some() { 0 } else { size.saturating_sub(COUNTED_NODES) };
        let query =
            Query { run, filter: self.filters.parse()?, among: Some(skipped..size), ..Query::default() };
        let counted = history::stats(at.reader, &query, &[by, GroupBy::Hour], reading(at))?;

        let mut all = Totals::default();
        let mut groups = BTreeMap::<_, Totals>::new();
        let mut hours = BTreeMap::<_, Totals>::new();
        for row in &counted.rows {
            all.add(&row.totals);
            groups.entry(row.label(by)).or_default().add(&row.totals);
            if let Some(start) = row.hour.as_ref().and_then(|hour| hour.parse::<Time>().ok()) {
                hours.entry(start.hour()).or_default().add(&row.totals);
            }
        }
        let mut groups = Vec::from_iter(groups);
        if !matches!(by, GroupBy::Day | GroupBy::Hour) {
            groups.sort_by_key(|(_, totals)| totals.rank());
        }
        let between = |since: Time, until: Time| {
            let [since, until] = [since, until].map(|time| Some(format!("{time:.0}")));
            Self { filters: Filters { since, until, ..self.filters.clone() }, from: None, ..self.clone() }
                .address()
        };
        Ok(html! {
            @if let Some(damage) = &counted.damage { (alert(damage)) }
            @if skipped > 0 {
                p.notice.warm {
                    "Only the newest " (many(COUNTED_NODES, "node")) " are counted. "
                    a href=(Self { all: Some(true), ..self.clone() }.address()) { "Count all " (number(size)) }
                }
            }
            @if let Some(caveat) = all.caveat() { p.notice.warm { (caveat) } }
            @if all.steps == 0 { p #nothing .muted { "Nothing matches." } } @else {
                @if let Some(plot) = Plot::of(&hours) { (plot.draw(&all, &between)) }
                (self.table(&groups, &all))
            }
        })
    }

    fn table(&self, groups: &[(Option<&str>, Totals)], all: &Totals) -> Markup {
        let pager = Pager::around(self.from.unwrap_or(0), ROWS, groups.len());
        let is_shown = all.cells().map(|cell| cell.is_some());
        let cells = |totals: &Totals| {
            html! {
                @for (cell, _) in totals.cells().into_iter().zip(is_shown).filter(|&(_, is_shown)| is_shown) {
                    td { (cell.unwrap_or_default()) }
                }
            }
        };
        html! {
            div.scrolls tabindex="0" role="region" aria-label="Totals" {
                table #totals .counts {
                    thead {
                        tr {
                            th { (self.group().name()) }
                            @for (heading, is_shown) in Totals::HEADINGS.into_iter().zip(is_shown) { @if is_shown { th { (heading) } } }
                        }
                    }
                    tbody {
                        tr.total { td { "All" } (cells(all)) }
                        @for (label, totals) in &groups[pager.shown.clone()] {
                            tr {
                                td {
                                    @match label.map(|label| (label, self.steps_with(label))) {
                                        Some((label, address)) => { a href=(address) { (isolated(label)) } }
                                        None => { span.muted { "none" } }
                                    }
                                }
                                (cells(totals))
                            }
                        }
                    }
                }
            }
            (pager.links(&|from| Self { from: Some(from), ..self.clone() }.address()))
        }
    }

    /// Returns the URL that lists the steps of one row.
    fn steps_with(&self, label: &str) -> String {
        let mut filters = self.filters.clone();
        let text = Some(label.to_owned());
        match self.group() {
            GroupBy::Run => return Run::named(label).address(),
            GroupBy::Agent => filters.agent = text,
            GroupBy::Kind => filters.kind = text,
            GroupBy::Name => filters.name = text,
            GroupBy::Model => filters.condition = Some(format!("meta.model={}", Value::from(label))),
            GroupBy::Day => (filters.since, filters.until) = (text.clone(), text),
            GroupBy::Hour => (filters.since, filters.until) = (text, Some(label.replace(":00:00", ":59:59"))),
        }
        Runs::passing(filters, self.run.clone()).address()
    }
}
