//! A run as a list of chat messages, in OpenAI's form.

mod atif;
mod forms;
mod results;
mod turns;

use crate::node::measures::TOKEN_FIELDS;
use foldhash::{HashMap, HashSet};

pub use self::atif::trajectory;
pub(crate) use self::results::results_read;
use self::{
    forms::{
        Entries, as_content, as_message, as_text, conversation_asked, last_message, message, tool_call,
        tool_message, tool_result, type_of, without_reasoning,
    },
    turns::turns,
};
use super::calls::{call_id, may_match, with_late_content};
use crate::{
    error::Result,
    log::FolderReader,
    node::{Node, NodeId, Value},
};

#[derive(Default)]
struct Chat {
    /// The chat messages so far, each as its fields and the tool calls to add to its `tool_calls`.
    messages: Vec<(Entries, Vec<Value<'static>>)>,
    /// The chat's tool call id for each `tool_call` node, by the node's id.
    call_ids: HashMap<NodeId, Value<'static>>,
    /// The keys of the spans around the model calls that have answered. Two tracers may each have a span for one call.
    answered_within: HashSet<String>,
}

/// Returns a run as a list of chat messages in OpenAI's format: its messages, model answers, tool calls and results,
/// after those of the run that it was forked from. An imported Chat Completions conversation comes back as it was.
///
/// It fails if there is no such run, or if a node cannot be read.
pub fn messages(reader: &FolderReader, run: &str) -> Result<Value<'static>> {
    let mut chat = Chat::default();
    for node in nodes_of(reader, run)? {
        chat.add(&node?)?;
    }
    let whole = chat.messages.into_iter().map(|(mut fields, calls)| {
        if !calls.is_empty() {
            let listed = field(&fields, "tool_calls").and_then(Value::items).into_iter().flatten();
            let all = Value::list(listed.chain(calls))?;
            fields.push(("tool_calls".into(), all));
        }
        Value::map(fields)
    });
    Ok(Value::list(whole.collect::<Result<Vec<_>, _>>()?)?)
}

/// Returns the nodes of a run's conversation, each with the content that is to be shown.
fn nodes_of(reader: &FolderReader, run: &str) -> Result<impl Iterator<Item = Result<Node>>> {
    let nodes = reader.nodes_at(turns(reader, run)?);
    Ok(nodes.map(|node| Ok(with_late_content(reader, node?)?.with_erasures_as_text())))
}

