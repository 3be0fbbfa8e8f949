use std::{collections::BTreeSet, io::Write, thread};

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use stepseal::{Settings, Step, import::Input, log::Select};

use crate::{
    Served, json, send,
    support::{Fixture, lines},
};

#[test]
fn a_node_or_a_batch_goes_in_as_json_json_lines_or_messagepack() {
    let served = Served::new(Fixture::new());
    let step = |key: &str| json!({"kind": "x", "key": key, "output": {"n": 1.0}});
    let bodies = [
        serde_json::to_vec_pretty(&step("a")).unwrap(),
        json!([step("b"), step("c")]).to_string().into(),
        lines(&[step("d"), step("e")]).into(),
        [step("f"), step("g")].map(|step| rmp_serde::to_vec(&step).unwrap()).concat(),
        rmp_serde::to_vec(&[step("h"), step("i")]).unwrap(),
    ];
    let receipts =
        bodies.iter().flat_map(|body| json(served.post("/v1/append", body)).as_array().unwrap().clone());
    let receipts: Vec<_> = receipts.collect();
    let nodes = served.fixture.nodes();
    assert_eq!(nodes.len(), 9);
    for (receipt, node) in receipts.iter().zip(nodes) {
        assert_eq!(*receipt, json!({"index": node.index, "id": node.id, "duplicate": false}));
        assert_eq!(node.output().unwrap().to_string(), r#"{"n":1.0}"#);
    }
}

#[test]
fn a_batch_with_one_bad_node_adds_nothing_and_says_which() {
    let served = Served::new(Fixture::new());
    for bad in [r#"{"kind": "x", "parents": ["nobody"]}"#, r#"{"kind": "x", "parnets": []}"#, "{\"kind\": "] {
        let (status, answer) = served.post("/v1/append", format!("{{\"kind\": \"good\"}}\n{bad}"));
        assert!(status == 400 && answer.contains(r#""position":1"#), "{status} {answer}");
    }
    assert!(served.fixture.nodes().is_empty());
}

#[test]
fn the_client_copies_any_export_to_the_same_root() {
    let (source, served) = (Fixture::new(), Served::new(Fixture::with(&Settings::default(), 2)));
    let odd = r#"{"kind": "x", "input": null, "output": [NaN, 1.0, 123456789012345678901234567890, {"$bytes": "AA=="}]}"#;
    source.add(0..9).append(odd).unwrap();
    source.log.writer().unwrap().append(Step::new("x").output(stepseal::Value::bytes(&[0, 255]))).unwrap();
    let summary =
        served.client().append_nodes(Input::bytes("in", source.export()), 0, &mut |_, _| {}).unwrap();
    assert_eq!((summary.added, served.fixture.export()), (11, source.export()));
}

#[test]
fn many_clients_and_a_local_writer_share_the_log_and_stopping_seals_it() {
    let served = Served::new(Fixture::with_segment_size(2000));
    let post = |client: u64, n| {
        json(served.post("/v1/append", format!(r#"{{"kind": "x", "key": "{}/{n}"}}"#, client / 2)))
    };
    let receipts: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..16)
            .map(|client| scope.spawn(move || (0..20).map(|n| post(client, n)).collect::<Vec<_>>()))
            .collect();
        served.fixture.add(0..9).log.compact(Select::All, &|_, _| {}).unwrap();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert_eq!(receipts.iter().filter(|receipt| receipt[0]["duplicate"] == true).count(), 160);
    assert_eq!(
        receipts.iter().map(|receipt| receipt[0]["id"].to_string()).collect::<BTreeSet<_>>().len(),
        160
    );
    served.server.stop().unwrap();
    assert_eq!(served.fixture.audit().unwrap().epoch.checkpoint.size().0, 169);
}

#[test]
fn a_retry_of_an_evicted_node_is_still_compared() {
    let fixture = Fixture::new();
    fixture.add(0..1).evict();
    let served = Served::new(fixture);
    let retry = |output| {
        served.post(
            "/v1/append",
            json!({"kind": "tool_call", "key": "k0", "run": "r0", "output": output}).to_string(),
        )
    };
    assert_eq!((json(retry("result 0"))[0]["duplicate"].clone(), retry("other").0), (true.into(), 409));
}

#[test]
fn spans_arrive_children_first_packed_and_twice() {
    let served = Served::new(Fixture::new());
    let span = |id: &str, parent: &str, start: u64, end: u64| {
        json!({"traceId": "ab".repeat(16), "spanId": id.repeat(8), "parentSpanId": parent.repeat(8), "name": id,
               "startTimeUnixNano": start.to_string(), "endTimeUnixNano": end.to_string()})
    };
    for span in [span("02", "01", 20, 30), span("03", "01", 40, 50), span("01", "", 10, 60)] {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        write!(packed, "{}", json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})).unwrap();
        let packed = packed.finish().unwrap();
        for _ in 0..2 {
            let request = served
                .request(Some(&served.admin), "/v1/traces", Some(&packed))
                .header("content-encoding", "gzip");
            assert_eq!(send(request), (200, "{}".into()));
        }
    }
    let nodes = served.fixture.nodes();
    assert_eq!(
        nodes.iter().map(|node| node.header.name.as_deref().unwrap()).collect::<Vec<_>>(),
        ["02", "03", "01"]
    );
    assert!(nodes[1].parents == [nodes[0].id] && nodes[2].parents.contains(&nodes[1].id));

    let (status, answer) = served.post("/v1/traces", "{\"resourceSpans\": [");
    assert!(status == 400 && answer.starts_with(r#"{"message":"#), "{status} {answer}");
}

#[test]
fn without_its_key_folder_a_server_is_unhealthy_until_that_is_back() {
    let served = Served::new(Fixture::new());
    let [keys, away] = ["keys", "away"].map(|name| served.fixture.root.path().join(name));
    let succeeds =
        || [served.post("/v1/append", r#"{"kind": "x"}"#).0 == 200, served.get("/healthz").0 == 200];
    std::fs::rename(&keys, &away).unwrap();
    assert_eq!(succeeds(), [false, false]);
    std::fs::rename(&away, &keys).unwrap();
    assert_eq!(succeeds(), [true, true]);
}
