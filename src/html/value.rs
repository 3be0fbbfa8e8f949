//! Rendering a payload. Conversations are shown as messages, other lists and maps are folded, and long values are cut
//! short with a link to the rest.

use std::{borrow::Cow, ops::Range};

use maud::{Markup, html};

use super::{
    gist::{SMALL_BYTES, gist, role_of},
    many, plain,
    text::{self, PIECE_BYTES, piece_end},
};
use crate::node::{Value, abridged};

/// How many bytes of a long text are shown at first.
const FIRST_BYTES: usize = 1500;
const MAX_ITEMS: usize = 100;
const MAX_VALUES: usize = 2000;
/// How many messages are shown at first, from the end of a conversation inside a payload.
const MAX_MESSAGES: usize = 6;
const MAX_DEPTH: usize = 12;
/// A function that returns the URL showing a range of a nested value's items, or of the bytes of its text. Its first argument is
/// the path to that value, as a position at each level.
pub(crate) type Address<'a> = &'a dyn Fn(&[usize], Range<usize>) -> String;

/// What a visitor has searched for.
pub(crate) trait Sought {
    fn is_in(&self, value: &Value<'_>) -> bool;
    /// Returns the bytes of the first match in a text.
    fn place_in(&self, text: &str) -> Option<Range<usize>>;
}

pub(crate) struct Drawing<'a> {
    /// The function that makes links to omitted parts. With `None`, everything is shown, unfolded and as it was stored.
    address: Option<Address<'a>>,
    /// What to bring into view and highlight, until its first match has been drawn.
    sought: Option<&'a dyn Sought>,
    place: Vec<usize>,
    top: usize,
    room: usize,
}

type Child<'a> = (Option<&'a str>, Value<'a>);

impl<'a> Drawing<'a> {
    pub fn new(address: Option<Address<'a>>, sought: Option<&'a dyn Sought>) -> Self {
        Self { address, sought, place: Vec::new(), top: 0, room: MAX_VALUES }
    }

