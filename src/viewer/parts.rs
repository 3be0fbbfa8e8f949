//! Pieces that several views use.

use maud::{Markup, html};

use super::site::given;
use crate::{
    api::Local,
    error::{Error, Result},
    history::Needle,
    html::{gist::outline, value::Sought},
    node::{Index, Node, Payload, Value},
};

/// Reads steps for a list, replacing large payloads with outlines. If the payloads cannot be read, it returns the steps
/// without them, together with the error.
pub(super) fn steps_at(at: &Local<'_>, indexes: &[Index]) -> Result<(Vec<Node>, Option<Error>)> {
    let lightened = |mut node: Node| {
        for payload in &mut node.payloads.0 {
            if let Some(large) = payload.value().filter(|value| value.as_msgpack().len() > MAX_KEPT_BYTES) {
                *payload = Payload::Present(outline(large));
            }
        }
        node
    };
    let read = |at: &Local<'_>| {
        at.nodes(indexes.iter().copied()).map(|node| node.map(lightened)).collect::<Result<_>>()
    };
    match read(at) {
        Ok(steps) => Ok((steps, None)),
        Err(why) => Ok((read(&Local { sees_payloads: false, ..*at })?, Some(why))),
    }
}

impl Sought for Needle {
    fn is_in(&self, value: &Value<'_>) -> bool {
        self.is_in(value)
    }

    fn place_in(&self, text: &str) -> Option<std::ops::Range<usize>> {
        self.place_in(text)
    }
}

/// Returns what was typed in a field if a run has exactly that name, and otherwise `trimmed`.
pub(super) fn name_meant(at: &Local<'_>, trimmed: &str, field: &Option<String>) -> Result<String> {
    let typed = field.as_deref().unwrap_or_default();
    Ok(if at.reader.head(typed)?.is_some() { typed } else { trimmed }.into())
}

/// Returns the search for a form field's text, if it has one. It fails if the text is too long.
pub(super) fn needle_of(field: &Option<String>) -> Result<Option<Needle>> {
    given(field).map(|text| Needle::new(text, false)).transpose()
}

pub(super) fn form_with(one: &str, other: &str) -> Markup {
    html! {
        form action="compare" {
            input type="hidden" name="a" value=(one);
            input name="b" aria-label=(other) placeholder=(other) required;
            button { "Compare" }
        }
    }
}

/// The size of the largest payload that a list or graph keeps whole, since it shows only the start of each.
pub(super) const MAX_KEPT_BYTES: usize = 16 << 10;
