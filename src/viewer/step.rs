//! One step, and the parts of it that were too long to show at once.

use std::ops::Range;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    address::{Run, Step, place_of},
    downloads::{self, Json},
    frame::{Reply, Tab},
    parts::{form_with, needle_of, steps_at},
    path,
    site::{Site, View},
};
use crate::{
    api::{Answers, Local, lists::Show},
    error::{Error, LookupError, Result},
    history,
    html::{
        many, prose, step,
        text::{self, isolated},
        value::Drawing,
    },
    node::{Field, Index, Node, Value, abridged, erasure::Erasure},
};

const MAX_NEIGHBOURS: usize = 8;
const MAX_NOTE_CHARS: usize = 2000;
const MAX_ERASED: usize = 50;

impl View for Step {
    const NAME: &str = "step";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let index = at.reader.resolve(&self.node)?;
        let node = at.reader.without_payloads(at.reader.link(index)?)?;
        let main = html! {
            h1 { "Step @" (index) }
            div.actions {
                @if node.header.is_in_a_run() { a.button href=(place_of(&node)) { "Show in its run" } }
                @if at.sees_payloads {
                    (form_with(&format!("@{index}"), "Another step"))
                    a.button href=(Json { node: index.0 }.address()) { "JSON" }
                }
            }
            div.beside {
                article.card { (details(at, index, &|node| Self::at(node.index).address())?) (payloads(at, index, &self.find)?) }
                section.card {
                    h2 { "Proof" }
                    (downloads::of_step(at, index))
                    @if node.header.is_in_a_run() { div.actions { (downloads::of_run(at, &node.run())?) } }
                    (path::draw(at.reader, &node)?)
                }
            }
        };
        Ok(Reply::Page(Tab::Runs, format!("@{index} {}", node.header.title()), main))
    }
}

/// Renders a step's title, facts, neighbours, tags and notes. `address` returns the URL of a neighbouring step.
pub(super) fn details(at: &Local<'_>, index: Index, address: &dyn Fn(&Node) -> String) -> Result<Markup> {
    let reader = at.reader;
    let parents = at.reader.link(index)?.parents;
    let node = &steps_at(at, &[index])?.0[0];
    let notes =
        if at.sees_payloads { history::annotations(reader, index).unwrap_or_default() } else { Vec::new() };
    let effects: Vec<_> =
        history::impact(reader, index, Some(1))?[1..].iter().map(|effect| effect.index).collect();
    let outer = reader.enclosing(index)?;
    let record = Erasure::read(index, node.id, &node.header, &reader.folder.erasure_run())
        .filter(|_| node.source.is_none());
    let neighbours = |name: &str, all: &[Index]| {
        let (shown, _) = steps_at(at, &all[..all.len().min(MAX_NEIGHBOURS)])?;
        Ok::<_, Error>(html! {
            @if !all.is_empty() { dt { (name) } }
            @for other in &shown { dd.line data-relation=(name) { a href=(address(other)) { "@" (other.index) } (step::line(other)) } }
            @if all.len() > shown.len() { dd.muted { "and " (many((all.len() - shown.len()) as u64, "other")) } }
        })
    };
    Ok(html! {
        h2 { span.index { "@" (index) } " " (step::title(&node.header)) }
        dl.facts {
            dt { "Run" }
            dd { @if node.header.is_in_a_run() { a href=(Run::named(&node.run()).address()) { (isolated(&node.run())) } } @else { (isolated(&node.run())) } }
            (step::facts(node))
            (neighbours("Within", outer.as_slice())?)
            @if let Some(record) = &record { (erased_nodes(at, record, address)?) }
            (neighbours("Caused by", &parents)?)
            (neighbours("Led to", &effects)?)
            @for tag in &history::tags_on(reader, index)? { dt { "Tag" } dd { (isolated(tag)) } }
            @for note in &notes {
                dt { "Note" }
                dd { a href=(address(note)) { "@" (note.index) } (text::block(&abridged(note.output().and_then(Value::as_str).unwrap_or_default(), MAX_NOTE_CHARS), 0..0)) }
            }
        }
    })
}

