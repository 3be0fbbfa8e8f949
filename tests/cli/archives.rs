//! Compaction, archives and keys, as commands.

use crate::Shell;

/// Three closed segments of one node each.
fn with_segments(options: &str) -> Shell {
    let shell = Shell::new();
    shell.ok("stepseal init --segment-size 1 > log.vkey");
    shell.ok(&format!(r#"for n in 0 1 2; do echo '{{"kind": "a", "output": '$n'}}' > in; stepseal append {options} in; done"#));
    shell
}

fn tiers(shell: &Shell) -> [u64; 3] {
    let status = &shell.json("stepseal status --json")[0];
    ["hot", "cold", "evicted"].map(|tier| status[tier]["nodes"].as_u64().unwrap())
}

#[test]
fn writing_commands_compact_after_their_results_unless_told_not_to() {
    assert_eq!(tiers(&with_segments("")), [0, 3, 0]);
    let shell = with_segments("--no-compact");
    shell.ok("stepseal prove @0; stepseal seal --no-compact; cat in | stepseal append --no-compact");
    assert_eq!(
        shell.ok("stepseal config compact-after off; stepseal seal > /dev/null; stepseal config"),
        "seal-every 1s\ncompact-after off\nretain off\ntimestamp off\nwriters on\nstandby off\narchive none\n"
    );
    shell.ok("stepseal config compact-after 1h; stepseal seal; stepseal compact --older-than 1h");
    assert_eq!(tiers(&shell), [4, 0, 0]);

    let shown = shell.ok("stepseal config compact-after 0; stepseal append --receipts in 2>&1");
    assert!(
        shown.starts_with("4 ") && shown.lines().last().unwrap().starts_with("Compacted 5 segments"),
        "{shown}"
    );
    shell.fails("stepseal compact --older-than 30", 2, "an age is like");
    shell.fails("stepseal compact --all --through-epoch 1", 2, "cannot be used with");
}

#[test]
fn a_failed_compaction_does_not_fail_the_append() {
    let shell = with_segments("--no-compact");
    shell.ok("echo >> .stepseal/segments/000000000000.hot");
    shell.fails("stepseal append in", 0, "warning: a closed segment was left uncompacted");
    shell.fails("stepseal compact", 1, "000000000000.hot");
}

#[test]
fn archive_and_verify_say_what_they_left_out() {
    let shell = with_segments("");
    shell.fails("stepseal archive", 2, "no archive yet");
    shell.fails("stepseal archive vault --evict --through-epoch 2", 0, "2 nodes archived, 1 not archived.");
    assert_eq!(tiers(&shell), [0, 1, 2]);
    assert!(shell.ok("stepseal status").contains("/vault, with 1 node not archived"));
    assert!(shell.ok("stepseal verify").contains("not read   the evicted nodes @0 to @1"));
    let reports = shell.json("stepseal verify --json; stepseal verify --deep --json");
    assert_eq!([0, 1].map(|n| reports[n]["unread"].as_array().unwrap().len()), [1, 0]);

    // The log remembers the whole path.
    assert_eq!(shell.json("mkdir deeper; cd deeper; stepseal archive --json")[0]["not_archived"], 0);
    shell.ok("rm vault/000000000001.0.cold; stepseal verify");
    for command in ["show @1", "export", "verify --deep", "archive"] {
        shell.fails(&format!("stepseal {command}"), 1, "vault/000000000001.0.cold");
    }
    shell.fails("stepseal restore vault new --key log.vkey", 1, "vault/000000000001*.cold");
    shell.fails("stepseal archive", 1, "3 nodes archived, 0 not archived.");
    shell.fails("stepseal restore nowhere new --key log.vkey", 2, "there is no archive at");
}

#[test]
fn a_cold_file_is_known_by_its_contents_and_may_come_down_a_pipe() {
    let shell = with_segments("");
    let second = shell
        .ok("stepseal export | sed -n 2p; mv .stepseal/segments/000000000001.cold file; rm -r .stepseal");
    assert_eq!(
        shell.ok("stepseal export file --key log.vkey; cat file | stepseal export -"),
        second.repeat(2)
    );
    assert_eq!(shell.json("cat file | stepseal verify - --key log.vkey --json")[0]["last_index"], 1);
    shell.fails("stepseal verify file", 2, "--key VKEY");
    shell.fails("stepseal export log.vkey", 2, "is not a cold file");
    shell.fails("head -c 200 file > cut; stepseal verify cut --key log.vkey", 1, "cut short");
    for command in ["verify", "export"] {
        shell.fails(
            &format!("stepseal --log {command} init > other; stepseal {command} file --key other"),
            1,
            "the key is for",
        );
    }
}

#[test]
fn an_exported_key_is_for_its_owner_alone_and_overwrites_nothing() {
    let shell = with_segments("");
    assert_eq!(
        shell
            .ok("umask 022; stepseal key export > a; stepseal key export b; cmp a b; ls -l a b | cut -c -10"),
        "-rw-------\n".repeat(2)
    );
    shell.fails("stepseal key export log.vkey", 2, "log.vkey is there already");
    shell.fails("stepseal key import log.vkey", 2, "its first line is not a signing key");
    shell.ok("stepseal key export | STEPSEAL_KEY_DIR=../new stepseal key import | cmp - log.vkey");
}
