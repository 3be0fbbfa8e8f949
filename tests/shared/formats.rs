//! The cases and samples of other tools' files, each with the result that is stated for it.

use stepseal::{
    Node, history,
    import::{Format, Importer},
};

use crate::{shared, support::Fixture};

/// Imports a file or a folder twice, and checks that the second time changes nothing.
fn imported(name: &str, format: Option<Format>) -> Fixture {
    let fixture = Fixture::new();
    let exports = [(); 2].map(|()| {
        let writer = fixture.log.writer().unwrap();
        Importer::new(&writer, format).unwrap().import_all(&[shared(name)], None, &mut |_, _| {}).unwrap();
        fixture.export()
    });
    assert_eq!(exports[0], exports[1]);
    fixture
}

fn of_kind(fixture: &Fixture, kind: &str) -> Vec<Node> {
    fixture.nodes().into_iter().filter(|node| node.header.kind == kind).collect()
}

fn times(fixture: &Fixture) -> Vec<String> {
    fixture.nodes().iter().map(|node| node.header.time.unwrap().to_string()).collect()
}

#[test]
fn each_file_is_one_run_with_its_calls() {
    // The numbers of nodes, model calls and tool calls.
    for (name, counts) in [
        ("samples/langfuse-trace.json", [6, 3, 0]),
        ("samples/jaeger-trace.json", [72, 2, 0]),
        ("samples/gemini-cli.jsonl", [11, 5, 4]),
        ("cases/otel-console.json", [2, 1, 0]),
        ("cases/cursor-shape.jsonl", [3, 1, 1]),
        ("cases/qwen-shape.jsonl", [2, 0, 1]),
        ("cases/amp-shape.json", [5, 1, 2]),
        ("cases/cc-spliced.jsonl", [4, 1, 0]),
        ("cases/cc-nul-run.jsonl", [5, 2, 0]),
    ] {
        let fixture = imported(name, None);
        let nodes = fixture.nodes();
        assert_eq!(
            [nodes.len(), of_kind(&fixture, "llm_call").len(), of_kind(&fixture, "tool_call").len()],
            counts,
            "{name}"
        );
        assert!(nodes.iter().all(|node| node.header.run == nodes[0].header.run), "{name}");
        assert!(of_kind(&fixture, "tool_call").iter().all(|call| call.input().is_some()), "{name}");
        assert!(of_kind(&fixture, "message").iter().all(|said| said.output().is_some()), "{name}");
    }
}

#[test]
fn records_and_messages_have_their_own_times() {
    let any = Some(Format::Jsonl);
    assert_eq!(
        times(&imported("samples/cloudtrail.json.gz", any)),
        ["2017-12-11T15:01:51Z", "2017-12-11T15:04:51Z"]
    );
    assert_eq!(
        times(&imported("cases/records-wrapper.json", any)),
        ["2024-05-01T09:00:00Z", "2024-05-01T09:00:05Z"]
    );
    assert_eq!(times(&imported("cases/k8s-shape.jsonl", any)), ["2024-05-01T09:00:00Z"]);
    assert_eq!(
        times(&imported("cases/chat-with-times.json", None)),
        ["2024-05-01T09:00:00Z", "2024-05-01T09:00:02Z"]
    );
}

#[test]
fn results_are_whole_and_follow_their_causes() {
    let amp = imported("cases/amp-shape.json", None);
    assert_eq!(amp.node("amp-shape/0/1.0").output().unwrap().as_str(), Some("first"));
    assert_eq!(amp.causes("amp-shape/0/1.0"), ["amp-shape/0/0.0"]);
    let persisted = imported("cases/cc-persisted/s1.jsonl", None).node("u3");
    assert!(persisted.output().unwrap().to_string().contains("LAST-LINE-OF-STOCK"));
    let codex = imported("cases/codex-subagent", None);
    assert_eq!(codex.causes("rollout-parent/4"), ["rollout-child/2", "rollout-parent/3"]);
    assert_eq!(codex.causes("rollout-child/0"), ["rollout-parent/2"]);
}

#[test]
fn a_log_event_gives_its_span_the_prompt() {
    let fixture = imported("cases/otlp-mixed-signals.jsonl", None);
    let chat =
        history::messages(&fixture.log.reader().unwrap(), &of_kind(&fixture, "llm_call")[0].header.run)
            .unwrap();
    assert!(chat.to_string().contains("How many shelves?"));
}
