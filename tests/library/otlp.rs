use serde_json::{Value as Json, json};
use stepseal::{history, import::Format, node::Status};

use crate::{
    chat::outline,
    support::{Fixture, lines},
    transcripts::{gaps, import, with},
};

const TRACE: &str = "0102030405060708090a0b0c0d0e0f10";

fn key(id: u64) -> String {
    format!("{TRACE}/{id:016x}")
}

fn span(id: u64, parent: u64, start: u64, end: u64) -> Json {
    json!({"traceId": TRACE, "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"), "name": "work",
           "startTimeUnixNano": start.to_string(), "endTimeUnixNano": end.to_string()})
}

fn attributes(texts: &[(&str, &str)]) -> Json {
    let pairs: Vec<_> =
        texts.iter().map(|(key, text)| json!({"key": key, "value": {"stringValue": text}})).collect();
    json!({"attributes": pairs})
}

fn export(spans: &[Json]) -> Json {
    json!({"resourceSpans": [{"resource": attributes(&[("service.name", "shop")]), "scopeSpans": [{"spans": spans}]}]})
}

#[test]
fn a_span_follows_its_children_and_the_siblings_that_ended_before_it() {
    // 3 and 4 overlap, 6 and 7 take no time, and 8 is inside 4.
    let spans = [
        (1, 0, 1, 99),
        (2, 1, 2, 10),
        (3, 1, 10, 30),
        (4, 1, 11, 20),
        (5, 1, 31, 40),
        (6, 1, 50, 50),
        (7, 1, 50, 50),
        (8, 4, 12, 13),
    ]
    .map(|(id, parent, start, end)| span(id, parent, start, end));
    let expected: [&[u64]; 8] = [&[2, 3, 4, 5, 6, 7], &[], &[2], &[2, 8], &[3, 4], &[5], &[6], &[]];
    let as_they_ended: Vec<_> = [1, 7, 3, 2, 4, 5, 6, 0].map(|n| export(&spans[n..=n]).to_string()).into();
    for files in [vec![export(&spans).to_string()], vec![as_they_ended.join("\n")], as_they_ended] {
        let fixture = Fixture::new();
        files.into_iter().for_each(|file| assert_eq!(import(&fixture, "t", file).format, Some(Format::Otlp)));
        for (id, causes) in (1..).zip(expected) {
            assert_eq!(
                fixture.causes(&key(id)),
                causes.iter().map(|&id| key(id)).collect::<Vec<_>>(),
                "{id}"
            );
        }
        assert_eq!(fixture.node(&key(8)).header.within.unwrap(), key(4));
        assert_eq!(fixture.node(TRACE).header.key.unwrap(), key(1));
    }
}

#[test]
fn every_exporters_spelling_of_a_span_is_the_same_step() {
    let fixture = Fixture::new();
    let number = |value: Json| json!([{"key": "n", "value": value}]);
    import(
        &fixture,
        "a",
        export(&[with(span(1, 0, 5, 6), json!({"kind": 2, "attributes": number(json!({"intValue": "3"}))}))])
            .to_string(),
    );
    let resource = attributes(&[("service.name", "shop")]);
    let tempo = json!({"traceId": "AQIDBAUGBwgJCgsMDQ4PEA==", "spanId": "AAAAAAAAAAE=", "parentSpanId": "", "name": "work", "kind": "SPAN_KIND_SERVER",
        "startTimeUnixNano": 5, "endTimeUnixNano": 6, "droppedLinksCount": 0, "attributes": number(json!({"intValue": 3})), "status": {"code": 0}});
    let snake = json!({"trace_id": TRACE[1..].to_uppercase(), "span_id": "1", "name": "work", "kind": 2, "events": [],
        "start_time_unix_nano": "5", "end_time_unix_nano": 6.0, "attributes": number(json!({"int_value": 3}))});
    let batches =
        json!({"batches": [{"resource": resource, "instrumentationLibrarySpans": [{"spans": [tempo]}]}]});
    let protobuf = json!({"resource_spans": [{"resource": resource, "scope_spans": [{"spans": [snake]}]}]});
    for file in [batches.clone(), json!({"trace": batches}), json!([protobuf])] {
        let done = import(&fixture, "b", format!("{file:#}")).summary;
        assert_eq!((done.added, done.duplicates), (0, 1), "{}", outline(&fixture));
    }
}

