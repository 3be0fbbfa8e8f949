//! What was stored in format 2, which every release must open. The files in `tests/formats/2` are never made anew.

use crate::Shell;

const NODE: &str = r#"echo '{"kind": "message", "key": "new", "output": "ola@example.com"}'"#;

fn with_format_2() -> Shell {
    let shell = Shell::new();
    shell.ok(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/tests/formats/2/.' ."));
    shell.ok("mkdir -p ~/.local/share/stepseal; mv keys ~/.local/share/stepseal/");
    shell.ok("stepseal --log merged config archive archive");
    shell
}

#[test]
fn each_log_opens_whole() {
    let shell = with_format_2();
    for (folder, log) in [
        ("served", "served"),
        ("copy", "served"),
        ("replica", "served"),
        ("merged", "merged"),
        ("guarded", "guarded"),
    ] {
        shell.ok(&format!(
            "stepseal --log {folder} verify --key {log}.vkey --since {log}.checkpoint
             stepseal --log {folder} export | cmp - {log}.jsonl"
        ));
    }
}

#[test]
fn a_log_goes_on_under_its_masks_holds_retention_and_roles() {
    let shell = with_format_2();
    shell.ok(&format!("{NODE} | stepseal --log served append; stepseal --log replica pull served"));
    assert!(shell.ok("stepseal --log replica show new").contains("[masked:emails]"));
    assert!(shell.ok("stepseal --log served token list").contains("planner"));
    shell.fails("stepseal --log served erase find --reason 'Asked for' --yes", 2, "under a legal hold");
    shell.fails("stepseal --log served erase new --reason 'Asked for' --yes", 2, "retains payloads for 30d");
    shell.fails(&format!("{NODE} | stepseal --log copy append"), 2, "it is a backup");
}

#[test]
fn a_merged_archive_is_restored_erased_from_and_added_to() {
    with_format_2().ok(&format!(
        "stepseal restore archive restored --key merged.vkey
         stepseal --log restored export | cmp - <(head -n 75 merged.jsonl)
         export STEPSEAL_LOG=merged
         stepseal promote --yes
         {NODE} | stepseal append
         stepseal erase n1 --reason 'Asked for' --yes
         stepseal archive --evict
         stepseal verify --deep --key merged.vkey --since merged.checkpoint
         stepseal verify archive --key merged.vkey --since merged.checkpoint"
    ));
}

#[test]
fn all_evidence_verifies() {
    let shell = with_format_2();
    for (arguments, shown) in [
        ("writer.tlog-proof --key served.vkey", "token 0df77ee93d5b"),
        ("run.bundle --key served.vkey --key merged.vkey", "@5 cites"),
        ("period.bundle --key served.vkey", "exactly these 9 nodes"),
        ("erased.tlog-proof --key merged.vkey", "(erased by 78bf35e8"),
        ("dated.tlog-proof --key dated.vkey --tsa-root root.pem", "existed by 2026-04-01T00:00:02Z"),
        ("archive/000000000000-000000000075.34.cold --key merged.vkey", "34 payloads"),
    ] {
        let verdict = shell.ok(&format!("stepseal verify {arguments}"));
        assert!(verdict.starts_with("Verified") && verdict.contains(shown), "{verdict}");
    }
}
