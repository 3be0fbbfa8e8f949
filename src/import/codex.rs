//! Codex rollouts. Each line is one node. Older ones have the items bare, with no `payload` around them.

use std::collections::BTreeSet;

use super::{
    part::{Part, list, map, meta},
    records::Records,
    responses,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{
    error::Result,
    node::{Field, Status, Step, Value},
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

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let mut rollout = Rollout { thread: Thread::new(name), ..Rollout::default() };
    while let Some(record) = sink.next(records)? {
        rollout.add(record.part(), &record.number.to_string(), sink)?;
    }
    Ok(())
}

#[derive(Default)]
struct Rollout {
    thread: Thread,
    model: Option<Value<'static>>,
    /// The user's latest prompt, and whether it came in an event. A prompt often appears twice, as an item and as an
    /// event.
    prompt: Option<(bool, String)>,
    /// For each of the user's turns, the keys of the nodes that had no child when it began. A rollback resumes from
    /// those.
    turn_starts: Vec<BTreeSet<String>>,
    is_users_turn: bool,
}

impl Rollout {
    fn add(&mut self, line: Part<'_>, place: &str, sink: &mut Sink<'_>) -> Result<()> {
        let is_wrapped = line.get("payload").is_map();
        let item = if is_wrapped { line.get("payload") } else { line };
        let is_event = line.get("type").is("event_msg");
        let item_type = item.get("type").or(line.get("type"));
        if let Some(model) = item.get("model").value().filter(|_| item_type.is("turn_context")) {
            self.model = Some(model.into_owned());
        }
        let (kind, field) = match (item_type.text().unwrap_or_default(), is_event) {
            ("user_message", true) if !self.repeats_prompt(true, item.get("message")) => {
                ("message", "message")
            }
            (_, true) => (RECORD, ""),
            ("message", _) if item.get("role").is("assistant") => ("llm_call", "content"),
            ("message", _) if !self.repeats_prompt(false, item.get("content")) => ("message", "content"),
            (name, _) => responses::kind_and_field(name, item),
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
        let model = if is_models { Part::from(&self.model) } else { Part::default() };
        let (said, rest) = split(item, field);
        let rest = if is_wrapped {
            line.with("payload", Part::from(&rest))
        } else {
            map([("payload", Part::from(&rest))])
        };
        let usage = item.get("info").get("last_token_usage");
        let tool = item.get("name").or(item_type);
        let has_failed = match kind {
            "observation" => reports_failure(item.get("output")),
            _ => item_type.is("error") || item_type.is("stream_error") || item.get("status").is("failed"),
        };
        let common = [
            ("model", model),
            ("input_tokens", usage.get("input_tokens")),
            ("output_tokens", usage.get("output_tokens")),
            ("call_id", item.get("call_id")),
            ("error", if has_failed { item.get("message") } else { Part::default() }),
        ];
        let (agent, name) = match kind {
            "message" => (item.get("role").name().or(Some("user")), None),
            "tool_call" => (Some("assistant"), tool.name()),
            RECORD => (None, item_type.name()),
            _ => (Some("assistant"), model.name()),
        };
        let step = Step::new(kind)
            .labelled(agent, name)
            .at(line.get("timestamp").time())
            .status(Status::failed_if(has_failed))
            .with(if kind == "tool_call" { Field::Input } else { Field::Output }, said)
            .with(Field::Meta, if line.is_map() { meta(&common, Part::from(&rest)) } else { line.value() });

        self.thread.add_item(step, place, item, tool, sink)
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

/// Splits an item into the content of `field` and the rest. A list of one text part yields just that text.
fn split<'a>(item: Part<'a>, field: &str) -> (Option<Value<'a>>, Value<'static>) {
    let said = item.get(field);
    let rest = |left: Part<'_>| item.with(field, left);
    match said.items().collect::<Vec<_>>()[..] {
        [only] if only.get("text").text().is_some() => {
            let left = list([Part::from(&only.with("text", Part::default()))]);
            (only.get("text").value(), rest(Part::from(&left)))
        }
        _ => (said.value(), rest(Part::default())),
    }
}

/// Returns whether a command's output reports a failure. The exit status is in JSON, or on a line before `Output:`.
fn reports_failure(output: Part<'_>) -> bool {
    let opened = output.value().and_then(|output| output.opened());
    let fields = Part::from(&opened).or(output);
    let text = output.items().next().map_or(output, |first| first.get("text")).text().unwrap_or_default();
    let stated = text.lines().take(8).take_while(|line| *line != "Output:").find_map(|line| {
        line.strip_prefix("Exit code: ")
            .or_else(|| line.strip_prefix("Process exited with code "))?
            .parse()
            .ok()
    });
    stated.or(fields.get("metadata").get("exit_code").integer()).is_some_and(|code| code != 0)
        || text.starts_with("apply_patch verification failed")
        || fields.get("success").is_given() && output.is_map() && !fields.get("success").is_true()
}
