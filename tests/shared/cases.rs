use stepseal::{Settings, masking::Mask};

use crate::{
    support::{
        Fixture,
        erasing::{containing, erase, files_with},
    },
    text,
};

#[test]
fn values_come_back_as_they_went_in() {
    let (fixture, copy, input) =
        (Fixture::new(), Fixture::with(&Settings::default(), 2), text("cases/values.jsonl"));
    assert_eq!(fixture.append(input.clone()).unwrap().added, 7);
    // The payload is each line's last field. Only the escape of a combining accent is spelt differently.
    let payload = |line: &str| line[line.find("put\":").unwrap() - 3..].replace(r"\u0301", "\u{301}");
    for (line, node) in input.lines().zip(fixture.nodes()) {
        assert_eq!(payload(&node.to_json()), payload(line));
    }
    copy.append(fixture.export()).unwrap();
    assert_eq!(copy.root(), fixture.root());
}

#[test]
fn other_spellings_make_one_chain() {
    let fixture = Fixture::new();
    fixture.append(text("cases/other-spellings.jsonl")).unwrap();
    let nodes = fixture.nodes();
    let times: Vec<_> = nodes.iter().map(|node| node.header.time.unwrap().to_string()).collect();
    assert_eq!(times, ["2023-10-27T08:30:00.25Z", "2023-10-27T08:30:01Z", "2023-10-27T08:30:02Z"]);
    assert!(nodes[0].parents.is_empty() && nodes.windows(2).all(|pair| pair[1].parents == [pair[0].id]));
    assert_eq!(nodes[2].header.kind, "reasoning");
    assert_eq!(
        nodes[2].output().unwrap().to_string(),
        r#"{"type":"reasoning","content":"Take an umbrella."}"#
    );
}

#[test]
fn a_cut_emoji_is_replaced_and_counted() {
    let fixture = Fixture::new();
    assert_eq!(fixture.append(text("cases/cut-emoji.jsonl")).unwrap().repairs.half_characters, 1);
    assert_eq!(fixture.nodes()[0].output().unwrap().as_str(), Some("truncated mid-character \u{fffd}"));
}

#[test]
fn a_dangling_parent_is_one_gap_in_a_whole_run() {
    let (fixture, input) = (Fixture::new(), text("cases/dangling-parent.claude-code.jsonl"));
    let imported = fixture.import_input(stepseal::import::Input::bytes("s", input), "s", None).unwrap();
    let reader = fixture.log.reader().unwrap();
    let reachable = stepseal::history::trace(&reader, reader.resolve("s").unwrap(), None).unwrap();
    assert_eq!(
        (imported.gaps.len(), reader.size().0, reader.run("s").unwrap().len(), reachable.len()),
        (1, 3, 3, 3)
    );
}

#[test]
fn every_spelling_of_a_name_is_erased() {
    let fixture = Fixture::new();
    fixture.append(text("cases/erase-spellings.jsonl")).unwrap();
    assert_eq!(erase(&fixture.log, &containing("Tést O'Straße")).unwrap().nodes, 7);
    let kept: Vec<_> = fixture.nodes().into_iter().filter(|node| node.output().is_some()).collect();
    assert_eq!(kept, [fixture.node("keep")]);
}

#[test]
fn every_form_of_a_credential_is_masked() {
    let [masked, plain] = [(); 2].map(|()| Fixture::new());
    masked.log.add_mask(Mask { name: "credentials".into(), pattern: None }).unwrap();
    for fixture in [&masked, &plain] {
        fixture.append(text("cases/mask-forms.jsonl")).unwrap();
    }
    assert!(files_with(masked.root.path(), "CANARY").is_empty());
    assert_eq!(masked.node("keep").payloads, plain.node("keep").payloads);
    let json: serde_json::Value =
        serde_json::from_str(masked.node("backslash-in-value").output().unwrap().as_str().unwrap()).unwrap();
    assert_eq!(json["password"], "[masked:credentials]");
}

#[test]
fn a_prompt_as_a_spans_name_is_withheld_and_erased() {
    let fixture = Fixture::new();
    fixture.import("trace", text("cases/otlp-prompt-as-name.json")).unwrap();
    let node = fixture.node("@0");
    assert!(
        node.meta().unwrap().to_string().contains("Test Person")
            && !format!("{:?}", node.header).contains("Test")
    );
    erase(&fixture.log, &containing("Test Person")).unwrap();
    assert!(files_with(fixture.root.path(), "Test Person").is_empty());
}
