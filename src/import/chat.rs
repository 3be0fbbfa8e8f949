//! Chat histories: OpenAI and Anthropic message lists. `docs/input.md` has the mapping.
//!
//! What a step said goes into `input` or `output`, and all the rest of its object into `meta`. So nothing
//! is dropped, and call ids, which differ on every run, stay out of what two runs are compared by.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
};

use super::{
    ImportError, Input, OnCommit, Summary,
    pipeline::{self, Format, Steps},
    split::RECORD_NESTING,
};
use crate::{
    log::Writer,
    node::{
        Field, Invalid, Status, Step, Value,
        value::{builder::Builder, json_in::Parser, token},
    },
};

/// The longest role or tool name that is copied into a header. Anything longer is content, not a name.
const NAME_BYTES: usize = 128;

/// Imports every conversation in a chat history as the run `NAME/N`, counting from 0.
///
/// Each node's key is its position under `name`, so importing the same history again adds nothing.
pub fn import_chats(
    writer: &Writer,
    input: Input,
    name: &str,
    on_commit: OnCommit<'_>,
) -> Result<Summary, Box<ImportError>> {
    pipeline::run(writer, input, Chats { name: name.into(), count: 0, bare: None }, 0, on_commit)
}

/// A value in stored form.
type Raw<'a> = &'a [u8];

#[derive(Clone)]
struct Chats {
    name: String,
    count: u64,
    /// The conversation whose messages are themselves the file's records.
    bare: Option<Conversation>,
}

impl Format for Chats {
    const NAMED_BY_INPUT: bool = true;

    fn json(
        &mut self,
        parser: &mut Parser<'_>,
        after_list_edge: bool,
        out: &mut Steps<'_>,
    ) -> Result<(), Invalid> {
        let mut builder = Builder::default();
        parser.value(&mut builder, RECORD_NESTING)?;
        out.notes.repairs.repeated_keys += builder.repeated_keys;
        let (record, bare) = (builder.written(), self.bare.take().filter(|_| !after_list_edge));

        let wrapped = ["messages", "traj"]
            .into_iter()
            .find_map(|name| Some((name, token::items(field(record, name)?)?)));
        let (messages, about) = match (wrapped, token::items(record)) {
            (Some((name, messages)), _) => (messages, without(record, &[name])?),
            (None, Some(messages)) => (messages, None),
            (None, None) if text(record, "role").is_some() => {
                let conversation = bare.unwrap_or_else(|| self.begin(out));
                return self.bare.insert(conversation).add_message(record, out);
            }
            (None, None) => return Err(unrecognised(record)),
        };
        let (mut conversation, mut messages) = (self.begin(out), messages.peekable());
        if about.is_some() || messages.peek().is_none() {
            let mut step = Step::new("conversation");
            step.payloads[Field::Meta] = about;
            conversation.add(step, "about", None, out)?;
        }
        messages.try_for_each(|message| conversation.add_message(message, out))
    }

    fn msgpack(&mut self, _: &mut &[u8], _: &mut Steps<'_>) -> Result<(), Invalid> {
        Err(Invalid::Shape(
            "a chat history must be JSON; for MessagePack nodes, use `stepseal append`".into(),
        ))
    }
}

impl Chats {
    fn begin(&mut self, out: &mut Steps<'_>) -> Conversation {
        out.notes.conversations += 1;
        self.count += 1;
        Conversation { run: format!("{}/{}", self.name, self.count - 1), ..Conversation::default() }
    }
}

fn unrecognised(record: Raw<'_>) -> Invalid {
    Invalid::Shape(match field(record, "kind") {
        Some(_) => "this looks like a node, not a chat history; use `stepseal append`".into(),
        None => {
            r#"not a chat history: expected a message with a "role", or a list under "messages" or "traj""#
                .into()
        }
    })
}

