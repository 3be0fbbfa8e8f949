//! Finding runs and steps, newest first. Each request searches a bounded part of the log, and links to the rest.

use crate::node::{HeaderFilter, TimeSpan};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::{Run, place_of},
    frame::{Reply, Tab, first_steps},
    parts::steps_at,
    site::{Site, View, given},
};
use crate::{
    api::Local,
    error::{Error, LookupError, Result},
    history::{self, Filter, Needle, Query},
    html::{many, number, plain, prose, step, when},
    log,
    node::{Index, Node, Status},
};

const LISTED: usize = 50;
const SEARCHED_RUNS: usize = 1000;
const SEARCHED_NODES: u64 = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Runs {
    text: Option<String>,
    /// Text that the run's name must contain, in any letter case.
    run: Option<String>,
    agent: Option<String>,
    kind: Option<String>,
    name: Option<String>,
    status: Option<String>,
    since: Option<String>,
    until: Option<String>,
    writer: Option<String>,
    #[serde(rename = "where")]
    condition: Option<String>,
    before: Option<u64>,
}

impl View for Runs {
    const NAME: &str = "runs";

    fn needs_payloads(&self) -> bool {
        given(&self.text).or(given(&self.condition)).is_some()
    }

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let size = at.reader.size().0;
        let query = self.query()?;
        let end = self.before.unwrap_or(size).min(size);
        let (table, is_empty, rest) =
            if query.is_selective() { self.steps(at, query, end)? } else { self.runs(at, end)? };
        let main = html! {
            h1 { "Runs" }
            @if size == 0 { (first_steps()) } @else {
                (self.form(at.sees_payloads))
                (table)
                div #older .actions {
                    @if rest > 0 {
                        a.button href=(Self { before: Some(rest), ..self.clone() }.address()) { "Older" }
                        span.muted { "Not looked at yet: the first " (many(rest, "node")) " of " (number(size)) "." }
                    }
                }
                p #nothing .muted hidden[!is_empty || rest > 0] { "Nothing matches." }
            }
        };
        Ok(Reply::Page(Tab::Runs, "Runs".into(), main))
    }
}

/// A search result: the table, whether it is empty, and how many older nodes are left to search.
type Found = (Markup, bool, u64);

impl Runs {
    fn query(&self) -> Result<Query> {
        let list = |field| Vec::from_iter(given(field).map(|text| text.trim().to_owned()));
        let span = |field| given(field).map(str::parse::<TimeSpan>).transpose();
        let headers = HeaderFilter {
            agents: list(&self.agent),
            kinds: list(&self.kind),
            names: list(&self.name),
            writers: list(&self.writer),
            status: given(&self.status).map(|status| Status::failed_if(status == "error")),
            since: span(&self.since)?.map(|span| span.first),
            until: span(&self.until)?.map(|span| span.last),
        };
        let conditions = list(&self.condition).iter().map(|test| test.parse()).collect::<Result<_>>()?;
        let filter = Filter { headers, conditions };
        let text = given(&self.text).map(|text| Needle::new(text, false)).transpose()?;
        Ok(Query { filter, text, ..Query::default() })
    }

    fn is_wanted(&self, run: &str) -> bool {
        given(&self.run).is_none_or(|part| run.to_lowercase().contains(&part.trim().to_lowercase()))
    }

    fn runs(&self, at: &Local<'_>, end: u64) -> Result<Found> {
        let mut found = Vec::new();
        let mut rest = 0;
        let mut damage = None;
        for (seen, run) in at.reader.runs_before(Index(end)).enumerate() {
            let Some(run) = unless_damaged(at, run, &mut damage)? else { continue };
            if seen >= SEARCHED_RUNS || found.len() == LISTED {
                rest = run.first_index.0 + 1;
                break;
            }
            found.extend(self.is_wanted(&run.name).then_some(run));
        }
        Ok((html! { (notice(damage)) (table(at, &found, Some("found"))?) }, found.is_empty(), rest))
    }

