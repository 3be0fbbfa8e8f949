//! `erase`, `prune`, `hold`, masks and encryption.

use crate::Shell;

const NODES: &str = r#"printf '%s\n' '{"kind": "x", "key": "a", "input": "-pass word", "output": 1}' '{"kind": "x", "key": "b", "output": "åse"}'"#;

#[test]
fn erase_previews_and_stops_unless_told_to_go_on() {
    let shell = Shell::new();
    shell.ok(&format!("{NODES} | stepseal append"));
    let ran = shell.run("stepseal erase --containing '-PASS word' --reason leak");
    assert_eq!(
        (ran.status, &*ran.out),
        (2, "@0  main  x: input\n1 node in 1 segment would lose payloads.\n")
    );
    shell.fails("stepseal erase a --yes", 2, "--reason");
    shell.ok(r"stepseal hold main --reason dispute; printf '\xef\xbb\xbf-pass word \r\n\r\nÅSE' > texts");
    shell.fails("stepseal erase --containing-file texts --reason leak --yes", 2, "legal hold");
    assert_eq!(shell.json("stepseal hold --json")[0]["run"], "main");
    let erased = shell.json("stepseal hold main --release > /dev/null; USER=kim stepseal erase --containing-file texts --reason leak --yes --json");
    assert_eq!(erased[0]["nodes"], 2);
    assert_eq!(shell.json(&format!("stepseal show @{} --json", erased[0]["records"][0]))[0]["agent"], "kim");
    assert!(shell.ok("stepseal show a").contains("input      (erased by "));
    assert_eq!(
        shell.json("stepseal prune --older-than 0s --yes 2> /dev/null; stepseal verify --json")[0]["erased"],
        3
    );
}

#[test]
fn the_next_writing_command_finishes_an_erasure_that_was_stopped() {
    let shell = Shell::new();
    shell.ok(&format!(
        "{NODES} | stepseal append; stepseal archive vault; cp -R vault old; cp .stepseal/segments/*.cold ."
    ));
    shell.ok("stepseal erase a --reason leak --yes; rm -r vault; mv old vault; mv *.cold .stepseal/segments; touch .stepseal/erasing/0");
    assert!(
        shell.ok("stepseal status").contains("UNFINISHED")
            && shell.ok("stepseal verify").contains("not erased 2 payloads")
    );
    shell.ok("stepseal tag t b; test ! -e vault/*.0.cold");
    assert!(!shell.ok("stepseal status; stepseal verify --deep").contains("not erased"));
}

#[test]
fn without_its_secret_an_encrypted_log_gives_headers_and_says_why() {
    let shell = Shell::new();
    assert!(shell.run("stepseal init --encrypt").err.contains("back that up too"));
    shell.ok(&format!("{NODES} | stepseal append; stepseal compact --all; stepseal key > vkey; stepseal export .stepseal/segments/*.cold | grep åse"));
    let shown = shell.ok("export STEPSEAL_KEY_DIR=none; stepseal log; stepseal show b; stepseal prove b | stepseal verify - --key vkey; stepseal verify");
    assert!(
        shown.contains("(withheld)") && shown.contains("secret is not here") && !shown.contains("åse"),
        "{shown}"
    );
    for command in [
        "search åse",
        "export",
        "export .stepseal/segments/*.cold",
        "diff a b",
        "explain b",
        "tag t b",
        "prove b --reveal output",
    ] {
        shell.fails(&format!("STEPSEAL_KEY_DIR=none stepseal {command}"), 3, ".secret");
    }
}

#[test]
fn a_folder_of_pages_goes_on_after_an_erasure_and_under_a_mask() {
    let shell = Shell::new();
    shell.ok("mkdir w; echo Kari 114 > w/a.md; echo kari@example.no > w/b.md; stepseal init; stepseal config mask emails; stepseal page sync w");
    shell.ok("stepseal erase --containing 114 --reason request --yes; stepseal page checkout new; stepseal page sync new; stepseal page sync w");
    assert_eq!(shell.ok("stepseal page history a.md").lines().count(), 1);
    let files = shell.ok("echo clean | stepseal page put a.md > /dev/null; stepseal page sync w > /dev/null; stepseal page checkout w; cat w/*.md");
    assert_eq!(files, "clean\n[masked:emails]\n");
}

#[test]
fn an_age_in_bare_minutes_and_a_run_as_a_node_are_refused_with_both_meanings() {
    let shell = Shell::new();
    shell.ok(&format!("{NODES} | stepseal append; stepseal config compact-after 6m"));
    for command in [
        "prune --yes --older-than 6m",
        "compact --older-than 6M",
        "archive vault --older-than '6 m'",
        "config retain 6m",
    ] {
        shell.fails(&format!("stepseal {command}"), 2, "6m could be minutes or months; write 6min");
    }
    for command in ["prune --older-than 6min", "prune --older-than 1h6m --yes", "compact --older-than 6min"] {
        let shown = shell.ok(&format!("stepseal {command} 2>&1"));
        assert!(shown.contains("cut-off is 2") || shown.contains("sealed by 2"), "{shown}");
    }
    assert!(shell.json("stepseal prune --older-than 6min --yes --json")[0]["cutoff"].is_string());
    shell.fails(
        "stepseal erase main --reason r --yes",
        2,
        "`stepseal erase --run RUN` for the first, or `stepseal erase @1`",
    );
}

#[test]
fn retention_and_holds_are_shown_by_their_commands_and_by_verify() {
    let shell = Shell::new();
    shell.ok(&format!("{NODES} | stepseal append; stepseal config retain 6min; stepseal config mask emails"));
    assert_eq!(shell.ok("stepseal config retain"), "6min\n");
    assert!(shell.run("stepseal hold main --reason dispute").err.contains("covers 2 nodes"));
    assert_eq!(shell.json("stepseal hold --json")[0]["nodes"], 2);
    shell.fails("stepseal erase a --reason leak --yes --despite-retention", 2, "legal hold");
    shell.fails(
        "stepseal hold main --release; stepseal erase a --reason leak --yes",
        2,
        "--despite-retention",
    );
    shell.ok("stepseal erase a --reason leak --yes --despite-retention; stepseal config retain off");
    let verdict = shell.ok("stepseal verify");
    for fact in [
        "erased despite the retention of 6min",
        "shortened from 6min to off",
        "was released",
        r#""emails" was added"#,
    ] {
        assert!(verdict.contains(fact), "{verdict}");
    }
    assert_eq!(shell.json("stepseal verify --json")[0]["early_erasures"][0]["record"], 6);
}

#[test]
fn pruning_tiny_payloads_says_that_it_freed_nothing() {
    let shell = Shell::new();
    shell.ok(r#"seq 500 | sed 's/.*/{"kind": "x", "output": &}/' | stepseal append; stepseal compact --all"#);
    assert!(shell.run("stepseal prune --older-than 0s --yes").err.contains("No space was freed"));
}

#[test]
fn a_proof_says_that_a_payload_is_erased_and_an_erasure_what_it_did_not_search() {
    let shell = Shell::new();
    shell.ok(&format!("{NODES} | stepseal append; stepseal key > vkey"));
    assert!(
        shell.run("stepseal erase --containing åse --reason r --yes").err.contains("Not looked into: base64")
    );
    assert!(shell.ok("stepseal prove b | stepseal verify - --key vkey").contains("(erased by "));
    assert!(shell.ok("stepseal prove a | stepseal verify - --key vkey").contains("(withheld)"));
}
