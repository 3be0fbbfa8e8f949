//! The items of OpenAI's Responses API that are not messages. Chat histories and Codex rollouts both have them.

use super::{content::Entry, part::Part, sink::RECORD};

/// Returns the step kind for an item of this type, and where its input or output is.
pub(super) fn kind_and_entry<'a>(item_type: &str, item: Part<'a>) -> (&'static str, Entry<'a>) {
    let (kind, mains): (_, &[_]) = match item_type {
        "reasoning" => ("reasoning", &["content", "summary"]),
        name if name.ends_with("_output") && item.get("call_id").is_there() => {
            ("observation", &["output", "tools"])
        }
        name if name.ends_with("_call") => {
            ("tool_call", &["arguments", "input", "action", "actions", "code", "operation", "queries"])
        }
        _ => (RECORD, &[]),
    };
    (kind, Entry::new(item, &[], mains))
}

/// Returns the field in which the call of a tool that the provider runs has its own result.
pub(super) fn own_result(kind: &str, item: Part<'_>) -> Option<&'static str> {
    ["output", "outputs", "result", "results", "error"]
        .into_iter()
        .find(|name| kind == "tool_call" && item.get(name).is_given())
}
