//! Lists that are empty or still to come, and results that go to a file.

use crate::Shell;

#[test]
fn an_empty_list_says_so() {
    let shell = Shell::new();
    shell.ok("stepseal init");
    let say_so = |commands: &[&str], message: &str| {
        for command in commands {
            let ran = shell.run(&format!("stepseal {command}"));
            assert!(ran.status == 0 && ran.out.is_empty() && ran.err.contains(message), "{command}: {ran:?}");
        }
    };
    say_so(
        &["log", "runs", "stats", "tags", "snapshots", "page list", "token list", "hold", "witness list"],
        "There are no",
    );
    shell.ok(r#"echo '{"kind": "x"}' | stepseal append"#);
    let filtered = ["log", "log --graph", "runs", "stats", "export", "replay main"]
        .map(|list| format!("{list} --kind y"));
    say_so(&filtered.each_ref().map(|list| &**list), "No step passes the filters.");
}

#[test]
fn following_waits_for_a_run_that_has_no_node() {
    let shell = Shell::new();
    shell.ok("stepseal init");
    let (mut following, waiting) = shell.start("stepseal log later --follow 2>&1");
    assert!(waiting.contains("no node yet"), "{waiting}");
    shell.ok(r#"echo '{"kind": "other"} {"run": "later", "kind": "wanted"}' | stepseal append"#);
    assert!(following.line().ends_with("later  wanted"));
}

#[test]
fn a_file_gets_what_standard_output_would_and_replaces_only_its_own_sort() {
    let shell = Shell::new();
    shell.ok(
        r#"echo '{"kind": "message", "agent": "user", "output": "hi"}' | stepseal append; stepseal snapshot"#,
    );
    shell.ok("stepseal checkpoint > old; stepseal key export signing.key; cp signing.key kept");
    let proofs = ["prove main", "prove --since old", "prove --run main", "bundle main", "checkpoint", "key"];
    let exports = ["nodes", "csv", "parquet", "messages", "atif"]
        .map(|format| format!("export --run main --format {format}"));
    for command in proofs.into_iter().chain(exports.iter().map(|command| &**command)) {
        shell.ok(&format!(
            "rm -f out; for twice in 1 2; do stepseal {command} -o out; done; stepseal {command} | cmp - out"
        ));
        shell.fails(&format!("stepseal {command} -o signing.key"), 2, "is there already");
    }
    shell.fails("stepseal export -o a.xlsx", 2, "nodes, csv, parquet");
    shell.ok("cmp signing.key kept; stepseal export -o a.CSV; stepseal export --format csv | cmp - a.CSV");
}

#[test]
fn a_difference_late_in_a_long_word_is_shown() {
    let shell = Shell::new();
    let long = "x".repeat(900);
    shell.ok(&format!(r#"echo '{{"kind": "x", "output": "{long}old{long}"}} {{"kind": "x", "output": "{long}new{long}"}}' | stepseal append"#));
    let ran = shell.run("stepseal diff @0 @1 --all");
    assert!(ran.out.contains("x[-old-]{+new+}x"), "{ran:?}");
}