/// Returns the content of the last message in a model call's request, if that holds a conversation.
pub(super) fn last_asked(request: &Value<'_>) -> Option<Value<'static>> {
    field(&conversation_asked(request)?.pop()?, "content").cloned()
}

/// Returns what a model said in its response or, if it only called tools, those calls.
pub(super) fn answer_in(response: &Value<'_>) -> Option<Value<'static>> {
    let message = last_message(response)?;
    let said = field(&message, "content").filter(|said| !said.is_null() && said.as_str() != Some(""));
    match (said, field(&message, "tool_calls")) {
        (Some(_), Some(_)) => Value::map(message).ok(),
        (said, calls) => said.or(calls).cloned(),
    }
}

impl Chat {
    fn add(&mut self, node: &Node) -> Result<()> {
        let said = node.output().or(node.input().filter(|_| node.header.kind == "message"));
        match &*node.header.kind {
            "conversation" => {
                self.instruct(
                    [node.output(), node.meta()].into_iter().flatten().find_map(|about| about.get("system")),
                );
                Ok(())
            }
            "message" => {
                let role = node.header.agent.as_deref().filter(|&role| {
                    ["system", "developer"].contains(&role)
                        || role == "assistant" && node.header.within.is_none()
                });
                self.say(role.unwrap_or("user"), node, said)
            }
            "llm_call" => {
                let is_repeat =
                    node.header.key.as_deref().is_some_and(|key| self.answered_within.contains(key));
                let within = node.header.within.as_deref().filter(|_| is_repeat || said.is_some());
                self.answered_within.extend(within.map(Into::into));
                if is_repeat {
                    return Ok(());
                }
                // If a model call's input holds the conversation, that is the best record of the earlier messages.
                if let Some(context) = node.input().and_then(conversation_asked) {
                    let attributes = node.meta().and_then(|meta| meta.get("attributes"));
                    self.messages.clear();
                    self.instruct(
                        [attributes.as_ref(), node.meta()]
                            .into_iter()
                            .flatten()
                            .find_map(|all| all.get("gen_ai.system_instructions")),
                    );
                    self.messages.extend(context.into_iter().map(|message| (message, Vec::new())));
                }
                self.say("assistant", node, said)
            }
            "tool_call" => self.call(node),
            "observation" => {
                let mut calls = node.parents.iter().filter_map(|parent| self.call_ids.get(parent));
                match calls.find(|id| may_match(Some(id.borrowed()), call_id(node))).cloned() {
                    Some(id) => self.answer(id, node),
                    None => self.say("user", node, said),
                }
            }
            _ => Ok(()),
        }
    }

    /// Adds a system prompt that was given apart from the messages.
    fn instruct(&mut self, prompt: Option<Value<'_>>) {
        let content = prompt.map(|prompt| as_content(&prompt.opened().unwrap_or(prompt.into_owned())));
        self.messages.extend(content.map(|content| (message("system", content), Vec::new())));
    }

    fn say(&mut self, role: &str, node: &Node, said: Option<&Value<'static>>) -> Result<()> {
        let fields = match (as_imported(node), said) {
            (Some(fields), _) => {
                let content = said.map(without_reasoning).transpose()?;
                fields.into_iter().chain(content.map(|content| ("content".into(), content))).collect()
            }
            (None, None) => return Ok(()),
            (None, Some(said)) => last_message(said)
                .filter(|last| role != "assistant" || has_role(last, role))
                .unwrap_or_else(|| message(role, as_content(said))),
        };
        self.messages.push((fields, Vec::new()));
        Ok(())
    }

    fn call(&mut self, node: &Node) -> Result<()> {
        let name = node.header.name.as_deref().unwrap_or("tool");
        let id = self.listed_call(name, call_id(node)).map_or_else(|| self.list_call(name, node), Ok)?;
        self.call_ids.insert(node.id, id.clone());
        if node.output().is_some() { self.answer(id, node) } else { Ok(()) }
    }

    /// Adds a tool call to the last assistant message, or to a new one, and returns the call's id.
    fn list_call(&mut self, name: &str, node: &Node) -> Result<Value<'static>> {
        let id = call_id(node).map_or_else(|| format!("call_{}", node.index).into(), Value::into_owned);
        let call = match node.meta().and_then(|meta| Some((meta, meta.get("function")?))) {
            Some((imported, function)) => {
                let arguments = ("arguments", node.input().map_or("{}".into(), as_text));
                let function = Value::map(function.entries().into_iter().flatten().chain([arguments]))?;
                Value::map(imported.entries().into_iter().flatten().chain([("function", function)]))?
            }
            None => tool_call(id.clone(), name.into(), node.input().map(Value::borrowed))?,
        };
        match self.messages.last_mut().filter(|(fields, _)| has_role(fields, "assistant")) {
            Some((_, calls)) => calls.push(call),
            None => self.messages.push((message("assistant", Value::null()), vec![call])),
        }
        Ok(id)
    }

    /// Returns the id under which the last answer already lists this tool call, if that call has no result yet.
    fn listed_call(&self, name: &str, id: Option<Value<'_>>) -> Option<Value<'static>> {
        let answer = self.messages.iter().rposition(|(fields, _)| !has_role(fields, "tool"))?;
        let answered: Vec<_> =
            self.messages[answer..].iter().filter_map(|(fields, _)| field(fields, "tool_call_id")).collect();
        let calls = field(&self.messages[answer].0, "tool_calls")?.items()?;
        let own = calls.filter(|call| {
            call.get("function").is_some_and(|function| function.get("name") == Some(name.into()))
        });
        let open: Vec<_> = own
            .filter_map(|call| Some(call.get("id")?.into_owned()))
            .filter(|id| !answered.contains(&id))
            .collect();
        open.iter().find(|open| Some(open.borrowed()) == id).or(open.first()).cloned()
    }

    fn answer(&mut self, id: Value<'static>, node: &Node) -> Result<()> {
        if as_imported(node).is_some() {
            return self.say("tool", node, node.output());
        }
        let content =
            node.output().map(tool_result).filter(|content| !content.is_null()).unwrap_or("".into());
        self.messages.push((tool_message(id, content), Vec::new()));
        Ok(())
    }
}

fn field<'a>(fields: &'a Entries, name: &str) -> Option<&'a Value<'static>> {
    fields.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

fn has_role(fields: &Entries, role: &str) -> bool {
    field(fields, "role").and_then(Value::as_str) == Some(role)
}

/// Returns the fields of a message from the chat importer, which stores all but the content in the meta. Returns `None`
/// for an item of the Responses API or a message of Gemini, which have other formats.
fn as_imported(node: &Node) -> Option<Entries> {
    let mut parts = node.output().and_then(Value::items).into_iter().flatten();
    let is_foreign = parts.any(|part| {
        ["input_text", "output_text"].contains(&&*type_of(&part))
            || part.get("text").is_some() && part.get("type").is_none()
    });
    let mut fields = as_message(node.meta().filter(|meta| !is_foreign && type_of(meta) != "message")?)?;
    if field(&fields, "usage").is_some() {
        fields.retain(|(name, _)| !TOKEN_FIELDS.contains(&&**name));
    }
    (!has_role(&fields, "model")).then_some(fields)
}
