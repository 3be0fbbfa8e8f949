//! Putting a stream's events together into the response that the same request gives without streaming.

use super::tree::Tree;
use crate::node::Value;

/// The fields that a Chat Completions delta repeats whole. Its other strings are pieces.
const WHOLE_FIELDS: [&str; 4] = ["role", "type", "id", "finish_reason"];

/// Returns the response that a stream's events make up, as far as they go. The events may be those of OpenAI's Chat
/// Completions or Responses, or of Anthropic's Messages. Returns `None` for any other stream.
pub fn assemble_stream<'a>(events: impl IntoIterator<Item = Value<'a>>) -> Option<Value<'static>> {
    let mut response = Tree::Null;
    for event in events {
        let event = Tree::of(&event);
        let name = event.get("type").text().to_owned();
        if is_chunk(&event) {
            add_chunk(&mut response, event);
        } else if let Some(name) = name.strip_prefix("response.") {
            add_responses_event(&mut response, name, event);
        } else if name == "message_start" || response.get("type").text() == "message" {
            add_messages_event(&mut response, &name, event);
        }
    }
    if *response.get("choices") != Tree::Null {
        finish_completion(&mut response);
    }
    if response == Tree::Null { None } else { response.to_value().ok() }
}

fn is_chunk(event: &Tree) -> bool {
    let has_delta = event.get("choices").items().iter().any(|choice| *choice.get("delta") != Tree::Null);
    has_delta || event.get("object").text() == "chat.completion.chunk"
}

fn add_chunk(completion: &mut Tree, mut chunk: Tree) {
    chunk.remove("obfuscation");
    let choices = chunk.remove("choices");
    completion.update(chunk);
    accumulate(completion.entry("choices"), choices);
}

/// Adds a delta to what came before: strings are appended, and so are lists, except that items with an `index` are
/// added to the item with the same index.
fn accumulate(sum: &mut Tree, delta: Tree) {
    match delta {
        Tree::Null => {}
        Tree::Text(more) => sum.push_str(&more),
        Tree::Other(_) => *sum = delta,
        Tree::Map(entries) => {
            for (key, inner) in entries {
                match WHOLE_FIELDS.contains(&&*key) && !inner.text().is_empty() {
                    true => *sum.entry(&key) = inner,
                    false => accumulate(sum.entry(&key), inner),
                }
            }
        }
        Tree::List(more) => {
            let items = sum.items_mut();
            for item in more {
                let index = item.get("index").position();
                match index.and_then(|index| {
                    items.iter_mut().rfind(|old| old.get("index").position() == Some(index))
                }) {
                    Some(old) => accumulate(old, item),
                    None => items.push(item),
                }
            }
        }
    }
}

fn finish_completion(completion: &mut Tree) {
    *completion.entry("object") = Tree::Text("chat.completion".into());
    let choices = completion.entry("choices").items_mut();
    choices.sort_by_key(|choice| choice.get("index").position());
    for choice in choices {
        let mut message = choice.remove("delta");
        if let Tree::List(mut calls) = message.remove("tool_calls") {
            calls.sort_by_key(|call| call.get("index").position());
            for call in &mut calls {
                call.remove("index");
            }
            *message.entry("tool_calls") = Tree::List(calls);
        }
        if *message.get("role") == Tree::Null {
            message.entry("role").push_str("assistant");
        }
        *choice.entry("message") = message;
    }
}

/// Adds an event of the Responses API, whose type is `response.` and then `name`.
fn add_responses_event(response: &mut Tree, name: &str, mut event: Tree) {
    if let mut whole @ Tree::Map(_) = event.remove("response") {
        // Some servers leave the items out of the last event.
        if whole.get("output").items().is_empty() {
            *whole.entry("output") = Tree::List(std::mem::take(response.entry("output").items_mut()));
        }
        *response = whole;
        return;
    }
    if *event.get("output_index") == Tree::Null {
        return;
    }
    let item = response.entry("output").item(event.get("output_index"));
    let delta = event.remove("delta");
    let [content, summary] = ["content_index", "summary_index"].map(|position| event.remove(position));
    match name {
        "output_item.added" | "output_item.done" => *item = event.remove("item"),
        "content_part.added" | "content_part.done" => {
            *item.entry("content").item(&content) = event.remove("part")
        }
        "reasoning_summary_part.added" => *item.entry("summary").item(&summary) = event.remove("part"),
        "reasoning_summary_text.delta" => {
            item.entry("summary").item(&summary).entry("text").push_str(delta.text())
        }
        "output_text.delta" | "reasoning_text.delta" => {
            item.entry("content").item(&content).entry("text").push_str(delta.text());
        }
        "refusal.delta" => item.entry("content").item(&content).entry("refusal").push_str(delta.text()),
        "function_call_arguments.delta" | "mcp_call_arguments.delta" => {
            item.entry("arguments").push_str(delta.text())
        }
        "custom_tool_call_input.delta" => item.entry("input").push_str(delta.text()),
        "code_interpreter_call_code.delta" => item.entry("code").push_str(delta.text()),
        _ => {}
    }
}

/// Adds an event of Anthropic's Messages API, whose type is `name`.
fn add_messages_event(message: &mut Tree, name: &str, mut event: Tree) {
    let index = event.remove("index");
    match name {
        "message_start" => *message = event.remove("message"),
        "content_block_start" => *message.entry("content").item(&index) = event.remove("content_block"),
        "content_block_delta" => {
            add_block_delta(message.entry("content").item(&index), event.remove("delta"))
        }
        "content_block_stop" => {
            // A tool's input that the limit on tokens cut short stays in `partial_json`.
            let block = message.entry("content").item(&index);
            match Value::from_json(block.get("partial_json").text()) {
                Ok(input) => *block.entry("input") = Tree::of(&input),
                Err(_) if block.get("partial_json").text().is_empty() => {}
                Err(_) => return,
            }
            block.remove("partial_json");
        }
        "message_delta" => {
            message.update(event.remove("delta"));
            // The counts are totals so far.
            message.entry("usage").update(event.remove("usage"));
        }
        _ => {}
    }
}

fn add_block_delta(block: &mut Tree, mut delta: Tree) {
    match delta.remove("type").text() {
        "citations_delta" => block.entry("citations").items_mut().push(delta.remove("citation")),
        "signature_delta" => block.update(delta),
        _ => accumulate(block, delta),
    }
}
