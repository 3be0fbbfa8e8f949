//! The differences between two values, by path.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{path::Path, text_diff::text_diff};
use crate::{
    align::differing,
    node::{Value, abridged},
};

/// The maximum number of nested strings that are parsed as JSON. Each may nest as deeply as a payload.
const MAX_OPENINGS: u32 = 4;

/// One place at which two values differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The path to the difference. A list position refers to the first value or, for an added item, to the second.
    pub path: Path,
    /// The first value's content at the path, or `None` if the content was added.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub before: Option<Value<'static>>,
    /// The second value's content at the path, or `None` if the content was removed.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub after: Option<Value<'static>>,
}

/// Two differing texts are shown as a word-by-word diff if either is longer than this many bytes.
const SHORT_CHARS: usize = 40;

impl Change {
    pub(crate) fn is_of_texts(&self) -> bool {
        [&self.before, &self.after].iter().all(|side| side.as_ref().and_then(Value::as_str).is_some())
    }

    /// Returns the two sides as text: as they are if both are texts, and otherwise as JSON. A missing side is empty.
    pub(crate) fn texts(&self) -> (String, String) {
        let text = |value: &Value<'_>| {
            value.as_str().filter(|_| self.is_of_texts()).map_or_else(|| value.to_string(), Into::into)
        };
        [&self.before, &self.after].map(|side| side.as_ref().map(text).unwrap_or_default()).into()
    }

    /// Formats the change as lines for people to read, with at most `chars` characters of any one value or stretch of
    /// text.
    pub fn lines(&self, chars: usize) -> Vec<String> {
        let Self { path, before, after } = self;
        let shown = |value: &Value<'_>| abridged(&value.to_string(), chars);
        let is_long = |(before, after): &(String, String)| match self.is_of_texts() {
            true => before.len().max(after.len()) > SHORT_CHARS,
            false => abridged(before, chars) == abridged(after, chars),
        };
        if let Some((before, after)) = &Some(self.texts()).filter(is_long) {
            return text_diff(before, after, chars)
                .into_iter()
                .map(|line| format!("{path}: {line}"))
                .collect();
        }
        vec![match (before, after) {
            (Some(before), Some(after)) => format!("{path}: {} → {}", shown(before), shown(after)),
            (Some(before), None) => format!("{path}: removed {}", shown(before)),
            (None, after) => format!("{path}: added {}", after.as_ref().map(shown).unwrap_or_default()),
        }]
    }

    /// Returns the change as one line of JSON, with the key `path`, and with `before` and `after` if they are present.
    pub fn to_json(&self) -> String {
        let sides = [("before", &self.before), ("after", &self.after)];
        let sides = sides.map(|(name, value)| {
            value.as_ref().map_or(String::new(), |value| format!(r#","{name}":{value}"#))
        });
        format!(r#"{{"path":{}{}}}"#, Value::from(self.path.to_string()), sides.concat())
    }
}

/// Returns the differences between two values, with paths that start at `field`. The order of keys is ignored, and
/// strings that hold JSON are compared by their parsed content.
pub fn changes(field: &str, before: Option<&Value<'_>>, after: Option<&Value<'_>>) -> Vec<Change> {
    let mut found = Vec::new();
    compare(Path::of(field), before, after, MAX_OPENINGS, &mut found);
    found
}

fn compare(
    path: Path,
    before: Option<&Value<'_>>,
    after: Option<&Value<'_>>,
    openings: u32,
    found: &mut Vec<Change>,
) {
    let is_compared =
        |(before, after)| before == after || compare_insides(&path, before, after, openings, found);
    if !before.zip(after).is_some_and(is_compared) && before.or(after).is_some() {
        let [before, after] = [before, after].map(|value| value.map(|value| value.clone().into_owned()));
        found.push(Change { path, before, after });
    }
}

/// Compares the contents of two maps, two lists or two strings of JSON. Returns false for any other pair of values.
fn compare_insides(
    path: &Path,
    before: &Value<'_>,
    after: &Value<'_>,
    openings: u32,
    found: &mut Vec<Change>,
) -> bool {
    if let (Some(ours), Some(theirs)) = (before.entries(), after.entries()) {
        let mut theirs: HashMap<_, _> = theirs.collect();
        for (key, value) in ours {
            compare(path.key(key), Some(&value), theirs.remove(key).as_ref(), openings, found);
        }
        for (key, value) in after.entries().into_iter().flatten().filter(|(key, _)| theirs.contains_key(key))
        {
            compare(path.key(key), None, Some(&value), openings, found);
        }
    } else if let (Some(ours), Some(theirs)) = (before.items(), after.items()) {
        let items = [ours.collect::<Vec<_>>(), theirs.collect()];
        let whole = items
            .each_ref()
            .map(|items| items.iter().map(|item| digest_within(item, openings)).collect::<Vec<_>>());
        let likeness = items
            .each_ref()
            .map(|items| items.iter().map(|item| item.entries().is_some()).collect::<Vec<_>>());
        for (a, b) in differing([&whole[0], &whole[1]], [&likeness[0], &likeness[1]]) {
            let path = path.item(a.or(b).unwrap_or_default());
            compare(path, a.map(|a| &items[0][a]), b.map(|b| &items[1][b]), openings, found);
        }
    } else if let (1.., Some(before), Some(after)) = (openings, before.opened(), after.opened()) {
        return compare_insides(path, &before, &after, openings - 1, found);
    } else {
        return false;
    }
    true
}

/// Returns a hash of a tool's arguments or result that is the same whether they are given as a value or as its JSON text.
pub(crate) fn digest_of_opened(value: &Value<'_>) -> [u8; 32] {
    digest(value.opened().as_ref().unwrap_or(value))
}

/// Returns a hash that is equal for two values between which [`changes`] finds no difference.
pub(crate) fn digest(value: &Value<'_>) -> [u8; 32] {
    digest_within(value, MAX_OPENINGS)
}

fn digest_within(value: &Value<'_>, openings: u32) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    if let Some(entries) = value.entries() {
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by_key(|&(key, _)| key);
        hasher.update(b"{");
        for (key, inner) in entries {
            hasher.update(Value::from(key).as_msgpack()).update(&digest_within(&inner, openings));
        }
    } else if let Some(items) = value.items() {
        hasher.update(b"[");
        for item in items {
            _ = hasher.update(&digest_within(&item, openings));
        }
    } else if let Some(inner) = value.opened().filter(|_| openings > 0) {
        hasher.update(b"\"").update(&digest_within(&inner, openings - 1));
    } else {
        hasher.update(b"=").update(value.as_msgpack());
    }
    hasher.finalize().into()
}
