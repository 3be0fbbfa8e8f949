//! Traces as Jaeger's API and its viewer's download give them. Times are in microseconds.

use super::{Reader, span::ForeignSpan};
use crate::{
    import::part::{Part, map},
    node::{Time, Value},
};

pub(in crate::import) const JAEGER: Reader = Reader { is_entry, read, join: |records| records };

const KNOWN: &str = "references warnings depth hasChildren childSpanIds subsidiarilyReferencedBy";

fn is_entry(trace: Part<'_>) -> bool {
    trace
        .get("spans")
        .items()
        .next()
        .is_some_and(|span| span.get("spanID").is_there() && span.get("operationName").is_there())
}

fn read(trace: Part<'_>) -> Vec<Value<'static>> {
    trace.get("spans").items().map(|span| read_span(span, trace)).collect()
}

fn tags(list: Part<'_>) -> impl Iterator<Item = (&str, Part<'_>)> {
    list.items().filter_map(|tag| Some((tag.get("key").text()?, tag.get("value"))))
}

fn read_span(given: Part<'_>, trace: Part<'_>) -> Value<'static> {
    let tag = |name| {
        tags(given.get("tags")).find(|&(key, _)| key == name).map(|(_, value)| value).unwrap_or_default()
    };
    let time = |microseconds: Option<i64>| microseconds?.checked_mul(1000).map(Time);
    let start = given.get("startTime").integer();
    let references =
        || given.get("references").items().filter(|link| link.get("traceID") == given.get("traceID"));
    let parent = references().find(|link| link.get("refType").is("CHILD_OF")).or(references().next());
    let process = given
        .get("process")
        .or(trace.get("processes").get(given.get("processID").text().unwrap_or_default()));
    let service =
        map([("service.name", process.get("serviceName"))].into_iter().chain(tags(process.get("tags"))));
    let of_trace = trace.entries().filter(|(name, _)| !["traceID", "spans", "processes"].contains(name));
    let has_failed = tag("error").is_true() || tag("error").is("true") || tag("otel.status_code").is("ERROR");
    let mut span = ForeignSpan {
        trace: given.get("traceID").or(trace.get("traceID")).text(),
        id: given.get("spanID").text(),
        parent: parent.and_then(|link| link.get("spanID").text()),
        name: given.get("operationName"),
        start: time(start),
        end: time(
            start
                .zip(given.get("duration").integer())
                .and_then(|(start, duration)| start.checked_add(duration)),
        ),
        error: has_failed.then(|| tag("otel.status_description")),
        kind: tag("span.kind").text().map(str::to_uppercase),
        resource: Some(map([("attributes", Part::from(&service))].into_iter().chain(of_trace))),
        ..ForeignSpan::default()
    };
    tags(given.get("tags")).for_each(|(name, value)| span.set(name, value));
    for log in given.get("logs").items() {
        let fields = map(tags(log.get("fields")));
        let unnamed = Value::from("log");
        let name = Part::from(&fields).get("event").or(Part::from(&unnamed));
        span.add_event(
            name,
            time(log.get("timestamp").integer()),
            Part::from(&Part::from(&fields).without(&["event"])),
        );
    }
    span.into_otlp(given, |name| ["operationName", "tags", "logs", "process"].contains(&name), KNOWN)
}
