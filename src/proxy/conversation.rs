//! Reading the conversation in a request to a model, and the answer in its response, as the steps that `import` makes of them.

use blake3::{Hash, Hasher};

use crate::{
    history::{digest, imported::main_of},
    import::{
        part::{Part, list, map},
        pieces::{Piece, PieceRole, pieces_of},
    },
    node::{Field, Value},
};

/// Returns the list of a request's messages. A system prompt or a plain text that is given apart from them becomes a message.
pub(super) fn messages_asked(request: Part<'_>) -> Value<'static> {
    let said_by = |role: &str, content: Part<'_>| {
        content.is_given().then(|| map([("role", Part::from(&Value::from(role))), ("content", content)]))
    };
    let given = request.any(&["messages", "input"]);
    let system = said_by("system", request.any(&["system", "instructions"]));
    let prompt = said_by("user", given).filter(|_| !given.is_list());
    list([Part::from(&system), Part::from(&prompt)].into_iter().chain(given.items()))
}

/// Returns the steps of a list of messages, without any entry that is not understood.
pub(super) fn pieces_in<'a>(messages: impl Iterator<Item = Part<'a>>) -> Vec<Piece<'a>> {
    messages.filter_map(pieces_of).flatten().collect()
}

/// Returns the steps of the answer in a response of Chat Completions, Responses or Messages.
pub(super) fn pieces_answered(response: Part<'_>) -> Vec<Piece<'_>> {
    let choices = response.get("choices").items().map(|choice| choice.get("message"));
    let whole = Some(response).filter(|response| response.get("role").is_given());
    pieces_in(choices.chain(response.get("output").items()).chain(whole))
}

/// Returns whether a model wrote the piece.
pub(super) fn is_models(piece: &Piece<'_>) -> bool {
    ["llm_call", "tool_call", "reasoning"].contains(&&*piece.step.header.kind)
}

/// Returns whether the piece is a tool call that the program is to carry out.
pub(super) fn is_call(piece: &Piece<'_>) -> bool {
    piece.role == PieceRole::Call || piece.step.header.kind == "tool_call" && piece.call_id.is_given()
}

/// Returns what a result names its call by: the call's id, or else its tool.
pub(super) fn handle_of(piece: &Piece<'_>) -> String {
    piece.call_id.or(piece.tool).value().map(|handle| handle.to_string()).unwrap_or_default()
}

/// Returns a hash of what a piece says, or `None` if it says nothing. That stays the same when a program sends the piece again
/// in another form, as a list of blocks for a text, or with other marks for caching.
pub(super) fn gist_of(piece: &Piece<'_>) -> Option<Hash> {
    let mut hasher = Hasher::new();
    let payloads = &piece.step.payloads;
    let content = main_of(Field::Output, payloads[Field::Output].as_ref(), payloads[Field::Meta].as_ref());
    let content = Part::from(&content);
    let blocks = if content.is_list() { content.items().collect() } else { vec![content] };
    for block in blocks.into_iter().filter(|block| block.is_given()) {
        match block.get("text").or(block).text() {
            Some(text) => _ = hasher.update(text.trim().as_bytes()),
            // Programs often leave reasoning out when they send an answer back.
            None if is_models(piece) => {}
            None => {
                _ = hasher.update(&block.without(&["cache_control"]).as_ref().map(digest).unwrap_or_default())
            }
        }
    }
    hasher.update(handle_of(piece).as_bytes());
    let has_said = hasher.count() > 0;
    has_said.then(|| hasher.update(piece.step.header.kind.as_bytes()).finalize())
}
