//! Text to look for in payloads.

use serde::Serialize;

use super::path::Path;
use crate::{
    error::Result,
    node::{Field, Node, Value},
    search::Matcher,
};

/// A text to search for in the strings, keys and bytes of payloads. A text that spells a number also matches that
/// number.
///
/// It matches with composed or decomposed accents and with any white space, behind any nesting of JSON, Python, URL and
/// HTML escapes, and across the deltas of a stream that one payload holds.
#[derive(Clone, Debug)]
pub struct Needle(pub(crate) Matcher);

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
        Matcher::new(&[text], match_case).map(Self)
    }

    pub(crate) fn is_in(&self, value: &Value<'_>) -> bool {
        self.0.is_in(value.as_msgpack())
    }

    /// Returns the first match in a node's payloads, or `None` if there is no match.
    pub fn find_in(&self, node: &Node) -> Option<Hit> {
        Field::ALL
            .into_iter()
            .find_map(|field| self.find(node.payloads[field].value()?, &|| Path::of(field.name())))
    }

    fn find(&self, value: &Value<'_>, path: &dyn Fn() -> Path) -> Option<Hit> {
        if !self.is_in(value) {
            return None;
        }
        let mut items = value.items().into_iter().flatten().enumerate();
        let in_item = items.find_map(|(n, item)| self.find(&item, &|| path().item(n)));
        let in_entry = value.entries().into_iter().flatten().find_map(|(key, inner)| {
            let path = || path().key(key);
            let in_key = self.0.excerpt_of_text(key.as_bytes()).map(|excerpt| Hit { path: path(), excerpt });
            in_key.or_else(|| self.find(&inner, &path))
        });
        in_item.or(in_entry).or_else(|| {
            let excerpt = self.0.excerpt(value.as_msgpack()).unwrap_or_else(|| value.to_string());
            Some(Hit { path: path(), excerpt })
        })
    }
}
