use serde_json::{Value, json};
use stepseal::history;

use crate::{input::trickle, support::Fixture};

/// One line for each node: its key, what it is, its parents' keys and its payloads.
pub fn outline(fixture: &Fixture) -> String {
    let nodes = fixture.nodes();
    let key_of = |id| nodes.iter().find(|node| node.id == id).unwrap().header.key.as_deref().unwrap();
    let line = |node: &stepseal::Node| {
        let mut parents: Vec<_> = node.parents.iter().map(|&id| key_of(id)).collect();
        parents.sort_unstable();
        let what = [node.header.agent.as_deref(), Some(&node.header.kind), node.header.name.as_deref()];
        let payloads = [("input", node.input()), ("output", node.output()), ("meta", node.meta())];
        let payloads: String =
            payloads.iter().filter_map(|&(name, value)| Some(format!("\n    {name} {}", value?))).collect();
        let what = what.into_iter().flatten().collect::<Vec<_>>().join(" ");
        format!("{} {what} {} <- {parents:?}{payloads}\n", key_of(node.id), node.header.status.name())
    };
    nodes.iter().map(line).collect()
}

fn imported(history: impl ToString) -> String {
    let fixture = Fixture::new();
    fixture.import("c", history.to_string()).unwrap();
    outline(&fixture)
}

fn call(id: &str, name: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}})
}

#[test]
fn openai_results_follow_the_latest_open_call_with_their_id() {
    let outline = imported(json!({"model": "m", "messages": [
        {"role": "user", "name": "Ada", "content": "Go"},
        {"role": "assistant", "content": null, "tool_calls": [call("1", "never_answered"), call("2", "b")]},
        {"role": "tool", "tool_call_id": "2", "content": "B"},
        {"role": "assistant", "tool_calls": [call("1", "c"), call("2", "d")], "refusal": null},
        {"role": "tool", "tool_call_id": "2", "content": "D"},
        {"role": "tool", "tool_call_id": "1", "content": "C"},
        {"role": "tool", "tool_call_id": "unknown", "content": "?"},
        {"role": "assistant", "content": "", "function_call": {"name": "old", "arguments": "1"}, "tool_calls": []},
        {"role": "function", "name": "old", "content": "O"},
    ]}));
    insta::assert_snapshot!(outline);
}

#[test]
fn anthropic_blocks_become_calls_and_results() {
    let outline = imported(json!({"system": "Be brief", "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Go"}]},
        {"role": "assistant", "stop_reason": "tool_use", "content": [
            {"type": "thinking", "thinking": "Hm"},
            {"type": "tool_use", "id": "a", "name": "first", "input": {"x": 1}},
            {"type": "tool_use", "id": "b", "name": "second", "input": {}},
        ]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}, {"type": "text", "text": "More"}]},
    ]}));
    insta::assert_snapshot!(outline);
}

#[test]
fn items_of_the_responses_api_become_steps_and_export_as_messages() {
    let asks = |id| json!({"type": "function_call", "call_id": id, "name": id, "arguments": "{}"});
    let gives = |id, output| json!({"type": "function_call_output", "call_id": id, "output": output});
    let items = [
        json!({"role": "user", "content": [{"type": "input_text", "text": "Go"}]}),
        json!({"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm"}]}),
        asks("a"),
        asks("b"),
        gives("b", "B"),
        gives("a", "A"),
        json!({"type": "item_reference", "id": "x"}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}),
    ];
    let fixture = Fixture::new();
    fixture.import("c", json!(items).to_string()).unwrap();
    insta::assert_snapshot!(outline(&fixture));
    assert_eq!(imported(items.map(|item| format!("{item}\n")).concat()), outline(&fixture));
    assert_eq!(
        history::messages(&fixture.log.reader().unwrap(), "c/0").unwrap().decode::<Value>().unwrap(),
        json!([
            {"role": "user", "content": "Go"},
            {"role": "assistant", "content": null, "tool_calls": [call("a", "a"), call("b", "b")]},
            {"role": "tool", "tool_call_id": "b", "content": "B"},
            {"role": "tool", "tool_call_id": "a", "content": "A"},
            {"role": "assistant", "content": "Done"},
        ])
    );
}

