//! The whole corpus, through the binary.

use std::{
    collections::HashSet,
    process::{Command, Output},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Deserializer, Value as Json};

use crate::{
    shared,
    support::{Fixture, contents},
};

fn run(fixture: &Fixture, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stepseal"));
    command.env("STEPSEAL_LOG", fixture.log.dir()).env("STEPSEAL_KEY_DIR", fixture.root.path().join("keys"));
    command.current_dir(shared("corpus")).args(arguments).output().unwrap()
}

fn values(bytes: &[u8]) -> impl Iterator<Item = Json> {
    Deserializer::from_slice(bytes).into_iter().map(Result::unwrap)
}

/// Every text in a value, with the key that it is under.
fn texts(key: &str, value: &Json, found: &mut Vec<(String, String)>) {
    match value {
        Json::String(text) => found.push((key.into(), text.clone())),
        Json::Array(items) => items.iter().for_each(|item| texts(key, item, found)),
        Json::Object(map) => map.iter().for_each(|(key, inner)| texts(key, inner, found)),
        _ => {}
    }
}

#[test]
fn every_history_imports_twice_with_no_change_and_no_text_lost() {
    let fixture = Fixture::new();
    let first = run(&fixture, &["import", "--json", "."]);
    let (export, reports) = (fixture.export(), values(&first.stdout).collect::<Vec<_>>());
    let skipped = reports.iter().filter(|report| report["not_imported"].is_string());
    assert!(
        first.status.success()
            && skipped
                .map(|report| report["file"].as_str().unwrap())
                .all(|file| file.contains("licenses/") || file.ends_with(".tsv"))
    );
    assert!(run(&fixture, &["import", "."]).status.success() && fixture.export() == export);
    fixture.audit().unwrap();

    let mut kept = Vec::new();
    values(export.as_bytes()).for_each(|node| texts("", &node, &mut kept));
    let kept: HashSet<_> = kept.into_iter().map(|(_, text)| text).collect();
    let files = contents(&shared("corpus"))
        .into_iter()
        .filter(|(path, _)| path.extension().is_some_and(|end| end != "tsv"));
    let mut count = 0;
    for (path, bytes) in files {
        let (mut given, is_in) = (Vec::new(), |folder| path.parent().unwrap().ends_with(folder));
        values(&bytes).for_each(|record| texts("", &record, &mut given));
        for (key, text) in given.iter().filter(|(_, text)| !text.is_empty() && !kept.contains(text)) {
            // What is not there word for word must be there as what it stood for.
            let decoded = || BASE64_STANDARD.decode(text).unwrap();
            let is_kept = match &**key {
                "traceId" | "spanId" | "parentSpanId" => kept.contains(&hex::encode(decoded())),
                "kind" => kept.contains(&text.trim_start_matches("SPAN_KIND_").to_lowercase()),
                "startTimeUnixNano" | "endTimeUnixNano" => {
                    kept.contains(&stepseal::node::Time(text.parse().unwrap()).to_string())
                }
                "intValue" => export.contains(&format!(":{text}")),
                "key" => {
                    export.contains(&format!("\"{}\":", text.rsplit('.').next().unwrap()))
                        || export.contains(text)
                        || is_payload(text)
                }
                "content_b64" => export.contains(str::from_utf8(&decoded()).unwrap()),
                "name" if is_in("vek") => {
                    fixture.log.reader().unwrap().resolve(&format!("umbrella/{text}")).is_ok()
                }
                "type" => is_in("vek"),
                _ => false,
            };
            assert!(is_kept, "{}: {key}: {text}", path.display());
        }
        assert!(run(&fixture, &["import", path.to_str().unwrap()]).status.success());
        count += 1;
    }
    assert!(count == 16 && fixture.export() == export);
}

/// Whether an attribute's value becomes a span's input or output, which then needs no name.
fn is_payload(attribute: &str) -> bool {
    ["put.value", "call.arguments", "call.result", "gcp.vertex.agent."]
        .iter()
        .any(|name| attribute.contains(name))
}

#[test]
fn two_real_runs_part_on_one_screen() {
    let fixture = Fixture::new();
    assert!(run(&fixture, &["import", "openai-chat", "swe-agent"]).status.success());
    let trials = (0..50).map(|task| [0, 1].map(|trial| format!("tau-airline-gpt4o-trial{trial}/{task}")));
    let replays = ["fc-replace", "xml-window100"]
        .map(|other| ["fc", other].map(|end| format!("marshmallow-1867-{end}")));
    for [ours, theirs] in trials.chain(replays) {
        let diff = run(&fixture, &["diff", &ours, &theirs]);
        let shown = String::from_utf8(diff.stdout).unwrap();
        assert!(
            diff.status.code() == Some(1) && shown.lines().nth(2).unwrap().starts_with("They part after"),
            "{shown}"
        );
        assert!(
            shown.lines().count() <= 24 && shown.lines().all(|line| line.chars().count() <= 120),
            "{shown}"
        );
        if theirs.ends_with("replace") {
            assert!(
                ["\"edit 1:1", "\"insert 'from"].iter().all(|action| shown
                    .split("Then")
                    .next()
                    .unwrap()
                    .contains(action)),
                "{shown}"
            );
        }
    }
}
