//! Pieces that several views use.

use maud::{Markup, html};

use crate::{
    api::Local,
    error::{Error, Result},
    html::value::outline,
    node::{Index, Node, Payload},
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