#[test]
fn a_hosted_tool_is_over_before_the_next_call() {
    let search = json!({"type": "web_search_call", "status": "failed", "action": {"query": "q"}});
    let asks = json!({"type": "custom_tool_call", "call_id": "1", "name": "sql", "input": "select"});
    let outline = imported(json!([{"role": "user", "content": "Go"}, search, search, asks]));
    assert!(outline.contains(r#"c/0/2 assistant tool_call web_search_call error <- ["c/0/1"]"#), "{outline}");
    assert!(outline.contains(r#"c/0/3 assistant tool_call sql ok <- ["c/0/2"]"#), "{outline}");
}

#[test]
fn many_calls_after_many_results_have_few_edges() {
    let items = |kind| (0..200).map(move |id| json!({"type": kind, "call_id": id}));
    let items = ["function_call", "function_call_output", "function_call"].into_iter().flat_map(items);
    let fixture = Fixture::new();
    fixture
        .import("c", items.fold(r#"{"role": "user"}"#.into(), |all: String, item| format!("{all}\n{item}")))
        .unwrap();
    assert_eq!(fixture.nodes().iter().map(|node| node.parents.len()).sum::<usize>(), 200 + 200 + 200 + 199);
}

#[test]
fn every_wrapping_gives_the_same_runs() {
    let [a, b, c] = ["a", "b", "c"].map(|text| json!({"role": "user", "content": text}));
    let one = imported(json!([a, b]));
    for history in [
        json!({"messages": [a, b]}).to_string(),
        format!("{:#}", json!({"traj": [a, b]})),
        format!("{a}\n{b}\n"),
    ] {
        assert_eq!(imported(history), one);
    }
    let two = imported(json!([[a, b], [c]]));
    assert!(two.starts_with(&one) && two.contains("c/1/0 user message ok <- []"));
    for history in [
        json!([{"messages": [a, b]}, {"traj": [c]}]).to_string(),
        format!("{}\n{}\n", json!({"messages": [a, b]}), json!({"messages": [c]})),
        format!("{}\n{}\n", json!([a, b]), json!([c])),
    ] {
        assert_eq!(imported(&history), two);
        let fixture = Fixture::new();
        fixture.import_input(trickle(history, 1), "c", None).unwrap();
        assert_eq!(outline(&fixture), two);
    }
}

#[test]
fn a_file_again_adds_only_what_is_new_and_another_of_its_name_is_refused() {
    let fixture = Fixture::new();
    let import = |texts: &[&str]| {
        let messages: Vec<_> = texts.iter().map(|text| json!({"role": "user", "content": text})).collect();
        fixture.import("c", json!(messages).to_string()).map(|summary| (summary.added, summary.duplicates))
    };
    assert_eq!(
        [&["a", "b"][..], &["a", "b"], &["a", "b", "c"]].map(|texts| import(texts).unwrap()),
        [(2, 0), (0, 2), (1, 2)]
    );
    assert!(import(&["a", "x", "c", "d"]).unwrap_err().is_name_taken());
    assert_eq!(fixture.nodes().len(), 3);
}

#[test]
fn what_is_no_chat_history_is_refused() {
    for (history, cause) in [
        (r#"{"kind": "tool_call"}"#, "not a chat history"),
        (r#"{"spans": []}"#, "not a chat history"),
        (r#"{"messages": [{"role": "user"}, "text"]}"#, r#"message 1 of "c/0" has no "role""#),
        ("role,content\nuser,hi\n", "not valid JSON"),
    ] {
        let fixture = Fixture::new();
        let error = fixture.import("c", history).unwrap_err().to_string();
        assert!(error.contains(cause) && fixture.nodes().is_empty(), "{error}");
    }
}
