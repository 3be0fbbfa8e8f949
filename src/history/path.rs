//! Paths to values inside a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::node::Value;

/// The path to a value inside a node: a field, followed by map keys and list positions. It prints as
/// `output.flights[0].price`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path(String);

impl Path {
    pub(super) fn of(field: &str) -> Self {
        Self(field.into())
    }

    pub(super) fn key(&self, key: &str) -> Self {
        let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        Self(if is_plain { format!("{self}.{key}") } else { format!("{self}[{}]", Value::from(key)) })
    }

    pub(super) fn item(&self, place: usize) -> Self {
        Self(format!("{self}[{place}]"))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Returns the value at a path such as `.a[0]["b c"]`. A key may contain dots, and JSON in a string is parsed.
pub(super) fn follow(value: &Value<'_>, path: &str) -> Option<Value<'static>> {
    if path.is_empty() {
        return Some(value.clone().into_owned());
    }
    let opened = value.opened();
    let value = opened.as_ref().unwrap_or(value);
    if let Some(mut items) = value.items() {
        let (place, rest) = after_place(path)?;
        return follow(&items.nth(place.parse().ok()?)?, rest);
    }
    value.entries()?.find_map(|(key, inner)| follow(&inner, after_key(path, key)?))
}

/// Returns a value without what is at a path, in which `*` stands for every position of a list. Returns `None` if the path
/// is empty, and so leaves nothing.
pub(super) fn without(value: &Value<'_>, path: &str) -> Option<Value<'static>> {
    if path.is_empty() {
        return None;
    }
    let trimmed = |inner: Value<'_>, rest: Option<&str>| match rest {
        Some(rest) => without(&inner, rest),
        None => Some(inner.into_owned()),
    };
    if let Some(items) = value.items() {
        let rest_at = |at: usize| {
            let (place, rest) = after_place(path)?;
            (place == "*" || place.parse() == Ok(at)).then_some(rest)
        };
        return Value::list(items.enumerate().filter_map(|(at, item)| trimmed(item, rest_at(at)))).ok();
    }
    let Some(entries) = value.entries() else { return Some(value.clone().into_owned()) };
    Value::map(entries.filter_map(|(key, inner)| Some((key, trimmed(inner, after_key(path, key))?)))).ok()
}

/// Splits a path that starts with a list's position, as `[3]` or `.3`, into that position and the rest.
fn after_place(path: &str) -> Option<(&str, &str)> {
    match path.strip_prefix('[') {
        Some(path) => path.split_once(']'),
        None => path.strip_prefix('.').map(|path| path.split_at(path.find(['.', '[']).unwrap_or(path.len()))),
    }
}

/// Returns the rest of a path that starts with this key, as `.key` or `["key"]`.
fn after_key<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let quoted = || path.strip_prefix('[')?.strip_prefix(&Value::from(key).to_string())?.strip_prefix(']');
    let rest = path.strip_prefix('.').and_then(|path| path.strip_prefix(key)).or_else(quoted);
    rest.filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
