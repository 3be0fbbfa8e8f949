//! Taking one message of a chat apart into steps: what was said, each tool call, and each result.
//!
//! A step's content goes into `input` or `output`, and its bookkeeping into `meta`. So nothing is dropped, and call ids, which
//! differ on every run, stay out of what two runs are compared by.

use super::{
    content::Entry,
    part::{Part, list, with_tokens},
    responses,
    sink::RECORD,
};
use crate::{
    history::ModelUsage,
    node::{Field, Status, Step, Value},
};

/// The fields in which a message may give its time.
const TIMES: [&str; 7] = ["timestamp", "created_at", "createdAt", "create_time", "created", "time", "ts"];
/// The fields in which a result may name its call.
pub(super) const ANSWERED: [&str; 5] = ["tool_use_id", "tool_call_id", "toolUseID", "toolCallId", "id"];

/// One step of a message, still without its run, key and parents.
pub(crate) struct Piece<'a> {
    pub step: Step<'a>,
    /// The position of the step's block in the message, or `None` if the step is the message itself.
    pub block: Option<usize>,
    pub role: PieceRole,
    /// The id of the tool call that the step makes or answers.
    pub call_id: Part<'a>,
    /// The name of that call's tool.
    pub tool: Part<'a>,
}

/// How a piece relates to those around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PieceRole {
    /// It follows all that came before.
    Said,
    /// It is a tool call that the last [`Self::Said`] piece made.
    Call,
    Result,
    /// It is an item of the Responses API that is not a message.
    Item,
}

/// Returns the steps of a message of OpenAI, Anthropic or Gemini, or of an item of the Responses API. Returns `None` for anything
/// else.
pub(crate) fn pieces_of(message: Part<'_>) -> Option<Vec<Piece<'_>>> {
    // Some APIs write roles in capitals.
    let role = message.get("role").text().map(|role| role.trim().to_lowercase());
    let has_blocks = || message.any(&["content", "parts"]).items().any(is_result);
    let mut pieces = match role.as_deref() {
        Some("tool" | "function") if !has_blocks() => vec![result(message, None)],
        Some("model") => said_by("assistant", message),
        Some(role) => said_by(role, message),
        None => vec![item(message, message.get("type").text().filter(|&name| name != "message")?)],
    };
    let time = message.first_of(&TIMES, |part| part.time().is_some()).and_then(|(_, part)| part.time());
    for piece in &mut pieces {
        piece.step.header.time = time;
    }
    Some(pieces)
}

pub(super) fn is_call(block: Part<'_>) -> bool {
    block.get("type").is("tool_use") || block.any(&["functionCall", "function_call"]).is_map()
}

pub(super) fn is_result(block: Part<'_>) -> bool {
    block.get("type").is("tool_result") || block.any(&["functionResponse", "function_response"]).is_map()
}

/// Returns the entry of a tool call. OpenAI and Gemini nest the name and arguments under the call's type.
pub(super) fn call_entry(call: Part<'_>) -> Entry<'_> {
    Entry::new(
        call,
        &["function", "custom", "functionCall", "function_call"],
        &["arguments", "input", "args"],
    )
}

pub(super) fn result_entry(result: Part<'_>) -> Entry<'_> {
    Entry::new(
        result,
        &["functionResponse", "function_response", "run"],
        &["content", "response", "result", "output"],
    )
}

pub(super) fn has_failed(result: &Entry<'_>) -> bool {
    let is_geminis_error = result.main_name() == "response" && result.main().get("error").is_given();
    result.any(&["is_error"]).is_true() || result.any(&["status"]).is("error") || is_geminis_error
}

/// Returns Gemini's parts as a step's output: the text of the one part if that is all, and otherwise their list.
pub(super) fn said_in<'a>(parts: &[Part<'a>]) -> Option<Value<'a>> {
    match parts {
        [only] if only.without(&["text"]).is_none() && only.get("text").is_there() => {
            only.get("text").value()
        }
        _ => Some(list(parts.iter().copied())),
    }
}

