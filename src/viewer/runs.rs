//! Finding runs and steps, newest first. Each request searches a bounded part of the log, and links to the rest.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::{Run, place_of, place_showing},
    filters::{Filters, choice, field},
    frame::{Answer, Reply, Tab, first_steps},
    parts::{needle_of, steps_at},
    run_table::{self, unless_damaged},
    site::{Site, View, given},
};
use crate::{
    api::Local,
    error::Result,
    history::{self, Query},
    html::{
        many, number, plain, step,
        text::{isolated, parts_of_line, without_colours},
        when,
    },
    node::{Index, Node},
};

const LISTED: usize = 50;
/// How many runs whose names have the text are listed above the steps that have it.
const LISTED_NAMESAKES: usize = 8;
const SEARCHED_RUNS: usize = 1000;
const SEARCHED_NODES: u64 = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Runs {
    text: Option<String>,
    /// Text that the run's name must contain, in any letter case.
    run: Option<String>,
    #[serde(flatten)]
    filters: Filters,
    /// `runs` to list the runs that have a matching step, in place of the steps.
    list: Option<String>,
    before: Option<u64>,
}

impl View for Runs {
    const NAME: &str = "runs";

    fn needs_payloads(&self) -> bool {
        given(&self.text).or(given(&self.filters.condition)).is_some()
    }

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let answer = Answer::of(self.results(at))?;
        let main = html! {
            h1 { "Runs" }
            @if at.reader.size().0 == 0 { (first_steps()) } @else { (self.form(at.sees_payloads)) (answer.markup) }
        };
        Ok(answer.page(Tab::Runs, "Runs", main))
    }
}

/// A search result: the table, whether it is empty, and how many older nodes are left to search.
type Found = (Markup, bool, u64);

impl Runs {
    /// Returns a search for a text in payloads or, for a visitor who may not see those, in the names of runs.
    pub fn search_for(text: &str, sees_payloads: bool) -> Self {
        match sees_payloads {
            true => Self { text: Some(text.into()), ..Self::default() },
            false => Self { run: Some(text.into()), ..Self::default() },
        }
    }

    pub fn passing(filters: Filters, run: Option<String>) -> Self {
        Self { filters, run, ..Self::default() }
    }

