//! Inferring causes in a transcript that states none: a step follows every node that has no child yet, and a result
//! follows its call.

use std::{collections::BTreeSet, mem};

use foldhash::HashMap;

use super::{part::Part, sink::Sink};
use crate::{
    error::Result,
    node::{Step, Value},
};

/// The maximum number of parents that sibling calls share. With more, one call goes first and the others follow it, so
/// that the number of edges does not grow quadratically.
const MAX_SHARED_PARENTS: usize = 64;

#[derive(Default)]
pub(super) struct Thread {
    pub run: String,
    pub keying: Keying,
    /// The key of the call within which all the steps are, if they are a subagent's.
    pub within: Option<String>,
    /// The keys of the nodes that have no child yet.
    pub loose_ends: BTreeSet<String>,
    /// The unanswered calls, oldest first, by the id or tool name that a result refers to. Real runs reuse ids.
    open_calls: HashMap<Handle, Vec<Call>>,
    /// The parents of the last node, if that node is a Responses API call that may get siblings.
    before_calls: Option<BTreeSet<String>>,
}

/// How a thread's steps get their keys.
#[derive(Default)]
pub(super) enum Keying {
    /// By run and position. A different step under such a key means a different file.
    #[default]
    Position,
    /// By an id that the importer gives. A different step with that id is a later version.
    Id,
    /// The step is in the log already, under this key.
    Stored(String),
}

#[derive(PartialEq, Eq, Hash)]
enum Handle {
    /// A call that is identified by an id, which is in its stored form.
    Id(Vec<u8>),
    /// A call that is identified by its tool's name, because older and local models give calls no id.
    Tool(String),
}

impl Handle {
    fn of(id: Part<'_>, tool: Part<'_>) -> Option<Self> {
        let id = id.value().filter(|id| !id.is_null());
        id.map(|id| Self::Id(id.as_msgpack().into())).or_else(|| Some(Self::Tool(tool.text()?.into())))
    }
}

struct Call {
    key: String,
    tool: Option<String>,
    /// The time at which the call was made, as its file writes it.
    start: Option<Value<'static>>,
}

impl Call {
    /// Returns the key of the message that made the call, if the call is one of its blocks.
    fn message(&self) -> Option<&str> {
        Some(self.key.rsplit_once('.')?.0)
    }
}

impl Thread {
    pub fn new(run: impl Into<String>) -> Self {
        Self { run: run.into(), ..Self::default() }
    }

    /// Adds a node after `parent` or, without one, after all the nodes that have no child yet. Returns the node's key.
    pub fn add(
        &mut self,
        step: Step<'_>,
        place: &str,
        parent: Option<&str>,
        sink: &mut Sink<'_>,
    ) -> Result<String> {
        self.before_calls = None;
        let mut step = match parent {
            Some(parent) => {
                self.loose_ends.remove(parent);
                step.parents([parent])
            }
            None => step.parents(mem::take(&mut self.loose_ends)),
        };
        step.header.within = self.within.clone().map(Into::into);
        let key = match &self.keying {
            Keying::Position => {
                let key = [&self.run, place].join("/");
                sink.push(step.run(&self.run).key(&key))?;
                key
            }
            Keying::Id => sink.place(place, step.run(&self.run))?.key,
            Keying::Stored(key) => key.clone(),
        };
        self.loose_ends.insert(key.clone());
        Ok(key)
    }

    /// Returns whether all of a record is stored in the one node at `place`, and then goes on from that node.
    pub fn passes_whole(&mut self, place: &str, record: Part<'_>, sink: &mut Sink<'_>) -> Result<bool> {
        let key = format!("{}/{place}", self.run);
        let has_it = sink.has_whole(&key, record)?;
        if has_it {
            self.loose_ends = [key].into();
        }
        Ok(has_it)
    }

