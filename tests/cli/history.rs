use std::fs;

use serde_json::json;

use crate::Shell;

const NODES: &str = r#"
{"key":"base","run":"a","kind":"plan","output":{"to":"OSL","day":1}}
{"key":"ours","run":"a","kind":"plan","output":{"to":"BGO","day":1},"meta":{"confidence":0.4}}
{"key":"theirs","run":"b","kind":"plan","parents":["base"],"status":"error","output":{"to":"TOS\u001b[2J","day":2}}
"#;

fn branched() -> Shell {
    let shell = Shell::new();
    shell.ok("stepseal init --reproducible");
    assert_eq!(shell.run_with("stepseal append", NODES).status, 0);
    shell
}

#[test]
fn what_people_read() {
    let shell = branched();
    let commands = [
        "diff a b",
        "diff a b --heads",
        "diff base base",
        "search tos",
        "merge a b",
        "merge a b --strategy confidence",
        "merge a b --strategy ours",
        "merge a b",
        "log a --graph --headers",
        "replay a --from theirs",
        "replay a --exec 'echo 1' --keep-going --status error",
        "impact base --format mermaid --depth 1",
    ];
    let transcript = commands.map(|args| {
        let ran = shell.run(&format!("stepseal {args}"));
        format!("$ stepseal {args}\n{}{}[{}]\n", ran.out, ran.err, ran.status)
    });
    insta::assert_snapshot!(transcript.join("\n"));
}

#[test]
fn what_programs_read() {
    let shell = branched();
    let keys = |args| {
        shell
            .json(&format!("stepseal {args} --json"))
            .iter()
            .map(|node| node["key"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [keys("log --where 'meta.confidence<0.5'"), keys("log --status error --headers")],
        [["ours"], ["theirs"]]
    );
    assert_eq!(keys("replay b"), ["base", "theirs"]);
    assert_eq!(shell.json("stepseal trace b --format json")[0]["depth"], 1);
    assert_eq!(
        shell.json("stepseal search bgo --json")[0]["found"],
        json!({"path": "output.to", "excerpt": "BGO"})
    );
    let difference = &shell.json("stepseal diff a b --json || true")[0];
    assert_eq!(
        (&difference["after"], &difference["changes"][1]),
        (&json!(2), &json!({"path": "output.day", "before": 1, "after": 2}))
    );
    assert_eq!(shell.json("stepseal merge a b --json || true")[0]["conflicts"][0]["ours"], "BGO");

    fs::write(shell.path("choice.json"), "\u{feff}{\"to\": \"OSL\"}\r\n").unwrap();
    assert_eq!(shell.json("stepseal merge a b --resolution choice.json --json")[0]["receipt"]["index"], 3);
    assert_eq!(shell.json("stepseal show a --json")[0]["output"], json!({"day": 2, "to": "OSL"}));
    shell.ok(
        "stepseal tag good base; stepseal tag good a; stepseal export --run b | stepseal --log other append",
    );
    assert_eq!(
        shell.json("stepseal tags good --json").iter().map(|tag| &tag["index"]).collect::<Vec<_>>(),
        [0, 3]
    );
    assert_eq!(
        shell.json("stepseal --log other show b --json")[0]["id"],
        shell.json("stepseal show b --json")[0]["id"]
    );
}

#[test]
fn mistakes_say_what_to_do() {
    let shell = branched();
    for (args, message) in [
        ("log --where confidence", "a condition is like"),
        ("log --since yesterday", "RFC 3339"),
        ("export --format messages", "--run"),
        ("fork base b", "there is a run \"b\" already"),
        ("tags none", "there is no tag"),
        ("merge nowhere b", "there is no run"),
        ("merge a b --strategy ours --arbiter true", "cannot be used with"),
        ("replay a --from theirs", "not among the steps"),
        ("replay a --exec true --kind none", "no step was left"),
    ] {
        shell.fails(&format!("stepseal {args}"), 2, message);
    }
}

#[test]
fn a_folder_import_reports_each_file_and_goes_on_after_a_bad_one() {
    let shell = Shell::new();
    let line = json!({"type": "user", "uuid": "b", "parentUuid": "a", "message": {"content": "Go"}});
    for (name, text) in [
        ("a.jsonl", "{\"role\":\"user\"}\n{,}\n".into()),
        ("b.jsonl", format!("{line}\n{{\"ty")),
        ("c.txt", "1".into()),
    ] {
        fs::write(shell.path(name), text).unwrap();
    }
    shell.ok("stepseal init");
    let ran = shell.run("stepseal import .");
    assert_eq!(ran.status, 2);
    insta::assert_snapshot!(ran.err);
    assert_eq!(
        shell.json("stepseal import b.jsonl --json")[0]["gaps"],
        json!([{"node": "b", "missing": "a"}])
    );
}

#[test]
fn a_bundle_or_a_report_replaces_only_its_own_sort_of_file() {
    let shell = branched();
    shell.ok("stepseal key > log.vkey; stepseal bundle a -o a.bundle; stepseal bundle b -o a.bundle");
    shell.fails("stepseal bundle a -o log.vkey", 2, "is no bundle");
    shell.fails("stepseal verify a.bundle --key log.vkey --html a.bundle", 2, "is no report");
    shell.ok("for again in 1 2; do stepseal verify a.bundle --key log.vkey --html report.html; done");
}
