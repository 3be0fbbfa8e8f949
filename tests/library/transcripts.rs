//! Claude Code, Codex, SWE-agent, Vek and plain JSON Lines.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value as Json, json};
use stepseal::{
    Settings, history,
    import::{Format, Imported, Input},
    node::Status,
};

use crate::{
    chat::outline,
    input::trickle,
    support::{Fixture, lines},
};

pub fn import(fixture: &Fixture, name: &str, text: impl Into<Vec<u8>>) -> Imported {
    fixture.import_input(Input::bytes(name, text), name, None).unwrap()
}

pub fn gaps(imported: &Imported) -> Vec<(&str, &str)> {
    imported.gaps.iter().map(|gap| (&*gap.node, &*gap.missing)).collect()
}

pub fn user(uuid: &str, parent: Option<&str>, content: Json) -> Json {
    json!({"type": "user", "uuid": uuid, "parentUuid": parent, "sessionId": "s", "message": {"role": "user", "content": content}})
}

pub fn assistant(uuid: &str, parent: &str, id: &str, content: Json) -> Json {
    let usage = json!({"input_tokens": 7, "output_tokens": 3});
    let message = json!({"id": id, "model": "m", "role": "assistant", "content": content, "usage": usage});
    json!({"type": "assistant", "uuid": uuid, "parentUuid": parent, "sessionId": "s", "message": message})
}

pub fn tool_use(id: &str, input: Json) -> Json {
    json!([{"type": "tool_use", "id": id, "name": "Task", "input": input}])
}

pub fn tool_result(id: &str) -> Json {
    json!([{"type": "tool_result", "tool_use_id": id, "content": "done"}])
}

pub fn with(mut line: Json, more: Json) -> Json {
    line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    line
}

fn session() -> Vec<Json> {
    vec![
        json!({"type": "summary", "summary": "A title", "leafUuid": "elsewhere"}),
        with(user("u", None, json!("Go")), json!({"timestamp": "2026-03-01T10:00:00Z", "novel": [1]})),
        assistant(
            "a",
            "u",
            "m1",
            json!([{"type": "thinking", "thinking": "Hm", "signature": "x"}, {"type": "text", "text": "Two calls"}]),
        ),
        assistant("c1", "a", "m1", tool_use("t1", json!({"n": 1}))),
        assistant("c2", "c1", "m1", tool_use("t2", json!({"n": 2}))),
        user(
            "r1",
            Some("c1"),
            json!([{"type": "tool_result", "tool_use_id": "t1", "content": "no", "is_error": true}]),
        ),
        user("r2", Some("c2"), tool_result("t2")),
        assistant("b", "r2", "m2", json!([{"type": "text", "text": "Done"}])),
        json!({"type": "system", "subtype": "compact_boundary", "uuid": "k", "parentUuid": null, "logicalParentUuid": "b"}),
        user("v", Some("k"), json!([{"type": "image", "source": {"data": "AA=="}}])),
    ]
}

