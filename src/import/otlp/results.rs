//! Linking a model call to the tool calls whose results it was given, wherever in the trace those are.

use crate::{
    history::{digest_of_opened, imported::main_of, results_read},
    import::part::Part,
    node::{Field, Payloads, Value},
};

/// The most tool calls that a result is compared with.
pub(super) const MAX_COMPARED: usize = 1000;

/// What a tool call's span says of the call.
pub(super) struct ToolCall {
    /// The span's place among the members of its run.
    pub place: usize,
    start: Option<i64>,
    id: Option<Value<'static>>,
    name: Option<String>,
    /// The hashes of its arguments and of its result.
    hashes: [Option<[u8; 32]>; 2],
}

impl ToolCall {
    pub fn new(
        place: usize,
        start: Option<i64>,
        name: Option<&str>,
        payloads: Payloads<Option<&Value<'_>>>,
    ) -> Self {
        let id = payloads[Field::Meta].and_then(|meta| Part::from(meta).get("call_id").value());
        let hashes = [Field::Input, Field::Output].map(|field| {
            main_of(field, payloads[field], payloads[Field::Meta]).as_ref().map(digest_of_opened)
        });
        Self { place, start, id: id.map(Value::into_owned), name: name.map(Into::into), hashes }
    }
}

/// Returns the places of the latest `calls` before `start` whose results are new in a model call's input. A call is found by its
/// id. Most tracers leave that out of a tool's span, so otherwise it is found by the name and arguments that go with the id.
pub(super) fn answered_in(input: &Value<'_>, start: Option<i64>, calls: &[ToolCall]) -> Vec<usize> {
    let mut places = Vec::new();
    for result in results_read(input) {
        let function = Part::from(&result.function);
        let arguments = function.get("arguments").value().as_ref().map(digest_of_opened);
        let content = result.content.as_ref().map(digest_of_opened);
        let is_its = |call: &&ToolCall| match (&call.id, function.get("name").text()) {
            (Some(id), _) => Some(id) == result.call_id.as_ref(),
            (None, Some(name)) => {
                call.name.as_deref() == Some(name)
                    && call.hashes[0].is_none_or(|hash| Some(hash) == arguments)
            }
            (None, None) => content.is_some() && call.hashes[1] == content,
        };
        let earlier = calls.iter().rev().filter(|call| call.start <= start && !places.contains(&call.place));
        let found = earlier.take(MAX_COMPARED).find(is_its).map(|call| call.place);
        places.extend(found);
    }
    places
}
