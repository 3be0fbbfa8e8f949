//! The items of OpenAI's Responses API that are not messages. Chat histories and Codex rollouts both have them.

use super::{part::Part, sink::RECORD};

/// Returns the step kind for an item of this type, and the name of the field that holds its input or output.
pub(super) fn kind_and_field(item_type: &str, item: Part<'_>) -> (&'static str, &'static str) {
    match item_type {
        "reasoning" => ("reasoning", if item.get("content").is_given() { "content" } else { "summary" }),
        name if name.ends_with("_output") && item.get("call_id").is_there() => ("observation", "output"),
        name if name.ends_with("_call") => {
            let field = ["arguments", "input", "action"].into_iter().find(|field| item.get(field).is_there());
            ("tool_call", field.unwrap_or_default())
        }
        _ => (RECORD, ""),
    }
}
