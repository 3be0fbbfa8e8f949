//! A run as a list of chat messages, in OpenAI's form.

mod forms;

use foldhash::{HashMap, HashSet};

use self::forms::{Entries, as_content, as_message, as_text, conversation_in, tool_call, tool_message};
use super::FORK;
use crate::{Index, Node, NodeId, Reader, Result, Value, log::Link};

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
        self.nodes_at(self.without_abandoned(steps)?).try_for_each(|node| chat.add(&node?))?;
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

    /// Leaves out what was said on a branch that the run went back from, as when a user edits a prompt.
    fn without_abandoned(&self, steps: Vec<Index>) -> Result<Vec<Index>> {
        let Some(&head) = steps.last() else { return Ok(steps) };
        let causes: HashSet<_> = self.trace(head, None)?.into_iter().map(|cause| cause.index).collect();
        let mut abandoned = HashSet::default();
        for &step in steps.iter().filter(|step| !causes.contains(step)) {
            let Link { header, parents, .. } = self.link(step)?;
            let is_turn = ["message", "llm_call"].contains(&&*header.kind) && header.within.is_none();
            if parents.iter().any(|parent| abandoned.contains(parent) || is_turn && causes.contains(parent)) {
                abandoned.insert(step);
            }
        }
        Ok(steps.into_iter().filter(|step| !abandoned.contains(step)).collect())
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
            (None, Some(said)) => match conversation_in(said).and_then(|mut messages| messages.pop()) {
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
                    None => tool_call(id.clone(), name.into(), arguments.1)?,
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

/// The chat importer leaves all of a message but its content in the meta.
fn as_imported(node: &Node) -> Option<Entries> {
    as_message(node.meta()?)
}
