//! What was stored in format 1, which every release must open. The files in `tests/formats/1` are never made anew.

use crate::Shell;

fn with_format_1() -> Shell {
    let shell = Shell::new();
    shell.ok(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/tests/formats/1/.' ."));
    shell.ok("mkdir -p ~/.local/share/stepseal; mv keys ~/.local/share/stepseal/");
    shell
}

#[test]
fn each_log_opens_whole_and_goes_on() {
    let shell = with_format_1();
    for name in ["hot", "cold", "erased", "encrypted"] {
        let (log, demands) =
            (format!("stepseal --log {name}"), format!("--key {name}.vkey --since {name}.checkpoint"));
        assert_eq!(shell.ok(&format!("{log} page get notes.md --at first")), "Seat: aisle\n");
        shell.ok(&format!(
            "{log} verify {demands}
             {log} export | cmp - {name}.jsonl
             {log} show approved
             echo '{{\"kind\": \"message\", \"run\": \"trip\"}}' | {log} append
             {log} bundle trip | stepseal verify - --key {name}.vkey
             {log} compact --all
             {log} verify {demands}"
        ));
    }
}

#[test]
fn an_archive_is_restored_and_evicted_nodes_are_read() {
    with_format_1().ok("stepseal restore archive restored --key cold.vkey --since cold.checkpoint
         stepseal --log restored export | cmp - cold.jsonl
         stepseal --log evicted config archive archive
         stepseal --log evicted verify --deep --key cold.vkey
         stepseal --log evicted export | cmp - cold.jsonl");
}

#[test]
fn all_evidence_verifies() {
    let shell = with_format_1();
    for (arguments, shown) in [
        ("step.tlog-proof --key hot.vkey", "\"to\": \"OSL\""),
        ("grown.proof --key hot.vkey --since old.checkpoint", "the log only grew"),
        ("page.proof --key hot.vkey", "Seat: window"),
        ("absent.proof --key hot.vkey", "there was no run"),
        ("run.bundle --key hot.vkey", "is exactly the 4 nodes here"),
        ("erased.bundle --key erased.vkey", "1 erased"),
        ("archive/000000000000.0.cold --key cold.vkey", "holds the log's nodes @0"),
    ] {
        let verdict = shell.ok(&format!("stepseal verify {arguments}"));
        assert!(verdict.starts_with("Verified") && verdict.contains(shown), "{verdict}");
    }
}

#[test]
fn a_newer_format_is_refused_as_that() {
    let shell = with_format_1();
    for (file, change, command, status) in [
        ("hot/log.json", r#"s/("format": ?)1/${1}2/"#, "--log hot status", 3),
        ("archive/archive.json", r#"s/("format": ?)1/${1}2/"#, "restore archive new --key cold.vkey", 3),
        ("run.bundle", "s/stepseal bundle 1/stepseal bundle 2/", "verify run.bundle --key hot.vkey", 1),
        ("page.proof", "s/state v1/state v2/", "verify page.proof --key hot.vkey", 1),
        ("step.tlog-proof", r"s/\@v1/\@v2/", "verify step.tlog-proof --key hot.vkey", 1),
        ("cold/segments/000000000000.cold", "s/cold 1/cold 2/", "verify cold", 1),
    ] {
        shell.fails(&format!("perl -pi -e '{change}' {file}; stepseal {command}"), status, "newer");
    }
}
