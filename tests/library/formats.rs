//! What holds for every format that can be imported, and what is particular to the later ones.

use std::{fs, io::Write, path::Path};

use serde_json::{Value as Json, json};
use stepseal::{
    Field, Node, history,
    import::{Format, Imported, Input},
};

use crate::support::{Fixture, contents, lines};

/// The word that marks each piece of content in a sample, and the one that marks each id that a copy must not share.
const CONTENT: &str = "c0ntent";
const ID: &str = "x1d";

/// Returns the name and the text of each sample with marked content. They are the fuzzer's seeds too.
fn samples() -> Vec<(String, String)> {
    let files = contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/histories"));
    let texts = files.into_iter().map(|(path, bytes)| {
        (path.file_stem().unwrap().display().to_string(), String::from_utf8(bytes).unwrap())
    });
    texts.filter(|(_, text)| text.contains(CONTENT)).collect()
}

fn sample(name: &str) -> String {
    samples().into_iter().find(|(own, _)| own == name).unwrap().1
}

fn import_as(fixture: &Fixture, sample: &str, name: &str, text: &str) -> Imported {
    let format = (sample == "records").then_some(Format::Jsonl);
    fixture.import_input(Input::bytes("file.json", text), name, format).unwrap()
}

fn import_file(fixture: &Fixture, name: &str, bytes: impl AsRef<[u8]>) -> Imported {
    let path = write(fixture, name, bytes);
    let stem = path.file_name().unwrap().to_str().unwrap().split('.').next().unwrap();
    fixture.import_input(Input::open(&path).unwrap(), stem, None).unwrap()
}

