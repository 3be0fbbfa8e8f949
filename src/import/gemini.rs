//! Sessions of Gemini's CLI: one document with the messages, or lines in which a later copy of a message replaces the earlier.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{
    content::{Entry, OtherContent},
    labels::opaque,
    part::{Part, meta, with_tokens},
    pieces::said_in,
    records::{Record, Records},
    sink::{RECORD, Sink},
    thread::{Keying, Thread},
};
use crate::{
    error::Result,
    history::ModelUsage,
    node::{Field, Status, Step},
};

pub(super) fn recognises(record: Part<'_>) -> bool {
    let has = |names: &[&str]| names.iter().all(|name| record.get(name).is_there());
    let is_message =
        matches!(record.get("type").text(), Some("user" | "gemini")) && has(&["id", "timestamp", "content"]);
    has(&["sessionId", "projectHash"]) || is_message && !has(&["role"])
}

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let records = sink.all(records)?;
    let listed = records.iter().flat_map(|record| record.part().get("messages").items());
    let lines = records.iter().map(Record::part);
    let latest = listed.chain(lines).filter_map(|message| Some((message.get("id").text()?, message)));
    let mut session =
        Session { thread: Thread::new(name), latest: latest.collect(), starts: HashMap::default() };
    session.thread.keying = Keying::Id;
    let is_own = |key: &str| session.latest.keys().any(|id| key.starts_with(&*opaque(id)));
    let is_positional = |key: &str| key.strip_prefix(name).is_some_and(|rest| rest.starts_with('/'));
    sink.claim(name, |key| (!is_positional(key)).then(|| is_own(key)))?;
    for record in &records {
        sink.origin = record.origin.clone();
        let line = record.part();
        let place = format!("{name}/{}", record.number);
        if line.get("id").text().is_some() {
            session.add_message(line, &place, sink)?;
            continue;
        }
        if let Some(id) = line.get("$rewindTo").text() {
            session.thread.loose_ends = session.starts.get(id).cloned().unwrap_or_default();
        }
        for (n, message) in line.get("messages").or(line.get("$set").get("messages")).items().enumerate() {
            session.add_message(message, &format!("{place}.{n}"), sink)?;
        }
        let rest = line.without(&["messages"]);
        let time = line.get("$set").or(line).get("lastUpdated").time();
        let step = match line.entries().next() {
            None => Step::new(RECORD).with(Field::Output, line.value()),
            Some(("$set" | "$rewindTo", _)) => Step::new(RECORD).with(Field::Meta, line.value()),
            Some(_) => Entry::new(Part::from(&rest), &[], &[]).step(RECORD, None, &[]),
        };
        session.thread.add(step.at(time), &place, None, sink)?;
    }
    Ok(())
}

struct Session<'a> {
    thread: Thread,
    /// The last copy of each message, by its id.
    latest: HashMap<&'a str, Part<'a>>,
    /// For each message that has been added, the nodes that it followed. A rewind goes on from those.
    starts: HashMap<&'a str, BTreeSet<String>>,
}

