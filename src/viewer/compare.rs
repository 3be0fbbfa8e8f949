//! Two runs or two steps, side by side.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::{Run, place_of},
    frame::{Pager, Reply, Tab},
    parts::steps_at,
    site::{Site, View, given},
};
use crate::{
    api::{Answers, Local, diff::Diff},
    error::Result,
    history::{
        self, Change, Difference,
        text_diff::{Passage, passages},
    },
    html::{many, plain, step},
    node::{Index, Value, abridged},
};

const ROWS: usize = 200;
/// How many unchanged steps stay visible on each side of a difference.
const CONTEXT: usize = 2;
/// How many unchanged words stay visible on each side of a difference in a text. Spaces count as words.
const CONTEXT_WORDS: usize = 30;
/// The maximum number of changes shown for a pair of steps: `[within a comparison of runs, when compared alone]`.
const MAX_CHANGES: [usize; 2] = [6, 1000];
const MAX_CHARS: [usize; 2] = [600, 20_000];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Compare {
    a: Option<String>,
    b: Option<String>,
    /// Whether to show all unchanged steps, rather than fold them.
    all: Option<bool>,
    from: Option<usize>,
}

enum Row {
    Steps(Difference, bool),
    /// A folded stretch of unchanged steps: its starting position, and its length.
    Folded(usize, usize),
}

impl View for Compare {
    const NAME: &str = "compare";

    fn needs_payloads(&self) -> bool {
        true
    }

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let compared = match given(&self.a).zip(given(&self.b)) {
            Some((a, b)) if at.reader.head(a)?.and(at.reader.head(b)?).is_some() => self.runs(at, a, b)?,
            Some((a, b)) => steps(at, a, b)?,
            None => html! { p.muted { "Name two runs, or two steps by id, key, tag or @index." } },
        };
        let recent = at.reader.runs_before(Index(u64::MAX)).take(50).collect::<Result<Vec<_>>>()?;
        let main = html! {
            h1 { "Compare" }
            form.filters action="compare" {
                label.wide { "This run or step" input name="a" list="recent" value=[given(&self.a)] required; }
                label.wide { "With this one" input name="b" list="recent" value=[given(&self.b)] required; }
                button { "Compare" }
                datalist #recent { @for run in &recent { option value=(run.name) {} } }
            }
            (compared)
        };
        Ok(Reply::Page(Tab::Compare, "Compare".into(), main))
    }
}

impl Compare {
    fn runs(&self, at: &Local<'_>, a: &str, b: &str) -> Result<Markup> {
        let aligned = history::align_runs(at.reader, a, b)?;
        let differing = aligned.iter().filter(|(_, is_same)| !is_same).count();
        let common = aligned.iter().take_while(|(_, is_same)| *is_same).count();
        let rows = if self.all == Some(true) {
            aligned.iter().map(|&(pair, is_same)| Row::Steps(pair, is_same)).collect()
        } else {
            folded(&aligned)
        };
        let first = rows.iter().position(|row| matches!(row, Row::Steps(_, false)));
        let pager = Pager::around(self.from.or(first).unwrap_or(0), ROWS, rows.len());
        let links = pager.links(&|from| Self { from: Some(from), ..self.clone() }.address());
        Ok(html! {
            p #summary {
                @if differing == 0 { "The two are the same, in all " (many(common as u64, "step")) "." }
                @else { "They part after " (many(common as u64, "step")) " in common, and differ in " (many(differing as u64, "place")) "." }
                span.muted { " Steps are compared by kind, name, status, input and output." }
            }
            (links)
            table.diff {
                tr { @for run in [a, b] { th { a href=(Run::named(run).address()) { (plain(run)) } } } }
                @for place in pager.shown.clone() {
                    @if first == Some(place) { tr #first .parting { td colspan="2" { "First divergence" } } }
                    @match rows[place] {
                        Row::Steps(pair, true) => { tr { (titles(at, pair)?) } }
                        Row::Steps(pair, false) => { (changed(at, pair, &history::changes_in(at.reader, pair)?, false)?) }
                        Row::Folded(from, count) => {
                            @let all = Self { all: Some(true), from: Some(from), ..self.clone() };
                            tr.folded { td colspan="2" { a href=(all.address()) { (many(count as u64, "step")) " the same" } } }
                        }
                    }
                }
            }
            (links)
        })
    }
}

