//! What importers let into the permanent header.

use serde_json::json;
use stepseal::node::is_identifier;

use crate::support::{
    Fixture,
    erasing::{containing, erase, files_with},
    lines,
};

const PROSE: &str = "Write to Test Person about invoice 7781";

#[test]
fn only_text_that_looks_like_an_identifier_passes() {
    for name in [
        "get_weather",
        "chat gpt-4o",
        "GET /users/{id}",
        "mcp__fs__read",
        "claude-3@20240620",
        "@cf/meta/llama",
        "<synthetic>",
    ] {
        assert!(is_identifier(name), "{name}");
    }
    for text in [
        "",
        "Call Kari",
        "chat with Kari",
        "kari@example.no",
        "給卡莉寫信",
        "+4712345678",
        "GET /?q=kari",
        &"x".repeat(129),
    ] {
        assert!(!is_identifier(text), "{text}");
    }
}

#[test]
fn prose_in_any_name_or_id_stays_in_a_payload_where_erasing_reaches_it() {
    let attribute = json!([{"key": "service.name", "value": {"stringValue": PROSE}}]);
    let span = json!({"traceId": PROSE, "spanId": PROSE, "parentSpanId": format!("{PROSE}!"), "name": PROSE});
    let call = json!({"id": "1", "type": "function", "function": {"name": PROSE, "arguments": "{}"}});
    let message = json!({"role": "assistant", "model": PROSE, "content": [{"type": "tool_use", "id": "t", "name": PROSE, "input": {}}]});
    let files = [
        json!({"resourceSpans": [{"resource": {"attributes": attribute}, "scopeSpans": [{"spans": [span]}]}]}).to_string(),
        json!([{"role": PROSE, "content": "hi"}, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]).to_string(),
        lines(&[
            json!({"type": "assistant", "uuid": PROSE, "parentUuid": null, "sessionId": "s", "agentId": PROSE, "message": message}),
            json!({"type": PROSE, "sessionId": "s"}),
        ]),
        lines(&[
            json!({"type": "turn_context", "payload": {"model": PROSE}}),
            json!({"type": "response_item", "payload": {"type": "function_call", "name": PROSE, "call_id": "c", "arguments": "{}"}}),
        ]),
    ];
    for file in files {
        let fixture = Fixture::new();
        let added = fixture.import("file", file.clone()).unwrap().added;
        assert!(
            fixture.nodes().iter().all(|node| !format!("{:?}", node.header).contains("Person")),
            "{file}"
        );
        assert_eq!(fixture.import("file", file.clone()).unwrap().duplicates, added);
        assert!(erase(&fixture.log, &containing("test person")).unwrap().nodes > 0);
        assert_eq!(fixture.import("file", file).unwrap().added, 0);
        assert!(files_with(fixture.root.path(), "Person").is_empty());
    }
}

#[test]
fn a_file_that_was_imported_with_prose_in_its_headers_is_still_recognised() {
    let span =
        json!({"traceId": "ab", "spanId": "1", "name": PROSE, "startTimeUnixNano": "1772359201000000000"});
    let trace = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]});
    for file in [trace, json!([{"role": PROSE, "content": "hi"}])].map(|file| file.to_string()) {
        let new = Fixture::new();
        new.import("file", file.clone()).unwrap();
        // This is the node as format 1 stored it.
        let mut node: serde_json::Value = serde_json::from_str(&new.nodes()[0].to_json()).unwrap();
        for field in ["name", "agent"] {
            if let Some(text) =
                node["meta"].as_object_mut().unwrap().shift_remove(&format!("stepseal.{field}"))
            {
                node[field] = text;
            }
        }
        node.as_object_mut().unwrap().retain(|field, _| !["id", "index"].contains(&&**field));
        let old = Fixture::new();
        old.append(node.to_string()).unwrap();
        assert_eq!((old.import("file", file).unwrap().duplicates, old.nodes().len()), (1, 1));
    }
}
