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
fn a_replica_opens_whole_and_goes_on_following() {
    let shell = with_format_1();
    shell.ok(r#"stepseal --log hot-replica export | cmp - hot.jsonl
         echo '{"kind": "message"}' | stepseal --log hot append
         stepseal --log hot-replica pull hot
         stepseal verify hot-replica --key hot.vkey --since hot.checkpoint
         stepseal --log hot-replica export | cmp - <(stepseal --log hot export)"#);
    shell.fails(r#"echo '{"kind": "message"}' | stepseal --log hot-replica append"#, 2, "is a replica");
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
fn reading_upgrades_nothing_and_appending_keeps_the_format() {
    let shell = with_format_1();
    shell.ok(r#"cp -R hot before; cp -R ~/.local/share/stepseal/keys keys-before
         for command in status export runs tags 'prove @0' 'bundle --causes trip'; do stepseal --log hot $command; done > read
         diff -r hot before; diff -r ~/.local/share/stepseal/keys keys-before
         echo '{"kind": "message"}' | stepseal --log hot append
         cmp hot/log.json before/log.json"#);
    shell.fails("stepseal --log before seal", 2, "its original is at");
}

#[test]
fn the_first_folder_to_write_to_an_old_archive_claims_it() {
    let shell = with_format_1();
    shell.ok(r#"stepseal --log cold config archive archive; stepseal --log cold archive; ls archive/*.term
         grep -q '"format": 1' archive/archive.json"#);
    shell.fails("stepseal --log evicted archive archive", 2, "stepseal promote");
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
        ("hot/log.json", r#"s/("format": ?)1/${1}3/"#, "--log hot status", 3),
        ("archive/archive.json", r#"s/("format": ?)1/${1}3/"#, "restore archive new --key cold.vkey", 3),
        ("run.bundle", "s/stepseal bundle 1/stepseal bundle 3/", "verify run.bundle --key hot.vkey", 2),
        ("page.proof", "s/state v1/state v2/", "verify page.proof --key hot.vkey", 2),
        ("step.tlog-proof", r"s/\@v1/\@v2/", "verify step.tlog-proof --key hot.vkey", 2),
        ("cold/segments/000000000000.cold", "s/cold 1/cold 3/", "verify cold", 1),
    ] {
        shell.fails(&format!("perl -pi -e '{change}' {file}; stepseal {command}"), status, "newer");
    }
}

#[test]
fn an_old_archive_is_used_where_it_is_and_is_merged_only_once_it_has_moved() {
    let shell = with_format_1();
    shell.ok(r#"stepseal verify archive --key cold.vkey --since cold.checkpoint
         stepseal export archive --key cold.vkey | cmp - cold.jsonl
         stepseal restore archive restored --key cold.vkey --evicted
         stepseal --log restored export | cmp - cold.jsonl
         export STEPSEAL_LOG=cold
         stepseal config archive archive
         for night in $(seq 40); do echo '{"kind": "message"}' | stepseal append; stepseal archive --evict; done
         cmp <(grep '"format"' cold/log.json) <(grep '"format"' archive/archive.json)
         test -z "$(find archive cold/segments cold/epoch* -name '*-*')""#);
    shell.fails("stepseal --log cold archive", 0, "the archive is of format 1");
    shell.fails("stepseal --log cold archive new --evict", 0, "Merged ");
    shell.ok(r#"stepseal --log cold verify --deep; stepseal verify new --key cold.vkey; grep '"format": 2' cold/log.json"#);
    shell.fails("stepseal --log cold archive archive", 2, "of format 1");
}

#[test]
fn every_command_works_on_an_old_log_of_many_more_segments_than_files_may_be_open() {
    with_format_1().ok(r#"export STEPSEAL_LOG=many
         stepseal init --reproducible --segment-size 1 > many.vkey
         for n in $(seq 300); do echo "{\"kind\": \"step\", \"output\": \"text $n\"}" | stepseal append > /dev/null; done
         grep '"format": 1' many/log.json
         ulimit -n 100
         for command in verify status export log runs epochs 'search text' 'trace @299' 'bundle main -o run.bundle' \
             'bundle --period .. -o all.bundle' 'backup copy' 'archive vault --evict' 'verify --deep' 'publish site'; do
             stepseal $command > /dev/null
         done
         stepseal restore vault restored --key many.vkey
         stepseal verify vault --key many.vkey
         stepseal clone many replica --key many.vkey
         rm copy/segments/*.cold; stepseal --log copy repair --from many
         stepseal prune --older-than 0s --yes
         stepseal migrate next"#);
}
