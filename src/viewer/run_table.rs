//! Runs with their start, duration, outcome and tokens.

use maud::{Markup, html};

use super::{address::Run, parts::steps_at, site::View};
use crate::{
    api::Local,
    error::{Error, Result},
    history::{self, Reading, RunOutcome, RunSummary, Totals},
    html::{number, prose, step, text::isolated, when},
    log,
    node::Index,
    report::figures::{cost, duration},
};

/// The size of the largest run whose steps are added up for a list or a heading. A larger one has its figures under Stats.
const MAX_SUMMED_NODES: u64 = 20_000;

pub(super) fn reading(at: &Local<'_>) -> Reading {
    if at.sees_payloads { Reading::Local } else { Reading::Headers }
}

fn summaries(at: &Local<'_>, runs: &[log::Run]) -> Result<history::Counted<RunSummary>> {
    let small = runs.iter().filter(|run| run.nodes <= MAX_SUMMED_NODES).cloned().collect();
    history::summarise_runs(at.reader, small, reading(at))
}

/// Renders the figures of the run that begins with node `first`, each after a dot.
pub(super) fn figures(at: &Local<'_>, first: Index) -> Result<Markup> {
    let Ok(summaries) = summaries(at, &[at.reader.run_from(first.0)?])?.whole() else { return Ok(html! {}) };
    Ok(html! {
        @for run in &summaries {
            @let Totals { input_tokens, cached_tokens, output_tokens, .. } = run.totals;
            @if let Some(start) = run.start { " · " (when(start)) }
            @if let Some(seconds) = run.seconds { " · " (duration(seconds)) }
            " · " (outcome(run))
            @if let Some(tokens) = step::tokens(input_tokens, cached_tokens, output_tokens) {
                " · " @if run.totals.unmeasured > 0 { "at least " } (tokens)
            }
            @if let Some(amount) = run.totals.cost { " · cost " (cost(amount)) }
        }
    })
}

fn outcome(run: &RunSummary) -> Markup {
    html! {
        @match run.outcome {
            Some(RunOutcome::Failed) => { span.chip.bad { "failed" } }
            Some(RunOutcome::Unfinished) => { span.chip.warm { "unfinished" } }
            other => { (other.map_or("", RunOutcome::name)) }
        }
    }
}

pub(super) fn latest(at: &Local<'_>, count: usize) -> Result<Markup> {
    let mut found = Vec::new();
    let mut damage = None;
    for run in at.reader.runs_before(Index(u64::MAX)).take(count) {
        found.extend(unless_damaged(at, run, &mut damage)?);
    }
    table(at, &found, damage, None)
}

/// Returns a run, or `None` if its first or last header is damaged. The first such error is kept in `damage`, so that
/// the other runs are still listed.
pub(super) fn unless_damaged(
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

pub(super) fn table(
    at: &Local<'_>,
    runs: &[log::Run],
    damage: Option<Error>,
    id: Option<&str>,
) -> Result<Markup> {
    let (heads, _) = steps_at(at, &runs.iter().map(|run| run.head_index).collect::<Vec<_>>())?;
    let summaries = summaries(at, runs)?;
    Ok(html! {
        @if let Some(damage) = damage {
            p.notice.bad role="alert" { "Some runs are left out: " (prose(&damage.to_string())) }
        } @else if let Some(damage) = &summaries.damage {
            p.notice.bad role="alert" { "Some steps are not counted: " (prose(&damage.to_string())) }
        }
        table.list.runs {
            thead {
                tr {
                    th { "Run and last step" } th.figure { "Steps" } th.dated.optional { "Started" } th.figure.optional { "Took" }
                    th.narrow { "Outcome" } th.figure.optional { "Tokens in" } th.figure.optional { "Out" }
                }
            }
            tbody id=[id] {
                @for (run, head) in runs.iter().zip(&heads) {
                    tr {
                        td { a href=(Run::named(&run.name).address()) { (isolated(&run.name)) } div.line { (step::line(head)) } }
                        td.figure { (number(run.nodes)) }
                        @match summaries.rows.iter().find(|summary| summary.first_index == run.first_index) {
                            Some(summary) => { (cells(summary)) }
                            None => { td.optional {} td.optional {} td.muted { "too long to add up here" } td.optional {} td.optional {} }
                        }
                    }
                }
            }
        }
    })
}

fn cells(run: &RunSummary) -> Markup {
    html! {
        td.optional.muted { @if let Some(start) = run.start { (when(start)) } }
        td.figure.optional { (run.seconds.map(duration).unwrap_or_default()) }
        td { (outcome(run)) }
        @for tokens in [run.totals.input_tokens, run.totals.output_tokens] {
            td.figure.optional title=[run.totals.caveat()] {
                @if let Some(tokens) = tokens { (number(tokens)) @if run.totals.unmeasured > 0 { "+" } }
            }
        }
    }
}