#[derive(Clone, Default)]
struct Conversation {
    run: String,
    messages: u64,
    /// The keys of the nodes that have no child yet: the causes of the next message.
    loose_ends: BTreeSet<String>,
    /// Unanswered calls by what a result names them by, oldest first. Real runs reuse ids.
    open_calls: HashMap<Handle, Vec<Call>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Handle {
    Id(Vec<u8>),
    /// Older and local models give calls no id.
    Tool(String),
}

impl Handle {
    fn of(id: Option<Raw<'_>>, tool: Option<&str>) -> Option<Self> {
        let id = id.filter(|id| !Value::built(id).is_null());
        id.map(|id| Self::Id(id.to_vec())).or_else(|| Some(Self::Tool(tool?.into())))
    }
}

#[derive(Clone)]
struct Call {
    key: String,
    tool: Option<String>,
}

impl Conversation {
    fn add_message(&mut self, message: Raw<'_>, out: &mut Steps<'_>) -> Result<(), Invalid> {
        let place = self.messages.to_string();
        self.messages += 1;
        let Some(role) = text(message, "role") else {
            return Err(Invalid::Shape(format!("message {place} of {:?} has no \"role\"", self.run)));
        };
        // Some APIs write roles in capitals.
        let role = &*role.trim().to_lowercase();
        if matches!(role, "tool" | "function") {
            return self.add_result(message, "tool_call_id", &place, out);
        }

        let content = field(message, "content");
        let blocks: Vec<Raw<'_>> = content.and_then(token::items).into_iter().flatten().collect();
        let of_type =
            |wanted| blocks.iter().enumerate().filter(move |(_, block)| text(block, "type") == Some(wanted));
        let others: Vec<_> = blocks
            .iter()
            .filter(|block| !matches!(text(block, "type"), Some("tool_use" | "tool_result")))
            .collect();
        let (calls, mut taken) = listed_calls(message);
        taken.push("content");

        for (n, block) in of_type("tool_result") {
            self.add_result(block, "tool_use_id", &format!("{place}.{n}"), out)?;
        }
        // Anthropic wraps results in a user's message, which then says nothing of its own.
        let only_results = !blocks.is_empty() && of_type("tool_result").count() == blocks.len();
        if only_results && role == "user" && without(message, &["role", "content"])?.is_none() {
            return Ok(());
        }

        let mut step = Step::new(if role == "assistant" { "llm_call" } else { "message" });
        step.header.agent = as_name(role).map(Into::into);
        step.payloads[Field::Meta] = without(message, &taken)?;
        step.payloads[Field::Output] = match others.len() == blocks.len() {
            true => content.map(Value::from_msgpack).transpose()?,
            false => Some(list(&others)?),
        };
        let key = self.add(step, &place, None, out)?;

        let calls = of_type("tool_use").map(|(n, &block)| (n, block)).chain((blocks.len()..).zip(calls));
        calls
            .into_iter()
            .try_for_each(|(n, call)| self.add_call(call, role, &format!("{place}.{n}"), &key, out))
    }

    fn add_call(
        &mut self,
        call: Raw<'_>,
        role: &str,
        place: &str,
        asker: &str,
        out: &mut Steps<'_>,
    ) -> Result<(), Invalid> {
        // OpenAI nests the name and arguments under the call's type.
        let nested = ["function", "custom"]
            .into_iter()
            .find_map(|name| Some((name, field(call, name).filter(|inner| is_map(inner))?)));
        let holder = nested.map_or(call, |(_, inner)| inner);
        let input_field = if field(holder, "arguments").is_some() { "arguments" } else { "input" };
        let tool = text(holder, "name");

        let mut step = Step::new("tool_call");
        step.header.agent = as_name(role).map(Into::into);
        step.header.name = tool.and_then(as_name).map(Into::into);
        step.payloads[Field::Input] = field(holder, input_field).map(Value::from_msgpack).transpose()?;
        step.payloads[Field::Meta] = match nested {
            Some((name, inner)) => Some(replaced(call, name, without(inner, &[input_field])?)?),
            None => without(call, &[input_field])?,
        };
        let key = self.add(step, place, Some(asker), out)?;
        if let Some(handle) = Handle::of(field(call, "id"), tool) {
            self.open_calls.entry(handle).or_default().push(Call { key, tool: tool.map(Into::into) });
        }
        Ok(())
    }

