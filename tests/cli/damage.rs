//! Damage, repair and rotation, as commands.

use std::fs;

use crate::{Shell, docs::blocks};

#[test]
fn the_page_on_recovery_does_what_it_says() {
    let shell = Shell::new();
    fs::write(shell.path("refund.json"), include_str!("../../examples/refund.json")).unwrap();
    shell.ok("stepseal import refund.json; stepseal key > old.vkey; stepseal checkpoint > old.checkpoint; stepseal backup copy");
    let (all, page) = (shell.ok("stepseal export"), include_str!("../../docs/recovery.md"));
    shell.ok("perl -pi -e 's/Refunded 38/Refunded 83/' .stepseal/segments/*.hot");

    let damaged = shell.run("stepseal export");
    assert_eq!((damaged.status, damaged.out.lines().count() + 1), (1, all.lines().count()));
    assert!(
        damaged.err.contains("node @9 is damaged") && damaged.err.contains("stepseal repair --from"),
        "{damaged:?}"
    );
    shell.fails("stepseal repair", 1, "name a backup or an archive with `--from`");

    let shown = shell.ok(&blocks(page, "sh").concat());
    assert!(shown.contains(&format!("key before {}", shell.ok("cat old.vkey"))), "{shown}");
    assert!(shell.ok("stepseal export").starts_with(&all));
    shell.fails("stepseal verify --key old.vkey", 1, "which is not a key that you gave");
    shell.fails("stepseal --log copy seal", 2, "copy is a copy (it is a backup)");
    shell.fails("stepseal --log copy promote --yes", 1, "catch up with `stepseal repair --from");
    shell.fails("stepseal --log copy repair --from .", 0, "Caught up by 1 sealed node.");
    shell.ok("stepseal --log copy promote --yes; stepseal --log copy seal; stepseal key --all > all.vkey; stepseal verify old.checkpoint --key all.vkey");
}

#[test]
fn a_log_whose_key_is_lost_says_how_to_go_on() {
    let shell = Shell::new();
    shell.ok(r#"echo '{"kind":"x"}' > node; stepseal append node; stepseal key > log.vkey; rm -r ../home"#);
    shell.ok("stepseal prove @0 | stepseal verify - --key log.vkey");
    shell.fails("stepseal append node", 3, "stepseal key rotate");
    shell.fails("stepseal key rotate", 2, "run `stepseal promote` first");
    shell.fails("stepseal promote --yes", 0, "nothing here shows this folder to be the newest");
    shell.ok("stepseal key rotate");
    assert_eq!(shell.json("stepseal append node; stepseal status --json")[0]["runs"], 1);
}
