//! Taking one message of a chat apart into steps: what was said, each tool call, and each result.
//!
//! What a step said goes into `input` or `output`, and all the rest of its object into `meta`. So nothing
//! is dropped, and call ids, which differ on every run, stay out of what two runs are compared by.

use super::{
    part::{Part, list},
    responses,
    sink::RECORD,
};
use crate::node::{Field, Status, Step, Value};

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

/// Returns the steps of a message of OpenAI or Anthropic, or of an item of the Responses API. Returns `None` for anything else.
pub(crate) fn pieces_of(message: Part<'_>) -> Option<Vec<Piece<'_>>> {
    // Some APIs write roles in capitals.
    match message.get("role").text().map(|role| role.trim().to_lowercase()) {
        Some(role) if role == "tool" || role == "function" => {
            Some(vec![result(message, "tool_call_id", None)])
        }
        Some(role) => Some(said_by(&role, message)),
        None => Some(vec![item(message, message.get("type").text().filter(|&name| name != "message")?)]),
    }
}

fn said_by<'a>(role: &str, message: Part<'a>) -> Vec<Piece<'a>> {
    let content = message.get("content");
    let blocks: Vec<_> = content.items().collect();
    let of_type =
        |wanted| blocks.iter().copied().enumerate().filter(move |(_, block)| block.get("type").is(wanted));
    let is_said = |block: &Part<'_>| !matches!(block.get("type").text(), Some("tool_use" | "tool_result"));
    let (calls, mut taken) = listed_calls(message);
    taken.push("content");

    let mut pieces: Vec<_> =
        of_type("tool_result").map(|(n, block)| result(block, "tool_use_id", Some(n))).collect();
    // Anthropic wraps results in a user's message, which then says nothing of its own.
    let only_results = !blocks.is_empty() && pieces.len() == blocks.len();
    if only_results && role == "user" && message.without(&["role", "content"]).is_none() {
        return pieces;
    }

    let by_speaker = |step: Step<'a>| match Part::from(&Value::from(role)).name() {
        Some(_) => step.agent(role.to_owned()),
        None => step,
    };
    let said = if content.is_list() { Some(list(content.items().filter(is_said))) } else { content.value() };
    let step = Step::new(if role == "assistant" { "llm_call" } else { "message" })
        .with(Field::Output, said)
        .with(Field::Meta, message.without(&taken));
    let (call_id, tool) = Default::default();
    pieces.push(Piece { step: by_speaker(step), block: None, role: PieceRole::Said, call_id, tool });
    for (n, call) in of_type("tool_use").chain((blocks.len()..).zip(calls)) {
        let (step, tool) = call_step(call);
        pieces.push(Piece {
            step: by_speaker(step),
            block: Some(n),
            role: PieceRole::Call,
            call_id: call.get("id"),
            tool,
        });
    }
    pieces
}

fn item<'a>(item: Part<'a>, item_type: &str) -> Piece<'a> {
    let (kind, field) = responses::kind_and_field(item_type, item);
    let tool = item.any(&["name", "type"]);
    let step = Step::new(kind)
        .labelled((kind != RECORD).then_some("assistant"), tool.name().filter(|_| kind != "reasoning"))
        .status(Status::failed_if(item.get("status").is("failed") || item.get("error").is_given()))
        .with(if kind == "tool_call" { Field::Input } else { Field::Output }, item.get(field).value())
        .with(Field::Meta, item.without(&[field]));
    Piece { step, block: None, role: PieceRole::Item, call_id: item.get("call_id"), tool }
}

fn result<'a>(result: Part<'a>, id_field: &str, block: Option<usize>) -> Piece<'a> {
    let step = Step::new("observation")
        .status(Status::failed_if(result.get("is_error").is_true()))
        .with(Field::Output, result.get("content").value())
        .with(Field::Meta, result.without(&["content"]));
    Piece {
        step,
        block,
        role: PieceRole::Result,
        call_id: result.get(id_field),
        tool: result.any(&["name", "tool_name"]),
    }
}

/// Returns the step for a tool call, and the tool's name.
fn call_step(call: Part<'_>) -> (Step<'_>, Part<'_>) {
    // OpenAI nests the name and arguments under the call's type.
    let nested = ["function", "custom"].into_iter().find(|name| call.get(name).is_map());
    let holder = nested.map_or(call, |name| call.get(name));
    let input_field = if holder.get("arguments").is_there() { "arguments" } else { "input" };
    let rest = holder.without(&[input_field]);
    let step = Step::new("tool_call")
        .labelled(None, holder.get("name").name())
        .with(Field::Input, holder.get(input_field).value())
        .with(Field::Meta, nested.map(|name| call.with(name, Part::from(&rest))).or(rest));
    (step, holder.get("name"))
}

/// Returns the tool calls that an OpenAI message lists beside its content, and the fields that they came from.
fn listed_calls(message: Part<'_>) -> (Vec<Part<'_>>, Vec<&'static str>) {
    let mut calls = Vec::new();
    let mut fields = Vec::new();
    let listed = message.get("tool_calls").items().collect();
    let single = vec![message.get("function_call")];
    for (name, found) in [("tool_calls", listed), ("function_call", single)] {
        if !found.is_empty() && found.iter().all(|call| call.is_map()) {
            calls.extend(found);
            fields.push(name);
        }
    }
    (calls, fields)
}
