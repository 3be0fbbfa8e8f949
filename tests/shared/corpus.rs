use serde_json::{Value as Json, json};
use stepseal::{Field, Node, Reader, verify::InclusionProof};

use crate::{json_files, support::Fixture};

fn payload(node: &Node, field: Field) -> Json {
    node.payloads[field].value().unwrap().decode().unwrap()
}

/// Puts a tau-bench record together again from its run.
fn rebuilt(reader: &Reader, run: &str) -> Json {
    let nodes: Vec<_> =
        reader.run(run).unwrap().into_iter().map(|index| reader.node(index).unwrap()).collect();
    let mut messages: Vec<Json> = Vec::new();
    for node in &nodes[1..] {
        let mut object = payload(node, Field::Meta);
        if node.header.kind == "tool_call" {
            object["function"]["arguments"] = payload(node, Field::Input);
            let calls = messages
                .last_mut()
                .unwrap()
                .as_object_mut()
                .unwrap()
                .entry("tool_calls")
                .or_insert(json!([]));
            calls.as_array_mut().unwrap().push(object);
            continue;
        }
        if node.header.kind == "observation" {
            let latest = nodes[..].iter().rfind(|call| {
                call.index < node.index
                    && call.header.kind == "tool_call"
                    && payload(call, Field::Meta)["id"] == object["tool_call_id"]
            });
            assert_eq!(node.parents, [latest.unwrap().id]);
        }
        object["content"] = payload(node, Field::Output);
        messages.push(object);
    }
    let mut record = payload(&nodes[0], Field::Meta);
    record["traj"] = json!(messages);
    record
}

#[test]
fn real_runs_are_imported_whole_once_and_proven() {
    let (fixture, files) = (Fixture::new(), json_files("corpus/openai-chat"));
    for (name, json) in &files {
        let first = fixture.import(name, json.clone()).unwrap();
        let again = fixture.import(name, json.clone()).unwrap();
        assert_eq!((first.conversations, again.added, again.duplicates), (50, 0, first.added));

        let reader = fixture.log.reader().unwrap();
        for (n, record) in serde_json::from_slice::<Vec<Json>>(json).unwrap().iter().enumerate() {
            assert_eq!(rebuilt(&reader, &format!("{name}/{n}")), *record);
            assert_eq!(
                stepseal::history::messages(&reader, &format!("{name}/{n}"))
                    .unwrap()
                    .decode::<Json>()
                    .unwrap(),
                record["traj"]
            );
        }
    }
    assert!(fixture.import(&files[0].0, files[1].1.clone()).unwrap_err().is_name_taken());

    let (audit, reader) = (fixture.audit().unwrap(), fixture.log.reader().unwrap());
    assert_eq!((reader.usage().unwrap().runs, audit.unsealed()), (150, 0));
    let call = fixture.nodes().into_iter().rfind(|node| node.header.kind == "tool_call").unwrap();
    let proof = reader.prove(call.index, &[Field::Input], &audit.epoch.checkpoint).unwrap().to_string();
    drop(fixture);
    assert_eq!(
        proof.parse::<InclusionProof>().unwrap().verify(&audit.key).unwrap().node.input(),
        call.input()
    );
}

#[test]
fn the_compacted_chat_workload_is_within_a_quarter_of_zstd_and_exports_the_same() {
    let made =
        std::process::Command::new("python3").arg(crate::shared("workloads/make.py")).arg("chat").output();
    let (lines, fixture) = (made.unwrap().stdout, Fixture::new());
    let (packed, added) =
        (zstd::encode_all(&lines[..], 3).unwrap().len(), fixture.append(lines).unwrap().added);
    let before = fixture.export();
    fixture.compact(stepseal::log::Select::All);
    let stored: usize =
        crate::support::contents(fixture.log.dir()).iter().map(|(_, bytes)| bytes.len()).sum();
    assert!(added == 2670 && stored <= packed * 5 / 4, "{stored} bytes against {packed}");
    assert!(fixture.export() == before);
}

#[test]
fn a_real_run_s_bundle_verifies_and_cannot_be_changed() {
    let (fixture, (name, bytes)) = (Fixture::new(), json_files("corpus/openai-chat").remove(0));
    fixture.import(&name, bytes).unwrap();
    fixture.check_bundle_is_rigid(&format!("{name}/3"));
}
