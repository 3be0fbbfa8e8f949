//! Chat histories: OpenAI's and Anthropic's message lists, and the item lists of OpenAI's Responses API.
//!
//! What a step said goes into `input` or `output`, and all the rest of its object into `meta`. So nothing
//! is dropped, and call ids, which differ on every run, stay out of what two runs are compared by.

use super::{
    part::{Part, list},
    records::Records,
    responses,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{
    error::Result,
    node::{Field, Status, Step, Value, invalid::Invalid},
};

const WRAPPERS: [&str; 3] = ["messages", "traj", "history"];

pub(super) fn recognises(record: Part<'_>) -> bool {
    let is_message = |part: Part<'_>| {
        let says_something =
            ["content", "parts", "tool_calls", "function_call"].iter().any(|name| part.get(name).is_there());
        part.get("role")
            .text()
            .is_some_and(|role| says_something || ["user", "assistant", "system"].contains(&role))
    };
    let is_conversation = |part: Part<'_>| part.is_list() && part.items().next().is_none_or(is_message);
    is_message(record)
        || is_conversation(record)
        || WRAPPERS.iter().any(|name| is_conversation(record.get(name)))
}

/// Imports a chat history. Each conversation becomes the run `NAME/N`, counting from 0.
pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let begin = |sink: &mut Sink<'_>| {
        sink.summary.conversations += 1;
        Conversation {
            thread: Thread::new(format!("{name}/{}", sink.summary.conversations - 1)),
            messages: 0,
        }
    };
    // The conversation whose messages are themselves the file's records.
    let mut bare = None;
    while let Some(record) = sink.next(records)? {
        let open = bare.take().filter(|_| !record.after_list_edge);
        let record = record.part();
        let (messages, about) = match WRAPPERS.into_iter().find(|name| record.get(name).is_list()) {
            Some(name) => (record.get(name), record.without(&[name])),
            None if record.is_list() => (record, None),
            None if record.get("role").text().is_some()
                || open.is_some() && record.get("type").text().is_some() =>
            {
                bare.insert(open.unwrap_or_else(|| begin(sink))).add_message(record, sink)?;
                continue;
            }
            None => {
                let expected = r#"expected a message with a "role", or a list under "messages" or "traj""#;
                return Err(Invalid::Shape(format!("not a chat history: {expected}")).into());
            }
        };
        let mut conversation = begin(sink);
        if about.is_some() || messages.items().next().is_none() {
            conversation.thread.add(
                Step::new("conversation").with(Field::Meta, about),
                "about",
                None,
                sink,
            )?;
        }
        messages.items().try_for_each(|message| conversation.add_message(message, sink))?;
    }
    Ok(())
}

struct Conversation {
    thread: Thread,
    messages: u64,
}

impl Conversation {
    fn add_message(&mut self, message: Part<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let place = self.messages.to_string();
        self.messages += 1;
        let Some(role) = message.get("role").text() else { return self.add_item(message, &place, sink) };
        // Some APIs write roles in capitals.
        let role = Value::from(role.trim().to_lowercase());
        let role = Part::from(&role);
        if role.is("tool") || role.is("function") {
            return self.add_result(message, "tool_call_id", &place, sink);
        }

        let content = message.get("content");
        let blocks: Vec<_> = content.items().collect();
        let of_type = |wanted| {
            blocks.iter().copied().enumerate().filter(move |(_, block)| block.get("type").is(wanted))
        };
        let is_said =
            |block: &Part<'_>| !matches!(block.get("type").text(), Some("tool_use" | "tool_result"));
        let (calls, mut taken) = listed_calls(message);
        taken.push("content");

        for (n, block) in of_type("tool_result") {
            self.add_result(block, "tool_use_id", &format!("{place}.{n}"), sink)?;
        }
        // Anthropic wraps results in a user's message, which then says nothing of its own.
        let only_results = !blocks.is_empty() && of_type("tool_result").count() == blocks.len();
        if only_results && role.is("user") && message.without(&["role", "content"]).is_none() {
            return Ok(());
        }

        let said =
            if content.is_list() { Some(list(content.items().filter(is_said))) } else { content.value() };
        let step = Step::new(if role.is("assistant") { "llm_call" } else { "message" })
            .labelled(role.name(), None)
            .with(Field::Output, said)
            .with(Field::Meta, message.without(&taken));
        let asker = self.thread.add(step, &place, None, sink)?;

        for (n, call) in of_type("tool_use").chain((blocks.len()..).zip(calls)) {
            let (step, tool) = call_step(call, role);
            let key = self.thread.add(step, &format!("{place}.{n}"), Some(&asker), sink)?;
            self.thread.open_call(key, call.get("id"), tool);
        }
        Ok(())
    }

    fn add_item(&mut self, item: Part<'_>, place: &str, sink: &mut Sink<'_>) -> Result<()> {
        let Some(item_type) = item.get("type").text().filter(|&name| name != "message") else {
            return Err(
                Invalid::Shape(format!("message {place} of {:?} has no \"role\"", self.thread.run)).into()
            );
        };
        let (kind, field) = responses::kind_and_field(item_type, item);
        let tool = item.any(&["name", "type"]);
        let step = Step::new(kind)
            .labelled((kind != RECORD).then_some("assistant"), tool.name().filter(|_| kind != "reasoning"))
            .status(Status::failed_if(item.get("status").is("failed") || item.get("error").is_given()))
            .with(if kind == "tool_call" { Field::Input } else { Field::Output }, item.get(field).value())
            .with(Field::Meta, item.without(&[field]));
        self.thread.add_item(step, place, item, tool, sink)
    }

    fn add_result(
        &mut self,
        result: Part<'_>,
        id_field: &str,
        place: &str,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let step = Step::new("observation")
            .status(Status::failed_if(result.get("is_error").is_true()))
            .with(Field::Output, result.get("content").value())
            .with(Field::Meta, result.without(&["content"]));
        self.thread.add_result(step, place, [result.get(id_field), result.any(&["name", "tool_name"])], sink)
    }
}

/// Returns the step for a tool call, and the tool's name.
fn call_step<'a>(call: Part<'a>, role: Part<'a>) -> (Step<'a>, Part<'a>) {
    // OpenAI nests the name and arguments under the call's type.
    let nested = ["function", "custom"].into_iter().find(|name| call.get(name).is_map());
    let holder = nested.map_or(call, |name| call.get(name));
    let input_field = if holder.get("arguments").is_there() { "arguments" } else { "input" };
    let rest = holder.without(&[input_field]);
    let step = Step::new("tool_call")
        .labelled(role.name(), holder.get("name").name())
        .with(Field::Input, holder.get(input_field).value())
        .with(Field::Meta, nested.map(|name| call.with(name, Part::from(&rest))).or(rest));
    (step, holder.get("name"))
}

/// Returns the tool calls that an OpenAI message lists beside its content, and the fields that they came from.
fn listed_calls(message: Part<'_>) -> (Vec<Part<'_>>, Vec<&'static str>) {
    let mut calls = Vec::new();
    let mut fields = Vec::new();
    let listed = message.get("tool_calls").items().collect();
    let single = vec![message.get("function_call")];
    for (name, found) in [("tool_calls", listed), ("function_call", single)] {
        if !found.is_empty() && found.iter().all(|call| call.is_map()) {
            calls.extend(found);
            fields.push(name);
        }
    }
    (calls, fields)
}
