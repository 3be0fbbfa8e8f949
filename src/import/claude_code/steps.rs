//! Converting one line of a transcript into steps. Each block of a message is a step.

use crate::{
    import::{
        part::{Part, list, meta},
        sink::RECORD,
    },
    node::{Field, Status, Step, Value},
};

/// Returns the most specific of the type names that a line has.
pub(super) fn type_of(line: Part<'_>) -> Option<&str> {
    line.get("subtype")
        .or(line.get("attachment").get("type"))
        .or(line.get("data").get("type"))
        .or(line.get("type"))
        .name()
}

/// Returns a line's steps, each with its content block. A line with no message has no steps, unless it reports an
/// error.
pub(super) fn of(line: Part<'_>) -> Vec<(Step<'_>, Part<'_>)> {
    let message = line.get("message");
    let is_models = line.get("type").is("assistant");
    let content = message.get("content");
    if line.get("level").is("error") && !content.is_there() {
        let step = Step::new(RECORD).labelled(None, type_of(line)).status(Status::Error);
        return vec![(step.with(Field::Meta, line.value()), Part::default())];
    }
    let blocks: Vec<_> = if content.text().is_some() { vec![content] } else { content.items().collect() };
    let speaker = match (is_models, line.get("agentId").name()) {
        (true, Some(id)) => format!("agent-{id}"),
        (true, None) => "assistant".into(),
        (false, _) => message.get("role").name().unwrap_or("user").into(),
    };

    let step = |(n, block): (usize, _)| {
        let (kind, said, left) = split(block, is_models);
        let model = message.get("model");
        let usage = if n == 0 { message.get("usage") } else { Part::default() };
        let has_failed = block.get("is_error").is_true() || line.get("isApiErrorMessage").is_true();
        let common = [
            ("model", model),
            ("input_tokens", usage.get("input_tokens")),
            ("output_tokens", usage.get("output_tokens")),
            ("call_id", if kind == "tool_call" { block.get("id") } else { block.get("tool_use_id") }),
        ];
        // The first step also keeps the rest of the line, with what is left of its block in its place.
        let rest = match n {
            0 => {
                let content = left.map(|left| list([Part::from(&left)]));
                Some(line.with("message", Part::from(&message.with("content", Part::from(&content)))))
            }
            _ => left,
        };
        let name = match kind {
            "tool_call" => block.get("name").name(),
            "observation" => None,
            _ => model.name(),
        };
        let step = Step::new(kind)
            .labelled(None, name)
            .agent(if kind == "observation" { "tool".into() } else { speaker.clone() })
            .status(Status::failed_if(has_failed))
            .with(if kind == "tool_call" { Field::Input } else { Field::Output }, said)
            .with(Field::Meta, meta(&common, Part::from(&rest)));
        (step, block)
    };
    blocks.into_iter().enumerate().map(step).collect()
}

/// Returns a block's step kind, its content, and its remaining fields.
fn split(block: Part<'_>, is_models: bool) -> (&'static str, Option<Value<'_>>, Option<Value<'static>>) {
    let spoken = if is_models { "llm_call" } else { "message" };
    let (kind, field) = match block.get("type").text().unwrap_or_default() {
        "text" => (spoken, "text"),
        "thinking" | "redacted_thinking" => ("reasoning", "thinking"),
        name if name.ends_with("tool_use") => ("tool_call", "input"),
        name if name.ends_with("tool_result") => ("observation", "content"),
        _ if block.text().is_some() => return (spoken, block.value(), None),
        _ => return (spoken, Some(list([block])), None),
    };
    (kind, block.get(field).value(), block.without(&[field]))
}
