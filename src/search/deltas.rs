//! Taking a value's texts apart, and joining the pieces into which a stream has cut a text.
//!
//! No list of streaming formats is needed: in all of them, the pieces stand at the same place in consecutive items.

use std::{borrow::Cow, hash::BuildHasher, ops::ControlFlow};

use foldhash::{HashMap, fast::FixedState};

use crate::node::{Token, limits::NESTING, value::token};

/// A part of a value that may match a search.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    /// A key, a string, some bytes, or several strings joined.
    Text(&'a [u8]),
    /// The stored form of a number.
    Number(&'a [u8]),
    /// Bytes that are not a value, which might hide anything.
    Malformed,
}

/// Calls `visit` with the keys, texts and numbers of a stored value, until it breaks. Strings that stand at the same
/// place in the items of a list are joined, and are visited as one text.
pub(super) fn each_item(
    value: &[u8],
    visit: &mut impl FnMut(Item<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut walk = Walk { rest: value, streams: HashMap::default(), visit };
    walk.value(Place::default(), 0)?;
    for stream in walk.streams.values() {
        (walk.visit)(Item::Text(stream))?;
    }
    ControlFlow::Continue(())
}

/// Where a value stands within the items of lists.
#[derive(Clone, Copy, Default)]
struct Place {
    /// A hash of the keys that lead to the value, or `None` outside any list.
    path: Option<u64>,
    /// The `index` of the item, by which a stream tells interleaved choices and tool calls apart.
    choice: Option<u64>,
}

struct Walk<'a, V> {
    rest: &'a [u8],
    streams: HashMap<(u64, Option<u64>), Cow<'a, [u8]>>,
    visit: V,
}

impl<'a, V: FnMut(Item<'_>) -> ControlFlow<()>> Walk<'a, V> {
    fn value(&mut self, place: Place, depth: usize) -> ControlFlow<()> {
        let whole = self.rest;
        match token::next(&mut self.rest) {
            Ok(Token::Text(text) | Token::Bytes(text)) => self.text(text, place),
            Ok(Token::List(count)) if depth <= NESTING => {
                let place = Place { path: Some(hash((place.path, "[]"))), ..place };
                (0..count).try_for_each(|_| self.value(place, depth + 1))
            }
            Ok(Token::Map(count)) if depth <= NESTING => self.map(count, place, depth),
            Ok(Token::Null | Token::Bool(_)) => ControlFlow::Continue(()),
            Ok(Token::Unsigned(_) | Token::Signed(_) | Token::Float(_) | Token::Extension(..)) => {
                (self.visit)(Item::Number(&whole[..whole.len() - self.rest.len()]))
            }
            _ => self.give_up(),
        }
    }

    fn map(&mut self, count: u32, mut place: Place, depth: usize) -> ControlFlow<()> {
        if place.path.is_some() {
            place.choice =
                index_among(self.rest, count).map(|index| hash((place.choice, index))).or(place.choice);
        }
        for _ in 0..count {
            let Ok(Token::Text(key)) = token::next(&mut self.rest) else { return self.give_up() };
            (self.visit)(Item::Text(key))?;
            self.value(Place { path: place.path.map(|path| hash((path, key))), ..place }, depth + 1)?;
        }
        ControlFlow::Continue(())
    }

    fn give_up(&mut self) -> ControlFlow<()> {
        let _ = (self.visit)(Item::Malformed);
        ControlFlow::Break(())
    }

    fn text(&mut self, text: &'a [u8], place: Place) -> ControlFlow<()> {
        let Some(path) = place.path else { return (self.visit)(Item::Text(text)) };
        // An `index` may also just count the deltas, so the pieces are joined both with and without regard to it.
        if place.choice.is_some() {
            join(self.streams.entry((path, place.choice)).or_default(), text);
        }
        let stream = self.streams.entry((path, None)).or_default();
        // The start of an escape at the end of one string would change how the next one is decoded.
        let may_be_misread =
            stream.last().is_some_and(|last| last.is_ascii_alphanumeric() || b"\\%&#;".contains(last))
                && memchr::memchr3(b'\\', b'%', b'&', text).is_some();
        join(stream, text);
        if may_be_misread { (self.visit)(Item::Text(text)) } else { ControlFlow::Continue(()) }
    }
}

fn join<'a>(stream: &mut Cow<'a, [u8]>, piece: &'a [u8]) {
    if stream.is_empty() { *stream = piece.into() } else { stream.to_mut().extend_from_slice(piece) }
}

fn hash(parts: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(parts)
}

/// Returns the number under the key `index` among the next `count` entries of a map.
fn index_among(mut entries: &[u8], count: u32) -> Option<u64> {
    for _ in 0..count {
        let is_index = token::next(&mut entries).ok()? == Token::Text(b"index");
        let mut value = token::value(&mut entries).ok()?;
        if is_index && let Ok(Token::Unsigned(index)) = token::next(&mut value) {
            return Some(index);
        }
    }
    None
}

/// Joins the deltas of a stream that is kept as text: server-sent events, JSON, JSON Lines, or Python's `repr`. Quoted
/// strings under the same key are joined, with their escapes left in them, both with and without regard to the last
/// `index` before them. Returns `None` if no key has two.
pub(super) fn join_quoted(text: &[u8]) -> Option<Vec<u8>> {
    let mut pieces = Vec::new();
    let mut key: &[u8] = b"";
    let mut choice: &[u8] = b"";
    let mut has_choices = false;
    let mut next = 0;
    while let Some(distance) = memchr::memchr2(b'"', b'\'', &text[next..]) {
        let open = next + distance;
        let before = text[next..open].trim_ascii_end();
        next = open + 1;
        // Any other quotation mark is in prose, or is escaped.
        if !before.last().is_some_and(|last| b"{[(,:=".contains(last)) {
            continue;
        }
        let Some(length) = quoted_length(&text[next..], text[open]) else { continue };
        let quoted = &text[next..next + length];
        next += length + 1;
        if let Some(assigned) = before.strip_suffix(b"=") {
            key = assigned.rsplit(|byte| !byte.is_ascii_alphanumeric()).next().unwrap_or_default();
        }
        if text.get(next) != Some(&b':') {
            pieces.push(((key, Some(choice)), quoted));
            continue;
        }
        key = quoted;
        if key == b"index" {
            let value = text[next + 1..].trim_ascii_start();
            choice = &value[..value.iter().take_while(|byte| byte.is_ascii_digit()).count()];
            has_choices |= choice != b"0";
        }
    }
    let regardless: Vec<_> = pieces.iter().map(|&((key, _), piece)| ((key, None), piece)).collect();
    if !has_choices {
        pieces.clear();
    }
    pieces.extend(regardless);
    pieces.sort_by_key(|&(stream, _)| stream);
    let mut joined = Vec::new();
    for stream in pieces.chunk_by(|one, other| one.0 == other.0).filter(|stream| stream.len() > 1) {
        for (_, piece) in stream {
            joined.extend_from_slice(piece);
        }
        joined.push(0);
    }
    (!joined.is_empty()).then_some(joined)
}

/// Returns the length of a quoted string's contents, which `text` starts with, or `None` if its line ends first.
fn quoted_length(text: &[u8], quote: u8) -> Option<usize> {
    let mut length = 0;
    loop {
        length += memchr::memchr3(quote, b'\\', b'\n', text.get(length..)?)?;
        match text[length] {
            b'\\' => length += 2,
            b'\n' => return None,
            _ => return Some(length),
        }
    }
}
