//! Spans as the console exporter of OpenTelemetry's SDK for Python prints them.

use super::{Reader, span::ForeignSpan};
use crate::{import::part::Part, node::Value};

pub(in crate::import) const CONSOLE: Reader = Reader { is_entry, read, join: |records| records };

fn is_entry(span: Part<'_>) -> bool {
    span.get("context").get("span_id").text().is_some()
        && span.get("start_time").is_there()
        && !span.get("span_kind").is_there()
}

fn read(given: Part<'_>) -> Vec<Value<'static>> {
    let status = given.get("status");
    let mut span = ForeignSpan {
        trace: given.get("context").get("trace_id").text(),
        id: given.get("context").get("span_id").text(),
        parent: given.get("parent_id").text(),
        name: given.get("name"),
        start: given.get("start_time").time(),
        end: given.get("end_time").time(),
        error: status.get("status_code").is("ERROR").then(|| status.get("description")),
        kind: given.get("kind").text().map(|kind| kind.trim_start_matches("SpanKind.").into()),
        resource: given.get("resource").value(),
        ..ForeignSpan::default()
    };
    given.get("attributes").entries().for_each(|(name, value)| span.set(name, value));
    for event in given.get("events").items() {
        span.add_event(event.get("name"), event.get("timestamp").time(), event.get("attributes"));
    }
    vec![span.into_otlp(
        given,
        |name| ["name", "kind", "attributes", "events", "resource"].contains(&name),
        "context links",
    )]
}
