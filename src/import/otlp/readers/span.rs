//! The fields of another tool's span, and writing them as OTLP.

use crate::{
    history::ModelUsage,
    import::{
        content::is_bookkeeping,
        part::{Part, list, map},
    },
    node::{Time, Value},
};

#[derive(Default)]
pub(super) struct ForeignSpan<'a> {
    pub trace: Option<&'a str>,
    pub id: Option<&'a str>,
    pub parent: Option<&'a str>,
    pub name: Part<'a>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// What the span says of its failure, if it has failed.
    pub error: Option<Part<'a>>,
    /// OpenTelemetry's kind of span, such as `CLIENT`.
    pub kind: Option<String>,
    pub attributes: Vec<(String, Value<'a>)>,
    pub events: Vec<Value<'static>>,
    pub resource: Option<Value<'a>>,
}

impl<'a> ForeignSpan<'a> {
    pub fn set(&mut self, name: &str, value: Part<'a>) {
        self.attributes.extend(value.value().filter(|_| !value.is_empty()).map(|value| (name.into(), value)));
    }

    pub fn set_tokens(&mut self, usage: &ModelUsage) {
        let counts = [
            ("prompt", usage.input_tokens),
            ("completion", usage.output_tokens),
            ("prompt_details.cache_read", usage.cached_tokens),
        ];
        for (name, count) in counts {
            let count = count.filter(|&count| count > 0).and_then(|count| Value::encode(&count).ok());
            self.attributes.extend(count.map(|count| (format!("llm.token_count.{name}"), count)));
        }
        // These tools give a cost of zero where they know no price.
        let cost = usage.cost.filter(|&cost| cost > 0.0).and_then(|cost| Value::encode(&cost).ok());
        self.attributes.extend(cost.map(|cost| ("llm.cost.total".into(), cost)));
    }

    pub fn add_event(&mut self, name: Part<'_>, time: Option<Time>, attributes: Part<'_>) {
        self.events.push(map([
            ("name", name),
            ("timeUnixNano", Part::from(&nanoseconds(time))),
            ("attributes", attributes),
        ]));
    }

    /// Returns the span as an item of `resourceSpans`. Of the fields of its `source` that were not `taken`, those that are
    /// bookkeeping or `known` go under `source`, and any other becomes an attribute.
    pub fn into_otlp(
        mut self,
        source: Part<'a>,
        taken: impl Fn(&str) -> bool,
        known: &str,
    ) -> Value<'static> {
        let rest = source.entries().filter(|&(name, value)| !taken(name) && !value.is_empty());
        let is_known = |name: &str| known.split_whitespace().any(|known| known == name);
        let (kept, unknown): (Vec<_>, _) =
            rest.partition(|&(name, value)| is_known(name) || is_bookkeeping(name, value));
        for (name, value) in unknown {
            self.set(name, value);
        }
        let [trace, id, parent] = [self.trace, self.id, self.parent]
            .map(|id| id.map(|id| Value::from(id.trim_start_matches("0x"))));
        let failed = Value::from("ERROR");
        let status = self.error.map(|message| map([("code", Part::from(&failed)), ("message", message)]));
        let span = map([
            ("traceId", Part::from(&trace)),
            ("spanId", Part::from(&id)),
            ("parentSpanId", Part::from(&parent)),
            ("name", self.name),
            ("kind", Part::from(&self.kind.map(Value::from))),
            ("startTimeUnixNano", Part::from(&nanoseconds(self.start))),
            ("endTimeUnixNano", Part::from(&nanoseconds(self.end))),
            ("status", Part::from(&status)),
            (
                "attributes",
                Part::from(&map(self.attributes.iter().map(|(name, value)| (name, Part::from(value))))),
            ),
            ("events", Part::from(&list(self.events.iter().map(Part::from)))),
            ("source", Part::from(&map(kept))),
        ]);
        let scope = map([("spans", Part::from(&list([Part::from(&span)])))]);
        map([
            ("resource", Part::from(&self.resource)),
            ("scopeSpans", Part::from(&list([Part::from(&scope)]))),
        ])
    }
}

fn nanoseconds(time: Option<Time>) -> Option<Value<'static>> {
    Value::encode(&time?.0).ok()
}