fn folded(aligned: &[(Difference, bool)]) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut start = 0;
    for stretch in aligned.chunk_by(|one, next| one.1 == next.1) {
        let hidden = if stretch[0].1 && stretch.len() > 2 * CONTEXT + 1 {
            CONTEXT..stretch.len() - CONTEXT
        } else {
            0..0
        };
        let shown = |&(pair, is_same): &(Difference, bool)| Row::Steps(pair, is_same);
        rows.extend(stretch[..hidden.start].iter().map(shown));
        rows.extend((!hidden.is_empty()).then_some(Row::Folded(start + hidden.start, hidden.len())));
        rows.extend(stretch[hidden.end..].iter().map(shown));
        start += stretch.len();
    }
    rows
}

pub(super) fn steps(at: &Local<'_>, a: &str, b: &str) -> Result<Markup> {
    let compared = at.one(&Diff { a: a.into(), b: b.into(), heads: true, limit: None })?;
    Ok(html! {
        @match compared.differences.first() {
            None => { p #summary { "The two are the same, but for where and when they were recorded." } }
            Some(pair) => {
                p #summary { "They differ in " (many(pair.changes.len() as u64, "place")) "." }
                table.diff {
                    tr { th { (plain(a)) } th { (plain(b)) } }
                    (changed(at, Difference { before: pair.before, after: pair.after }, &pair.changes, true)?)
                }
            }
        }
    })
}

fn titles(at: &Local<'_>, Difference { before, after }: Difference) -> Result<Markup> {
    Ok(html! {
        @for (side, index) in [("went", before), ("come", after)] {
            td class={ "clipped " (side) } {
                @for node in &steps_at(at, index.as_slice())?.0 {
                    a href=(place_of(node)) { span.index { "@" (node.index) } " " (step::line(node)) }
                }
            }
        }
    })
}

fn changed(at: &Local<'_>, pair: Difference, changes: &[Change], is_alone: bool) -> Result<Markup> {
    let limit = MAX_CHANGES[usize::from(is_alone)];
    let chars = MAX_CHARS[usize::from(is_alone)];
    let [a, b] = [pair.before, pair.after].map(|index| index.map(|index| format!("@{index}")));
    Ok(html! {
        tr.changed { (titles(at, pair)?) }
        @for change in changes.iter().take(limit) { tr.change { (sides(change, chars)) } }
        @if changes.len() > limit {
            tr.folded {
                td colspan="2" { a href=(Compare { a, b, ..Compare::default() }.address()) { (many((changes.len() - limit) as u64, "more change")) } }
            }
        }
    })
}

fn sides(Change { path, before, after }: &Change, chars: usize) -> Markup {
    let texts = before.as_ref().and_then(Value::as_str).zip(after.as_ref().and_then(Value::as_str));
    let [old, new] = [before, after].map(|side| side.as_ref().map(Value::to_string).unwrap_or_default());
    let whole = || vec![Passage { same: Vec::new(), gone: vec![&old], come: vec![&new] }];
    let all = texts.map_or_else(whole, |(before, after)| passages(before, after));
    let shown = |words: &[&str]| plain(&abridged(&words.concat(), chars));
    html! {
        @for is_first in [true, false] {
            td {
                span.key { (plain(&path.to_string())) }
                div.text {
                    @for Passage { same, gone, come } in all.iter().take(chars / 20) {
                        @match same.len().checked_sub(CONTEXT_WORDS).filter(|&end| end > CONTEXT_WORDS) {
                            Some(end) => { (shown(&same[..CONTEXT_WORDS])) span.muted { " … " } (shown(&same[end..])) }
                            None => { (shown(same)) }
                        }
                        @if is_first { del { (shown(gone)) } } @else { ins { (shown(come)) } }
                    }
                    @if all.len() > chars / 20 { span.muted { " … and more" } }
                }
            }
        }
    }
}
