//! Codex rollouts. Each line is one node, and a subagent's lines are in a rollout of their own.

mod files;
mod steps;
mod stored;

use std::{collections::BTreeSet, path::PathBuf};

pub(super) use self::files::{Rollouts, rank};
use self::{
    files::RolloutFile,
    steps::{item_of, type_of},
    stored::StoredLines,
};
use super::{
    content::Entry,
    part::{Part, add_duration},
    records::{Record, Records},
    responses,
    sink::{RECORD, Sink},
    thread::{Keying, Thread},
};
use crate::{
    error::Result,
    history::ModelUsage,
    node::{Time, Value},
};

pub(super) fn recognises(line: Part<'_>) -> bool {
    let is_wrapped = matches!(
        line.get("type").text(),
        Some("session_meta" | "response_item" | "event_msg" | "turn_context" | "compacted")
    );
    is_wrapped && line.get("payload").is_map()
        || line.get("record_type").is("state")
        || ["id", "timestamp", "instructions"].iter().all(|name| line.get(name).is_there())
            && !line.get("messages").is_there()
}

/// Imports a rollout and those of its subagents, which are among the `nearby` ones. Returns the subagents' files.
pub(super) fn import(
    records: Records,
    name: &str,
    nearby: &[RolloutFile],
    sink: &mut Sink<'_>,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    Rollout::open(records, name, nearby, &mut files, sink)?.advance(None, sink)?;
    Ok(files)
}

struct Rollout {
    records: Records,
    /// The thread's id, and the nodes that an earlier import of it made.
    id: String,
    stored: Option<StoredLines>,
    thread: Thread,
    subagents: Vec<Rollout>,
    /// Whether a subagent's lines are being added, and the key of its latest answer if its parent has yet to follow from that.
    has_begun: bool,
    answer: Option<String>,
    /// The ids and keys of the calls that start subagents.
    spawns: Vec<(String, String)>,
    model: Option<Value<'static>>,
    /// The thread's latest total of tokens. Codex repeats a call's counts until the next call.
    total_tokens: Option<Value<'static>>,
    /// The user's latest prompt, and whether it came in an event. A prompt often appears twice, as an item and as an
    /// event.
    prompt: Option<(bool, String)>,
    /// For each of the user's turns, the keys of the nodes that had no child when it began. A rollback resumes from
    /// those.
    turn_starts: Vec<BTreeSet<String>>,
    is_users_turn: bool,
}

impl Rollout {
    /// Opens a rollout and, in turn, its subagents', whose paths it adds to `files`.
    fn open(
        mut records: Records,
        name: &str,
        nearby: &[RolloutFile],
        files: &mut Vec<PathBuf>,
        sink: &mut Sink<'_>,
    ) -> Result<Self> {
        let first = records.peek(0)?.map(|record| record.value.clone());
        let first = Part::from(&first);
        let id = item_of(first).get("id").text().unwrap_or_default().to_owned();
        let mut thread = Thread::new(name);
        let base = item_of(first).get("history_base");
        if let Some(base_id) = base.get("thread_id").text() {
            thread.loose_ends.extend(end_of_base(base, nearby, sink)?);
            if thread.loose_ends.is_empty() {
                sink.report_gap(&format!("{name}/0"), base_id);
            }
        }
        let mut subagents = Vec::new();
        for file in nearby.iter().filter(|file| file.parent.as_ref() == Some(&id) && !base.is_given()) {
            if file.name != name && !files.contains(&file.path) {
                files.push(file.path.clone());
                subagents.push(Self::open(
                    Records::of_session(&file.path)?,
                    &file.name,
                    nearby,
                    files,
                    sink,
                )?);
            }
        }
        Ok(Self {
            stored: StoredLines::of(name, first, sink)?,
            records,
            id,
            thread,
            subagents,
            has_begun: false,
            answer: None,
            spawns: Vec::new(),
            model: None,
            total_tokens: None,
            prompt: None,
            turn_starts: Vec::new(),
            is_users_turn: false,
        })
    }

    /// Adds the lines from before `limit`, or all that are left, each after its subagents' earlier lines.
    fn advance(&mut self, limit: Option<Time>, sink: &mut Sink<'_>) -> Result<()> {
        while limit.is_none() || self.next_time()? < limit && self.records.peek(0)?.is_some() {
            let Some(record) = sink.next(&mut self.records)? else { break };
            let line = record.part();
            if let Some(time) = line.get("timestamp").time().filter(|_| !self.subagents.is_empty()) {
                self.advance_subagents(line, Some(time), sink)?;
                sink.origin = record.origin.clone();
            }
            self.add(&record, sink)?;
        }
        if limit.is_none() { self.advance_subagents(Part::default(), None, sink) } else { Ok(()) }
    }

    fn next_time(&mut self) -> Result<Option<Time>> {
        Ok(self.records.peek(0)?.and_then(|record| record.part().get("timestamp").time()))
    }

    /// Adds the subagents' lines from before the parent's next `line`, which is at `limit`.
    fn advance_subagents(&mut self, line: Part<'_>, limit: Option<Time>, sink: &mut Sink<'_>) -> Result<()> {
        let item = item_of(line);
        let is_of_spawn = |id: &str| item.get("call_id").is(id) || item.get("item").get("id").is(id);
        for subagent in &mut self.subagents {
            if !subagent.has_begun {
                // The line that names a subagent names its call too. Without one, the call is the last before it began.
                let named = self.spawns.iter().find(|(id, _)| {
                    is_of_spawn(id)
                        && line.value().is_some_and(|line| line.to_string().contains(&subagent.id))
                });
                let is_overdue = limit.is_none()
                    || subagent.next_time()? < limit
                        && line.get("type").is("response_item")
                        && type_of(line).is("message");
                if named.is_none() && !is_overdue {
                    continue;
                }
                subagent.thread.within = named.or(self.spawns.last()).map(|(_, key)| key.clone());
                subagent.thread.loose_ends.extend(subagent.thread.within.clone());
                subagent.has_begun = true;
            }
            subagent.advance(limit, sink)?;
        }
        Ok(())
    }

