//! Other tools' spans. A reader only says where a tool keeps each field, and the spans are then mapped as OTLP's are.

mod console;
mod jaeger;
mod langfuse;
mod langsmith;
mod phoenix;
mod span;

pub(in crate::import) use self::{
    console::CONSOLE, jaeger::JAEGER, langfuse::LANGFUSE, langsmith::LANGSMITH, phoenix::PHOENIX,
};
use crate::{
    import::{
        part::{Part, list, map},
        records::Record,
    },
    node::Value,
};

/// The fields under which an API lists its entries.
const WRAPPERS: [&str; 2] = ["data", "runs"];
/// The fields with which it says which page of them that is.
const PAGING: [&str; 7] = ["total", "limit", "offset", "next_cursor", "cursors", "meta", "parsed_query"];

/// A way to write spans. An entry is a span, or a whole trace.
pub(in crate::import) struct Reader {
    is_entry: fn(Part<'_>) -> bool,
    /// Converts an entry's spans into OTLP's `resourceSpans`.
    read: fn(Part<'_>) -> Vec<Value<'static>>,
    /// Joins the records that describe one span.
    join: fn(Vec<Record>) -> Vec<Record>,
}

impl Reader {
    pub fn recognises(&self, record: Part<'_>) -> bool {
        self.entries(record).is_some()
    }

    /// Returns a record's entries, if it is one or wraps nothing but those.
    fn entries<'a>(&self, record: Part<'a>) -> Option<Vec<Part<'a>>> {
        let wrapped = record.any(&WRAPPERS);
        let entries = match wrapped.items().collect::<Vec<_>>() {
            _ if (self.is_entry)(record) => vec![record],
            items if items.is_empty() => vec![wrapped],
            items => items,
        };
        entries.iter().all(|&entry| (self.is_entry)(entry)).then_some(entries)
    }

    /// Converts each record that has entries into OTLP.
    pub(super) fn as_otlp(&self, records: Vec<Record>) -> Vec<Record> {
        let mut records = (self.join)(records);
        for record in &mut records {
            let whole = record.part();
            let Some(entries) = self.entries(whole) else { continue };
            let is_wrapper = entries != [whole];
            let beside = whole.entries().filter(|(name, value)| {
                is_wrapper && !WRAPPERS.contains(name) && !PAGING.contains(name) && !value.is_empty()
            });
            let spans: Vec<_> = entries.into_iter().flat_map(self.read).collect();
            let spans = list(spans.iter().map(Part::from));
            record.value = map(beside.chain([("resourceSpans", Part::from(&spans))]));
        }
        records
    }
}
