//! Differences between values, for people to read.

use stepseal::{
    Value,
    history::{Change, text_diff},
    node::abridged,
};

/// Two texts are compared word by word if either is longer than this.
const SHORT_CHARS: usize = 40;

/// The lines that show some changes, with at most `chars` characters of any one value or stretch of text.
pub fn lines(changes: &[Change], chars: usize) -> impl Iterator<Item = String> {
    changes.iter().flat_map(move |Change { path, before, after }| {
        let shown = |value: &Value<'_>| abridged(&value.to_string(), chars);
        let texts = before.as_ref().and_then(Value::as_str).zip(after.as_ref().and_then(Value::as_str));
        if let Some((before, after)) = texts.filter(|(a, b)| a.len().max(b.len()) > SHORT_CHARS) {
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
    })
}

pub fn json(changes: &[Change]) -> String {
    format!("[{}]", changes.iter().map(Change::to_json).collect::<Vec<_>>().join(","))
}
