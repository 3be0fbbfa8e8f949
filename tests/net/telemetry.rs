//! OTLP over HTTP, where a batch is not all that it should be.

use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse},
    trace::v1::{ResourceSpans, ScopeSpans, Span},
};
use prost::Message;
use serde_json::json;
use stepseal::tokens::TokenRole;

use crate::{
    Served, json, send,
    support::{Fixture, stored::find},
    token,
};

#[test]
fn a_span_that_cannot_be_decoded_does_not_lose_its_batch() {
    let served = Served::new(Fixture::new());
    let span = |id, name: &str| Span {
        trace_id: vec![1; 16],
        span_id: vec![id; 8],
        name: name.into(),
        ..Span::default()
    };
    let scope =
        ScopeSpans { spans: vec![span(1, "good"), span(2, "spoilt"), span(3, "fine")], ..Default::default() };
    let resource_spans = vec![ResourceSpans { scope_spans: vec![scope], ..Default::default() }];
    let mut body = ExportTraceServiceRequest { resource_spans }.encode_to_vec();
    let name = find(&body, b"spoilt");
    body[name] = 0xff;

    let request = served.http.post(format!("{}/v1/traces", served.server.url())).bearer_auth(&served.admin);
    let answer =
        request.header("content-type", "application/x-protobuf").body(body).send().unwrap().bytes().unwrap();
    let partial = ExportTraceServiceResponse::decode(answer).unwrap().partial_success.unwrap();
    assert_eq!((partial.rejected_spans, served.fixture.nodes().len()), (1, 2));
    assert!(partial.error_message.contains("UTF-8"));
}

#[test]
fn a_span_that_the_token_may_not_write_does_not_lose_its_batch() {
    let served = Served::with_writers(Fixture::new(), Default::default());
    let own =
        served.fixture.service().tokens().create_for(&["shop".into()], &[TokenRole::Append], None).unwrap();
    let span = |id, agent| json!({"traceId": "1", "spanId": id, "attributes": [{"key": "agent.name", "value": {"stringValue": agent}}]});
    let post = |spans: &[_]| {
        let body = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string();
        send(served.request(Some(&own.token), "/v1/traces", Some(body.as_bytes())))
    };
    assert_eq!(json(post(&[span("1", "shop"), span("2", "bank")]))["partialSuccess"]["rejectedSpans"], "1");
    assert_eq!(post(&[span("2", "bank")]).0, 403);
}

#[test]
fn one_tokens_events_are_not_joined_to_anothers_span() {
    let served = Served::with_writers(Fixture::new(), Default::default());
    let other = token(&served.fixture, &[TokenRole::Append]);
    let event = json!({"traceId": "1", "spanId": "2", "eventName": "gen_ai.user.message", "body": {"stringValue": "planted"}});
    let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [event]}]}]}).to_string();
    json(send(served.request(Some(&other), "/v1/logs", Some(logs.as_bytes()))));
    let span = json!({"traceId": "1", "spanId": "2", "attributes": [{"key": "llm.model_name", "value": {"stringValue": "m"}}]});
    json(
        served
            .post("/v1/traces", json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).to_string()),
    );
    assert_eq!(served.get(&format!("/v1/messages?run={:032}", 1)).1.trim(), "[]");
}

#[test]
fn a_token_that_cannot_read_loses_no_record_to_another_of_the_same_span_and_time() {
    let served = Served::new(Fixture::new());
    let own = token(&served.fixture, &[TokenRole::Append]);
    let record = |(name, text)| json!({"traceId": "1", "spanId": "2", "timeUnixNano": "5", "eventName": name, "body": {"stringValue": text}});
    let batches = [
        vec![("line", "one"), ("line", "two")],
        vec![("gen_ai.user.message", "three"), ("gen_ai.user.message", "four")],
        vec![("gen_ai.user.message", "five")],
    ];
    for batch in batches.iter().cycle().take(6) {
        let records: Vec<_> = batch.iter().copied().map(record).collect();
        let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string();
        json(send(served.request(Some(&own), "/v1/logs", Some(logs.as_bytes()))));
    }
    let stored = served.fixture.nodes();
    let stored: String = stored
        .iter()
        .flat_map(|node| [node.input(), node.output()])
        .flatten()
        .map(ToString::to_string)
        .collect();
    let counts =
        ["one", "two", "three", "four", "five"].map(|text| stored.matches(&format!("\"{text}\"")).count());
    assert_eq!(counts, [1; 5]);
}