    fn add_result(
        &mut self,
        result: Raw<'_>,
        id_field: &str,
        place: &str,
        out: &mut Steps<'_>,
    ) -> Result<(), Invalid> {
        let named = text(result, "name").or_else(|| text(result, "tool_name"));
        let call = Handle::of(field(result, id_field), named)
            .and_then(|handle| self.open_calls.get_mut(&handle)?.pop());

        let mut step = Step::new("observation").agent("tool");
        step.header.name =
            call.as_ref().and_then(|call| call.tool.as_deref()).or(named).and_then(as_name).map(Into::into);
        if field(result, "is_error").is_some_and(|flag| Value::built(flag).decode() == Ok(true)) {
            step.header.status = Status::Error;
        }
        step.payloads[Field::Output] = field(result, "content").map(Value::from_msgpack).transpose()?;
        step.payloads[Field::Meta] = without(result, &["content"])?;
        self.add(step, place, call.as_ref().map(|call| &*call.key), out).map(drop)
    }

    /// Adds a node after `parent` or, without one, after all the loose ends. Returns its key.
    fn add(
        &mut self,
        step: Step<'_>,
        place: &str,
        parent: Option<&str>,
        out: &mut Steps<'_>,
    ) -> Result<String, Invalid> {
        let key = format!("{}/{place}", self.run);
        let step = match parent {
            Some(parent) => {
                self.loose_ends.remove(parent);
                step.parents([parent])
            }
            None => step.parents(mem::take(&mut self.loose_ends)),
        };
        out.push(&step.run(&self.run).key(&key))?;
        self.loose_ends.insert(key.clone());
        Ok(key)
    }
}

/// The calls that an OpenAI message lists beside its content, and the fields that they came from.
fn listed_calls(message: Raw<'_>) -> (Vec<Raw<'_>>, Vec<&'static str>) {
    let listed: Vec<_> = field(message, "tool_calls").and_then(token::items).into_iter().flatten().collect();
    let single = field(message, "function_call").into_iter().collect();
    let (mut calls, mut fields) = (Vec::new(), Vec::new());
    for (name, found) in [("tool_calls", listed), ("function_call", single)] {
        if !found.is_empty() && found.iter().all(|call| is_map(call)) {
            calls.extend(found);
            fields.push(name);
        }
    }
    (calls, fields)
}

fn as_name(text: &str) -> Option<&str> {
    (text.len() <= NAME_BYTES).then_some(text)
}

fn is_map(value: Raw<'_>) -> bool {
    token::entries(value).is_some()
}

fn field<'a>(map: Raw<'a>, name: &str) -> Option<Raw<'a>> {
    token::entries(map)?.find_map(|(key, value)| (key == name).then_some(value))
}

fn text<'a>(map: Raw<'a>, name: &str) -> Option<&'a str> {
    token::text(field(map, name)?)
}

/// What is left of a map without some fields, if anything.
fn without(map: Raw<'_>, names: &[&str]) -> Result<Option<Value<'static>>, Invalid> {
    let mut rest =
        token::entries(map).into_iter().flatten().filter(|(key, _)| !names.contains(key)).peekable();
    rest.peek().is_some().then(|| map_of(rest)).transpose()
}

/// A map with another value under `name`, or with none.
fn replaced(map: Raw<'_>, name: &str, new: Option<Value<'_>>) -> Result<Value<'static>, Invalid> {
    let new = new.as_ref().map(Value::as_msgpack);
    let entries = token::entries(map).into_iter().flatten();
    map_of(entries.filter_map(|(key, value)| Some((key, if key == name { new? } else { value }))))
}

/// These two end in `from_msgpack`, which holds the result to a payload's nesting limit.
fn map_of<'a>(entries: impl Iterator<Item = (&'a str, Raw<'a>)>) -> Result<Value<'static>, Invalid> {
    let mut builder = Builder::default();
    let map = builder.open();
    for (key, value) in entries {
        builder.key(key);
        builder.stored(value);
    }
    builder.close_map(map);
    Value::from_msgpack(builder.written())
}

fn list(items: &[&Raw<'_>]) -> Result<Value<'static>, Invalid> {
    let mut builder = Builder::default();
    let list = builder.open();
    items.iter().for_each(|item| builder.stored(item));
    builder.close_list(list, items.len());
    Value::from_msgpack(builder.written())
}
