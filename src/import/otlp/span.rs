//! One span, and the step that it becomes.

use crate::node::measures::END_TIME;
use std::rc::Rc;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    attributes::{any_value, plain},
    meaning,
};
use crate::{
    history::ModelUsage,
    import::{
        content::OtherContent,
        labels::opaque,
        part::{Part, list, map, meta, with_tokens},
        records::Record,
    },
    node::{Field, Status, Step, Time, Value},
};

const SPAN_KINDS: [&str; 6] = ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"];

pub(super) struct Span<'a> {
    fields: Part<'a>,
    /// The span's resource and scope.
    context: Rc<Value<'static>>,
    pub record: &'a Record,
    /// The trace's id, which is also its run unless it is part of a conversation.
    pub trace: String,
    /// The key of the span's node, unless another span has the same id.
    pub id: String,
    /// The key of the parent span.
    pub within: Option<String>,
    pub start: Option<i64>,
    pub end: Option<i64>,
}

/// Returns the resource and scope fields that all spans of one scope share.
pub(super) fn context(resource: Option<Value<'_>>, scope: Option<Value<'_>>) -> Rc<Value<'static>> {
    let [resource, scope] = [resource, scope].map(|holder| plain(Part::from(&holder)));
    let name = |key: &str| match key {
        "scope" | "instrumentationLibrary" => "scope".to_owned(),
        _ => format!("scope.{key}"),
    };
    let of_resource = Part::from(&resource).entries().map(|(key, value)| match key {
        "resource" => (key.to_owned(), value),
        _ => (format!("resource.{key}"), value),
    });
    Rc::new(map(of_resource.chain(Part::from(&scope).entries().map(|(key, value)| (name(key), value)))))
}

impl<'a> Span<'a> {
    /// Reads a span's ids and times. Missing ids are derived from `name` and `place`.
    pub fn new(
        fields: Part<'a>,
        context: Rc<Value<'static>>,
        record: &'a Record,
        name: &str,
        place: usize,
    ) -> Self {
        let trace = ids_of(fields).0.unwrap_or_else(|| name.into());
        let key = |names| id(fields.any(names), 8).map(|id| format!("{trace}/{}", opaque(&id)));
        let start = nanoseconds(fields.any(&["startTimeUnixNano", "start_time_unix_nano"]));
        Self {
            id: key(&["spanId", "span_id"]).unwrap_or_else(|| format!("{name}/{}.{place}", record.number)),
            within: key(&["parentSpanId", "parent_span_id"]),
            end: nanoseconds(fields.any(&["endTimeUnixNano", "end_time_unix_nano"])),
            fields,
            context,
            record,
            trace,
            start,
        }
    }

    /// Returns the id of the conversation that the span says it is part of.
    pub fn conversation(&self) -> Option<String> {
        let pairs = self.fields.get("attributes").items();
        let mut named =
            pairs.filter(|pair| meaning::CONVERSATION.iter().any(|name| pair.get("key").is(name)));
        let listed = named.next().map(|pair| any_value(pair.get("value")));
        Part::from(&listed)
            .or(self.fields.get("attributes").any(&meaning::CONVERSATION))
            .name()
            .map(|id| opaque(id).into())
    }

