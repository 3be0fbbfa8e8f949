//! Assembling the streams of model APIs, and reading their usage.

use serde_json::{Value as Json, json};
use stepseal::{
    Value,
    history::{ModelUsage, assemble_stream, pack_events, unpack_events},
};

fn values(events: &[Json]) -> impl Iterator<Item = Value<'static>> {
    events.iter().map(|event| Value::encode(event).unwrap())
}

/// Returns the assembled response, after checking that the events come back from their stored form.
fn assembled(events: &[Json]) -> Json {
    let unpacked = unpack_events(&pack_events(values(events)).unwrap()).unwrap();
    assert_eq!(unpacked.decode::<Vec<Json>>().unwrap(), events);
    assemble_stream(values(events)).unwrap().decode().unwrap()
}

#[test]
fn interleaved_choices_and_tool_calls_are_kept_apart() {
    let chunk = |index: u64, delta| json!({"object": "chat.completion.chunk", "choices": [{"index": index, "delta": delta}]});
    let call = |index: u64, arguments| {
        chunk(
            0,
            json!({"tool_calls": [{"index": index, "type": "function", "function": {"arguments": arguments}}]}),
        )
    };
    let events = [
        json!({"object": "", "choices": [], "prompt_filter_results": []}),
        chunk(1, json!({"role": "assistant", "content": "Sk", "reasoning_content": "Hm"})),
        call(0, "{\"a\":"),
        call(1, "{}"),
        chunk(1, json!({"role": "assistant", "content": "ål", "reasoning_content": null})),
        call(0, "1}"),
    ];
    let called = |arguments| json!({"type": "function", "function": {"arguments": arguments}});
    let expected = json!([
        {"index": 0, "message": {"role": "assistant", "tool_calls": [called("{\"a\":1}"), called("{}")]}},
        {"index": 1, "message": {"role": "assistant", "content": "Skål", "reasoning_content": "Hm"}},
    ]);
    assert_eq!(assembled(&events)["choices"], expected);
}

#[test]
fn a_response_that_is_cut_short_has_what_arrived() {
    let delta = |text| json!({"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": text});
    let events = [
        json!({"type": "response.created", "response": {"object": "response", "status": "in_progress", "output": []}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "content": []}}),
        delta("Sun"),
        delta("ny"),
    ];
    let output = json!([{"type": "message", "content": [{"text": "Sunny"}]}]);
    assert_eq!(assembled(&events), json!({"object": "response", "status": "in_progress", "output": output}));
}

#[test]
fn a_message_has_its_thinking_citations_and_tool_inputs() {
    let start =
        |index: u64, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: u64, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let input = |index, text| delta(index, json!({"type": "input_json_delta", "partial_json": text}));
    let stop = |index: u64| json!({"type": "content_block_stop", "index": index});
    let usage = json!({"input_tokens": 6, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 4, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"type": "message", "model": "m", "content": [], "usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": ""})),
        delta(0, json!({"type": "thinking_delta", "thinking": "Hm"})),
        delta(0, json!({"type": "signature_delta", "signature": "abc"})),
        start(1, json!({"type": "text", "text": ""})),
        delta(1, json!({"type": "citations_delta", "citation": {"cited_text": "sun"}})),
        start(2, json!({"type": "tool_use", "input": {}})),
        input(2, "{\"a\""),
        input(2, ": 1}"),
        stop(2),
        start(u64::MAX, json!({"type": "tool_use", "input": {}})),
        input(3, "{\"cut"),
        stop(3),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 9, "input_tokens": null}}),
    ];
    let message = assembled(&events);
    let content = json!([
        {"type": "thinking", "thinking": "Hm", "signature": "abc"},
        {"type": "text", "text": "", "citations": [{"cited_text": "sun"}]},
        {"type": "tool_use", "input": {"a": 1}},
        {"type": "tool_use", "input": {}, "partial_json": "{\"cut"},
    ]);
    assert_eq!((&message["content"], &message["stop_reason"]), (&content, &json!("max_tokens")));

    let usage = ModelUsage::of(&Value::null(), &Value::encode(&events).unwrap());
    let expected = json!({"model": "m", "input_tokens": 40, "output_tokens": 9, "cached_tokens": 30});
    assert_eq!(serde_json::to_value(usage).unwrap(), expected);
}

#[test]
fn other_items_are_no_stream() {
    assert_eq!(
        assemble_stream(values(&[json!("Hel"), json!({"type": "progress"}), json!({"choices": ["a", "b"]})])),
        None
    );
}
