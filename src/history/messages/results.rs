//! Finding the tool results that a model call's input gives the model for the first time.

use super::{field, forms::conversation_asked, has_role};
use crate::node::Value;

/// A tool's result in a model call's input, and what the input says of the call that it answers.
pub(crate) struct ResultRead {
    pub call_id: Option<Value<'static>>,
    /// The call's `name` and `arguments`, if the input has the call too.
    pub function: Option<Value<'static>>,
    pub content: Option<Value<'static>>,
}

/// Returns the tool results after the last answer in a model call's input.
pub(crate) fn results_read(input: &Value<'_>) -> Vec<ResultRead> {
    let messages = conversation_asked(input).unwrap_or_default();
    let new = messages.iter().rposition(|message| has_role(message, "assistant")).map_or(0, |last| last + 1);
    let function_of = |id: Option<&Value<'_>>| {
        let lists = messages.iter().rev().filter_map(|message| field(message, "tool_calls")?.items());
        let call = lists.flatten().find(|call| call.get("id").as_ref() == id)?;
        call.get("function").map(Value::into_owned)
    };
    let results = messages[new..].iter().filter(|message| has_role(message, "tool"));
    results
        .map(|result| ResultRead {
            call_id: field(result, "tool_call_id").cloned(),
            function: function_of(field(result, "tool_call_id")),
            content: field(result, "content").cloned(),
        })
        .collect()
}
