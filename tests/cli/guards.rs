//! What tokens, hard links, strangers at a witness and damaged indexes must not be able to do.

use std::fs;

use reqwest::blocking::Client;

use crate::{Shell, servers::nodes, shell::Running};

/// Serves the log, and returns a command that reaches it with a token of this role.
fn serve(shell: &Shell, role: &str) -> (Running, String) {
    let token = shell.ok(&format!("stepseal token create --role {role}"));
    let (server, url) = shell.start("stepseal serve --listen 0");
    (server, format!("stepseal --log {url} --token {}", token.trim()))
}

#[test]
fn an_append_token_writes_no_page_and_takes_no_name_away() {
    let shell = Shell::new();
    shell.ok(&format!(
        "{} | stepseal append; echo aisle | stepseal page put seat.md -; stepseal tag good @0",
        nodes(2, "a")
    ));
    let (id, log) = (
        shell.json("stepseal show @0 --json")[0]["id"].clone(),
        shell.ok("grep -o '[0-9a-f]\\{32\\}' .stepseal/log.json"),
    );
    let (_server, agent) = serve(&shell, "append");
    let append = |node: &str| format!("echo '{node}' | {agent} append --receipts --json");

    for kind in ["page", "page_removed"] {
        let version = format!(r#"{{"kind": "{kind}", "run": "stepseal.page/seat.md", "output": "middle"}}"#);
        shell.fails(&append(&version), 2, "needs a token with the roles append and audit");
    }
    assert_eq!(shell.ok("stepseal page get seat.md"), "aisle\n");

    for node in [
        r#"{"kind": "x", "key": "good"}"#,
        r#"{"kind": "x", "run": "good"}"#,
        r#"{"kind": "x", "key": "@0"}"#,
    ] {
        shell.ok(&append(node));
    }
    for name in ["good", "@0"] {
        assert_eq!(shell.json(&format!("stepseal show {name} --json"))[0]["id"], id);
    }
    shell.ok("stepseal tag good @1");
    let squatter = format!(r#"{{"kind": "x", "key": "stepseal.{}/snapshot/monday"}}"#, log.trim());
    shell.fails(&append(&squatter), 2, "only the log itself writes");
    shell.ok("stepseal snapshot monday");
}

#[test]
fn a_repeat_that_a_token_may_not_compare_is_only_assumed() {
    let shell = Shell::new();
    shell.ok(r#"echo '{"kind": "x", "key": "k", "output": "first"}' | stepseal append"#);
    let (_server, agent) = serve(&shell, "append");
    for output in ["first", "second"] {
        let node = format!(r#"{{"kind": "x", "key": "k", "output": "{output}"}}"#);
        let receipt = shell.json(&format!("echo '{node}' | {agent} append --receipts --json")).remove(0);
        assert_eq!((&receipt["duplicate"], &receipt["assumed"]), (&true.into(), &true.into()));
    }
}

#[test]
fn a_running_writer_follows_files_that_are_replaced_while_a_backup_links_to_them() {
    let shell = Shell::new();
    shell.ok("stepseal init");
    let (_server, admin) = serve(&shell, "admin");
    let append = |key: &str| {
        shell.ok(&format!(r#"echo '{{"kind": "x", "key": "{key}", "output": "kari@example.no"}}' | {admin} append; {admin} seal"#))
    };
    append("first");
    shell.ok("cp -Rl .stepseal linked; stepseal config mask emails");
    append("masked");
    assert!(shell.ok("stepseal show masked").contains("[masked:emails]"));

    // As `repair` replaces a segment.
    shell.ok("cd .stepseal; for file in segments/*.hot lock; do cp $file new; mv new $file; done");
    append("kept");
    shell.ok("stepseal show kept; stepseal verify");
}

#[test]
fn a_witness_keeps_its_record_of_a_fork_whatever_is_replayed() {
    let shell = Shell::new();
    shell.ok("stepseal --log a init > vkey");
    let (_witness, address) = shell.start("stepseal witness serve --key vkey --listen 0 --dir witness");
    shell.ok(&format!(
        "stepseal --log a witness add {address}; cp -R a b; cp -R ~/.local/share/stepseal/keys b-keys; rm -f b-keys/*.primary
         {} | stepseal --log a append; stepseal --log a witness collect
         export STEPSEAL_KEY_DIR=b-keys; {} | stepseal --log b append; ! stepseal --log b witness collect",
        nodes(3, "honest"),
        nodes(5, "forked")
    ));
    let cosigned = shell.ok("stepseal --log a checkpoint");
    shell.ok(&format!(
        "stepseal --log a witness remove {}; {} | stepseal --log a append",
        address.split(' ').next().unwrap(),
        nodes(1, "later")
    ));
    let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let root_of = |log: &str| {
        shell.ok(&format!(
            "stepseal --log {log} epochs --json | tail -n 1 | grep -o '[A-Za-z0-9+/]*=' | head -n 1"
        ))
    };
    for checkpoint in [cosigned, shell.ok("stepseal --log a checkpoint")] {
        let junk = format!("old 3\n{}\n{checkpoint}", root_of("a"));
        let url = format!("{}/add-checkpoint", address.split(' ').next().unwrap());
        assert_eq!(http.post(url).body(junk).send().unwrap().status(), 422);
    }
    assert!(shell.ok("cat witness/*.refused").contains(&format!("\n5\n{}", root_of("b"))));
}

#[test]
fn a_server_outlives_its_files_being_cut_or_overwritten() {
    for spoil in
        ["truncate -s 0", "truncate -s 5000", "dd if=/dev/zero bs=4096 count=60 conv=notrunc status=none of="]
    {
        let shell = Shell::new();
        let lines: String = (0..6000).map(|n| format!("{{\"kind\": \"x\", \"key\": \"k{n}\"}}\n")).collect();
        fs::write(shell.path("nodes"), lines).unwrap();
        shell.ok("stepseal init --segment-size 100000; stepseal config compact-after off; cat nodes | stepseal append");
        shell.ok("rm -r .stepseal/index; stepseal status");
        let (_server, admin) = serve(&shell, "admin");
        shell.ok("stepseal export > all");
        shell.ok(&format!("{admin} show k10"));
        let space = if spoil.ends_with('=') { "" } else { " " };
        shell.ok(&format!("for file in .stepseal/index/*.index; do {spoil}{space}$file; done"));
        shell.ok(&format!("{admin} show k10; {admin} show k5000; {admin} export | cmp - all"));
        assert_eq!(shell.json(&format!("{admin} append nodes --json"))[0]["duplicates"], 6000);

        shell.ok("truncate -s 0 .stepseal/segments/000000000000.hot");
        shell.fails(&format!("{admin} export"), 1, "000000000000.hot");
        shell.ok(&format!("{admin} show k5999"));
    }
}