/// Renders the nodes that an erasure record covers: the first ones as links, and then all their ranges.
fn erased_nodes(at: &Local<'_>, record: &Erasure, address: &dyn Fn(&Node) -> String) -> Result<Markup> {
    let mut first: Vec<_> = record.nodes.iter().cloned().flatten().map(Index).take(MAX_ERASED).collect();
    first.sort_unstable();
    let count: u64 = record.nodes.iter().map(|nodes| nodes.end - nodes.start).sum();
    let (shown, _) = steps_at(at, &first)?;
    let link = |index| html! { a href=(Step::at(Index(index)).address()) { "@" (index) } };
    Ok(html! {
        dt { "Erased" }
        @for node in &shown { dd.line data-relation="Erased" { a href=(address(node)) { "@" (node.index) } (step::line(node)) } }
        @if count > shown.len() as u64 {
            dd {
                (many(count, "step")) " in all:"
                @for nodes in &record.nodes { " " (link(nodes.start)) @if nodes.end - nodes.start > 1 { "–" (link(nodes.end - 1)) } }
            }
        }
    })
}

/// Renders a step's payloads, with the text `find` in view.
pub(super) fn payloads(at: &Local<'_>, index: Index, find: &Option<String>) -> Result<Markup> {
    let needle = needle_of(find)?;
    let node = match at.one(&Show { node: at.reader.id_at(index)?.to_string() }) {
        Ok(node) => node,
        Err(why) => return Ok(html! { p.notice.bad role="alert" { (prose(&why.to_string())) } }),
    };
    let draw = |field, value: &Value<'_>| {
        let whole = Part { node: Some(index.0), field: Some(field), ..Part::default() };
        let address = |place: &[usize], items| whole.narrowed(place, items).address();
        Drawing::new(Some(&address), needle.as_ref().map(|needle| needle as _)).value(value)
    };
    let record = |id| html! { a href=(Step { node: format!("{id}"), find: None }.address()) { code { (format!("{id:.12}")) } } };
    Ok(step::payloads(&node, &draw, &record))
}

/// The view of part of a step's payload, or of a run's conversation.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Part {
    run: Option<String>,
    node: Option<u64>,
    field: Option<Field>,
    #[serde(default)]
    at: Vec<usize>,
    from: Option<usize>,
    to: Option<usize>,
    /// Whether a text is shown as it is, even if it is JSON.
    text: Option<bool>,
}

impl Part {
    pub fn conversation(run: &str) -> Self {
        Self { run: Some(run.into()), ..Self::default() }
    }

    pub fn text_of_page(index: Index) -> Self {
        Self { node: Some(index.0), field: Some(Field::Output), text: Some(true), ..Self::default() }
    }

    pub fn narrowed(&self, place: &[usize], items: Range<usize>) -> Self {
        Self { at: place.into(), from: Some(items.start), to: Some(items.end), ..self.clone() }
    }
}

impl View for Part {
    const NAME: &str = "value";

    fn needs_payloads(&self) -> bool {
        true
    }

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let missing = || Error::from(LookupError::NoValue);
        let (value, title, back) = match (&self.run, self.node.map(Index).zip(self.field)) {
            (Some(run), _) => (history::messages(at.reader, run)?, run.clone(), Run::named(run).address()),
            (None, Some((index, field))) => {
                let value = at.reader.node(index)?.payloads[field].value().cloned().ok_or_else(missing)?;
                (value, format!("The {} of @{index}", field.name()), Step::at(index).address())
            }
            (None, None) => return Err(missing()),
        };
        let items = self.from.unwrap_or(0)..self.to.unwrap_or(usize::MAX);
        let address = |place: &[usize], items| self.narrowed(place, items).address();
        let drawn = Drawing::new(Some(&address), None).part(&value, &self.at, items, self.text == Some(true));
        let main =
            html! { h1 { a href=(back) { (isolated(&title)) } } div #value { (drawn.ok_or_else(missing)?) } };
        Ok(Reply::Page(Tab::Runs, title, main))
    }
}
