//! OTLP traces and logs in JSON. Each trace or conversation is a run, and each span a node `within` its parent.

mod attributes;
mod causes;
mod logs;
mod meaning;
pub(super) mod readers;
mod results;
mod runs;
mod span;

use std::{hash::Hash, rc::Rc};

use foldhash::HashMap;

use self::{
    logs::{LogRecord, NewContent},
    readers::Reader,
    span::Span,
};
use super::{
    part::Part,
    records::{Record, Records},
    sink::Sink,
};
use crate::{error::Result, node::Value};

/// The keys under which a record lists its resources, a resource its scopes, and a scope its items.
struct Signal {
    resources: &'static [&'static str],
    scopes: &'static [&'static str],
    items: &'static [&'static str],
}

/// The keys of spans: OTLP's, protobuf's, and those of Tempo and older exporters.
const SPANS: Signal = Signal {
    resources: &["resourceSpans", "resource_spans", "batches"],
    scopes: &["scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"],
    items: &["spans"],
};
const LOGS: Signal = Signal {
    resources: &["resourceLogs", "resource_logs"],
    scopes: &["scopeLogs", "scope_logs"],
    items: &["logRecords", "log_records"],
};

pub(super) fn recognises(record: Part<'_>) -> bool {
    [SPANS, LOGS].iter().any(|signal| {
        let resources = unwrapped(record).any(signal.resources);
        let is_resource =
            |first: Part<'_>| first.any(signal.scopes).is_list() || first.get("resource").is_map();
        resources.is_list() && resources.items().next().is_none_or(is_resource)
    })
}

/// Returns the trace in a record. Tempo's second API wraps a trace in one more object.
fn unwrapped(record: Part<'_>) -> Part<'_> {
    if record.get("trace").any(SPANS.resources).is_list() { record.get("trace") } else { record }
}

impl Signal {
    /// Calls `take` with each of a record's items, and its resource and scope. Returns whether that is all that the record has
    /// of this signal.
    fn each_item<'a>(&self, record: Part<'a>, mut take: impl FnMut(Part<'a>, &Rc<Value<'static>>)) -> bool {
        let mut is_understood = true;
        let mut has_items = false;
        for resource in record.any(self.resources).items() {
            is_understood &= resource.any(self.scopes).is_list();
            for scope in resource.any(self.scopes).items() {
                let context = span::context(resource.without(self.scopes), scope.without(self.items));
                for item in scope.any(self.items).items() {
                    is_understood &= item.is_map();
                    has_items = true;
                    take(item, &context);
                }
            }
        }
        is_understood && (has_items || record.any(self.resources).items().next().is_none())
    }
}

/// Groups items by a key, in the order in which the keys first appear.
fn grouped<K: Clone + Eq + Hash, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut places = HashMap::default();
    let mut groups = Vec::<(K, Vec<T>)>::new();
    for (key, item) in items {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push(item);
    }
    groups
}

/// Imports OTLP or, with a `reader`, another tool's spans.
pub(super) fn import(
    records: &mut Records,
    name: &str,
    reader: Option<&Reader>,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let mut new = Vec::new();
    for record in sink.all(records)? {
        if !sink.has_whole(&format!("{name}/{}", record.number), record.part())? {
            new.push(record);
        }
    }
    let records = match reader {
        Some(reader) => reader.as_otlp(new),
        None => new,
    };
    let mut spans = Vec::new();
    let mut logs = Vec::new();
    for record in &records {
        let before = spans.len();
        let has_only_spans = SPANS.each_item(unwrapped(record.part()), |fields, context| {
            spans.push(Span::new(fields, context.clone(), record, name, spans.len() - before));
        });
        let has_only_logs = LOGS
            .each_item(record.part(), |fields, context| logs.push(LogRecord::new(fields, context, record)));
        sink.origin = record.origin.clone();
        if let Some(rest) = rest_of(record, has_only_spans && has_only_logs) {
            let kept = sink.keep(name, record.number, Part::from(&rest));
            sink.unless_rejected(kept)?;
        }
    }

    let mut runs = HashMap::default();
    let mut by_run = Vec::new();
    for (trace, spans) in grouped(spans.into_iter().map(|span| (span.trace.clone(), span))) {
        let run = runs::choose_run(&spans, sink)?;
        by_run.extend(spans.into_iter().map(|span| (run.clone(), span)));
        runs.insert(trace, run);
    }
    let mut content = add_logs(&logs, name, &runs, sink)?;
    grouped(by_run).iter().try_for_each(|(run, spans)| causes::add_spans(run, spans, &mut content, sink))
}

/// Returns what a record has besides its spans and logs, or all of it unless it `is_understood`. A collector writes metrics to
/// the same file.
fn rest_of(record: &Record, is_understood: bool) -> Option<Value<'_>> {
    let whole = record.part();
    if !is_understood || !whole.is_map() {
        whole.value()
    } else if unwrapped(whole) == whole {
        whole.without(&[SPANS.resources, LOGS.resources].concat())
    } else {
        Part::from(&whole.with("trace", Part::from(&unwrapped(whole).without(SPANS.resources)))).without(&[])
    }
}

/// Adds the log records, each to its trace's run or else to the run `name`, and returns those that hold spans' content.
fn add_logs(
    logs: &[LogRecord<'_>],
    name: &str,
    runs: &HashMap<String, String>,
    sink: &mut Sink<'_>,
) -> Result<NewContent> {
    let mut content = NewContent::default();
    // The events of a span are taken together, but only within one record, so that a file that has grown adds only what is new.
    let groups =
        logs.iter().enumerate().map(|(place, log)| ((log.record.number, log.content_of().ok_or(place)), log));
    for ((_, span), events) in grouped(groups) {
        let run = match &events[0].trace {
            Some(trace) => runs.get(trace).map_or_else(
                || runs::known_run(trace, events[0].span.as_deref(), sink),
                |run| Ok(run.clone()),
            )?,
            None => name.into(),
        };
        sink.origin = events[0].record.origin.clone();
        let added = match span {
            Ok(span) => logs::add_content(span, &events, &run, sink)
                .map(|added| content.entry(span.into()).or_default().push(added)),
            Err(_) => events[0].add_alone(&run, sink),
        };
        sink.unless_rejected(added)?;
    }
    Ok(content)
}
