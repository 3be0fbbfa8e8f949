//! Keeping users' content out of the headers of imported steps.

use std::borrow::Cow;

use super::part::{Part, map};
use crate::node::{Field, Header, Value, is_identifier};

/// The key in `meta` for a step's name that does not look like an identifier.
pub(super) const MOVED_NAME: &str = "stepseal.name";
/// The key in `meta` for an agent's name that does not look like an identifier.
pub(super) const MOVED_AGENT: &str = "stepseal.agent";

/// Returns `id` unchanged if it looks like an identifier, and otherwise a hash of it, so that no user content gets into
/// a key or a run's name. The original id stays in the step's `meta`.
pub(super) fn opaque(id: &str) -> Cow<'_, str> {
    // Ids in base64 are common.
    let is_base64 = id.len() >= 12
        && id.trim_end_matches('=').bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    if is_identifier(id) || is_base64 && !id.starts_with('+') {
        id.into()
    } else {
        format!("id-{:.24}", blake3::hash(id.as_bytes()).to_hex().as_str()).into()
    }
}

/// Returns whether a header's `name` or `agent` does not look like an identifier.
pub(super) fn has_content(header: &Header<'_>) -> bool {
    [&header.name, &header.agent].into_iter().flatten().any(|label| !is_identifier(label))
}

/// Takes a `name` or `agent` that does not look like an identifier out of a header. Returns the step's new `meta`,
/// which has the text under [`MOVED_NAME`] or [`MOVED_AGENT`].
pub(crate) fn move_content(header: &mut Header<'_>, meta: Option<&Value<'_>>) -> Option<Value<'static>> {
    let labels = [(MOVED_NAME, &mut header.name), (MOVED_AGENT, &mut header.agent)];
    let moved = labels.map(|(key, label)| {
        (key, label.take_if(|text| !is_identifier(text)).map(|text| Value::from(text.into_owned())))
    });
    if moved.iter().all(|(_, text)| text.is_none()) {
        return meta.cloned().map(Value::into_owned);
    }
    let meta = meta.map(Part::from).unwrap_or_default();
    let whole = (!meta.is_map()).then_some((Field::Meta.name(), meta));
    Some(map(meta.entries().chain(whole).chain(moved.iter().map(|(key, text)| (*key, Part::from(text))))))
}
