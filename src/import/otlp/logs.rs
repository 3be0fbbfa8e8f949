//! OTLP's log records. Instrumentations of model APIs send prompts and answers as these, apart from their spans.

use std::rc::Rc;

use foldhash::HashMap;

use super::{
    attributes::{any_value, plain},
    meaning,
    span::{ids_of, nanoseconds},
};
use crate::{
    error::Result,
    history::kinds::CONTENT,
    import::{
        part::{Part, list, map, meta},
        records::Record,
        sink::{RECORD, Sink},
    },
    node::{Field, Index, Step, Time, Value},
};

/// One log record.
pub(super) struct LogRecord<'a> {
    pub record: &'a Record,
    /// The record's fields, with plain values, and its resource and scope.
    fields: Value<'static>,
    /// The trace that it belongs to, and the key of its span.
    pub trace: Option<String>,
    pub span: Option<String>,
}

/// A span's input and output, as far as some log records give them.
pub(super) struct Content {
    pub key: String,
    pub payloads: [Option<Value<'static>>; 2],
}

impl<'a> LogRecord<'a> {
    pub fn new(given: Part<'_>, context: &Rc<Value<'static>>, record: &'a Record) -> Self {
        let body = given.get("body").is_map().then(|| any_value(given.get("body")));
        let own = plain(Part::from(&given.with("body", Part::default())));
        let name = Part::from(&own).get("eventName").or(Part::from(&own).get("attributes").get("event.name"));
        let first = [("name", name), ("body", Part::from(&body).or(given.get("body")))];
        let fields =
            map(first.into_iter().chain(Part::from(&own).entries()).chain(Part::from(&**context).entries()));
        let (trace, span) = ids_of(given);
        Self { record, fields, trace, span }
    }

    fn get(&self, name: &str) -> Part<'_> {
        Part::from(&self.fields).get(name)
    }

    fn time(&self) -> Option<Time> {
        nanoseconds(self.get("timeUnixNano").or(self.get("observedTimeUnixNano"))).map(Time)
    }

    /// Returns the key of the span whose content the record carries, if it is an event of the GenAI conventions.
    pub fn content_of(&self) -> Option<&str> {
        self.span
            .as_deref()
            .filter(|_| self.get("name").text().is_some_and(|name| name.starts_with("gen_ai.")))
    }

    /// Adds a record that carries no span's content, as a node of its own in `run`.
    pub fn add_alone(&self, run: &str, sink: &mut Sink<'_>) -> Result<()> {
        let mut step = Step::new(RECORD)
            .run(run)
            .labelled(None, self.get("name").name())
            .at(self.time())
            .no_parents()
            .with(Field::Output, self.get("body").value())
            .with(Field::Meta, Part::from(&self.fields).without(&["name", "body"]));
        step.header.within = self.span.as_deref().map(Into::into);
        let owner = self.span.as_deref().or(self.trace.as_deref()).unwrap_or(run);
        sink.place(&format!("{owner}/log/{}", self.time().map_or(0, |time| time.0)), step).map(drop)
    }

    /// Returns the message in an event of the older conventions, which give each its own event, and whether the model wrote it.
    fn message(&self) -> Option<(Field, Value<'static>)> {
        let (field, role, body) = match self.get("name").text()?.strip_prefix("gen_ai.")? {
            "choice" => (Field::Output, "assistant", self.get("body").get("message")),
            name => (Field::Input, name.strip_suffix(".message")?, self.get("body")),
        };
        let role = Value::from(role);
        let named =
            body.entries().map(|(key, value)| (if key == "id" { "tool_call_id" } else { key }, value));
        let beside =
            self.get("body").entries().filter(|(key, _)| field == Field::Output && *key != "message");
        let content = ("content", if body.is_map() { Part::default() } else { body });
        Some((field, map([("role", Part::from(&role)), content].into_iter().chain(beside).chain(named))))
    }
}

/// Adds one node for the events of a span that arrived together. If the span is in the log already, the node follows from it.
pub(super) fn add_content(
    span: &str,
    events: &[&LogRecord<'_>],
    run: &str,
    sink: &mut Sink<'_>,
) -> Result<Content> {
    let mut payloads = [None, None];
    let mut messages = [Vec::new(), Vec::new()];
    let mut rests = Vec::new();
    for event in events {
        let [input, output, attributes] = meaning::payloads(event.get("attributes"), Part::default());
        payloads = [input.or(payloads[0].take()), output.or(payloads[1].take())];
        let mut rest = Part::from(&event.fields).with("attributes", Part::from(&attributes));
        if let Some((field, message)) = event.message() {
            messages[field as usize].push(message);
            rest = Part::from(&rest).with("body", Part::default());
        }
        rests.push(rest);
    }
    for (payload, messages) in payloads.iter_mut().zip(&messages).filter(|(_, messages)| !messages.is_empty())
    {
        payload.get_or_insert_with(|| list(messages.iter().map(Part::from)));
    }
    let rests = list(rests.iter().map(Part::from));
    // A token that may not read payloads has only the header to tell two batches of one span's events apart.
    let name = events[0].get("name").name().map(|first| format!("{first}[{}]", events.len()));
    let step = Step::new(CONTENT)
        .run(run)
        .labelled(None, name.as_deref())
        .within(span)
        .at(events[0].time())
        .parents(sink.reader.find_key(span)?.map(|_| span))
        .with(Field::Input, payloads[0].as_ref().map(Value::borrowed))
        .with(Field::Output, payloads[1].as_ref().map(Value::borrowed))
        .with(Field::Meta, meta(&[("events", Part::from(&rests))], Part::default()));
    Ok(Content { key: sink.place(&format!("{span}/{CONTENT}"), step)?.key, payloads })
}

/// The content that this input has added for each span, by the span's key.
pub(super) type NewContent = HashMap<String, Vec<Content>>;

/// Returns the content that came before a span, from the log and then from this input. For a span that is in the log already,
/// that is only what it was given then, so that it is recognised when it is sent again.
pub(super) fn content_before(span: &str, new: &mut NewContent, sink: &Sink<'_>) -> Result<Vec<Content>> {
    let stored_at = sink.reader.find_key(span)?;
    let mut found = Vec::new();
    for version in 0.. {
        let key = Sink::versioned_key(&format!("{span}/{CONTENT}"), version);
        let is_earlier = |&index: &Index| stored_at.is_none_or(|span| index < span);
        let Some(index) = sink.reader.find_key(&key)?.filter(is_earlier) else { break };
        let node = sink.reader.node(index)?;
        // One token's words must not end up in another's step.
        if node.header.writer.as_deref() == sink.writer.token_id() {
            found.push(Content { key, payloads: [node.input().cloned(), node.output().cloned()] });
        }
    }
    let mut added = new.remove(span).filter(|_| stored_at.is_none()).unwrap_or_default();
    added.retain(|added| found.iter().all(|stored| stored.key != added.key));
    found.append(&mut added);
    Ok(found)
}

/// Returns the input or the output that some content makes up. Lists of messages are joined.
pub(super) fn joined(content: &[Content], field: Field) -> Option<Value<'static>> {
    match &content.iter().filter_map(|content| content.payloads[field as usize].as_ref()).collect::<Vec<_>>()
        [..]
    {
        [] => None,
        [only] => Some((*only).clone()),
        several => {
            let parts = several.iter().map(|&value| Part::from(value));
            Some(list(
                parts.flat_map(|part| if part.is_list() { part.items().collect() } else { vec![part] }),
            ))
        }
    }
}