    fn results(&self, at: &Local<'_>) -> Result<Markup> {
        let size = at.reader.size().0;
        let query = Query { filter: self.filters.parse()?, text: needle_of(&self.text)?, ..Query::default() };
        let end = self.before.unwrap_or(size).min(size);
        let (table, is_empty, rest) = match query.is_selective() && given(&self.list) != Some("runs") {
            true => self.steps(at, query, end)?,
            false => self.runs(at, query, end)?,
        };
        Ok(html! {
            @if let Some(text) = given(&self.text).filter(|_| self.before.is_none()) { (namesakes(at, text)?) }
            (table)
            div #older .actions {
                @if rest > 0 {
                    a.button href=(Self { before: Some(rest), ..self.clone() }.address()) { "Older" }
                    span.muted { "Not looked at yet: the first " (many(rest, "node")) " of " (number(size)) "." }
                }
            }
            p #nothing .muted hidden[!is_empty || rest > 0] {
                "Nothing matches." @if !at.sees_payloads { " Payloads are withheld here, so they were not searched." }
            }
        })
    }

    fn run_part(&self) -> Option<String> {
        given(&self.run).map(str::to_lowercase)
    }

    fn runs(&self, at: &Local<'_>, query: Query, end: u64) -> Result<Found> {
        let part = self.run_part().unwrap_or_default();
        let mut found = Vec::new();
        let mut rest = 0;
        let mut damage = None;
        let mut searched_nodes = 0;
        for (seen, run) in at.reader.runs_before(Index(end)).enumerate() {
            let Some(run) = unless_damaged(at, run, &mut damage)? else { continue };
            if seen >= SEARCHED_RUNS || searched_nodes >= SEARCHED_NODES || found.len() == LISTED {
                rest = run.first_index.0 + 1;
                break;
            }
            let mut is_wanted = run.name.to_lowercase().contains(&part);
            if is_wanted && query.is_selective() {
                searched_nodes += run.nodes;
                let query = Query { run: Some(run.name.clone()), last: Some(1), ..query.clone() };
                is_wanted = !matches(at, &query, false)?.is_empty();
            }
            found.extend(is_wanted.then_some(run));
        }
        Ok((run_table::table(at, &found, damage, Some("found"))?, found.is_empty(), rest))
    }

    fn steps(&self, at: &Local<'_>, query: Query, end: u64) -> Result<Found> {
        let start = end.saturating_sub(SEARCHED_NODES);
        let query =
            Query { among: Some(start..end), last: Some(LISTED as u64), run_part: self.run_part(), ..query };
        let found = matches(at, &query, at.sees_payloads)?;
        let rest = if found.len() == LISTED { found[0].index.0 } else { start };
        let table = html! {
            table.list {
                thead { tr { th { "Run" } th.wider { "Step" } th.narrow.optional { "Agent" } th.dated.optional { "Time" } } }
                tbody #found {
                    @for node in found.iter().rev() {
                        tr {
                            td { a href=(place_showing(node, given(&self.text))) { (isolated(&node.run())) " " span.index { "@" (node.index) } } }
                            td {
                                @match query.text.as_ref().and_then(|text| text.find_in(node)) {
                                    Some(hit) => {
                                        (step::title(&node.header))
                                        div.excerpt title=(plain(&hit.path.to_string())) { (parts_of_line(&[without_colours(&hit.excerpt).into()])) }
                                    }
                                    None => { div.line { (step::line(node)) } }
                                }
                            }
                            td.optional { (isolated(node.header.agent.as_deref().unwrap_or_default())) }
                            td.optional.muted { @if let Some(time) = node.header.time { (when(time)) } }
                        }
                    }
                }
            }
        };
        Ok((table, found.is_empty(), rest))
    }

    fn form(&self, sees_payloads: bool) -> Markup {
        html! {
            form.filters action="runs" {
                @if sees_payloads { (field("Text in a payload", "text", &self.text, "")) }
                (field("Run's name has", "run", &self.run, ""))
                (self.filters.fields(sees_payloads))
                (choice("List", "list", given(&self.list), &[("", "steps"), ("runs", "their runs")]))
                button { "Search" }
            }
        }
    }
}

/// Returns the steps that match a query. They have no payloads unless those are wanted, or the query tests them.
fn matches(at: &Local<'_>, query: &Query, with_payloads: bool) -> Result<Vec<Node>> {
    match with_payloads || query.needs_payloads() {
        true => history::query(at.reader, query)?.collect(),
        false => {
            history::query_links(at.reader, query)?.map(|link| at.reader.without_payloads(link?)).collect()
        }
    }
}

/// Renders what else a searched text may mean: a step's key, or a part of the names of runs.
fn namesakes(at: &Local<'_>, text: &str) -> Result<Markup> {
    let (keyed, _) = steps_at(at, at.reader.find_key(text)?.as_slice())?;
    let part = text.to_lowercase();
    let mut recent = at.reader.runs_before(Index(u64::MAX)).flatten();
    let named = recent.by_ref().take(SEARCHED_RUNS).filter(|run| run.name.to_lowercase().contains(&part));
    let named: Vec<_> = named.take(LISTED_NAMESAKES).collect();
    let has_more = recent.next().is_some();
    Ok(html! {
        div #namesakes {
            @for node in &keyed { p { "The step " a href=(place_of(node)) { "@" (node.index) } " has this key." } }
            @if !named.is_empty() {
                p {
                    "Runs with this in their name: "
                    @for (n, run) in named.iter().enumerate() {
                        @if n > 0 { ", " }
                        a href=(Run::named(&run.name).address()) { (isolated(&run.name)) }
                    }
                }
            }
            @if has_more { p { a href=(Runs::search_for(text, false).address()) { "Look for it in the names of all runs" } } }
        }
    })
}