fn said_by<'a>(role: &str, message: Part<'a>) -> Vec<Piece<'a>> {
    let entry = Entry::new(message, &["message"], &["content", "parts", "text"]);
    let content = entry.main();
    let blocks: Vec<_> = content.items().collect();
    let those = |test: fn(Part<'_>) -> bool| {
        blocks.iter().copied().enumerate().filter(move |&(_, block)| test(block))
    };
    let (calls, taken) = listed_calls(message);

    let mut pieces: Vec<_> = those(is_result).map(|(n, block)| result(block, Some(n))).collect();
    // Anthropic and Gemini wrap results in a user's message, which then says nothing of its own.
    let only_results = !blocks.is_empty() && pieces.len() == blocks.len();
    if only_results && role != "assistant" && message.without(&["role", "content", "parts"]).is_none() {
        return pieces;
    }

    let by_speaker = |step: Step<'a>| match Part::from(&Value::from(role)).name() {
        Some(_) => step.agent(role.to_owned()),
        None => step,
    };
    let said: Vec<_> = those(|block| !is_call(block) && !is_result(block)).map(|(_, block)| block).collect();
    let said = match entry.main_name() {
        _ if !content.is_list() => content.value(),
        "parts" => said_in(&said),
        _ => Some(list(said)),
    };
    let mut step = entry.step(if role == "assistant" { "llm_call" } else { "message" }, said, &taken);
    if let Some(usage) = entry.any(&["usage", "usageMetadata"]).value() {
        step.payloads[Field::Meta] =
            with_tokens(&ModelUsage::of_counts(&usage), Part::from(&step.payloads[Field::Meta]));
    }
    let (call_id, tool) = Default::default();
    pieces.push(Piece { step: by_speaker(step), block: None, role: PieceRole::Said, call_id, tool });
    for (n, call) in those(is_call).chain((blocks.len()..).zip(calls)) {
        let call = call_entry(call);
        let tool = call.any(&["name"]);
        let step = by_speaker(call.step("tool_call", call.main().value(), &[]).labelled(None, tool.name()));
        pieces.push(Piece { step, block: Some(n), role: PieceRole::Call, call_id: call.any(&["id"]), tool });
    }
    pieces
}

fn item<'a>(item: Part<'a>, item_type: &str) -> Piece<'a> {
    let (kind, entry) = responses::kind_and_entry(item_type, item);
    let tool = item.any(&["name", "type"]);
    let own_result = responses::own_result(kind, item);
    let mut step = entry
        .step(kind, entry.main().value(), own_result.as_slice())
        .labelled((kind != RECORD).then_some("assistant"), tool.name().filter(|_| kind != "reasoning"))
        .status(Status::failed_if(item.get("status").is("failed") || item.get("error").is_given()));
    if let Some(name) = own_result {
        step = step.with(Field::Output, item.get(name).value());
    }
    Piece { step, block: None, role: PieceRole::Item, call_id: item.get("call_id"), tool }
}

fn result(result: Part<'_>, block: Option<usize>) -> Piece<'_> {
    let entry = result_entry(result);
    // A message's own id is not that of a call.
    let ids = if block.is_some() { &ANSWERED[..] } else { &ANSWERED[..4] };
    Piece {
        step: entry
            .step("observation", entry.main().value(), &[])
            .status(Status::failed_if(has_failed(&entry))),
        block,
        role: PieceRole::Result,
        call_id: entry.any(ids),
        tool: entry.any(&["name", "tool_name"]),
    }
}

/// Returns the tool calls that an OpenAI message lists beside its content, and the fields that they came from.
fn listed_calls(message: Part<'_>) -> (Vec<Part<'_>>, Vec<&'static str>) {
    let mut calls = Vec::new();
    let mut fields = Vec::new();
    let listed = message.get("tool_calls");
    if listed.items().next().is_some() && listed.items().all(Part::is_map) {
        calls.extend(listed.items());
        fields.push("tool_calls");
    }
    let single = message.get("function_call");
    if single.is_map() {
        calls.push(single);
        fields.push("function_call");
    }
    (calls, fields)
}
