use std::{
    io::{self, Read, Write},
    sync::mpsc,
    thread,
};

use serde_json::json;
use stepseal::{
    Settings,
    import::Input,
    ingest::{InputPosition, WHOLE_FILE_BYTES, append_nodes},
};

use crate::support::Fixture;

/// Gives out a few bytes at a time, so that chunks end in every possible place.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.1.min(buffer.len());
        self.0.read(&mut buffer[..most])
    }
}

pub fn trickle(bytes: impl Into<Vec<u8>>, step: usize) -> Input {
    Input::stream("in", Trickle(io::Cursor::new(bytes.into()), step))
}

/// The export of a reproducible log that was given this input.
fn stored(input: Input) -> String {
    let fixture = Fixture::with(&Settings { reproducible: true, ..Settings::default() }, 1);
    fixture.append_input(input, 0).unwrap();
    fixture.export()
}

#[test]
fn every_way_of_saving_the_same_nodes_gives_the_same_log() {
    let nodes = [
        json!({"key": "a", "kind": "x", "output": {"text": "}\n{ \\\" ] é😀\\", "list": [{}, {"n": [1]}]}}),
        json!({"kind": "y", "parents": ["a"], "time": 1_698_395_400.25}),
        json!({"kind": "z", "input": null}),
    ];
    let joined =
        |show: fn(&serde_json::Value) -> String, gap| nodes.iter().map(show).collect::<Vec<_>>().join(gap);
    let lines = joined(ToString::to_string, "\n") + "\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", lines.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
    };
    let forms: [Vec<u8>; 12] = [
        format!("\u{feff}{lines}").into(),
        joined(ToString::to_string, "\r\n\r\n  \r\n").into(),
        joined(ToString::to_string, "\r").into(),
        joined(ToString::to_string, "").into(),
        joined(ToString::to_string, "\n\u{feff}").into(),
        joined(|node| format!("{node:#}").replace("  ", ""), "\n").into(),
        format!("\n{:#}\n", json!(nodes)).into(),
        format!("[{}] []\n[{},{}]", nodes[0], nodes[1], nodes[2]).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        nodes.iter().flat_map(|node| rmp_serde::to_vec(node).unwrap()).collect(),
        rmp_serde::to_vec(&nodes).unwrap(),
    ];
    let clean = stored(Input::bytes("in", lines.clone()));
    assert_eq!(clean.lines().count(), 3);
    for form in forms {
        for input in [Input::bytes("in", form.clone()), trickle(form.clone(), 1), trickle(form.clone(), 37)] {
            assert_eq!(stored(input), clean, "{}", String::from_utf8_lossy(&form));
        }
    }
    for empty in ["", "\n \n", "[]", "\u{feff}"] {
        assert_eq!(stored(Input::bytes("in", empty)), "");
    }
}

