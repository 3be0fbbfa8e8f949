//! Two runs or two steps, side by side.

use std::ops::Range;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::{Run, place_of},
    frame::{Answer, Pager, Reply, Tab},
    parts::{name_meant, steps_at},
    site::{Site, View, given},
};
use crate::{
    api::{Answers, Local, diff::Diff},
    error::Result,
    history::{
        self, Change, Difference,
        text_diff::{Passage, first_words, last_words, passages},
    },
    html::{
        many, plain, step,
        text::{direction, isolated, without_colours},
    },
    node::{Index, abridged},
};

const ROWS: usize = 200;
/// How many unchanged steps stay visible on each side of a difference.
const CONTEXT: usize = 2;
/// How many unchanged words stay visible on each side of a difference in a text.
const CONTEXT_WORDS: usize = 15;
/// The maximum number of changes shown for a pair of steps: `[within a comparison of runs, when compared alone]`.
const MAX_CHANGES: [usize; 2] = [6, 1000];
const MAX_CHARS: [usize; 2] = [600, 20_000];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Compare {
    a: Option<String>,
    b: Option<String>,
    /// The position of a row whose page is shown.
    from: Option<usize>,
    /// The start and the end of a folded stretch of unchanged steps, to show in place of the whole comparison.
    #[serde(default)]
    unfold: Vec<usize>,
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
        let answer = Answer::of(self.compared(at))?;
        let recent = at.reader.runs_before(Index(u64::MAX)).take(50).collect::<Result<Vec<_>>>()?;
        let main = html! {
            h1 { "Compare" }
            form.filters action="compare" {
                label.wide { "This run or step" input name="a" list="recent" value=[&self.a] required; }
                label.wide { "With this one" input name="b" list="recent" value=[&self.b] required; }
                button { "Compare" }
                datalist #recent { @for run in &recent { option value=(run.name) {} } }
            }
            (answer.markup)
        };
        Ok(answer.page(Tab::Compare, "Compare", main))
    }
}

impl Compare {
    fn compared(&self, at: &Local<'_>) -> Result<Markup> {
        let Some((a, b)) = given(&self.a).zip(given(&self.b)) else {
            return Ok(html! { p.muted { "Name two runs, or two steps by id, key, tag or @index." } });
        };
        let [a, b] = &[name_meant(at, a, &self.a)?, name_meant(at, b, &self.b)?];
        if at.reader.head(a)?.and(at.reader.head(b)?).is_some() {
            self.runs(at, a, b)
        } else {
            steps(at, a, b)
        }
    }

    fn runs(&self, at: &Local<'_>, a: &str, b: &str) -> Result<Markup> {
        let aligned = history::align_runs(at.reader, a, b)?;
        let differing = aligned.iter().filter(|(_, is_same)| !is_same).count();
        let common = aligned.iter().take_while(|(_, is_same)| *is_same).count();
        let rows = match self.unfold[..] {
            [start, end] => unfolded(&aligned, start..end.min(aligned.len())),
            _ => folded(&aligned),
        };
        let first = rows.iter().position(|row| matches!(row, Row::Steps(_, false)));
        let pager = Pager::around(self.from.or(first).unwrap_or(0), ROWS + 1, rows.len());
        let links = pager.links(&|from| Self { from: Some(from), ..self.clone() }.address());
        Ok(html! {
            p #summary {
                @if differing == 0 { "The two are the same, in all " (many(common as u64, "step")) "." }
                @else { "They part after " (many(common as u64, "step")) " in common, and differ in " (many(differing as u64, "place")) "." }
                span.muted { " Steps are compared by kind, name, status, input and output." }
            }
            (links)
            table.diff {
                thead { tr { @for run in [a, b] { th { a href=(Run::named(run).address()) { (isolated(run)) } } } } }
                tbody #value {
                    @for place in pager.shown.clone() {
                        @if first == Some(place) { tr #first .parting { td colspan="2" { "First divergence" } } }
                        @match rows[place] {
                            Row::Steps(pair, true) => { tr { (titles(at, pair)?) } }
                            Row::Steps(pair, false) => { (changed(at, pair, &history::changes_in(at.reader, pair)?, false)?) }
                            Row::Folded(from, count) => {
                                @let stretch = Self { unfold: vec![from, from + count], from: None, ..self.clone() };
                                tr.folded.cut { td colspan="2" { a.more href=(stretch.address()) { (many(count as u64, "step")) " the same" } } }
                            }
                        }
                    }
                }
            }
            (links)
        })
    }
}

/// Returns a page of the rows in a stretch, with the rest of it folded.
fn unfolded(aligned: &[(Difference, bool)], stretch: Range<usize>) -> Vec<Row> {
    let end = stretch.end.min(stretch.start.saturating_add(ROWS));
    let shown = aligned.get(stretch.start..end).unwrap_or_default().iter();
    let rest = (end < stretch.end).then(|| Row::Folded(end, stretch.end - end));
    shown.map(|&(pair, is_same)| Row::Steps(pair, is_same)).chain(rest).collect()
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
                    tr { th { (isolated(a)) } th { (isolated(b)) } }
                    (changed(at, Difference { before: pair.before, after: pair.after }, &pair.changes, true)?)
                }
            }
        }
    })
}

fn titles(at: &Local<'_>, Difference { before, after }: Difference) -> Result<Markup> {
    Ok(html! {
        @for (side, index) in [("went", before), ("come", after)] {
            td class=(side) {
                @for node in &steps_at(at, index.as_slice())?.0 {
                    a.line href=(place_of(node)) { span.index.short { "@" (node.index) } (step::line(node)) }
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

fn sides(change: &Change, chars: usize) -> Markup {
    let (before, after) = change.texts();
    let is_terminal = before.contains('\x1b') || after.contains('\x1b');
    // Colour codes are shown only if nothing else differs.
    let [old, new] = Some([&before, &after].map(|text| without_colours(text)))
        .filter(|[old, new]| old != new)
        .unwrap_or([(&before).into(), (&after).into()]);
    let all = passages(&old, &new);
    let shown = |text: &str| plain(&abridged(text, chars));
    html! {
        @for (is_first, text) in [(true, &old), (false, &new)] {
            td {
                span.key { (plain(&change.path.to_string())) }
                div.text.terminal[is_terminal || !change.is_of_texts()] dir=(direction(&abridged(text, MAX_CHARS[0]))) {
                    @for Passage { same, gone, come } in all.iter().take(chars / 20) {
                        @let [start, end] = [first_words, last_words].map(|words| words(same, CONTEXT_WORDS));
                        @if start.len() + end.len() < same.len() { (plain(start)) span.muted { " … " } (plain(end)) } @else { (plain(same)) }
                        @if is_first { del { (shown(gone)) } } @else { ins { (shown(come)) } }
                    }
                    @if all.len() > chars / 20 { span.muted { " … and more" } }
                }
            }
        }
    }
}