    fn add(&mut self, record: &Record, sink: &mut Sink<'_>) -> Result<()> {
        let line = record.part();
        let item = item_of(line);
        let item_type = type_of(line);
        if let Some(model) = item.get("model").value().filter(|_| item_type.is("turn_context")) {
            self.model = Some(model.into_owned());
        }
        let in_field = |kind, name| (kind, Entry::new(item, &[], &[name]));
        let (kind, entry) = match (item_type.text().unwrap_or_default(), line.get("type").is("event_msg")) {
            ("user_message", true) if !self.repeats_prompt(true, item.get("message")) => {
                in_field("message", "message")
            }
            (_, true) => (RECORD, Entry::new(item, &[], &[])),
            ("message", _) if item.get("role").is("assistant") => in_field("llm_call", "content"),
            ("message", _) if !self.repeats_prompt(false, item.get("content")) => {
                in_field("message", "content")
            }
            (name, _) => responses::kind_and_entry(name, item),
        };

        let is_models = matches!(kind, "llm_call" | "reasoning" | "tool_call");
        self.prompt.take_if(|_| is_models);
        if kind == "message" && !self.is_users_turn {
            self.turn_starts.push(self.thread.loose_ends.clone());
        }
        self.is_users_turn = kind == "message" || self.is_users_turn && !is_models;
        if item_type.is("thread_rolled_back") {
            self.take_back(item.get("num_turns").integer().unwrap_or_default().max(0) as usize);
        }
        if is_models {
            self.thread
                .loose_ends
                .extend(self.subagents.iter_mut().filter_map(|subagent| subagent.answer.take()));
        }
        let usage = self.new_tokens(item.get("info"));
        let model =
            if is_models || usage.input_tokens.is_some() { Part::from(&self.model) } else { Part::default() };
        let mut step = steps::of(line, kind, &entry, model, &usage);
        if kind == "observation" {
            add_duration(&mut step, self.thread.start_of_call(item.get("call_id")), line);
        }
        if self.thread.within.is_some() && step.header.agent.as_deref() == Some("user") {
            step = step.agent("assistant");
        }

        let mut place = record.number.to_string();
        if let Some(stored) = &mut self.stored {
            self.thread.keying = stored.take(line, kind, sink).map_or(Keying::Id, Keying::Stored);
            place = format!("{}/{place}", self.thread.run);
        }
        let key = self.thread.add_item(step, &place, item, item.get("name").or(item_type), sink)?;
        if kind == "tool_call" {
            self.thread.set_start_of_call(item.get("call_id"), line.get("timestamp"));
        }
        if kind == "llm_call" {
            self.answer = Some(key);
        } else if let Some(id) = item.get("call_id").text().filter(|_| item.get("name").is("spawn_agent")) {
            self.spawns.push((id.into(), key));
        }
        Ok(())
    }

    /// Returns the tokens of the latest call, unless an earlier line has given them.
    fn new_tokens(&mut self, info: Part<'_>) -> ModelUsage {
        let Some(last) = info.get("last_token_usage").value() else { return ModelUsage::default() };
        let total = info.get("total_token_usage").value().map(Value::into_owned);
        let is_repeat = total.is_some() && total == self.total_tokens;
        self.total_tokens = total;
        if is_repeat { ModelUsage::default() } else { ModelUsage::of_counts(&last) }
    }

    /// Rolls back the user's last `turns` turns, so that later steps continue from before them.
    fn take_back(&mut self, turns: usize) {
        if let Some(start) = self.turn_starts.drain(self.turn_starts.len().saturating_sub(turns)..).next() {
            (self.thread.loose_ends, self.is_users_turn) = (start, false);
        }
    }

    fn repeats_prompt(&mut self, is_event: bool, said: Part<'_>) -> bool {
        let text: String =
            said.text().into_iter().chain(said.items().filter_map(|part| part.get("text").text())).collect();
        let is_repeat = self.prompt.take().is_some_and(|last| last.0 != is_event && last.1 == text);
        self.prompt = (!is_repeat).then_some((is_event, text));
        is_repeat
    }
}

/// Returns the key of the last line that a fork or a revert takes over from its base, if that is in the log.
fn end_of_base(base: Part<'_>, nearby: &[RolloutFile], sink: &Sink<'_>) -> Result<Option<String>> {
    // A reverted thread keeps its id, and its later rollouts have their own at the end of their names.
    let id = base.get("thread_id").text().unwrap_or_default();
    let file =
        nearby.iter().find(|file| file.name.ends_with(id)).or(nearby.iter().find(|file| file.id == id));
    let (Some(file), Some(end)) = (file, base.get("end_ordinal_exclusive").integer()) else {
        return Ok(None);
    };
    let mut found = None;
    if sink.reader.head(&file.name)?.is_some() {
        for (place, node) in (0..).zip(sink.reader.nodes_at(sink.reader.run(&file.name)?)) {
            let node = node?;
            if node.meta().and_then(|meta| Part::from(meta).get("ordinal").integer()).unwrap_or(place) < end {
                found = node.header.key.as_deref().map(Into::into);
            }
        }
    }
    Ok(found)
}