    fn steps(&self, at: &Local<'_>, query: Query, end: u64) -> Result<Found> {
        let start = end.saturating_sub(SEARCHED_NODES);
        let query = Query { among: Some(start..end), last: Some(LISTED as u64), ..query };
        let mut found: Vec<Node> = match at.sees_payloads || self.needs_payloads() {
            true => history::query(at.reader, &query)?.collect::<Result<_>>(),
            false => history::query_links(at.reader, &query)?
                .map(|link| at.reader.without_payloads(link?))
                .collect(),
        }?;
        let rest = if found.len() == LISTED { found[0].index.0 } else { start };
        found.retain(|node| self.is_wanted(&node.run()));
        let table = html! {
            table.list {
                thead { tr { th { "Run" } th.wider { "Step" } th.optional { "Agent" } th.dated.optional { "Time" } } }
                tbody #found {
                    @for node in found.iter().rev() {
                        tr {
                            td { a href=(place_of(node)) { bdi { (plain(&node.run())) } " " span.index { "@" (node.index) } } }
                            td {
                                @match query.text.as_ref().and_then(|text| text.find_in(node)) {
                                    Some(hit) => { (step::title(&node.header)) br; bdi.gist title=(plain(&hit.path.to_string())) { (plain(&hit.excerpt)) } }
                                    None => { (step::line(node)) }
                                }
                            }
                            td.optional { (plain(node.header.agent.as_deref().unwrap_or_default())) }
                            td.optional.muted { @if let Some(time) = node.header.time { (when(time)) } }
                        }
                    }
                }
            }
        };
        Ok((table, found.is_empty(), rest))
    }

    fn form(&self, sees_payloads: bool) -> Markup {
        let field = |label: &str, name: &str, value: &Option<String>, example: &str| {
            html! { label.wide[name == "text"] { (label) input name=(name) value=[given(value)] placeholder=(example); } }
        };
        html! {
            form.filters action="runs" {
                @if sees_payloads { (field("Text in a payload", "text", &self.text, "")) }
                (field("Run's name has", "run", &self.run, ""))
                (field("Agent", "agent", &self.agent, ""))
                (field("Kind", "kind", &self.kind, "tool_call"))
                (field("Tool or model", "name", &self.name, ""))
                label {
                    "Status"
                    select name="status" {
                        @for (value, name) in [("", "any"), ("error", "failed"), ("ok", "succeeded")] {
                            option value=(value) selected[given(&self.status) == Some(value)] { (name) }
                        }
                    }
                }
                (field("Since", "since", &self.since, "2026-01-31"))
                (field("Until", "until", &self.until, "2026-01-31 18:00"))
                (field("Writer", "writer", &self.writer, "a token's id"))
                @if sees_payloads { (field("Where", "where", &self.condition, "meta.score<0.5")) }
                button { "Search" }
            }
        }
    }
}

pub(super) fn latest(at: &Local<'_>, count: usize) -> Result<Markup> {
    let mut found = Vec::new();
    let mut damage = None;
    for run in at.reader.runs_before(Index(u64::MAX)).take(count) {
        found.extend(unless_damaged(at, run, &mut damage)?);
    }
    Ok(html! { (notice(damage)) (table(at, &found, None)?) })
}

/// Returns a run, or `None` if its first or last header is damaged. The first such error is kept in `damage`, so that
/// the other runs are still listed.
fn unless_damaged(
    at: &Local<'_>,
    run: Result<log::Run>,
    damage: &mut Option<Error>,
) -> Result<Option<log::Run>> {
    match run.and_then(|run| at.reader.link(run.head_index).map(|_| run)) {
        Err(error) if error.is_damage() => {
            damage.get_or_insert(error);
            Ok(None)
        }
        run => run.map(Some),
    }
}

fn notice(damage: Option<Error>) -> Markup {
    html! {
        @if let Some(damage) = damage {
            p.notice.bad role="alert" { "Some runs are left out: " (prose(&damage.to_string())) }
        }
    }
}

fn table(at: &Local<'_>, runs: &[log::Run], id: Option<&str>) -> Result<Markup> {
    let (heads, _) = steps_at(at, &runs.iter().map(|run| run.head_index).collect::<Vec<_>>())?;
    Ok(html! {
        table.list {
            thead { tr { th { "Run" } th.narrow { "Steps" } th.wider.optional { "Last step" } th.dated.optional { "At" } } }
            tbody id=[id] {
                @for (run, head) in runs.iter().zip(&heads) {
                    tr {
                        td { a href=(Run::named(&run.name).address()) title=(plain(&run.name)) { bdi { (plain(&run.name)) } } }
                        td { (number(run.nodes)) }
                        td.optional { (step::line(head)) }
                        td.optional.muted { @if let Some(time) = head.header.time { (when(time)) } }
                    }
                }
            }
        }
    })
}

/// The target of the search box at the top of each page. It redirects to a run, a step, or a search for the text.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct GoTo {
    to: String,
}

impl View for GoTo {
    const NAME: &str = "go";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let name = self.to.trim();
        if at.reader.head(name)?.is_some() {
            return Ok(Reply::Elsewhere(Run::named(name).address()));
        }
        Ok(Reply::Elsewhere(match at.reader.resolve(name) {
            Err(Error::Lookup(LookupError::NoNode(_))) if at.sees_payloads => {
                Runs { text: Some(name.into()), ..Runs::default() }.address()
            }
            Err(Error::Lookup(LookupError::NoNode(_))) => {
                Runs { run: Some(name.into()), ..Runs::default() }.address()
            }
            index => place_of(&at.reader.without_payloads(at.reader.link(index?)?)?),
        }))
    }
}