#[test]
fn conventions_land_in_their_fields() {
    let event = |name, texts| with(attributes(texts), json!({"name": name}));
    let spans = [
        attributes(&[
            ("gen_ai.operation.name", "chat"),
            ("gen_ai.request.model", "m"),
            ("gen_ai.usage.input_tokens", "7"),
            ("gen_ai.input.messages", r#"[{"role":"user","parts":[{"type":"text","content":"Go"}]}]"#),
            (
                "gen_ai.output.messages",
                r#"[{"role":"assistant","parts":[{"type":"tool_call","id":"1","name":"find","arguments":{"q":1}}]}]"#,
            ),
        ]),
        with(
            attributes(&[
                ("gen_ai.tool.name", "find"),
                ("gen_ai.agent.name", "scout"),
                ("gen_ai.tool.call.arguments", "{}"),
                ("gen_ai.tool.call.result", "no"),
            ]),
            json!({"status": {"code": "STATUS_CODE_ERROR"}, "events": [event("exception", &[("exception.message", "timeout")])]}),
        ),
        attributes(&[
            ("openinference.span.kind", "LLM"),
            ("llm.model_name", "m"),
            ("llm.token_count.completion", "3"),
            ("input.value", "raw"),
            ("llm.input_messages.10.message.role", "user"),
            ("llm.input_messages.9.message.role", "system"),
            ("llm.output_messages.0.message.tool_calls.0.tool_call.function.name", "find"),
        ]),
        with(
            attributes(&[
                ("gen_ai.prompt.0", "a"),
                ("gen_ai.prompt.0.role", "b"),
                ("twice", "1"),
                ("twice", "2"),
            ]),
            json!({"events": [event("gen_ai.user.message", &[("content", "Hi")]), event("gen_ai.choice", &[("message", "Yes")])]}),
        ),
    ];
    let spans: Vec<_> =
        (1..).zip(spans).map(|(id, more)| with(span(id, 0, 2 * id, 2 * id + 1), more)).collect();
    let fixture = Fixture::new();
    import(&fixture, "t", export(&spans).to_string());
    assert_eq!(fixture.node(&key(2)).header.status, Status::Error);
    insta::assert_snapshot!(outline(&fixture).replace(TRACE, "T").replace("000000000000000", ""));

    let first_two = Fixture::new();
    import(&first_two, "t", export(&spans[..2]).to_string());
    let call =
        json!({"id": "1", "type": "function", "function": {"name": "find", "arguments": r#"{"q":1}"#}});
    assert_eq!(
        history::messages(&first_two.log.reader().unwrap(), TRACE).unwrap().decode::<Json>().unwrap(),
        json!([{"role": "user", "content": "Go"}, {"role": "assistant", "content": null, "tool_calls": [call]},
               {"role": "tool", "tool_call_id": "1", "content": "no"}])
    );
}

#[test]
fn odd_spans_are_all_kept() {
    let spans = [
        span(1, 9, 5, 1),
        span(2, 9, 6, 7),
        span(3, 4, 1, 2),
        span(4, 3, 1, 2),
        with(span(2, 9, 6, 7), json!({"name": "twin"})),
        json!({"name": "bare"}),
    ];
    let (fixture, file) = (Fixture::new(), lines(&[export(&spans), json!({"resourceLogs": ["a log"]})]));
    let imported = import(&fixture, "t", file.clone());
    assert_eq!((imported.summary.added, gaps(&imported)), (7, vec![(&*key(1), &*key(9))]));
    assert_eq!(fixture.node(&format!("{}/2", key(2))).header.name.unwrap(), "twin");
    assert!(fixture.export().contains("a log") && import(&fixture, "t", file).summary.added == 0);
}

#[test]
fn parallel_calls_to_one_tool_keep_their_own_results() {
    let call = |id: &str| json!({"type": "tool_call", "id": id, "name": "weather"});
    let answer = json!([{"role": "assistant", "parts": [call("a"), call("b")]}]).to_string();
    let tool = |id| {
        attributes(&[
            ("ai.operationId", "ai.toolCall"),
            ("ai.toolCall.name", "weather"),
            ("ai.toolCall.id", id),
            ("ai.toolCall.result", id),
        ])
    };
    let asked = [
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.system_instructions", r#"[{"type": "text", "content": "Be brief"}]"#),
        ("gen_ai.input.messages", r#"[{"role": "user", "content": "Go"}]"#),
        ("gen_ai.output.messages", &answer),
    ];
    let spans = [
        with(span(1, 0, 1, 2), attributes(&asked)),
        with(span(2, 0, 3, 9), tool("a")),
        with(span(3, 0, 3, 4), tool("b")),
    ];
    let fixture = Fixture::new();
    import(&fixture, "t", json!({"trace": with(export(&spans), json!({"extra": "kept"}))}).to_string());
    let messages =
        history::messages(&fixture.log.reader().unwrap(), TRACE).unwrap().decode::<Vec<Json>>().unwrap();
    assert_eq!((messages.len(), &messages[0]), (5, &json!({"role": "system", "content": "Be brief"})));
    assert!(
        messages[3..].iter().all(|result| result["tool_call_id"] == result["content"])
            && fixture.export().contains("kept")
    );
}

fn event(span: u64, name: &str, body: Json) -> Json {
    let text = |text: &Json| json!({"stringValue": text});
    let pairs = |map: &Json, value: &dyn Fn(&Json) -> Json| {
        let values =
            map.as_object().unwrap().iter().map(|(key, inner)| json!({"key": key, "value": value(inner)}));
        json!({"kvlistValue": {"values": values.collect::<Vec<_>>()}})
    };
    let body = pairs(&body, &|inner| if inner.is_object() { pairs(inner, &text) } else { text(inner) });
    let record = json!({"traceId": TRACE, "spanId": format!("{span:016x}"), "eventName": name, "body": body});
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
}

#[test]
fn events_are_joined_to_their_span_in_any_order_and_a_repeat_adds_nothing() {
    let batches = [
        event(1, "gen_ai.user.message", json!({"content": "How many?"})),
        event(1, "gen_ai.choice", json!({"message": {"content": "Seven."}})),
        export(&[with(span(1, 0, 1, 9), attributes(&[("gen_ai.operation.name", "chat")]))]),
    ];
    for order in [[0, 1, 2], [0, 2, 1], [2, 0, 1], [2, 1, 0]] {
        let ordered = order.map(|place| batches[place].clone());
        for files in [vec![lines(&ordered)], ordered.iter().map(Json::to_string).collect()] {
            let fixture = Fixture::new();
            let added =
                || files.iter().map(|file| fixture.import("otlp", &**file).unwrap().added).sum::<u64>();
            assert_eq!([added(), added()], [3, 0]);
            let chat = history::messages(&fixture.log.reader().unwrap(), TRACE).unwrap().to_string();
            assert_eq!(
                chat,
                r#"[{"role":"user","content":"How many?"},{"role":"assistant","content":"Seven."}]"#
            );
            assert_eq!(fixture.node(&key(1)).output().is_some(), files.len() == 1 || order[2] == 2);
        }
    }
}

#[test]
fn a_model_call_follows_the_tool_calls_whose_results_it_read() {
    let tool = |id, city: &str| {
        let arguments = json!({"city": city}).to_string();
        with(span(id, 1, 10, 20), attributes(&[("tool.name", "weather"), ("input.value", &arguments)]))
    };
    let call = |id, city| json!({"type": "function_call", "call_id": id, "name": "weather", "arguments": json!({"city": city})});
    let result = |id| json!({"type": "function_call_output", "call_id": id, "output": "Sunny"});
    let input =
        json!([call("a", "Oslo"), call("b", "Rome"), call("c", "?"), result("a"), result("b"), result("c")]);
    let by_id = with(span(6, 1, 10, 20), attributes(&[("tool.name", "other"), ("tool_call.id", "c")]));
    let tools = export(&[tool(3, "Oslo"), tool(4, "Rome"), tool(5, "Lima"), by_id]);
    let asked = attributes(&[("openinference.span.kind", "LLM"), ("input.value", &input.to_string())]);
    let model = export(&[with(span(7, 2, 30, 40), asked)]);
    for files in [vec![lines(&[model.clone(), tools.clone()])], vec![tools.to_string(), model.to_string()]] {
        let fixture = Fixture::new();
        for file in files {
            fixture.import("otlp", file).unwrap();
        }
        assert_eq!(fixture.causes(&key(7)), [3, 4, 6].map(key));
    }
}

#[test]
fn the_traces_of_a_conversation_share_a_run_even_where_a_later_batch_does_not_name_it() {
    let named = |span| with(span, attributes(&[("gen_ai.conversation.id", "c-7")]));
    let next_trace = with(named(span(9, 0, 50, 60)), json!({"traceId": "f".repeat(32)}));
    let fixture = Fixture::new();
    for batch in [named(span(2, 1, 2, 3)), span(1, 0, 1, 9), next_trace] {
        fixture.import("otlp", export(&[batch]).to_string()).unwrap();
    }
    assert!(fixture.nodes().iter().all(|node| node.header.run == "conversation/c-7"));
    assert_eq!(fixture.causes("conversation/c-7"), [key(1)]);
}