    /// Renders a range of the items, or of the text, of the value nested at `place` in `value`. Returns `None` if there is
    /// nothing at `place`.
    pub fn part(
        mut self,
        value: &Value<'_>,
        place: &[usize],
        wanted: Range<usize>,
        is_text: bool,
    ) -> Option<Markup> {
        let opened =
            |value: Value<'static>| value.opened().filter(|inner| children(inner).is_some()).unwrap_or(value);
        let inside = |outer: Value<'static>, &n: &usize| {
            Some(children(&opened(outer))?.get(n)?.1.clone().into_owned())
        };
        let part = place.iter().try_fold(value.clone().into_owned(), inside)?;
        let part = if is_text { part } else { opened(part) };
        (self.place, self.top) = (place.into(), place.len());
        Some(match children(&part) {
            Some(all) => self.items(&all, wanted.start..wanted.end.min(all.len())),
            None => {
                let text = text_of(&part);
                let text = &text[..text.floor_char_boundary(wanted.end)];
                self.piece(text, text.floor_char_boundary(wanted.start), 0..0)
            }
        })
    }

    /// Renders the first piece of a text, or the piece around what is sought.
    pub fn text(&mut self, text: &str) -> Markup {
        let Some(hit) = self.sought.and_then(|sought| sought.place_in(text)) else {
            return self.piece(text, 0, 0..0);
        };
        self.sought = None;
        let start = match hit.end.checked_sub(FIRST_BYTES) {
            Some(_) => {
                piece_end(text, text.floor_char_boundary(hit.start.saturating_sub(600)), 300).min(hit.start)
            }
            None => 0,
        };
        html! {
            @if start > 0 { div.cut { (self.more(0..start, &format!("Show {} before", characters(&text[..start])))) } }
            (self.piece(text, start, hit))
        }
    }

    /// Renders one piece of a text from `start` on, with a link to the next.
    fn piece(&self, text: &str, start: usize, marked: Range<usize>) -> Markup {
        let end = if self.address.is_some() { piece_end(text, start, PIECE_BYTES) } else { text.len() };
        html! {
            (text::block(&text[start..end], marked.start.saturating_sub(start)..marked.end.saturating_sub(start)))
            @if end < text.len() {
                div.cut { (self.more(end..text.len(), &format!("Show more: {} left", characters(&text[end..])))) }
            }
        }
    }

    fn depth(&self) -> usize {
        self.place.len() - self.top
    }

    fn more(&self, items: Range<usize>, label: &str) -> Markup {
        html! { @if let Some(address) = self.address { a.more href=(address(&self.place, items)) { (label) } } }
    }

    pub fn value(&mut self, value: &Value<'_>) -> Markup {
        self.room = self.room.saturating_sub(1);
        let opened = self.address.and_then(|_| value.opened()).filter(|inner| children(inner).is_some());
        let value = opened.as_ref().unwrap_or(value);
        let Some(all) = children(value).filter(|_| self.address.is_some() || self.depth() < MAX_DEPTH) else {
            return self.scalar(value);
        };
        let hit = self.sought.and_then(|sought| all.iter().position(|(_, item)| sought.is_in(item)));
        if let Some(message) = self.message(value, &all).or_else(|| self.text_block(&all)) {
            return message;
        }
        let is_chat = all.iter().all(|(key, item)| key.is_none() && role_of(item).is_some());
        let first = match hit {
            _ if self.address.is_none() => 0,
            Some(hit) if is_chat || hit >= MAX_MESSAGES => hit.saturating_sub(1),
            _ if is_chat => all.len().saturating_sub(MAX_MESSAGES),
            _ => 0,
        };
        let earlier = if is_chat { "earlier message" } else { "earlier item" };
        let inside = html! {
            @if first > 0 { div.cut { (self.more(0..first, &format!("Show {}", many(first as u64, earlier)))) } }
            (self.items(&all, first..all.len()))
        };
        if self.depth() == 0 || is_chat || all.iter().all(|(_, item)| is_block(item)) {
            return inside;
        }
        let count = many(all.len() as u64, if all[0].0.is_some() { "field" } else { "item" });
        html! {
            details.fold open[self.address.is_none() || hit.is_some() || value.as_msgpack().len() < SMALL_BYTES] {
                summary { span.line { span.short { (count) @if opened.is_some() { ", as JSON in text" } span.gist { ": " } } (text::parts_of_line(&gist(value, 160))) } }
                (inside)
            }
        }
    }

    fn scalar(&mut self, value: &Value<'_>) -> Markup {
        let shown = text_of(value);
        let is_sought = self.sought.is_some_and(|sought| sought.is_in(value));
        html! {
            div.literal[value.as_str().is_none_or(str::is_empty)] {
                @if shown.len() > FIRST_BYTES && self.address.is_some() && !is_sought {
                    div.cut {
                        (text::block(&format!("{}…", shown[..piece_end(&shown, 0, FIRST_BYTES)].trim_end()), 0..0))
                        @let label = if shown.len() > PIECE_BYTES { "Show more of" } else { "Show all" };
                        (self.more(0..shown.len(), &format!("{label} {}", characters(&shown))))
                    }
                } @else {
                    (self.text(&shown))
                }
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
                div.entry[!is_bare].block[is_bare].terminal[is_bare && item.get("tool_use_id").is_some()] {
                    @if !is_bare { span.key { (self.key(*key, n)) } }
                    div { (self.child(n, item)) }
                }
            });
        }
        html! { @for item in drawn { (item) } }
    }

    fn key(&self, key: Option<&str>, n: usize) -> Markup {
        match key {
            Some(key) if self.address.is_some() => text::isolated(&abridged(key, FIRST_BYTES)),
            Some(key) if key.len() > PIECE_BYTES => text::block(key, 0..0),
            Some(key) => text::isolated(key),
            None => html! { (n) },
        }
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
            div.message.user[role == "user"].assistant[role == "assistant"].terminal[role == "tool"] {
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

/// Returns a scalar's text, or its JSON if it is no text or an empty one.
fn text_of<'a>(value: &'a Value<'_>) -> Cow<'a, str> {
    value.as_str().filter(|text| !text.is_empty()).map_or_else(|| value.to_string().into(), Into::into)
}

fn characters(text: &str) -> String {
    many(text.chars().count() as u64, "character")
}

/// Returns a map's entries or a list's items, or `None` if the value is a scalar or is empty.
fn children<'a>(value: &'a Value<'_>) -> Option<Vec<Child<'a>>> {
    let entries = value.entries().map(|entries| entries.map(|(key, item)| (Some(key), item)).collect());
    let all: Vec<_> = entries.or_else(|| Some(value.items()?.map(|item| (None, item)).collect()))?;
    (!all.is_empty()).then_some(all)
}

/// Returns whether a value is a content block of a chat message, such as text, an image or a tool call.
fn is_block(value: &Value<'_>) -> bool {
    let sort = value.get("type");
    sort.as_ref()
        .and_then(Value::as_str)
        .is_some_and(|sort| ["text", "thinking", "image", "tool_use", "tool_result"].contains(&sort))
}
