//! Spans as Arize Phoenix gives them: from its API, or as the rows of its table, where each attribute is a column.

use super::{Reader, span::ForeignSpan};
use crate::{import::part::Part, node::Value};

pub(in crate::import) const PHOENIX: Reader = Reader { is_entry, read, join: |records| records };

/// The attributes whose values are taken whole.
const WHOLE: [&str; 4] = ["input.value", "output.value", "metadata", "llm.invocation_parameters"];

fn context<'a>(span: Part<'a>, name: &str) -> Option<&'a str> {
    span.get("context").get(name).or(span.get(&format!("context.{name}"))).text()
}

fn is_entry(span: Part<'_>) -> bool {
    span.get("span_kind").is_there() && context(span, "span_id").is_some()
}

fn read(given: Part<'_>) -> Vec<Value<'static>> {
    let mut span = ForeignSpan {
        trace: context(given, "trace_id"),
        id: context(given, "span_id"),
        parent: given.get("parent_id").text(),
        name: given.get("name"),
        start: given.get("start_time").time(),
        end: given.get("end_time").time(),
        error: given.get("status_code").is("ERROR").then(|| given.get("status_message")),
        ..ForeignSpan::default()
    };
    span.set("openinference.span.kind", given.get("span_kind"));
    let columns =
        given.entries().filter_map(|(name, value)| Some((name.strip_prefix("attributes.")?, value)));
    for (name, value) in given.get("attributes").entries().chain(columns) {
        flatten(name, value, &mut span);
    }
    for event in given.get("events").items() {
        span.add_event(event.get("name"), event.get("timestamp").time(), event.get("attributes"));
    }
    let is_taken = |name: &str| {
        ["name", "span_kind", "attributes", "events"].contains(&name) || name.starts_with("attributes.")
    };
    vec![span.into_otlp(given, is_taken, "context status_code status_message")]
}

/// Sets an attribute under the flattened keys that it had before Phoenix nested it.
fn flatten<'a>(name: &str, value: Part<'a>, span: &mut ForeignSpan<'a>) {
    if WHOLE.contains(&name) || !value.is_map() && !value.items().next().is_some_and(Part::is_map) {
        return span.set(name, value);
    }
    value.entries().for_each(|(key, inner)| flatten(&format!("{name}.{key}"), inner, span));
    value.items().enumerate().for_each(|(place, item)| flatten(&format!("{name}.{place}"), item, span));
}