    /// Converts the span into a step, still without its run and parents. `sent_apart` gives the input or output that it lacks.
    pub fn step(&self, sent_apart: impl Fn(Field) -> Option<Value<'static>>) -> Step<'static> {
        let span = plain(self.fields);
        let span = Part::from(&span);
        let context = Part::from(&*self.context);
        let attributes = span.get("attributes");
        let status = span.get("status");
        let [input, output, other_attributes] = meaning::payloads(attributes, span.get("events"));
        let kind = meaning::kind(attributes);
        let model = attributes.any(&meaning::MODEL);

        let code = status.get("code");
        let has_failed = code.integer() == Some(2)
            || code.text().is_some_and(|code| code.to_uppercase().ends_with("ERROR"));
        let exception = span.get("events").items().filter(|event| event.get("name").is("exception")).last();
        let error = (status.get("message"))
            .or(exception.unwrap_or_default().get("attributes").any(&["exception.message", "exception.type"]))
            .or(attributes.get("error.type"));

        let [trace_id, span_id, parent_id] = [("traceId", 16), ("spanId", 8), ("parentSpanId", 8)]
            .map(|(name, bytes)| id(span.get(name), bytes).map(Value::from));
        let [input_tokens, output_tokens, cached_tokens] =
            [&meaning::INPUT_TOKENS, &meaning::OUTPUT_TOKENS, &meaning::CACHED_TOKENS]
                .map(|names| attributes.any(names).integer()?.try_into().ok());
        let cost = attributes.any(&meaning::COST).number();
        let usage = ModelUsage { model: None, input_tokens, output_tokens, cached_tokens, cost };
        let mut other = [OtherContent::default(), OtherContent::default()];
        let other_attributes = take_attributes(Part::from(&other_attributes), &mut other);
        let events = take_events(span.get("events"), &mut other[Field::Output as usize]);
        let end = self.end.map(|end| Value::from(Time(end).to_string()));
        let span_kind = span_kind(span.get("kind")).map(Value::from);
        let common = [
            ("model", model),
            ("call_id", attributes.any(&meaning::CALL_ID)),
            ("error", if has_failed { error } else { Part::default() }),
            ("trace_id", Part::from(&trace_id)),
            ("span_id", Part::from(&span_id)),
            ("parent_span_id", Part::from(&parent_id)),
            (END_TIME, Part::from(&end)),
            ("span_kind", Part::from(&span_kind)),
        ];
        // A field that could not be parsed is kept under its original name.
        let understood = [
            ("traceId", trace_id.is_some()),
            ("spanId", span_id.is_some()),
            ("parentSpanId", parent_id.is_some()),
            ("startTimeUnixNano", self.start.is_some()),
            ("endTimeUnixNano", end.is_some()),
            ("kind", span_kind.is_some()),
        ];
        let rest = span.entries().filter(|(key, _)| !understood.contains(&(key, true)));
        let rest = rest.map(|(key, value)| match key {
            "attributes" => (key, Part::from(&other_attributes)),
            "events" => (key, Part::from(&events)),
            _ => (key, value),
        });
        let rest = with_tokens(&usage, Part::from(&map(context.entries().chain(rest))));

        let service = context.get("resource").get("attributes").get("service.name");
        // An SDK uses `unknown_service` for a service that was given no name.
        let service = service
            .text()
            .filter(|name| !name.starts_with("unknown_service"))
            .map_or(Part::default(), |_| service);
        let name = match kind {
            "llm_call" | "embedding" => model,
            "tool_call" => attributes.any(&meaning::TOOL),
            _ => Part::default(),
        };
        let mut step = Step::new(kind)
            .at(self.start.map(Time))
            .status(Status::failed_if(has_failed))
            .with(Field::Meta, meta(&common, Part::from(&rest)));
        for ((field, main), other) in [(Field::Input, input), (Field::Output, output)].into_iter().zip(other)
        {
            step = other.put(step, field, "value", main.or_else(|| sent_apart(field)));
        }
        let owned = |name: Part<'_>| name.name().map(|name| name.to_owned().into());
        step.header.agent = owned(attributes.any(&meaning::AGENT).or(service));
        step.header.name = owned(name.or(span.get("name")));
        step.header.within = self.within.clone().map(Into::into);
        step
    }
}

/// Gives the attributes that are content to the `other` content of the input or the output, and returns the rest.
fn take_attributes(attributes: Part<'_>, other: &mut [OtherContent; 2]) -> Option<Value<'static>> {
    let stays = |&(name, value): &(&str, Part<'_>)| {
        meaning::place_of(name, value).map(|field| other[field as usize].add(name, value)).is_none()
    };
    if attributes.is_map() {
        Some(map(attributes.entries().filter(stays)))
    } else {
        attributes.value().map(Value::into_owned)
    }
}

/// Gives the attributes of unknown events to `other`, and returns the events without them.
fn take_events(events: Part<'_>, other: &mut OtherContent) -> Option<Value<'static>> {
    let rest_of = |event: Part<'_>| match event.get("name").text() {
        Some(name)
            if name != "exception" && !name.starts_with("gen_ai.") && event.get("attributes").is_map() =>
        {
            other.add(name, event.get("attributes"));
            Some(event.with("attributes", Part::default()))
        }
        _ => event.value().map(Value::into_owned),
    };
    let rests: Vec<_> = events.items().map(rest_of).collect();
    if events.is_list() {
        Some(list(rests.iter().map(Part::from)))
    } else {
        events.value().map(Value::into_owned)
    }
}

/// Returns the trace of a span or a log record, and the key of its span, as far as it has their ids.
pub(super) fn ids_of(fields: Part<'_>) -> (Option<String>, Option<String>) {
    let trace = id(fields.any(&["traceId", "trace_id"]), 16).map(|id| opaque(&id).into_owned());
    let span = trace.as_ref().zip(id(fields.any(&["spanId", "span_id"]), 8));
    let key = span.map(|(trace, span)| format!("{trace}/{}", opaque(&span)));
    (trace, key)
}

/// Returns an id in lower-case hex, or `None` if it is all zeros. OTLP's JSON has hex, but protobuf's own has base64.
fn id(part: Part<'_>, bytes: usize) -> Option<String> {
    let text = part.name()?;
    let id = match BASE64_STANDARD.decode(text) {
        Ok(decoded) if decoded.len() == bytes => hex::encode(decoded),
        // Some exporters drop the leading zeros.
        _ if text.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            format!("{:0>1$}", text.to_lowercase(), 2 * bytes)
        }
        _ => text.into(),
    };
    id.bytes().any(|byte| byte != b'0').then_some(id)
}

/// Reads a time in nanoseconds. JavaScript tools write such times as floats.
pub(super) fn nanoseconds(part: Part<'_>) -> Option<i64> {
    part.integer().filter(|&time| time > 0)
}

fn span_kind(kind: Part<'_>) -> Option<String> {
    let named = || {
        SPAN_KINDS
            .iter()
            .find(|name| kind.text().is_some_and(|text| text.trim_start_matches("SPAN_KIND_") == **name))
    };
    kind.integer()
        .and_then(|number| SPAN_KINDS.get(number as usize))
        .or_else(named)
        .map(|name| name.to_lowercase())
}
