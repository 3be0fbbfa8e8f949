//! A run as a list of chat messages, in OpenAI's form.

use foldhash::HashMap;

use super::FORK;
use crate::{Node, NodeId, Reader, Result, Value};

type Entries = Vec<(String, Value<'static>)>;

#[derive(Default)]
struct Chat {
    /// Each message's fields, and the calls that are to be added to them.
    messages: Vec<(Entries, Vec<Value<'static>>)>,
    /// The id under which each tool call was made.
    call_ids: HashMap<NodeId, Value<'static>>,
}

impl Reader {
    /// A run's messages, model answers, tool calls and results, after those that it inherits through a fork.
    /// An imported OpenAI conversation comes back as it was.
    pub fn messages(&self, run: &str) -> Result<Value<'static>> {
        let mut chat = Chat::default();
        let (mut steps, mut part) = (Vec::new(), self.run(run)?);
        while let Some(first) = part.first().map(|&first| self.link(first)).transpose()? {
            steps.splice(..0, part);
            part = Vec::new();
            if let (FORK, &[parent]) = (&*first.header.kind, &first.parents[..]) {
                part = self.run(&self.link(parent)?.header.run)?;
                let causes = self.trace(parent, None)?;
                part.retain(|index| causes.binary_search_by_key(index, |cause| cause.index).is_ok());
            }
        }
        self.nodes_at(steps).try_for_each(|node| chat.add(&node?))?;
        let whole = chat.messages.into_iter().map(|(mut fields, calls)| {
            fields.extend(
                (!calls.is_empty())
                    .then(|| Value::list(calls))
                    .transpose()?
                    .map(|calls| ("tool_calls".into(), calls)),
            );
            Value::map(fields)
        });
        Ok(Value::list(whole.collect::<Result<Vec<_>, _>>()?)?)
    }
}

impl Chat {
    fn add(&mut self, node: &Node) -> Result<()> {
        let said = node.output().or(node.input().filter(|_| node.header.kind == "message"));
        match &*node.header.kind {
            "message" => {
                let role = node
                    .header
                    .agent
                    .as_deref()
                    .filter(|role| ["system", "developer", "assistant"].contains(role));
                self.say(role.unwrap_or("user"), node, said)
            }
            "llm_call" => {
                // A call that carries its context says best what came before it.
                if let Some(context) = node.input().and_then(conversation_in) {
                    self.messages = context.into_iter().map(|message| (message, Vec::new())).collect();
                }
                self.say("assistant", node, said)
            }
            "tool_call" => self.call(node),
            "observation" => {
                match node.parents.iter().find_map(|parent| self.call_ids.get(parent)).cloned() {
                    Some(id) => self.answer(id, node),
                    None => self.say("user", node, said),
                }
            }
            _ => Ok(()),
        }
    }

    fn say(&mut self, role: &str, node: &Node, said: Option<&Value<'static>>) -> Result<()> {
        let fields = match (as_imported(node), said) {
            (Some(fields), _) => {
                fields.into_iter().chain(said.map(|said| ("content".into(), said.clone()))).collect()
            }
            (None, None) => return Ok(()),
            (None, Some(said)) => match conversation_in(said)
                .and_then(|mut messages| messages.pop())
                .or_else(|| as_message(said))
            {
                Some(message) => message,
                None => vec![("role".into(), role.into()), ("content".into(), as_content(said))],
            },
        };
        self.messages.push((fields, Vec::new()));
        Ok(())
    }

    fn call(&mut self, node: &Node) -> Result<()> {
        let name = node.header.name.as_deref().unwrap_or("tool");
        let id = match self.listed_call(name) {
            Some(id) => id,
            None => {
                let meta = node.meta();
                let given =
                    ["id", "call_id"].into_iter().find_map(|field| Some(meta?.get(field)?.into_owned()));
                let id = given.unwrap_or_else(|| format!("call_{}", node.index).into());
                let arguments = ("arguments", node.input().map_or("{}".into(), as_text));
                let call = match meta.zip(meta.and_then(|meta| meta.get("function"))) {
                    Some((meta, function)) => {
                        let function =
                            Value::map(function.entries().into_iter().flatten().chain([arguments]))?;
                        Value::map(meta.entries().into_iter().flatten().chain([("function", function)]))?
                    }
                    None => {
                        let function = Value::map([("name", name.into()), arguments])?;
                        Value::map([("id", id.clone()), ("type", "function".into()), ("function", function)])?
                    }
                };
                if self.messages.last().is_none_or(|(fields, _)| !has_role(fields, "assistant")) {
                    self.messages.push((
                        vec![("role".into(), "assistant".into()), ("content".into(), Value::encode(&())?)],
                        Vec::new(),
                    ));
                }
                self.messages.last_mut().into_iter().for_each(|(_, calls)| calls.push(call.clone()));
                id
            }
        };
        self.call_ids.insert(node.id, id.clone());
        if node.output().is_some() { self.answer(id, node) } else { Ok(()) }
    }

    /// The id of a call to this tool that the last answer lists itself, and that has no result yet.
    fn listed_call(&self, name: &str) -> Option<Value<'static>> {
        let answer = self.messages.iter().rposition(|(fields, _)| !has_role(fields, "tool"))?;
        let answered: Vec<_> =
            self.messages[answer..].iter().filter_map(|(fields, _)| field(fields, "tool_call_id")).collect();
        let calls = field(&self.messages[answer].0, "tool_calls")?.items()?;
        let own = calls.filter(|call| {
            call.get("function")
                .is_some_and(|function| function.get("name").is_some_and(|own| own.as_str() == Some(name)))
        });
        own.filter_map(|call| Some(call.get("id")?.into_owned())).find(|id| !answered.contains(&id))
    }

    fn answer(&mut self, id: Value<'static>, node: &Node) -> Result<()> {
        if as_imported(node).is_some() {
            return self.say("tool", node, node.output());
        }
        let content = node.output().map_or("".into(), as_content);
        self.messages.push((
            vec![("role".into(), "tool".into()), ("tool_call_id".into(), id), ("content".into(), content)],
            Vec::new(),
        ));
        Ok(())
    }
}

fn field<'a>(fields: &'a Entries, name: &str) -> Option<&'a Value<'static>> {
    fields.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

fn has_role(fields: &Entries, role: &str) -> bool {
    field(fields, "role").and_then(Value::as_str) == Some(role)
}

/// The chat importer leaves all of a message but its content in the meta.
fn as_imported(node: &Node) -> Option<Entries> {
    as_message(node.meta()?)
}

fn as_message(value: &Value<'_>) -> Option<Entries> {
    value.get("role")?.as_str()?;
    Some(value.entries()?.map(|(key, value)| (key.into(), value.into_owned())).collect())
}

/// The messages in a list of them, bare or under `messages`, and perhaps as JSON in a string.
fn conversation_in(value: &Value<'_>) -> Option<Vec<Entries>> {
    let opened = value.opened();
    let value = opened.as_ref().unwrap_or(value);
    let list = value.get("messages").unwrap_or_else(|| value.borrowed());
    list.items()?
        .map(|message| as_message(&message))
        .collect::<Option<Vec<_>>>()
        .filter(|messages| !messages.is_empty())
}

/// Content is text, null, or a list of typed parts.
fn as_content(value: &Value<'static>) -> Value<'static> {
    let is_parts = value.items().is_some_and(|mut parts| parts.all(|part| part.get("type").is_some()));
    if is_parts || value.is_null() { value.clone() } else { as_text(value) }
}

fn as_text(value: &Value<'static>) -> Value<'static> {
    if value.as_str().is_some() { value.clone() } else { value.to_string().into() }
}
