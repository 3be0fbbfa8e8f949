//! The commands for peers, citations, monitors and failover.

use crate::{Shell, servers::nodes};

#[test]
fn peers_are_synced_and_compared_in_one_command_each() {
    let shell = Shell::new();
    shell.ok(&format!(
        "for log in a b c; do stepseal --log $log init > $log.key; {} | stepseal --log $log append; done
         for log in b c; do
             stepseal --log a config peer $log $log --key $log.key; stepseal --log $log config peer a a --key a.key
         done",
        nodes(2, "work")
    ));
    assert_eq!(shell.ok("stepseal --log a sync"), "b: adopted 2 nodes\nc: adopted 2 nodes\n");
    let behind = shell.run("stepseal --log b sync > /dev/null; stepseal --log a compare --all");
    assert_eq!(behind.status, 1);
    assert!(
        behind.out.starts_with("b: same steps")
            && behind.out.ends_with("c: ahead: the other log lacks 4 steps\n")
    );
    shell.ok("stepseal --log c sync; stepseal --log a compare --all; stepseal --log b compare c --key c.key");

    shell.ok(r#"echo '{"kind": "x", "key": "k", "output": "private"}' | stepseal --log b append; stepseal --log a sync
                stepseal --log b erase k --reason asked --yes"#);
    shell.fails("stepseal --log a sync", 0, "run `stepseal sync --erase -- b`");
    shell.ok("stepseal --log a sync --erase -- b");
    assert!(!shell.ok("stepseal --log a export").contains("private"));

    // One peer that is gone does not keep the others from being synced.
    let partly = shell.run("rm -r b; stepseal --log a sync");
    assert!(
        partly.status > 1 && partly.out == "c: adopted 0 nodes\n" && partly.err.contains("b: "),
        "{partly:?}"
    );
}

#[test]
fn a_hand_off_is_cited_and_its_bundle_says_which_key_vouches_for_what() {
    let shell = Shell::new();
    let verdict = shell.ok(r#"stepseal --log a init > a.key; stepseal --log b init > b.key
           echo '{"kind": "order", "output": "ship it"}' | stepseal --log a append
           stepseal --log a prove main --reveal output | stepseal --log b cite - --key a.key --run job
           echo '{"kind": "shipped", "run": "job"}' | stepseal --log b append
           stepseal --log b bundle job --reveal output | stepseal verify - --key b.key --key a.key"#);
    let sender = shell.ok("cat a.key");
    assert!(verdict.contains(&format!("with its output, signed by {sender}")), "{verdict}");
    shell.fails("stepseal --log a prove main | stepseal --log b cite - --key b.key", 1, "key");
    shell.fails("stepseal --log a checkpoint | stepseal --log b cite - --key a.key", 2, "one step");
}

#[test]
fn a_monitor_demands_its_policys_witnesses_and_knows_another_logs_state_file() {
    let shell = Shell::new();
    shell.ok("stepseal --log a init > a.key; stepseal --log b init > b.key");
    let (_witness, witness) = shell.start("stepseal witness serve --key a.key --listen 0");
    shell.ok(&format!("printf 'witness w %s\\nquorum w' {} > policy", witness.split(' ').nth(1).unwrap()));
    let (_a, a) = shell.start("stepseal --log a serve --listen 0");
    let monitor = format!("stepseal monitor {a} --key a.key --state state --policy policy");
    shell.fails(&format!("{} | stepseal --log a append; {monitor}", nodes(1, "x")), 1, "too few witnesses");
    assert!(!shell.path("state").exists());
    shell.ok(&format!("stepseal --log a witness add {witness}; stepseal --log a witness collect; {monitor}"));
    for keys in ["--key b.key", "--key a.key --key b.key"] {
        shell.fails(&format!("stepseal monitor b {keys} --state state"), 2, "state");
    }
}

#[test]
fn a_takeover_carries_the_tokens_and_the_old_primary_is_told_how_to_rejoin() {
    let shell = Shell::new();
    let on_b = "STEPSEAL_KEY_DIR=b-keys stepseal --log b";
    shell.ok(&format!(
        "stepseal --log a init; stepseal --log a config standby store; stepseal --log a token create --role append
         stepseal --log a token revoke $(stepseal --log a token create --role admin)
         stepseal --log a key export | {on_b} key import -; {on_b} promote --from store --yes"
    ));
    assert_eq!(shell.ok(&format!("{on_b} token list")), shell.ok("stepseal --log a token list"));
    shell.fails(&format!("{} | stepseal --log a append", nodes(2, "late")), 2, "promoted in its place");
    shell.fails("stepseal --log a pull b", 2, "--set-aside");
    shell.ok(&format!(
        "stepseal --log a pull b --set-aside late.jsonl; {on_b} append late.jsonl; stepseal --log a pull"
    ));
    assert_eq!(shell.json("stepseal --log a log main --json").len(), 2);
}
