//! Rendering a payload. Conversations are shown as messages, other lists and maps are folded, and long values are cut
//! short with a link to the rest.

use std::ops::Range;

use maud::{Markup, html};

use super::{many, plain};
use crate::node::{Value, abridged};

const MAX_CHARS: usize = 1200;
const MAX_ITEMS: usize = 100;
const MAX_VALUES: usize = 2000;
/// How many messages are shown at first, from the end of a conversation inside a payload.
const MAX_MESSAGES: usize = 6;
const MAX_DEPTH: usize = 12;
/// The encoded size below which a list or map starts unfolded.
const SMALL_BYTES: usize = 120;
/// The keys under which a map holds its main content, in order of preference.
const SAYING: [&str; 7] = ["messages", "content", "parts", "text", "thinking", "tool_calls", "function"];

/// A function that returns the URL showing a range of items, or the whole text, of a nested value. Its first argument
/// is the path to that value, as a position at each level.
pub(crate) type Address<'a> = &'a dyn Fn(&[usize], Range<usize>) -> String;

pub(crate) struct Drawing<'a> {
    /// The function that makes links to omitted parts. With `None`, everything is shown, unfolded and as it was stored.
    address: Option<Address<'a>>,
    place: Vec<usize>,
    top: usize,
    room: usize,
}

type Child<'a> = (Option<&'a str>, Value<'a>);

impl<'a> Drawing<'a> {
    pub fn of(value: &Value<'_>, address: Option<Address<'a>>) -> Markup {
        Self { address, place: Vec::new(), top: 0, room: MAX_VALUES }.value(value)
    }

    /// Renders the range `items`, or the whole text, of the value nested at `place` in `value`. Returns `None` if there
    /// is nothing at `place`.
    pub fn of_part(
        value: &Value<'_>,
        place: &[usize],
        items: Range<usize>,
        address: Address<'a>,
    ) -> Option<Markup> {
        let inside = |outer: Value<'static>, &n: &usize| {
            Some(children(&outer.opened().unwrap_or(outer))?.get(n)?.1.clone().into_owned())
        };
        let part = place.iter().try_fold(value.clone().into_owned(), inside)?;
        let part = part.opened().filter(|_| !items.is_empty()).unwrap_or(part);
        let mut drawing =
            Self { address: Some(address), place: place.into(), top: place.len(), room: MAX_VALUES };
        Some(match (children(&part), part.as_str()) {
            (Some(all), _) => drawing.items(&all, items.start..items.end.min(all.len())),
            (_, Some(text)) => html! { span.text { (plain(text)) } },
            _ => html! { span.text.literal { (part.to_string()) } },
        })
    }

    fn depth(&self) -> usize {
        self.place.len() - self.top
    }

    fn more(&self, items: Range<usize>, label: &str) -> Markup {
        html! { @if let Some(address) = self.address { a.more href=(address(&self.place, items)) { (label) } } }
    }

    fn value(&mut self, value: &Value<'_>) -> Markup {
        self.room = self.room.saturating_sub(1);
        let opened = self.address.and_then(|_| value.opened()).filter(|inner| children(inner).is_some());
        let value = opened.as_ref().unwrap_or(value);
        let Some(all) = children(value).filter(|_| self.address.is_some() || self.depth() < MAX_DEPTH) else {
            return self.scalar(value);
        };
        if let Some(message) = self.message(value, &all).or_else(|| self.text_block(&all)) {
            return message;
        }
        let is_chat = all.iter().all(|(key, item)| key.is_none() && role_of(item).is_some());
        let first =
            if is_chat && self.address.is_some() { all.len().saturating_sub(MAX_MESSAGES) } else { 0 };
        let inside = html! {
            @if first > 0 { div.cut { (self.more(0..first, &format!("Show {}", many(first as u64, "earlier message")))) } }
            (self.items(&all, first..all.len()))
        };
        if self.depth() == 0 || is_chat || all.iter().all(|(_, item)| is_block(item)) {
            return inside;
        }
        let count = many(all.len() as u64, if all[0].0.is_some() { "field" } else { "item" });
        html! {
            details.fold open[self.address.is_none() || value.as_msgpack().len() < SMALL_BYTES] {
                summary { (count) @if opened.is_some() { ", as JSON in text" } span.gist { ": " (gist(value)) } }
                (inside)
            }
        }
    }

    fn scalar(&self, value: &Value<'_>) -> Markup {
        let text = value.as_str().filter(|text| !text.is_empty());
        let shown = text.map_or_else(|| value.to_string(), Into::into);
        let length = shown.chars().count();
        html! {
            @if length > MAX_CHARS && self.address.is_some() {
                span.cut {
                    span.text.literal[text.is_none()] { (plain(&abridged(&shown, MAX_CHARS))) } " "
                    (self.more(0..0, &format!("Show all {}", many(length as u64, "character"))))
                }
            } @else {
                span.text.literal[text.is_none()] { (plain(&shown)) }
            }
        }
    }

    fn items(&mut self, all: &[Child<'_>], wanted: Range<usize>) -> Markup {
        let mut drawn = Vec::new();
        for n in wanted.clone() {
            if self.address.is_some()
                && (drawn.len() == MAX_ITEMS || self.room == 0 || self.depth() >= MAX_DEPTH)
            {
                let label = format!("Show {} more", wanted.end - n);
                drawn.push(html! { div.cut { (self.more(n..wanted.end, &label)) } });
                break;
            }
            let (key, item) = &all[n];
            let is_bare = key.is_none() && (role_of(item).is_some() || is_block(item));
            drawn.push(html! {
                div.entry[!is_bare].block[is_bare] {
                    @if !is_bare { span.key { (key.map_or_else(|| n.to_string(), plain)) } }
                    div { (self.child(n, item)) }
                }
            });
        }
        html! { @for item in drawn { (item) } }
    }

    fn child(&mut self, n: usize, item: &Value<'_>) -> Markup {
        self.place.push(n);
        let drawn = self.value(item);
        self.place.pop();
        drawn
    }

    fn message(&mut self, value: &Value<'_>, all: &[Child<'_>]) -> Option<Markup> {
        let role = role_of(value).filter(|_| all.len() <= 16 && self.depth() < MAX_DEPTH)?;
        Some(html! {
            div.message.user[role == "user"].assistant[role == "assistant"] {
                div.role { (plain(&role)) }
                @for (n, (key, item)) in all.iter().enumerate() {
                    @match key {
                        Some("role") => {}
                        Some("content") if item.is_null() => {}
                        Some("content" | "parts") => { div { (self.child(n, item)) } }
                        _ => { (self.items(all, n..n + 1)) }
                    }
                }
            }
        })
    }

    fn text_block(&mut self, all: &[Child<'_>]) -> Option<Markup> {
        let [(Some("type"), sort), (Some("text" | "content"), text)] = all else { return None };
        (sort.as_str()? == "text" && self.depth() < MAX_DEPTH).then(|| self.child(1, text))
    }
}

