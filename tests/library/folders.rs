use std::fs;

use serde_json::{Value as Json, json};
use stepseal::import::{Event, Importer};

use crate::{
    support::{Fixture, lines},
    transcripts::{assistant, tool_result, tool_use, user, with},
};

/// Writes files and imports a path. Gives a line for each file.
fn import(fixture: &Fixture, files: &[(&str, String)], path: &str) -> Vec<String> {
    let (root, mut told) = (fixture.root.path().join("in"), Vec::new());
    for (name, text) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
    let writer = fixture.log.writer().unwrap();
    let mut importer = Importer::new(&writer, None).unwrap();
    let outcome = importer.import_all(&[root.join(path)], None, &mut |file, event| {
        let what = match event {
            Event::Imported(imported) => format!("+{}", imported.summary.added),
            Event::Skipped(_) | Event::Unrecognised(_) => "skipped".into(),
            Event::Failed(_) => "failed".into(),
            _ => return,
        };
        told.push(format!("{} {what}", file.strip_prefix(&root).unwrap().display()));
    });
    outcome.map(|()| told).unwrap()
}

#[test]
fn a_folder_gives_every_history_and_lists_the_rest() {
    let (fixture, chat) = (Fixture::new(), |text| lines(&[json!({"role": "user", "content": text})]));
    let files = [
        (".git/x.json", chat("hidden")),
        ("README.md", "# Runs".into()),
        ("a/run.json", chat("first")),
        ("b/run.json", chat("second")),
        ("broken.json", chat("kept out") + "{,}\n"),
        ("cut.traj", r#"{"trajectory": ["#.into()),
        ("live.jsonl", r#"{"type": "us"#.into()),
        ("empty.json", String::new()),
        ("package.json", r#"{"name": "x"}"#.into()),
    ];
    let told = |added| {
        format!(
            ".git skipped, README.md skipped, a/run.json +{added}, b/run.json +{added}, broken.json failed, cut.traj failed, empty.json skipped, live.jsonl +0, package.json skipped"
        )
    };
    assert_eq!([1, 0].map(|_| import(&fixture, &files, "").join(", ")), [1, 0].map(told));
    assert_eq!(
        ["run/0", "in/b/run.json/0"].map(|run| fixture.node(run).preview(9)),
        [r#""first""#, r#""second""#]
    );
    assert_eq!(import(&fixture, &[], "package.json"), ["package.json failed"]);
}

fn subagent(id: Option<&str>) -> Vec<Json> {
    let at = |line, second| {
        with(
            line,
            json!({"isSidechain": true, "agentId": id, "timestamp": format!("2026-03-01T10:00:0{second}Z")}),
        )
    };
    let said = |uuid, parent| assistant(uuid, parent, uuid, json!([{"type": "text", "text": uuid}]));
    vec![
        at(user("task", None, json!("Look")), 1),
        at(said("found", "task"), 2),
        at(said("later", "found"), 4),
    ]
}

#[test]
fn a_subagent_follows_the_call_that_started_it_and_leads_to_its_result() {
    let result =
        with(user("result", Some("call"), tool_result("t")), json!({"timestamp": "2026-03-01T10:00:03Z"}));
    let session = |prompt, outcome| {
        let call = assistant("call", "go", "m", tool_use("t", json!({"prompt": prompt})));
        lines(&[user("go", None, json!("Go")), call, with(result.clone(), json!({"toolUseResult": outcome}))])
    };
    let (by_id, by_prompt) = (session("Reworded", json!({"agentId": "x"})), session("Look", json!({})));
    for (files, path) in [
        (
            vec![("s.jsonl", by_id.clone()), ("s/subagents/agent-x.jsonl", lines(&subagent(Some("x"))))],
            "s.jsonl",
        ),
        (
            vec![("s.jsonl", by_prompt.clone()), ("s/subagents/agent-x.jsonl", lines(&subagent(Some("x"))))],
            "",
        ),
        (vec![("s.jsonl", by_id), ("agent-x.jsonl", lines(&subagent(Some("x"))))], ""),
        (vec![("s.jsonl", by_prompt + &lines(&subagent(None)))], ""),
    ] {
        let fixture = Fixture::new();
        assert_eq!([(); 2].map(|()| import(&fixture, &files, path).concat()), ["s.jsonl +6", "s.jsonl +0"]);
        assert_eq!(
            [fixture.causes("task").concat(), fixture.causes("result").join(" ")],
            ["call", "call found"]
        );
        let header = fixture.node("later").header;
        assert_eq!(
            (&*header.run, header.within.as_deref()),
            (if files.len() == 2 { "s/agent-x" } else { "s" }, Some("call"))
        );
    }
}
