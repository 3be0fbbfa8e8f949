//! OTLP traces in JSON. Each trace is a run, and each span a node `within` its parent.

mod attributes;
mod causes;
mod meaning;
mod span;

use foldhash::HashMap;

use self::span::Span;
use super::{part::Part, records::Records, sink::Sink};
use crate::error::Result;

/// The keys under which a record may list its resource spans: OTLP's, protobuf's, and that of Tempo and older
/// exporters.
const RESOURCES: [&str; 3] = ["resourceSpans", "resource_spans", "batches"];
const SCOPES: [&str; 4] =
    ["scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"];

pub(super) fn recognises(record: Part<'_>) -> bool {
    let resources = unwrapped(record).any(&RESOURCES);
    resources.is_list()
        && resources
            .items()
            .next()
            .is_none_or(|first| first.any(&SCOPES).is_list() || first.get("resource").is_map())
}

/// Returns the trace in a record. Tempo's second API wraps a trace in one more object.
fn unwrapped(record: Part<'_>) -> Part<'_> {
    if record.get("trace").any(&RESOURCES).is_list() { record.get("trace") } else { record }
}

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let records = sink.all(records)?;
    let mut traces = Vec::<Vec<Span<'_>>>::new();
    let mut numbers = HashMap::default();
    for record in &records {
        let mut count = 0;
        let mut is_understood = true;
        for resource in unwrapped(record.part()).any(&RESOURCES).items() {
            is_understood &= resource.any(&SCOPES).is_list();
            for scope in resource.any(&SCOPES).items() {
                let context = span::context(resource.without(&SCOPES), scope.without(&["spans"]));
                for fields in scope.get("spans").items() {
                    is_understood &= fields.is_map();
                    let span = Span::new(fields, context.clone(), record, name, count);
                    let number = *numbers.entry(span.run.clone()).or_insert(traces.len());
                    traces.resize_with(traces.len().max(number + 1), Vec::new);
                    traces[number].push(span);
                    count += 1;
                }
            }
        }
        let is_empty =
            record.part().is_map() && unwrapped(record.part()).any(&RESOURCES).items().next().is_none();
        // A collector writes logs and metrics to the same file.
        let rest = match is_understood && (count > 0 || is_empty) {
            true if unwrapped(record.part()) == record.part() => record.part().without(&RESOURCES),
            true => Part::from(
                &record.part().with("trace", Part::from(&unwrapped(record.part()).without(&RESOURCES))),
            )
            .without(&[]),
            false => record.part().value(),
        };
        sink.origin = record.origin.clone();
        rest.iter().try_for_each(|rest| sink.keep(name, record.number, Part::from(rest)))?;
    }
    traces.iter().try_for_each(|spans| causes::add_trace(spans, sink))
}
