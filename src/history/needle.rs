//! Text to look for in payloads.

use serde::Serialize;

use super::path::Path;
use crate::{
    error::Result,
    node::{Field, Node, Token, Value},
    search::{Clues, Matcher},
};

/// A text to search for in the strings, keys and bytes of payloads. A text that spells a number also matches that
/// number.
///
/// It matches with composed or decomposed accents and with any white space, behind any nesting of JSON, Python, URL and
/// HTML escapes, and across the deltas of a stream that one payload holds.
#[derive(Clone, Debug)]
pub struct Needle {
    matcher: Matcher,
    clues: Option<Clues>,
}

/// The first place in a node at which a [`Needle`] was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The path to the value or key that matched, or to the list over whose items the text is split.
    pub path: Path,
    /// The matching text, with a little context on each side.
    pub excerpt: String,
}

impl Needle {
    /// Creates a search for `text`, which ignores case unless `match_case` is set. It fails if the text is empty or has
    /// more than 4,096 characters.
    pub fn new(text: &str, match_case: bool) -> Result<Self> {
        Ok(Self { matcher: Matcher::new(&[text], match_case)?, clues: Clues::of(text, match_case) })
    }

    /// Creates a search for any of a matcher's texts, which takes no shortcut past any payload.
    pub(crate) fn exhaustive(matcher: Matcher) -> Self {
        Self { matcher, clues: None }
    }

    /// Returns false only if the text is in none of the values that `stored` holds among other bytes.
    pub(super) fn may_be_in(&self, stored: &[u8]) -> bool {
        self.clues.as_ref().is_none_or(|clues| clues.are_in(stored))
    }

    /// Returns whether the text is in a value, given in its stored form.
    pub(super) fn is_in_stored(&self, value: &[u8]) -> bool {
        self.may_be_in(value) && self.matcher.is_in(value)
    }

    pub(crate) fn is_in(&self, value: &Value<'_>) -> bool {
        self.is_in_stored(value.as_msgpack())
    }

    /// Returns where the first match lies in a text as it is stored, escapes and all.
    #[cfg(feature = "net")]
    pub(crate) fn place_in(&self, text: &str) -> Option<std::ops::Range<usize>> {
        /// Windows overlap by this many bytes, which is more than any likely match has.
        const STEP: usize = 32 << 10;
        let part = |start: usize, end: usize| text.floor_char_boundary(start)..text.floor_char_boundary(end);
        let has = |start, end| self.matcher.is_in_text(text[part(start, end)].as_bytes());
        let from = (0..text.len()).step_by(STEP).find(|&start| has(start, start + 2 * STEP))?;
        let offsets: Vec<_> = (from..from + 2 * STEP).collect();
        let end = from + offsets.partition_point(|&end| !has(from, end));
        let start = from + offsets[..end - from].partition_point(|&start| has(start, end)) - 1;
        Some(part(start, end))
    }

    /// Returns the first match in a node's payloads, or `None` if there is no match.
    pub fn find_in(&self, node: &Node) -> Option<Hit> {
        Field::ALL
            .into_iter()
            .find_map(|field| self.find(node.payloads[field].value()?, &|| Path::of(field.name())))
    }

    fn find(&self, value: &Value<'_>, path: &dyn Fn() -> Path) -> Option<Hit> {
        if let Some(Token::Text(text)) = value.tokens().next() {
            let excerpt =
                self.may_be_in(value.as_msgpack()).then(|| self.matcher.excerpt_of_text(text))??;
            return Some(Hit { path: path(), excerpt });
        }
        if !self.is_in(value) {
            return None;
        }
        let mut items = value.items().into_iter().flatten().enumerate();
        let in_item = items.find_map(|(n, item)| self.find(&item, &|| path().item(n)));
        let in_entry = value.entries().into_iter().flatten().find_map(|(key, inner)| {
            let path = || path().key(key);
            let in_key =
                self.matcher.excerpt_of_text(key.as_bytes()).map(|excerpt| Hit { path: path(), excerpt });
            in_key.or_else(|| self.find(&inner, &path))
        });
        in_item.or(in_entry).or_else(|| {
            let excerpt = self.matcher.excerpt(value.as_msgpack()).unwrap_or_else(|| value.to_string());
            Some(Hit { path: path(), excerpt })
        })
    }
}
