//! Converting one line of a rollout into a step.

use crate::{
    history::ModelUsage,
    import::{
        content::{Entry, OtherContent, field_of},
        part::{Part, list, map, meta, with_tokens},
        responses,
        sink::RECORD,
    },
    node::{Field, Status, Step, Value},
};

/// The starts of the types of the lines that are bookkeeping, or that repeat an item for display.
const BOOKKEEPING: [&str; 21] = [
    "session_meta",
    "turn_",
    "token_",
    "task_",
    "item_",
    "thread_",
    "ghost_snapshot",
    "state",
    "message",
    "user_message",
    "agent_message",
    "agent_reasoning",
    "exec_command_",
    "patch_apply_",
    "mcp_tool_call_",
    "web_search_",
    "collab_",
    "view_image_tool_call",
    "context_compacted",
    "error",
    "stream_error",
];
/// The fields in which the lines that describe a session or a turn have what the model was told.
const INSTRUCTIONS: [&str; 4] =
    ["base_instructions", "instructions", "user_instructions", "developer_instructions"];

/// Returns the item in a line. Older rollouts have it bare.
pub(super) fn item_of(line: Part<'_>) -> Part<'_> {
    if line.get("payload").is_map() { line.get("payload") } else { line }
}

pub(super) fn type_of(line: Part<'_>) -> Part<'_> {
    item_of(line).get("type").or(line.get("type"))
}

/// Returns a line's step, whose main content `entry` finds.
pub(super) fn of<'a>(
    line: Part<'a>,
    kind: &'static str,
    entry: &Entry<'a>,
    model: Part<'a>,
    usage: &ModelUsage,
) -> Step<'a> {
    if !line.is_map() {
        return Step::new(RECORD).with(Field::Output, line.value());
    }
    let item = item_of(line);
    let item_type = type_of(line);
    let is_known = |name: &str| BOOKKEEPING.iter().any(|known| name.starts_with(known));
    let is_bookkeeping = kind == RECORD && item_type.text().is_none_or(is_known);
    let own_result = responses::own_result(kind, item);
    let mut other = OtherContent::default();
    let (said, left) = text_in(entry.main());
    let rest = if is_bookkeeping {
        let told = item.entries().filter(|(name, value)| INSTRUCTIONS.contains(name) && !value.is_empty());
        let told: Vec<_> =
            told.inspect(|&(name, value)| other.add(name, value)).map(|(name, _)| name).collect();
        map(item.entries().filter(|(name, _)| !told.contains(name)))
    } else {
        let rest = item.with(entry.main_name(), Part::from(&left));
        let rest = Part::from(&rest).with(own_result.unwrap_or_default(), Part::default());
        other.take_from(Part::from(&rest), &[entry.main_name(), "text_elements"])
    };
    let rest = if item == line {
        map([("payload", Part::from(&rest))])
    } else {
        other.take_from(Part::from(&line.with("payload", Part::from(&rest))), &["payload"])
    };
    let has_failed = match kind {
        "observation" => reports_failure(item.get("output")),
        _ => item_type.is("error") || item_type.is("stream_error") || item.get("status").is("failed"),
    };
    let common = [
        ("model", model),
        ("call_id", item.get("call_id")),
        ("error", if has_failed { item.get("message") } else { Part::default() }),
    ];
    let (agent, name) = match kind {
        "message" => (item.get("role").name().or(Some("user")), None),
        "tool_call" => (Some("assistant"), item.get("name").or(item_type).name()),
        RECORD => (None, item_type.name()),
        _ => (Some("assistant"), model.name()),
    };
    let step = Step::new(kind)
        .labelled(agent, name)
        .at(line.get("timestamp").time())
        .status(Status::failed_if(has_failed))
        .with(Field::Output, own_result.and_then(|name| item.get(name).value()))
        .with(Field::Meta, meta(&common, Part::from(&with_tokens(usage, Part::from(&rest)))));
    other.put(step, field_of(kind), entry.main_name(), said)
}

/// Returns an item's content. Of a list of one text part, that is just the text, and what is left of the list comes second.
fn text_in(content: Part<'_>) -> (Option<Value<'_>>, Option<Value<'static>>) {
    match content.items().collect::<Vec<_>>()[..] {
        [only]
            if only.get("text").text().is_some()
                && only
                    .entries()
                    .all(|(name, value)| ["text", "type"].contains(&name) || value.is_empty()) =>
        {
            (only.get("text").value(), Some(list([Part::from(&only.with("text", Part::default()))])))
        }
        _ => (content.value(), None),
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
