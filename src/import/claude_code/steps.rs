//! Converting one line of a transcript into steps. Each block of a message is a step.

use crate::{
    history::ModelUsage,
    import::{
        content::{Entry, OtherContent, field_of},
        part::{Part, list, meta, with_tokens},
        pieces::{ANSWERED, call_entry, has_failed, is_call, is_result, result_entry},
        sink::RECORD,
    },
    node::{Field, Status, Step, Value},
};

/// The types of the lines that are bookkeeping as a whole.
const BOOKKEEPING: [&str; 14] = [
    "summary",
    "progress",
    "file-history-snapshot",
    "last-prompt",
    "permission-mode",
    "queue-operation",
    "turn_duration",
    "stop_hook_summary",
    "hook_success",
    "compact_boundary",
    "custom-title",
    "ai-title",
    "ui_telemetry",
    "task_reminder",
];

/// A step of a line, and the id and the tool of the call that it makes or answers.
pub(super) struct Block<'a> {
    pub step: Step<'a>,
    pub call_id: Option<&'a str>,
    pub tool: Option<&'a str>,
}

/// Returns the most specific of the type names that a line has.
pub(super) fn type_of(line: Part<'_>) -> Option<&str> {
    line.get("subtype")
        .or(line.get("attachment").get("type"))
        .or(line.get("data").get("type"))
        .or(line.get("type"))
        .name()
}

/// Returns the blocks of a line's message. Qwen Code has Gemini's parts in their place.
fn blocks_of(line: Part<'_>) -> Vec<Part<'_>> {
    let content = line.get("message").any(&["content", "parts"]);
    if content.text().is_some() { vec![content] } else { content.items().collect() }
}

/// Returns the one step of a line that has no message.
pub(super) fn record_of(line: Part<'_>) -> Block<'_> {
    let step = match line.is_map() {
        false => Step::new(RECORD).with(Field::Output, line.value()),
        true if BOOKKEEPING.iter().any(|&name| line.get("type").is(name) || type_of(line) == Some(name)) => {
            Step::new(RECORD).with(Field::Meta, line.value())
        }
        true => Entry::new(line, &[], &[]).step(RECORD, None, &[]),
    };
    let step = step.labelled(None, type_of(line)).status(Status::failed_if(line.get("level").is("error")));
    Block { step, call_id: None, tool: None }
}

/// Returns a step for each block of a line's message. The first has the line's other fields, and `usage`.
pub(super) fn of<'a>(line: Part<'a>, usage: &ModelUsage) -> Vec<Block<'a>> {
    let message = line.get("message");
    let is_models = line.get("type").is("assistant");
    let model = message.get("model").or(line.get("model"));
    let speaker = match (is_models, line.get("agentId").name()) {
        (true, Some(id)) => format!("agent-{id}"),
        (true, None) => "assistant".into(),
        (false, _) => message.get("role").name().unwrap_or("user").into(),
    };

    let step = |(n, block): (usize, Part<'a>)| {
        let (kind, entry) = kind_and_entry(block, is_models);
        let mut other = OtherContent::default();
        let left = entry.as_ref().and_then(|entry| entry.bookkeeping(&["thought"], &mut other));
        let field = |names| entry.as_ref().map(|entry| entry.any(names)).unwrap_or_default();
        let (call_id, tool) = match kind {
            "tool_call" => (field(&["id"]), field(&["name"]).name()),
            "observation" => (field(&ANSWERED), None),
            _ => Default::default(),
        };
        // The first step also keeps the rest of the line, with what is left of its block in its place.
        let rest = match n {
            0 => {
                let blocks = if message.get("content").is_given() { "content" } else { "parts" };
                let message = other.take_from(message, &[blocks]);
                let left = left.map(|left| list([Part::from(&left)]));
                let message = Part::from(&message).with(blocks, Part::from(&left));
                let line = other.take_from(line, &["message", "error"]);
                with_tokens(usage, Part::from(&Part::from(&line).with("message", Part::from(&message))))
            }
            _ => left,
        };
        let has_failed = entry.as_ref().is_some_and(has_failed) || line.get("isApiErrorMessage").is_true();
        let step = Step::new(kind)
            .labelled(None, if ["tool_call", "observation"].contains(&kind) { tool } else { model.name() })
            .agent(if kind == "observation" { "tool".into() } else { speaker.clone() })
            .status(Status::failed_if(has_failed))
            .with(Field::Meta, meta(&[("model", model), ("call_id", call_id)], Part::from(&rest)));
        let (name, said): (_, Option<Value<'a>>) = match &entry {
            Some(entry) => (entry.main_name(), entry.main().value()),
            None if block.text().is_some() => ("content", block.value()),
            None => ("content", Some(list([block]))),
        };
        Block { step: other.put(step, field_of(kind), name, said), call_id: call_id.text(), tool }
    };
    blocks_of(line).into_iter().enumerate().map(step).collect()
}

/// Returns a block's step kind, and where its content is, unless that is the whole block.
fn kind_and_entry(block: Part<'_>, is_models: bool) -> (&'static str, Option<Entry<'_>>) {
    let spoken = if is_models { "llm_call" } else { "message" };
    let in_field = |name| Some(Entry::new(block, &[], &[name]));
    match block.get("type").text().unwrap_or_default() {
        "thinking" => ("reasoning", in_field("thinking")),
        "redacted_thinking" => ("reasoning", in_field("data")),
        name if name.ends_with("tool_use") || is_call(block) => ("tool_call", Some(call_entry(block))),
        name if name.ends_with("tool_result") || is_result(block) => {
            ("observation", Some(result_entry(block)))
        }
        "" if block.get("thought").is_true() => ("reasoning", in_field("text")),
        "text" | "" if block.get("text").is_there() => (spoken, in_field("text")),
        _ => (spoken, None),
    }
}