#[test]
fn bad_input_is_named_with_its_line_and_cause() {
    let cases: &[(&[u8], u64, &str)] = &[
        (
            br#"{"kind":"x","parnets":[]}"#,
            3,
            r#""parnets" is not a field of a node; the nearest is "parents""#,
        ),
        (br#"{"Kind":"x"}"#, 3, r#"the nearest is "kind""#),
        (br#"{"name":"x"}"#, 3, r#""kind" is missing"#),
        (br#"{"kind":""}"#, 3, r#""kind" is empty"#),
        (br#"{"kind":["x"]}"#, 3, r#""kind" needs text, not ["x"]"#),
        (br#"{"kind":"x","type":"y"}"#, 3, "are the same field, and differ"),
        (br#"{"kind":"x","status":"fine"}"#, 3, r#"is "ok" or "error""#),
        (br#"{"kind":"x","time":"03/04/2026"}"#, 3, "neither RFC 3339"),
        (br#"{"kind":"x","time":1698395400250}"#, 3, "milliseconds"),
        (br#"{"kind":"x","time":true}"#, 3, "needs RFC 3339"),
        (br#"{"kind":"x","id":"step-1"}"#, 3, r#"use "key""#),
        (br#"{"kind":"x","seed":42}"#, 3, r#"under "meta""#),
        (br#"{"kind":"x","index":1}"#, 3, "only read from an export"),
        (br#"{"kind":"x","parents":["nobody"]}"#, 3, r#"the parent "nobody" is not"#),
        (br#"{"kind":"x","parents":[null]}"#, 3, "needs text, not null"),
        (br#"{"role":"user","content":"hi"}"#, 3, r#""role" is not a field"#),
        (b"{\"kind\":\"x\"", 3, "expected `,` or `}`"),
        (b"{\"kind\":\"x", 3, "the line ends inside a string"),
        (b"{\"kind\":\"x\",}", 3, "trailing comma"),
        (b"{'kind':'x'}", 3, "double quotes"),
        (b"// a comment", 3, "no comments"),
        (b"42", 3, "must be an object"),
        (b"{\"kind\":\"caf\xe9\"}", 3, "not UTF-8"),
        (b"{\"kind\":\"x\",\"input\":\"C:\\dir\"}", 3, "backslash"),
        (b"{\n\"kind\": \"x\",\n\"input\": tru\n}", 5, "not valid JSON"),
    ];
    for &(bad, line, cause) in cases {
        let text = [b"{\"kind\":\"good\"}\n\n", bad, b"\n{\"kind\":\"after\"}\n"].concat();
        for (input, kept) in
            [(Input::bytes("in", text.clone()), 0), (trickle(text.clone(), 1), 1), (trickle(text, 999), 1)]
        {
            let fixture = Fixture::new();
            let error = fixture.append_input(input, 0).unwrap_err();
            assert!(
                error.to_string().starts_with(&format!("in, line {line}: "))
                    && error.to_string().contains(cause),
                "{error}"
            );
            assert_eq!((fixture.nodes().len() as u64, error.kept.added), (kept, kept), "{error}");
        }
    }
}

#[test]
fn a_broken_list_or_stream_is_refused() {
    let node = r#"{"kind":"x"}"#;
    let packed = rmp_serde::to_vec(&json!({"kind": "x"})).unwrap();
    let cases: [(Vec<u8>, InputPosition); 7] = [
        (format!("[{node},\n{node}").into(), InputPosition::Line(2)),
        (format!("[{node}\n{node}]").into(), InputPosition::Line(2)),
        (format!("[{node},\n]").into(), InputPosition::Line(2)),
        (format!("{node},\n{node}").into(), InputPosition::Line(1)),
        ([&packed[..], &packed[..4]].concat(), InputPosition::Node(2)),
        ([&[0x92], &packed[..]].concat(), InputPosition::Node(2)),
        ([&[0x92], &packed[..], &[0x91], &packed].concat(), InputPosition::Node(2)),
    ];
    for (bytes, place) in cases {
        let fixture = Fixture::new();
        assert_eq!(fixture.append(bytes).unwrap_err().place, Some(place));
        assert_eq!(fixture.nodes(), []);
    }
}

#[test]
fn a_file_goes_in_whole_up_to_16_mib_and_a_larger_one_resumes() {
    let (line, count) = (format!("{{\"kind\":\"x\",\"output\":\"{}\"}}\n", "y".repeat(8000)), 2000);
    let file = |last: &str, size: u64| {
        let mut text = (line.repeat(count) + last).into_bytes();
        text.resize(size as usize, b' ');
        text
    };
    let fixture = Fixture::new();
    assert!(
        fixture
            .append(file("{}", WHOLE_FILE_BYTES))
            .unwrap_err()
            .to_string()
            .ends_with("Nothing from in was added.")
    );
    assert_eq!(fixture.nodes(), []);

    let error = fixture.append(file("{}", WHOLE_FILE_BYTES + 1)).unwrap_err();
    assert!(error.to_string().starts_with("in, line 2001: ") && error.nodes_in_log() == 2000, "{error}");
    let summary = fixture
        .append_input(Input::bytes("in", file(r#"{"kind":"mended"}"#, WHOLE_FILE_BYTES + 1)), 2000)
        .unwrap();
    assert_eq!((summary.skipped, summary.added, fixture.audit().unwrap().size.0), (2000, 1, 2001));
}

#[test]
fn a_slow_pipe_gets_each_receipt_before_it_sends_more() {
    let fixture = Fixture::new();
    let (writer, (pipe, mut feed), (receipt, received)) =
        (fixture.log.writer().unwrap(), io::pipe().unwrap(), mpsc::channel());
    let producer = thread::spawn(move || {
        for (n, node) in
            ["{\"kind\":\"a\"}\n", "{\n \"kind\": \"b\"\n}\n", "{\"kind\":\"c\"}"].into_iter().enumerate()
        {
            feed.write_all(node.as_bytes()).unwrap();
            assert_eq!(received.recv().unwrap(), n as u64);
        }
    });
    let mut forward = |receipts: &[stepseal::Receipt], _: &_| {
        receipts.iter().for_each(|r| receipt.send(r.index.0).unwrap())
    };
    assert_eq!(append_nodes(&writer, Input::stream("pipe", pipe), 0, &mut forward).unwrap().added, 3);
    producer.join().unwrap();
}

#[test]
fn what_was_repaired_is_counted() {
    let fixture = Fixture::new();
    let summary = fixture
        .append(r#"{"kind":"a","kind":"b","output":{"k":"\ud83d","k":"\udc00 \ud83d\ude00"}}"#)
        .unwrap();
    assert_eq!((summary.repairs.repeated_keys, summary.repairs.half_characters), (2, 2));
    let node = &fixture.nodes()[0];
    assert_eq!((&*node.header.kind, node.output().unwrap().to_string()), ("b", r#"{"k":"� 😀"}"#.into()));
}

#[test]
fn loose_spellings_mean_what_they_seem_to() {
    let loose = r#"{"node_id":7,"type":"x","agent_id":null,"status":"ERROR","timestamp":"2026-01-01 01:00:00+01:00"}
        {"content":{"type":"y"},"parent_ids":7,"run":2,"timestamp":1767225600.000000001}"#;
    let strict = r#"{"key":"7","kind":"x","status":"error","time":"2026-01-01T00:00:00Z"}
        {"kind":"y","output":{"type":"y"},"parents":["7"],"run":"2","time":"2026-01-01T00:00:00.000000001Z"}"#;
    assert_eq!(stored(Input::bytes("in", loose)), stored(Input::bytes("in", strict)));

    let with_timestamp = b"\x82\xa4kind\xa1x\xa4time\xd7\xff\xa1\xdc\xd7\xc8\x5a\x4a\xf6\xa5";
    assert!(stored(Input::bytes("in", *with_timestamp)).contains("2018-01-02T03:04:05.678901234Z"));
}