fn write(fixture: &Fixture, name: &str, bytes: impl AsRef<[u8]>) -> std::path::PathBuf {
    let path = fixture.root.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

fn tokens(nodes: &[Node]) -> [u64; 2] {
    ["input_tokens", "output_tokens"]
        .map(|name| nodes.iter().filter_map(|node| node.meta()?.get(name)?.decode::<u64>().ok()).sum())
}

#[test]
fn diff_sees_a_change_to_any_content_in_any_format() {
    let mut formats = vec![Format::Vek];
    for (name, text) in samples() {
        let fixture = Fixture::new();
        let run_of = |copy: &str, text: &str| {
            let before = fixture.nodes().len();
            let format = import_as(&fixture, &name, copy, &text.replace(ID, &format!("{ID}-{copy}"))).format;
            (fixture.nodes()[before].header.run.to_string(), format.unwrap())
        };
        let (original, format) = run_of("original", &text);
        let differs = |run: &str| {
            !history::diff_runs(&fixture.log.reader().unwrap(), &original, run)
                .unwrap()
                .differences
                .is_empty()
        };
        assert!(!differs(&run_of("copy", &text).0), "{name}");
        for (place, _) in text.match_indices(CONTENT) {
            let changed = format!("{}changed{}", &text[..place], &text[place..]);
            assert!(differs(&run_of(&format!("at{place}"), &changed).0), "{name}: {}", &text[..place]);
        }
        formats.push(format);
    }
    assert!(Format::ALL.iter().all(|format| formats.contains(format)));
}

#[test]
fn diff_sees_a_change_to_a_vek_object() {
    let fixture = Fixture::new();
    let text = include_str!("../../fuzz/histories/vek.jsonl");
    fixture.import("a", text).unwrap();
    fixture.import("b", text.replace("MQ==", "Mg==")).unwrap();
    assert!(
        !history::diff_runs(&fixture.log.reader().unwrap(), "a/main", "b/main")
            .unwrap()
            .differences
            .is_empty()
    );
}

#[test]
fn tokens_add_up_and_a_second_import_adds_nothing() {
    for (name, text) in samples() {
        let fixture = Fixture::new();
        assert!(import_as(&fixture, &name, "n", &text).gaps.is_empty(), "{name}");
        assert_eq!(tokens(&fixture.nodes()), if name == "records" { [0, 0] } else { [10, 4] }, "{name}");
        assert_eq!(import_as(&fixture, &name, "n", &text).summary.added, 0, "{name}");
    }
}

#[test]
fn what_the_first_release_imported_is_not_imported_again() {
    let mut count = 0;
    for (path, export) in
        contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/library/imported_by_0_1"))
    {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let fixture = Fixture::new();
        fixture.append(export).unwrap();
        let format =
            [("records", Format::Jsonl), ("jaeger", Format::Otlp)].into_iter().find(|&(own, _)| own == name);
        let imported = fixture.import_input(
            Input::bytes("file.json", sample(name)),
            name,
            format.map(|(_, format)| format),
        );
        assert_eq!(imported.unwrap().summary.added, 0, "{name}");
        count += 1;
    }
    assert_eq!(count, 10);
}

#[test]
fn a_file_whose_values_have_only_changed_places_is_another_file() {
    let fixture = Fixture::new();
    let chat = |from, to| json!([{"role": "user", "content": {"from": from, "to": to}}]).to_string();
    fixture.import("pay", chat("a", "b")).unwrap();
    assert!(fixture.import("pay", chat("b", "a")).unwrap_err().to_string().contains("different file"));
}

#[test]
fn a_chat_may_grow_while_a_field_beside_it_changes() {
    let fixture = Fixture::new();
    let chat = |count| {
        json!({"total": count, "messages": vec![json!({"role": "user", "content": "Hi"}); count]}).to_string()
    };
    assert_eq!([1, 2, 2, 3].map(|count| fixture.import("c", chat(count)).unwrap().added), [2, 2, 0, 2]);
}

#[test]
fn a_chat_with_unknown_fields_exports_as_it_came() {
    let fixture = Fixture::new();
    fixture.import("c", sample("chat")).unwrap();
    let exported = history::messages(&fixture.log.reader().unwrap(), "c/0").unwrap().to_string();
    let [exported, given] = [exported, sample("chat")].map(|text| text.parse::<Json>().unwrap());
    assert_eq!(exported.as_array().unwrap()[1..], given["messages"].as_array().unwrap()[..]);
}

#[test]
fn results_without_ids_answer_one_messages_calls_in_order() {
    let fixture = Fixture::new();
    fixture.import("g", sample("chat-gemini")).unwrap();
    assert_eq!([fixture.causes("g/0/2.0"), fixture.causes("g/0/2.1")], [["g/0/1.1"], ["g/0/1.2"]]);
}

#[test]
fn other_json_is_refused_under_a_formats_name() {
    let error =
        Fixture::new().import_input(Input::bytes("f", r#"{"a": 1}"#), "f", Some(Format::Otlp)).unwrap_err();
    assert!(error.to_string().contains("--format jsonl"), "{error}");
}

#[test]
fn compressed_files_are_read_within_a_limit() {
    let fixture = Fixture::new();
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    let text = sample("codex-content");
    assert_eq!(import_file(&fixture, "r.jsonl.gz", gzip(text.as_bytes())).summary.added, 8);
    assert_eq!(import_file(&fixture, "r.jsonl.zst", zstd(text.as_bytes())).summary.duplicates, 8);

    let append =
        |bytes: &[u8]| fixture.append_input(Input::open(&write(&fixture, "nodes", bytes)).unwrap(), 0);
    let nodes = [gzip(b"{\"kind\":\"a\"}\n"), gzip(b"{\"kind\":\"b\"}\n")].concat();
    assert_eq!(append(&nodes[..nodes.len() - 9]).unwrap_err().kept.added, 0);
    assert_eq!(append(&nodes).unwrap().added, 2);
    assert!(append(&zstd(&vec![b' '; 32 << 20])).unwrap_err().to_string().contains("expands"));
}

#[test]
fn a_damaged_line_anywhere_in_a_session_is_kept() {
    for name in ["claude-code-content", "codex-content", "gemini"] {
        let text = sample(name);
        for (place, damage) in
            (0..text.lines().count()).flat_map(|place| [(place, "\0\0"), (place, "{\"cut\":\"sh")])
        {
            let mut damaged: Vec<_> = text.lines().collect();
            damaged.insert(place, damage);
            let fixture = Fixture::new();
            let imported = import_file(&fixture, "s.jsonl", damaged.join("\n") + "\n{\"unfinished");
            assert_eq!(
                [imported.damaged[0].line, imported.unfinished[0].line],
                [place as u64 + 1, damaged.len() as u64 + 1]
            );
            assert!(
                fixture
                    .nodes()
                    .iter()
                    .any(|node| node.output().and_then(|text| text.as_str()) == Some(damage))
            );
            assert_eq!(tokens(&fixture.nodes()), [10, 4]);
        }
    }
}

#[test]
fn a_side_file_is_read_only_from_the_sessions_folder() {
    let fixture = Fixture::new();
    let secret = write(&fixture, "secret.txt", "secret");
    write(&fixture, "s/tool-results/b7.txt", "all of it");
    std::os::unix::fs::symlink(&secret, fixture.root.path().join("s/tool-results/secret.txt")).unwrap();
    let result = |uuid, path: &str| {
        let content = format!("<persisted-output>\nFull output saved to: {path}\n");
        let block = json!({"type": "tool_result", "tool_use_id": "../../secret", "content": content});
        json!({"type": "user", "uuid": uuid, "parentUuid": null, "message": {"role": "user", "content": [block]}})
    };
    let session = lines(&[result("u1", "/elsewhere/b7.txt"), result("u2", secret.to_str().unwrap())]);
    assert_eq!(import_file(&fixture, "s.jsonl", &session).gaps.len(), 1);
    assert_eq!(fixture.node("u1").output().unwrap().as_str(), Some("all of it"));
    assert!(fixture.node("u2").output().unwrap().as_str().unwrap().starts_with("<persisted"));
    fs::remove_dir_all(fixture.root.path().join("s")).unwrap();
    assert_eq!(import_file(&fixture, "s.jsonl", &session).summary.added, 0);
}

#[test]
fn a_rewritten_rollout_adds_only_its_new_lines_and_brings_nothing_erased_back() {
    let fixture = Fixture::new();
    let mut rollout: Vec<Json> = sample("codex-content").lines().map(|line| line.parse().unwrap()).collect();
    fixture.import("r", lines(&rollout)).unwrap();
    fixture.erase(&["r/3"], &[Field::Output]);
    rollout.remove(5);
    rollout.insert(1, json!({"type": "event_msg", "payload": {"type": "turn_started"}}));
    (0..).zip(&mut rollout).for_each(|(ordinal, line)| line["ordinal"] = json!(ordinal));
    assert_eq!([(); 2].map(|()| fixture.import("r", lines(&rollout)).unwrap().added), [1, 0]);
}

#[test]
fn a_forked_rollout_follows_from_its_base() {
    let fixture = Fixture::new();
    import_file(&fixture, "rollout-x1d.jsonl", sample("codex-content"));
    let base = json!({"thread_id": "x1d", "end_ordinal_exclusive": 4});
    let fork = json!({"type": "session_meta", "payload": {"id": "f", "history_base": base}});
    import_file(&fixture, "rollout-f.jsonl", lines(&[fork]));
    assert_eq!(fixture.causes("rollout-f/0"), ["rollout-x1d/3"]);
}

#[test]
fn a_gemini_message_may_gain_its_calls_and_tokens_after_an_import() {
    let fixture = Fixture::new();
    let text = sample("gemini").replace(r#""content":"""#, r#""content":"c0ntent""#);
    fixture.import("g", text.lines().take(3).collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!([(); 2].map(|()| fixture.import("g", text.clone()).unwrap().added), [4, 0]);
    assert_eq!(tokens(&fixture.nodes()), [10, 4]);
}

#[test]
fn a_trajectory_comes_back_from_its_export_and_links_its_subagent() {
    let fixture = Fixture::new();
    let export = |run| {
        history::trajectory(&fixture.log.reader().unwrap(), run).unwrap().to_string().parse::<Json>().unwrap()
    };
    fixture.import("a", sample("atif")).unwrap();
    assert_eq!(fixture.causes("a/2.result.0"), ["a/2.0", "a/agent-0/1"]);
    let [mut exported, mut given] =
        [export("a"), sample("atif").parse().unwrap()].map(|mut file| file["steps"].take());
    exported[1].as_object_mut().unwrap().remove("timestamp");
    given[1]["metrics"]["cached_tokens"] = json!(0);
    given[1]["observation"]["results"][0].as_object_mut().unwrap().remove("subagent_trajectory_ref");
    assert_eq!(exported, given);
}

#[test]
fn another_gemini_session_of_the_same_name_is_refused() {
    let fixture = Fixture::new();
    fixture.import("g", sample("gemini")).unwrap();
    let error = fixture.import("g", sample("gemini").replace(ID, "other")).unwrap_err();
    assert!(error.to_string().contains("different file") && error.kept.duplicates == 0);
}

#[test]
fn a_time_in_a_table_may_be_a_float() {
    let fixture = Fixture::new();
    fixture.import("p", sample("phoenix")).unwrap();
    assert_eq!(fixture.nodes()[0].header.time.unwrap().to_string(), "2026-03-01T10:00:01Z");
}