    /// Adds a node after all the others, for the part of a file that changes as the file grows. Each change adds another.
    pub fn add_latest(&mut self, step: Step<'_>, place: &str, sink: &mut Sink<'_>) -> Result<()> {
        let step = step.run(&self.run).parents(&self.loose_ends);
        sink.place(&format!("{}/{place}", self.run), step).map(drop)
    }

    /// Adds a node for an item of OpenAI's Responses API. Consecutive tool calls that await their results become
    /// siblings, with the same parents.
    pub fn add_item(
        &mut self,
        step: Step<'_>,
        place: &str,
        item: Part<'_>,
        tool: Part<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<String> {
        let kind = &*step.header.kind;
        let id = item.get("call_id");
        if kind == "observation" {
            return self.add_result(step, place, [id, Part::default()], sink);
        }
        if kind != "tool_call" {
            return self.add(step, place, None, sink);
        }
        // A tool that the model's provider runs has no call id, and finishes before the next call begins.
        let waits = id.is_given();
        let siblings = match self.before_calls.take().filter(|_| waits) {
            Some(parents) => mem::replace(&mut self.loose_ends, parents),
            None => BTreeSet::new(),
        };
        let parents = (waits && self.loose_ends.len() <= MAX_SHARED_PARENTS).then(|| self.loose_ends.clone());
        let key = self.add(step, place, None, sink)?;
        self.loose_ends = siblings;
        self.loose_ends.insert(key.clone());
        self.before_calls = parents;
        self.open_call(key.clone(), item.any(&["call_id", "id"]), tool);
        Ok(key)
    }

    /// Registers the node `key` as an unanswered tool call, so that a later result can find it by its id or tool name.
    pub fn open_call(&mut self, key: String, id: Part<'_>, tool: Part<'_>) {
        if let Some(handle) = Handle::of(id, tool) {
            let call = Call { key, tool: tool.name().map(Into::into), start: None };
            self.open_calls.entry(handle).or_default().push(call);
        }
    }

    /// Notes when the latest unanswered call with this id was made.
    pub fn set_start_of_call(&mut self, id: Part<'_>, start: Part<'_>) {
        let calls = Handle::of(id, Part::default()).and_then(|handle| self.open_calls.get_mut(&handle));
        if let Some(call) = calls.and_then(|calls| calls.last_mut()) {
            call.start = start.value().map(Value::into_owned);
        }
    }

    /// Returns when the latest unanswered call with this id was made, if that was noted.
    pub fn start_of_call(&self, id: Part<'_>) -> Part<'_> {
        let calls = Handle::of(id, Part::default()).and_then(|handle| self.open_calls.get(&handle));
        calls.and_then(|calls| calls.last()).map(|call| Part::from(&call.start)).unwrap_or_default()
    }

    /// Takes the unanswered call that a result answers. That is the latest, except that one message's calls of a tool that have
    /// no ids are answered in order.
    fn take_call(&mut self, handle: &Handle) -> Option<Call> {
        let calls = self.open_calls.get_mut(handle)?;
        let Some(message) = calls.last()?.message().filter(|_| matches!(handle, Handle::Tool(_))) else {
            return calls.pop();
        };
        let first = calls.iter().position(|call| call.message() == Some(message))?;
        Some(calls.remove(first))
    }

    /// Adds a tool result as the child of the latest unanswered call with its id or tool name. If there is no such
    /// call, the result follows all the nodes that have no child yet.
    pub fn add_result(
        &mut self,
        mut step: Step<'_>,
        place: &str,
        [id, tool]: [Part<'_>; 2],
        sink: &mut Sink<'_>,
    ) -> Result<String> {
        let call = Handle::of(id, tool).and_then(|handle| self.take_call(&handle));
        let name = call.as_ref().and_then(|call| call.tool.as_deref()).or(tool.name());
        step.header.name = name.map(|name| name.to_owned().into());
        let key = self.add(step.agent("tool"), place, call.as_ref().map(|call| &*call.key), sink)?;
        if let (None, Some(id)) = (call, id.text()) {
            sink.report_gap(&key, id);
        }
        Ok(key)
    }
}