impl<'a> Session<'a> {
    /// Adds the last copy of a message, unless that has been added. A message with no id gets its key from `place`.
    fn add_message(&mut self, message: Part<'a>, place: &str, sink: &mut Sink<'_>) -> Result<()> {
        let own_id = message.get("id").text();
        if let Some(id) = own_id {
            if self.starts.contains_key(id) {
                return Ok(());
            }
            self.starts.insert(id, self.thread.loose_ends.clone());
        }
        let message = own_id.and_then(|id| self.latest.get(id).copied()).unwrap_or(message);
        let id = own_id.map_or(place.into(), opaque);
        let time = message.get("timestamp").time();
        for (n, thought) in message.get("thoughts").items().enumerate() {
            let step = Entry::new(thought, &[], &[]).step("reasoning", None, &[]).agent("assistant");
            self.thread.add(
                step.at(thought.get("timestamp").time().or(time)),
                &format!("{id}.thought.{n}"),
                None,
                sink,
            )?;
        }

        let tokens = message.get("tokens");
        let usage = tokens.value().as_ref().map(ModelUsage::of_counts).unwrap_or_default();
        let model = message.get("model");
        // The counts may have come after the message was imported.
        let are_apart = sink
            .stored(&id)?
            .is_some_and(|node| node.meta().is_some_and(|meta| meta.get("tokens").is_none()));
        let has_tokens = tokens.is_given() && !are_apart;
        let entry = Entry::new(message, &[], &["content"]);
        let content = entry.main();
        let said =
            if content.is_list() { said_in(&content.items().collect::<Vec<_>>()) } else { content.value() };
        let (kind, agent, name) = match message.get("type").text() {
            Some("user") => ("message", Some("user"), None),
            Some("gemini") => ("llm_call", Some("assistant"), model.name()),
            _ => (RECORD, None, message.get("type").name()),
        };
        let taken = ["thoughts", "toolCalls", if has_tokens { "" } else { "tokens" }];
        let mut step = entry
            .step(kind, said, &taken)
            .labelled(agent, name)
            .at(time)
            .status(Status::failed_if(message.get("type").is("error")));
        if has_tokens {
            step.payloads[Field::Meta] = with_tokens(&usage, Part::from(&step.payloads[Field::Meta]));
        }
        let speaker = self.thread.add(step, &id, None, sink)?;
        if tokens.is_given() && are_apart {
            let counts = with_tokens(
                &usage,
                Part::from(&meta(&[("model", model), ("tokens", tokens)], Part::default())),
            );
            self.thread.add(
                Step::new(RECORD).name("tokens").at(time).with(Field::Meta, counts),
                &format!("{id}.tokens"),
                None,
                sink,
            )?;
        }
        for (n, call) in message.get("toolCalls").items().enumerate() {
            self.add_call(call, &format!("{id}.{n}"), (&speaker, message), sink)?;
        }
        Ok(())
    }

    /// Adds a call that a message made, and its result if it has one.
    fn add_call(
        &mut self,
        call: Part<'_>,
        id: &str,
        (speaker, message): (&str, Part<'_>),
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let tool = call.get("name").name();
        let of_result = ["result", "resultDisplay", "status", "timestamp"];
        let has_ended = call.get("result").is_given() || call.get("status").is_given();
        let mut other = OtherContent::default();
        let rest = call.without(&[&of_result[..], &["args"]].concat());
        let rest = other.take_from(Part::from(&rest), &["description"]);
        let step =
            Step::new("tool_call").labelled(Some("assistant"), tool).at(message.get("timestamp").time());
        let step = step.with(Field::Meta, meta(&[("call_id", call.get("id"))], Part::from(&rest)));
        let key = self.thread.add(
            other.put(step, Field::Input, "args", call.get("args").value()),
            id,
            Some(speaker),
            sink,
        )?;
        if has_ended {
            let result = call.get("result");
            let responses: Vec<_> = result.items().map(|part| part.get("functionResponse")).collect();
            let output = match responses[..] {
                [only] if only.without(&["id", "name", "response"]).is_none() && only.is_map() => {
                    only.get("response")
                }
                _ => result,
            };
            let shown = of_result[1..].iter().map(|&name| (name, call.get(name)));
            let common: Vec<_> = [("call_id", call.get("id"))].into_iter().chain(shown).collect();
            let step = Step::new("observation")
                .labelled(Some("tool"), tool)
                .at(call.get("timestamp").or(message.get("timestamp")).time())
                .status(Status::failed_if(
                    call.get("status").is("error") || call.get("status").is("cancelled"),
                ))
                .with(Field::Output, output.value())
                .with(Field::Meta, meta(&common, Part::default()));
            self.thread.add(step, &format!("{id}.result"), Some(&key), sink)?;
        }
        Ok(())
    }
}
