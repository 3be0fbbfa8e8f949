//! The command adds to the library's errors what to type next.

use std::fs;

use crate::Shell;

#[test]
fn a_file_of_the_wrong_kind_is_sent_to_the_command_that_reads_it() {
    let shell = Shell::new();
    shell.fails(r#"echo '{"kind": "x"}' > nodes; stepseal import nodes"#, 2, "`stepseal append`");
    shell.fails(r#"echo '{"spans": []}' > other; stepseal import other"#, 2, "`--format jsonl`");
    shell.fails(
        r#"echo '{"role": "user", "content": "a"}' > chat; stepseal append chat"#,
        2,
        "`stepseal import`",
    );
}

#[test]
fn a_name_that_is_taken_is_answered_with_as() {
    let shell = Shell::new();
    let import =
        |text| format!(r#"echo '{{"role": "user", "content": "{text}"}}' > chat; stepseal import chat"#);
    shell.ok(&import("a"));
    shell.fails(&import("b"), 2, "`--as NAME`");

    let adopt = |log| {
        format!(
            r#"stepseal --log {log} init > key; echo '{{"kind": "x"}}' | stepseal --log {log} append
               stepseal adopt {log} --key key --as theirs"#
        )
    };
    shell.ok(&adopt("first"));
    shell.fails(&adopt("second"), 2, "`--as`");
}

#[test]
fn a_large_file_that_stops_says_how_many_nodes_to_skip() {
    let shell = Shell::new();
    let line = format!("{{\"kind\": \"x\", \"output\": \"{}\"}}\n", "o".repeat(1 << 20));
    fs::write(shell.path("nodes"), line.repeat(17) + "{}\n").unwrap();
    shell.fails("stepseal append nodes", 2, "`--skip 17`");
}

#[test]
fn a_log_that_was_rolled_back_is_told_how_to_catch_up() {
    let shell = Shell::new();
    shell.ok(
        r#"echo '{"kind": "x"}' > node; stepseal append node; cp -R .stepseal old; stepseal append node"#,
    );
    shell.fails(
        "rm -r .stepseal/*; cp -R old/* .stepseal; stepseal append node",
        1,
        "stepseal repair --from",
    );
}