/// Returns a map's entries or a list's items, or `None` if the value is a scalar or is empty.
fn children<'a>(value: &'a Value<'_>) -> Option<Vec<Child<'a>>> {
    let entries = value.entries().map(|entries| entries.map(|(key, item)| (Some(key), item)).collect());
    let all: Vec<_> = entries.or_else(|| Some(value.items()?.map(|item| (None, item)).collect()))?;
    (!all.is_empty()).then_some(all)
}

fn role_of(value: &Value<'_>) -> Option<String> {
    ["content", "parts", "tool_calls"].into_iter().find_map(|said| value.get(said))?;
    value.get("role")?.as_str().filter(|role| role.len() < 64).map(Into::into)
}

/// Returns whether a value is a content block of a chat message, such as text, an image or a tool call.
fn is_block(value: &Value<'_>) -> bool {
    let sort = value.get("type");
    sort.as_ref()
        .and_then(Value::as_str)
        .is_some_and(|sort| ["text", "thinking", "image", "tool_use", "tool_result"].contains(&sort))
}

/// Returns the start of a value's main content, on one line.
pub(crate) fn gist(value: &Value<'_>) -> String {
    let mut said = value.opened().unwrap_or_else(|| value.clone().into_owned());
    loop {
        let last = said
            .items()
            .and_then(Iterator::last)
            .filter(|last| role_of(last).is_some() || last.get("type").is_some());
        let inner = SAYING.into_iter().filter_map(|key| said.get(key));
        match last.into_iter().chain(inner).find(|inner| !inner.is_null()).map(Value::into_owned) {
            Some(inner) => said = inner,
            None => break,
        }
    }
    let bare = |value: &Value<'_>| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let fields = said.entries().map(|entries| {
        let own = entries.filter(|(key, _)| *key != "$py").take(16);
        own.map(|(key, item)| format!("{key}: {}", abridged(&bare(&item), 160)))
            .collect::<Vec<_>>()
            .join(", ")
    });
    let text = fields.unwrap_or_else(|| bare(&said));
    plain(&abridged(&text, 160).split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Returns a small stand-in for a large value, which has the same [`gist`] and keeps its short fields.
pub(crate) fn outline(value: &Value<'_>) -> Value<'static> {
    let short =
        value.entries().into_iter().flatten().filter(|(_, item)| item.as_msgpack().len() < SMALL_BYTES);
    let fields = short.take(MAX_ITEMS).chain([(SAYING[0], gist(value).into())]);
    Value::map(fields).unwrap_or_else(|_| Value::null())
}