fn rollout() -> Vec<Json> {
    let line = |kind, payload| json!({"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload});
    let item = |payload| line("response_item", payload);
    vec![
        line("session_meta", json!({"id": "s", "cwd": "/w"})),
        item(json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go"}]})),
        line("event_msg", json!({"type": "user_message", "message": "Go"})),
        line("turn_context", json!({"model": "m"})),
        item(
            json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "content": null}),
        ),
        item(json!({"type": "function_call", "name": "shell", "arguments": "{}", "call_id": "1"})),
        item(json!({"type": "custom_tool_call", "name": "apply_patch", "input": "+x", "call_id": "2"})),
        item(
            json!({"type": "function_call_output", "call_id": "1", "output": "Exit code: 2\nOutput:\nExit code: 0"}),
        ),
        item(
            json!({"type": "custom_tool_call_output", "call_id": "2", "output": r#"{"metadata":{"exit_code":0}}"#}),
        ),
        line(
            "event_msg",
            json!({"type": "token_count", "info": {"last_token_usage": {"input_tokens": 7, "output_tokens": 3}}}),
        ),
        item(
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}),
        ),
        line("event_msg", json!({"type": "user_message", "message": "Go"})),
        line("event_msg", json!({"type": "error", "message": "quota"})),
    ]
}

#[test]
fn each_block_of_a_claude_code_line_is_a_step() {
    let fixture = Fixture::new();
    let imported = import(&fixture, "s", lines(&session()));
    assert_eq!((imported.format, gaps(&imported)), (Some(Format::ClaudeCode), vec![]));
    assert_eq!(fixture.causes("b"), ["r1", "r2"]);
    assert_eq!(fixture.node("u").header.time.unwrap().to_string(), "2026-03-01T10:00:00Z");
    insta::assert_snapshot!(outline(&fixture));
}

#[test]
fn a_claude_code_line_with_no_time_takes_its_neighbours() {
    let fixture = Fixture::new();
    let untimed = || json!({"type": "summary", "summary": "A title"});
    let at = |uuid, time| with(user(uuid, None, json!("Go")), json!({"timestamp": time}));
    let (early, late) = ("2026-03-01T10:00:00Z", "2026-03-01T11:00:00Z");
    import(&fixture, "s", lines(&[untimed(), at("u", early), at("v", late), untimed()]));
    let times: Vec<_> = fixture.nodes().iter().map(|node| node.header.time.unwrap().to_string()).collect();
    assert_eq!(times, [early, early, late, late]);
}

#[test]
fn claude_code_lines_in_any_order_have_the_same_causes() {
    let (forwards, backwards, mut reversed) = (Fixture::new(), Fixture::new(), session());
    reversed[1..].reverse();
    reversed.swap(3, 4);
    import(&forwards, "s", lines(&session()));
    assert_eq!(gaps(&import(&backwards, "s", lines(&reversed))), []);
    for node in &forwards.nodes() {
        let key = node.header.key.as_deref().unwrap();
        assert_eq!(backwards.causes(key), forwards.causes(key), "{key}");
    }
}

#[test]
fn a_missing_or_circular_parent_is_a_gap_and_the_run_stays_whole() {
    let fixture = Fixture::new();
    let said = |uuid, parent| user(uuid, parent, json!(uuid));
    let file = [
        said("a", None),
        said("b", Some("lost")),
        said("c", Some("d")),
        said("d", Some("c")),
        said("e", Some("e")),
    ];
    assert_eq!(gaps(&import(&fixture, "s", lines(&file))), [("b", "lost"), ("d", "c"), ("e", "e")]);
    let reader = fixture.log.reader().unwrap();
    assert_eq!(history::trace(&reader, reader.resolve("s").unwrap(), None).unwrap().len(), 5);
}

#[test]
fn an_id_in_two_files_is_one_step_unless_they_differ() {
    for reproducible in [false, true] {
        let fixture = Fixture::with(&Settings { reproducible, ..Settings::default() }, 1);
        let (first, second) = (user("a", None, json!("Go")), user("b", Some("a"), json!("On")));
        import(&fixture, "one", lines(&[first.clone(), second.clone()]));
        let resumed = [
            with(first, json!({"sessionId": "t"})),
            user("b", Some("a"), json!("Other")),
            user("c", Some("b"), json!("End")),
        ];
        let counts = [(); 2]
            .map(|()| import(&fixture, "two", lines(&resumed)).summary)
            .map(|done| (done.added, done.duplicates));
        assert_eq!(counts, [(2, 1), (0, 3)]);
        assert_eq!((fixture.causes("b/2"), fixture.causes("c")), (vec!["a".into()], vec!["b/2".into()]));

        assert_eq!(gaps(&import(&fixture, "three", lines(&[user("d", Some("c"), json!("More"))]))), []);
        assert_eq!(fixture.causes("three"), ["c"]);
        assert!(
            fixture.import("one", lines(&[user("z", None, json!("Another"))])).unwrap_err().is_name_taken()
        );
    }
}

#[test]
fn a_codex_rollout_pairs_calls_and_tells_each_prompt_once() {
    let fixture = Fixture::new();
    assert_eq!(import(&fixture, "r", lines(&rollout())).format, Some(Format::Codex));
    insta::assert_snapshot!(outline(&fixture));
}

#[test]
fn an_old_codex_rollout_has_its_items_bare() {
    let (fixture, start) =
        (Fixture::new(), json!({"id": "s", "timestamp": "2025-08-01T00:00:00Z", "instructions": null}));
    let call = json!({"type": "local_shell_call", "call_id": "1", "action": {"command": ["ls"]}});
    let result = json!({"type": "function_call_output", "call_id": "1", "output": {"content": "no", "success": false}});
    import(&fixture, "r", lines(&[start, call, json!({"record_type": "state"}), result]));
    assert_eq!(fixture.node("r/1").input().unwrap().to_string(), r#"{"command":["ls"]}"#);
    assert_eq!(
        (fixture.causes("r/3"), fixture.node("r/3").header.status),
        (vec!["r/1".into()], Status::Error)
    );
}

#[test]
fn a_file_that_is_imported_at_every_length_ends_up_as_if_imported_once() {
    let chats = [json!([{"role": "user", "content": "é"}]), json!([{"role": "user"}, {"role": "assistant"}])];
    let values = [json!({"ts": 1_700_000_000}), json!("é"), json!([{"a": 1}, 2]), json!(null)];
    for (records, format) in
        [(&session()[..], None), (&rollout(), None), (&chats, None), (&values, Some(Format::Jsonl))]
    {
        let (text, whole, growing) = (lines(records).into_bytes(), Fixture::new(), Fixture::new());
        let take = |fixture: &Fixture, text: &[u8]| {
            fixture.import_input(Input::bytes("f", text), "f", format).unwrap()
        };
        take(&whole, &text);
        let first = text.iter().position(|&byte| byte == b'\n').unwrap() + 4;
        for end in (first..text.len()).step_by(1 + text.len() / 80).chain([text.len()]) {
            let (start, imported) = (&text[..end], take(&growing, &text[..end]));
            let is_cut = text[end - 1] != b'\n' && text[end] != b'\n';
            let line = start.split(|&byte| byte == b'\n').count() as u64;
            assert_eq!(imported.unfinished.first().map(|last| last.line), is_cut.then_some(line), "{end}");
        }
        assert_eq!(outline(&growing), outline(&whole));
    }
}

#[test]
fn only_a_last_line_with_no_line_end_waits() {
    let line = json!({"role": "user", "content": "Go"});
    for (text, place) in [
        (format!("{line}\n{{\"type\": \n"), "line 2"),
        (format!("{line}\n{{\"type\": \"us\n{line}"), "line 2"),
        (format!("{line}\nnonsense{}\n", " ".repeat(1 << 20)), "line 2"),
        (format!("[{line},\n{{\"type\""), "line 2"),
        (r#"{"messages": [{"role": "user"}"#.into(), "line 1"),
    ] {
        let fixture = Fixture::new();
        let error = fixture.import("f", text).unwrap_err().to_string();
        assert!(
            error.contains(place) && error.contains("not valid JSON") && fixture.nodes().is_empty(),
            "{error}"
        );
    }
    assert_eq!(import(&Fixture::new(), "f", format!("{line}\n\0\0\0")).unfinished.len(), 1);
}

#[test]
fn any_json_lines_become_one_chain() {
    let text =
        "\u{feff}{\"timestamp\": \"2026-03-01T10:00:00Z\"}\r\n\r\n\"{ text\"\r\n{\"a\": 1}\n[1, 2]\n42";
    for input in [Input::bytes("f", text), trickle(text, 1)] {
        let fixture = Fixture::new();
        fixture.import_input(input, "f", Some(Format::Jsonl)).unwrap();
        let nodes = fixture.nodes();
        let outputs: Vec<_> = nodes.iter().map(|node| node.output().unwrap().to_string()).collect();
        assert_eq!(
            outputs,
            [r#"{"timestamp":"2026-03-01T10:00:00Z"}"#, r#""{ text""#, r#"{"a":1}"#, "[1,2]", "42"]
        );
        assert!(nodes.windows(2).all(|pair| pair[1].parents == [pair[0].id]));
        assert_eq!(nodes[0].header.time.unwrap().to_string(), "2026-03-01T10:00:00Z");
    }
}

fn trajectory(steps: usize, info: Json) -> String {
    let step = |n| json!({"response": format!("Try {n}"), "action": format!("{} x", ["open", "KEY=secret"][n]), "observation": "seen", "state": n});
    let told = |n| {
        [
            json!({"role": "assistant", "content": format!("Try {n}")}),
            json!({"role": "user", "content": "seen!"}),
        ]
    };
    let history: Vec<_> = [json!({"role": "system", "content": "Fix it"})]
        .into_iter()
        .chain((0..steps).flat_map(told))
        .collect();
    let config = json!({"agent": {"model": {"name": "m"}}}).to_string();
    json!({"trajectory": (0..steps).map(step).collect::<Vec<_>>(), "history": history, "info": info, "replay_config": config}).to_string()
}

#[test]
fn a_trajectory_that_is_written_anew_adds_its_new_steps_and_outcome() {
    let fixture = Fixture::new();
    assert_eq!(import(&fixture, "t", trajectory(1, json!({}))).format, Some(Format::SweAgent));
    let info = json!({"exit_status": "exit_cost", "submission": "patch", "model_stats": {"tokens_sent": 7, "tokens_received": 3}});
    assert_eq!([(); 2].map(|()| import(&fixture, "t", trajectory(2, info.clone())).summary.added), [4, 0]);
    insta::assert_snapshot!(outline(&fixture));
    import(&fixture, "once", trajectory(2, info));
    assert_eq!(fixture.log.reader().unwrap().diff_runs("t", "once").unwrap().differences, []);
}

#[test]
fn vek_branches_become_runs_and_its_hashes_stay_out_of_headers() {
    let node = |hash, tool, second: u8, parent: Option<&str>, merged: Option<&str>| {
        json!({"hash": hash, "tool": tool, "input_hash": "hash-in", "output_hash": format!("{hash}-out"), "parent_hash": parent,
               "merge_parent": merged, "timestamp": format!("2026-03-01T10:00:0{second}+00:00")})
    };
    let nodes = [
        node("hash-m", "__merge__", 3, Some("hash-a"), Some("hash-b")),
        node("hash-a", "left", 2, Some("hash-r"), None),
        node("hash-b", "right", 2, Some("hash-r"), None),
        node("hash-r", "root", 9, Some("hash-lost"), None),
    ];
    let refs = [("idle", "hash-a"), ("main", "hash-m"), ("side", "hash-b"), ("tag/good", "hash-b")]
        .map(|(name, hash)| json!({"name": name, "hash": hash}));
    let objects = [
        ("hash-in", "{\"x\":1}"),
        ("hash-m-out", "1"),
        ("hash-a-out", "not json"),
        ("hash-b-out", "2"),
        ("spare", "3"),
    ]
    .map(|(hash, text)| json!({"hash": hash, "content_b64": BASE64_STANDARD.encode(text)}));
    let rows = [("ref", &refs[..]), ("node", &nodes), ("object", &objects)];
    let rows: Vec<_> = rows
        .iter()
        .flat_map(|(kind, rows)| rows.iter().map(move |row| with(row.clone(), json!({"type": kind}))))
        .collect();

    let fixture = Fixture::new();
    let imported = import(
        &fixture,
        "v",
        json!({"version": 1, "refs": refs, "nodes": nodes, "objects": objects}).to_string(),
    );
    let root = "v/2026-03-01T10:00:09Z";
    assert_eq!(gaps(&imported), [(root, "hash-r-out"), (root, "hash-lost")]);
    let writer = fixture.log.writer().unwrap();
    history::tag(&writer, "v/tag/good", fixture.node("v/main").id).unwrap();
    assert_eq!(import(&fixture, "v", lines(&rows)).summary.added, 0);
    history::tag(&writer, "v/tag/good", fixture.node("v/side").id).unwrap();

    let named = ["v/main", "v/side", "v/idle", "v/tag/good"].map(|name| fixture.node(name).header.title());
    assert_eq!(named, ["merge", "tool_call right", "fork", "tool_call right"]);
    assert_eq!(fixture.causes("v/main"), ["v/2026-03-01T10:00:02Z", "v/2026-03-01T10:00:02Z/2"]);
    assert_eq!(fixture.node("v/side").input().unwrap().to_string(), r#"{"x":1}"#);
    assert!(
        fixture.export().contains("spare")
            && fixture.nodes().iter().all(|node| !format!("{:?}", node.header).contains("hash"))
    );
}

/// The role and content of each message that a run exports.
fn said(fixture: &Fixture, run: &str) -> String {
    let messages =
        history::messages(&fixture.log.reader().unwrap(), run).unwrap().decode::<Vec<Json>>().unwrap();
    let one = |message: &Json| {
        format!("{}:{}", message.get("tool_call_id").unwrap_or(&message["role"]), message["content"])
    };
    messages.iter().map(one).collect::<Vec<_>>().join(" ").replace('"', "")
}

#[test]
fn results_chained_after_parallel_calls_answer_their_own() {
    let result = |uuid, parent, id| {
        user(uuid, Some(parent), json!([{"type": "tool_result", "tool_use_id": id, "content": id}]))
    };
    let file = [
        user("u", None, json!("Go")),
        assistant("a", "u", "m", tool_use("A", json!({}))),
        assistant("b", "a", "m", tool_use("B", json!({}))),
        result("ra", "b", "A"),
        result("rb", "ra", "B"),
    ];
    let fixture = Fixture::new();
    import(&fixture, "s", lines(&file));
    assert_eq!(said(&fixture, "s"), "user:Go assistant:null A:A B:B");
    assert_eq!(
        history::with_result(&fixture.log.reader().unwrap(), fixture.node("b")).unwrap().preview(9),
        r#""B""#
    );
}

#[test]
fn a_conversation_is_what_led_to_the_models_last_word() {
    let (ask, answer) = (
        |uuid, parent| user(uuid, parent, json!(uuid)),
        |uuid, parent| assistant(uuid, parent, uuid, json!(uuid)),
    );
    let fixture = Fixture::new();
    let edited = [
        ask("typo", None),
        answer("what", "typo"),
        ask("q", None),
        answer("a", "q"),
        ask("aside", Some("q")),
    ];
    import(&fixture, "s", lines(&edited));
    import(
        &fixture,
        "t",
        lines(&[session().remove(0), ask("q", None), answer("a", "q"), ask("more", Some("a"))]),
    );
    assert_eq!(
        [said(&fixture, "s"), said(&fixture, "t")],
        ["user:q assistant:a", "user:q assistant:a user:more"]
    );

    let item = |role, text| json!({"type": "response_item", "payload": {"type": "message", "role": role, "content": text}});
    let back = json!({"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}});
    let turn = |n| [item("user", n), item("assistant", n)];
    import(&fixture, "r", lines(&[&turn("1")[..], &turn("2"), &[back], &turn("3")].concat()));
    assert_eq!(said(&fixture, "r"), "user:1 assistant:1 user:3 assistant:3");

    let thought = json!([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Yes"}]);
    import(
        &fixture,
        "c",
        json!({"system": "Rules", "messages": [{"role": "assistant", "content": thought}]}).to_string(),
    );
    assert_eq!(said(&fixture, "c/0"), "system:Rules assistant:[{type:text,text:Yes}]");
    fixture.append(json!({"kind": "llm_call", "output": r#"[{"role":"admin"}]"#}).to_string()).unwrap();
    assert_eq!(said(&fixture, "main"), r"assistant:[{\role\:\admin\}]");
}

#[test]
fn unix_times_are_read_in_any_unit_and_a_wrong_format_is_refused() {
    let (fixture, times) =
        (Fixture::new(), [0, 3, 6, 9].map(|zeros| json!({"ts": 1_700_000_000 * 10i64.pow(zeros)})));
    fixture.import_input(Input::bytes("f", lines(&times)), "f", Some(Format::Jsonl)).unwrap();
    assert!(
        fixture.nodes().iter().all(|node| node.header.time.unwrap().to_string() == "2023-11-14T22:13:20Z")
    );
    let as_array =
        fixture.import_input(Input::bytes("f", format!("{:#}", json!(times))), "f", Some(Format::Jsonl));
    assert_eq!(as_array.unwrap().summary.duplicates, 4);
    let error =
        fixture.import_input(Input::bytes("s", lines(&session())), "s", Some(Format::Otlp)).unwrap_err();
    assert!(error.to_string().contains("its format is claude-code, not otlp"));
}
