//! The start of what a value says, for a line in a list.

use super::text::without_colours;
use crate::node::{Value, abridged};

const MAX_CHARS: usize = 160;
const MAX_FIELDS: usize = 16;
/// The encoded size below which a value is small enough to keep or to show unfolded.
pub(super) const SMALL_BYTES: usize = 120;
/// The keys under which a map holds its main content, in order of preference.
const SAYING: [&str; 7] = ["messages", "content", "parts", "text", "thinking", "tool_calls", "function"];

/// Returns the role of a chat message, or `None` if the value is none.
pub(super) fn role_of(value: &Value<'_>) -> Option<String> {
    ["content", "parts", "tool_calls"].into_iter().find_map(|said| value.get(said))?;
    value.get("role")?.as_str().filter(|role| role.len() < 64).map(Into::into)
}

/// Returns the start of a value's main content, as the parts of one line with about `chars` characters.
pub(crate) fn gist(value: &Value<'_>, chars: usize) -> Vec<String> {
    let said = main_content(value);
    let Some(fields) = short_fields(&said) else { return vec![one_line(&said, chars)] };
    let mut parts = Vec::new();
    let mut left = chars;
    for (key, item) in fields {
        if left == 0 {
            parts.push("…".into());
            break;
        }
        let label = format!("{}{}: ", if parts.is_empty() { "" } else { ", " }, abridged(key, left));
        left = left.saturating_sub(label.chars().count());
        let text = one_line(&item, left);
        left = left.saturating_sub(text.chars().count());
        parts.extend([label, text]);
    }
    parts
}

/// Returns a small stand-in for a large value, which has the same [`gist`] and keeps its short fields.
pub(crate) fn outline(value: &Value<'_>) -> Value<'static> {
    let said = main_content(value);
    let start = |value: &Value<'_>| Value::from(one_line(value, MAX_CHARS));
    let fields =
        short_fields(&said).map(|fields| fields.map(|(key, item)| (abridged(key, MAX_CHARS), start(&item))));
    let said = fields.and_then(|fields| Value::map(fields).ok()).unwrap_or_else(|| start(&said));
    let short =
        value.entries().into_iter().flatten().filter(|(_, item)| item.as_msgpack().len() < SMALL_BYTES);
    Value::map(short.take(100).chain([(SAYING[0], said)])).unwrap_or_else(|_| Value::null())
}

fn main_content(value: &Value<'_>) -> Value<'static> {
    let mut said = value.opened().unwrap_or_else(|| value.clone().into_owned());
    loop {
        let last = said
            .items()
            .and_then(Iterator::last)
            .filter(|last| role_of(last).is_some() || last.get("type").is_some());
        let inner = SAYING.into_iter().filter_map(|key| said.get(key));
        match last.into_iter().chain(inner).find(|inner| !inner.is_null()).map(Value::into_owned) {
            Some(inner) => said = inner,
            None => return said,
        }
    }
}

/// Returns the first few fields of a map that a gist shows.
fn short_fields<'a>(said: &'a Value<'_>) -> Option<impl Iterator<Item = (&'a str, Value<'a>)>> {
    Some(said.entries()?.filter(|(key, _)| *key != "$py" && !SAYING.contains(key)).take(MAX_FIELDS))
}

fn one_line(value: &Value<'_>, chars: usize) -> String {
    let text =
        value.as_str().map_or_else(|| value.to_string(), |text| abridged(text.trim_start(), 8 * MAX_CHARS));
    abridged(&without_colours(&text).split_whitespace().collect::<Vec<_>>().join(" "), chars)
}
