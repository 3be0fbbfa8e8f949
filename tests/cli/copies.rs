//! Nothing that is done in a copy harms the original, and a copy can take over from one that is lost.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
};

use crate::{BINARY, Shell};

const NODE: &str = r#"echo '{"kind": "message", "run": "r", "output": "kari@example.no"}'"#;

/// A log in `live` with one node in the run `r`, and its keys in `log.vkey` and `signing.key`.
fn live() -> Shell {
    let shell = Shell::new();
    shell.ok(&format!(
        "{NODE} > node; stepseal --log live append node; stepseal --log live key > log.vkey
         stepseal --log live key export signing.key"
    ));
    shell
}

#[test]
fn a_copy_cannot_erase_from_the_archive_of_its_original() {
    for make in ["stepseal restore vault staging --key log.vkey", "cp -R live staging"] {
        for get_key in ["import signing.key", "rotate"] {
            let shell = live();
            shell.ok(&format!(
                "stepseal --log live archive vault --evict; {make}; stepseal --log live hold r --reason dispute
                 cp -R vault vault-before"
            ));
            let staging = "STEPSEAL_KEY_DIR=elsewhere stepseal --log staging";
            shell.run(&format!("{staging} key {get_key}"));
            for command in ["prune --older-than 0s --yes", "erase @0 --reason x --yes", "append node"] {
                assert_ne!(
                    shell.run(&format!("{staging} {command}")).status,
                    0,
                    "{make}, {get_key}: {command}"
                );
            }
            shell.fails(&format!("{staging} archive vault"), 2, "stepseal migrate NEW");
            shell.run(&format!("{staging} erase --finish; {staging} repair --deep"));
            shell.ok("diff -r vault vault-before; stepseal --log live verify --deep; stepseal --log live show r | grep kari");
        }
    }
}

#[test]
fn a_copy_on_another_machine_cannot_erase_from_the_archive_either() {
    let shell = live();
    shell.ok("stepseal --log live archive vault --evict; cp -R live staging; cp -R vault vault-before; mv live away");
    shell.ok("STEPSEAL_KEY_DIR=elsewhere stepseal key import signing.key");
    let prune = "STEPSEAL_KEY_DIR=elsewhere stepseal --log staging prune --older-than 0s --yes";
    shell.fails(prune, 2, "is written by another folder");
    shell.ok("diff -r vault vault-before; diff -r staging/epochs away/epochs");
}

#[test]
fn a_copy_signs_nothing_and_uses_its_latest_snapshot() {
    for make in ["stepseal --log live backup drill", "cp -R live drill", "cp -Rl live drill"] {
        let shell = live();
        shell.ok(&format!("{make}; cp ~/.local/share/stepseal/keys/*.checkpoint signed"));
        for command in ["bundle r -o b", "prove --run r", "prove --tag t", "prove --page p"] {
            shell.fails(&format!("stepseal --log drill {command}"), 2, "only the log's primary takes one");
        }
        for command in ["seal", "snapshot", "tag t r", "hold r --reason x", "key rotate"] {
            shell.fails(&format!("stepseal --log drill {command}"), 2, "drill is a copy");
        }
        shell.ok("stepseal --log drill compact --all; cmp signed ~/.local/share/stepseal/keys/*.checkpoint");

        shell.ok(&format!(
            "rm -r drill; stepseal --log live snapshot; stepseal --log live append node; {make}"
        ));
        shell.fails("stepseal --log drill bundle r -o b", 0, "leaves out 1 later node");
        shell.ok("stepseal verify b --key log.vkey; stepseal --log live append node");
    }
}

#[test]
fn a_log_that_is_renamed_linked_or_moved_still_writes() {
    let shell = live();
    shell.ok("stepseal --log live archive vault; mv live renamed; stepseal --log renamed append node
         ln -s renamed link; stepseal --log link append node; stepseal --log link archive
         stepseal key import signing.key; cp -R renamed copied");
    shell.fails("stepseal --log copied append node", 2, "its original is at");

    // As across file systems.
    shell.ok("rm -r renamed; stepseal --log copied append node; stepseal --log copied bundle r -o b");
    shell.fails("stepseal --log copied archive", 2, "stepseal promote");
    shell.ok("stepseal --log copied promote --yes; stepseal --log copied archive; stepseal --log copied verify --deep");
}

#[test]
fn a_replica_follows_a_promoted_backup_that_never_saw_the_segment_closed() {
    let shell = Shell::new();
    let append = r#"echo '{"kind": "message"}' | stepseal append"#;
    shell.ok(&format!("{append}; stepseal key > log.vkey; stepseal backup copy; stepseal compact --all"));
    shell.ok("stepseal clone .stepseal replica --key log.vkey; rm -r .stepseal; mv copy .stepseal");
    shell.ok(&format!("stepseal promote --yes; {append}; stepseal --log replica pull"));
    assert_eq!(shell.ok("stepseal --log replica export"), shell.ok("stepseal export"));
}

#[test]
fn a_short_or_damaged_hot_file_that_a_stopped_repair_left_gives_way_to_the_cold_one() {
    let shell = Shell::new();
    let append = r#"echo '{"kind": "message", "output": "Hello"}' | stepseal append"#;
    let hot = ".stepseal/segments/000000000000.hot";
    shell.ok(&format!("{append}; cp {hot} short; {append}"));
    shell.ok(&format!("ln {hot} whole; stepseal compact --all"));
    shell.ok("cp whole damaged; printf damage | dd of=damaged bs=1 seek=100 conv=notrunc status=none");
    shell.ok("cp whole headless; printf damage | dd of=headless conv=notrunc status=none");
    let nodes = shell.ok("stepseal export");
    for left in ["short", "damaged", "headless"] {
        shell.ok(&format!("cp {left} {hot}; stepseal compact; stepseal verify"));
        assert_eq!(shell.ok("ls .stepseal/segments"), "000000000000.cold\n000000000002.hot\n");
        assert_eq!(shell.ok("stepseal export"), nodes);
    }
    shell.ok(&format!("cp damaged {hot}; stepseal erase @0 --reason asked --yes; stepseal verify"));
    assert!(!shell.ok("ls .stepseal/segments").contains("000000000000.hot"));
}

#[test]
fn a_promoted_folder_takes_over_and_the_old_primary_stops() {
    let shell = live();
    shell.ok(
        "stepseal --log live config mask emails; stepseal --log live archive vault --evict; mv live lost",
    );
    shell.ok("stepseal restore vault new --key log.vkey; STEPSEAL_KEY_DIR=elsewhere stepseal key import signing.key");
    let new = "STEPSEAL_KEY_DIR=elsewhere stepseal --log new";
    shell.fails(&format!("{new} promote"), 2, "Any nodes and holds that it lacks will be lost");
    shell.fails(&format!("mv vault away; {new} promote --yes"), 3, "--without archive");
    shell.ok("mv away vault");
    assert_eq!(
        shell.json(&format!("{new} promote --yes --json"))[0]["checked"],
        serde_json::json!(["key-folder", "archive"])
    );
    let shown = shell.ok(&format!("{new} append node; {new} archive; {new} erase @0 --reason x --yes; {new} verify --deep; {new} show @2"));
    assert!(shown.contains("[masked:emails]"), "{shown}");

    shell.fails("stepseal --log lost archive", 2, "another folder was promoted in its place");
    shell.fails("stepseal --log lost append node", 2, "lost is a copy");
    shell.fails("stepseal --log lost promote --yes", 1, "does not extend a checkpoint");
}

#[test]
fn a_promotion_is_refused_if_a_witness_has_seen_more_or_cannot_be_asked() {
    let shell = live();
    let (witness, address) = shell.start("stepseal witness serve --key log.vkey --listen 0 --name w.example");
    shell.ok(&format!(
        "stepseal --log live witness add {address}; stepseal --log live backup old
         stepseal --log live append node; stepseal --log live witness collect; stepseal --log live backup new"
    ));
    let promote = |log: &str| format!("STEPSEAL_KEY_DIR=elsewhere stepseal --log {log} promote --yes");
    shell.fails(&(promote("old") + " --without w.example"), 1, "this copy is stale or has forked");
    drop(witness);
    shell.fails(&promote("new"), 3, "--without w.example");
    shell.fails(&(promote("new") + " --without w"), 2, "cannot be waived");
    shell.fails(&(promote("new") + " --without w.example"), 0, "these could not be asked: w.example");
}

#[test]
fn errors_advise_migrate_which_keeps_what_protects_the_nodes() {
    let shell = Shell::new();
    shell.ok(&format!(
        "export STEPSEAL_LOG=live; stepseal init --encrypt; {NODE} > node; stepseal append node; cp -R live old
         stepseal hold r --reason dispute; stepseal tag good r; echo aisle | stepseal page put seat.md -
         stepseal config mask emails; stepseal export > all; stepseal migrate new > new.vkey"
    ));
    shell.ok(
        "export STEPSEAL_LOG=new; stepseal verify --key new.vkey; stepseal export | head -n 5 | cmp - all
         stepseal prune --older-than 0s --yes; stepseal append node",
    );
    assert_eq!(shell.ok("stepseal --log new page get seat.md"), "aisle\n");
    assert!(shell.ok("stepseal --log new show good").contains("kari@example.no"));
    assert!(shell.ok("stepseal --log new show r").contains("[masked:emails]"));
    assert_eq!(shell.run("grep -r 'kari\\|aisle' new").status, 1);
    shell.fails("stepseal --log new erase --run r --reason x --yes", 2, "under a legal hold");

    shell.fails("rm -r live; stepseal --log old append node", 1, "`stepseal migrate NEW`");
}

#[test]
fn adopting_from_an_encrypted_log_into_a_plain_one_needs_consent() {
    let shell = live();
    shell.ok("stepseal --log secret init --encrypt > secret.vkey; stepseal --log secret append node");
    shell.fails("stepseal --log live adopt secret --key secret.vkey", 2, "--allow-unencrypted");
    shell.ok("stepseal --log other init --encrypt; stepseal --log other adopt secret --key secret.vkey");
    shell.fails(
        "stepseal --log live adopt secret --key secret.vkey --allow-unencrypted",
        0,
        "Adopted 1 node",
    );
}

#[test]
fn a_restored_log_has_its_masks() {
    let shell = live();
    shell.ok("export STEPSEAL_LOG=live; stepseal archive vault; stepseal config mask emails; stepseal config compact-after 7d
         stepseal archive; stepseal restore vault restored --key log.vkey");
    assert_eq!(shell.ok("stepseal --log restored config"), shell.ok("stepseal --log live config"));
    shell.fails("rm vault/*.settings; stepseal restore vault bare --key log.vkey", 0, "Set any masks");
}

#[test]
fn repairing_log_json_keeps_its_settings_or_names_those_that_are_lost() {
    let shell = live();
    let (witness, address) = shell.start("stepseal witness serve --key log.vkey --listen 0");
    shell.ok(&format!(
        "export STEPSEAL_LOG=live; stepseal witness add {address}; stepseal config mask emails; stepseal archive vault
         stepseal backup backup; stepseal clone live replica --key log.vkey"
    ));
    drop(witness);
    for (log, from) in
        [("live", "vault"), ("live", "backup"), ("live", "replica"), ("replica", "live"), ("backup", "live")]
    {
        shell.ok(&format!("cp {log}/log.json good; echo junk > {log}/log.json; stepseal --log {log} repair --from {from}; cmp good {log}/log.json"));
    }
    shell.ok("cp live/log.json good; rm live/log.json; stepseal --log live repair; cmp good live/log.json");

    // A log of format 1 has no spare.
    let repair =
        |log: &str, from: &str| format!("rm {log}/log.json*; stepseal --log {log} repair --from {from}");
    let settings =
        |log: &str| shell.ok(&format!("stepseal --log {log} config; stepseal --log {log} witness list"));
    let before = settings("live");
    for from in ["vault", "backup"] {
        shell.fails(&repair("live", from), 0, "any later change is lost");
        assert_eq!(settings("live"), before);
        shell.ok("stepseal --log live seal");
    }
    shell.fails(
        &repair("live", "replica"),
        0,
        "The masks, the witnesses, seal-every and compact-after are lost",
    );
    shell.fails(&repair("backup", "live"), 0, "it is now a copy");
    shell.fails(&repair("replica", "live"), 0, "warning:");
    for log in ["backup", "replica"] {
        assert_eq!(shell.run(&format!("stepseal --log {log} append node")).status, 2);
    }
}

#[test]
fn what_root_makes_in_a_log_belongs_to_the_logs_owner() {
    let shell = Shell::new();
    if fs::metadata(shell.path("")).unwrap().uid() != 0 {
        return;
    }
    shell.ok(&format!(
        "cp {BINARY} .; {NODE} > node; chmod a+rx ..; mkdir ../home; chown -R 65534:65534 . ../home"
    ));
    let as_owner = |script: &str| {
        let ran = shell.command("bash").uid(65534).gid(65534).args(["-e", "-c", script]).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
    };
    as_owner("./stepseal append node; ./stepseal append node; echo a | ./stepseal page put a/b.md -");
    shell.ok("stepseal bundle r > /dev/null; stepseal compact --all; stepseal config mask emails; stepseal archive vault
         stepseal erase @0 --reason x --yes; stepseal token create --role read; stepseal verify; stepseal key rotate
         stepseal page checkout pages; stepseal publish site; stepseal backup copy");
    assert_eq!(shell.ok("find . ../home -user root"), "");
    as_owner("./stepseal append node; ./stepseal bundle r > b; ./stepseal archive; ./stepseal verify --deep");
}

#[test]
fn a_retired_key_that_a_killed_rotation_left_is_deleted_by_the_next_writer() {
    let shell = live();
    shell.ok("keys=~/.local/share/stepseal/keys; mkdir old; cp $keys/*.key old; stepseal --log live key rotate; cp old/* $keys");
    assert_eq!(
        shell
            .ok("stepseal --log live seal > /dev/null; ls ~/.local/share/stepseal/keys/*.key | wc -l")
            .trim(),
        "1"
    );
}

#[test]
fn a_promotion_asks_a_primary_that_only_the_archive_or_a_replica_knows_of() {
    for make in [
        "cp -R live new",
        "stepseal restore vault new --key log.vkey",
        "stepseal clone live new --key log.vkey",
    ] {
        let shell = live();
        shell.ok(&format!("export STEPSEAL_LOG=live; stepseal archive vault --evict; {make}"));
        shell.ok("export STEPSEAL_LOG=live; stepseal hold r --reason dispute; stepseal config mask emails");
        let new = "STEPSEAL_KEY_DIR=elsewhere stepseal --log new";
        shell.fails(&format!("{new} promote --yes"), 1, "does not extend");
        shell.ok(&format!("stepseal --log live seal; {new} repair --from live; {new} promote --yes"));
        assert_eq!(shell.ok(&format!("{new} config")), shell.ok("stepseal --log live config"));
        shell.fails("stepseal --log live append node", 2, "another folder was promoted in its place");
    }
}

#[test]
fn a_promoted_backup_learns_where_the_archive_has_moved() {
    let shell = live();
    shell.ok("export STEPSEAL_LOG=live; stepseal archive vault; stepseal backup new; stepseal archive second; rm -r live");
    shell.ok("stepseal --log new promote --yes");
    shell.fails("stepseal --log new erase @0 --reason x --yes", 3, "second/000000000000.0.cold");
}

#[test]
fn a_copy_of_a_renamed_log_takes_nothing_from_it() {
    let shell = live();
    shell.ok("mv live renamed; cp -R renamed copied");
    shell.fails("stepseal --log copied bundle r -o b", 2, "was last written in another folder");
    shell.ok("stepseal --log renamed status");
    shell.fails("stepseal --log copied append node", 2, "its original is at");
    shell.ok("stepseal --log renamed append node");
}

#[test]
fn migrating_says_what_the_old_folder_lacks() {
    let shell = live();
    shell.ok("export STEPSEAL_LOG=live; stepseal archive vault; stepseal backup old; stepseal clone live replica --key log.vkey
         stepseal hold r --reason dispute; stepseal archive");
    shell.fails("stepseal --log old migrate a", 0, "behind by 1 node");
    shell.fails("STEPSEAL_KEY_DIR=elsewhere stepseal --log old migrate b", 0, "behind by 1 node");
    shell.fails("stepseal --log replica migrate c", 0, "does not have its source's masks");
}

#[test]
fn a_server_whose_folder_was_replaced_is_not_healthy() {
    let shell = live();
    let (_server, url) = shell.start("stepseal --log live serve --listen 0");
    let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let health = |url: &str| http.get(format!("{url}/healthz")).send().unwrap().status().as_u16();
    shell.ok("stepseal --log live backup new");
    let (_reader, copy_url) = shell.start("stepseal --log new serve --listen 0");
    assert_eq!([health(&url), health(&copy_url)], [200, 200]);
    shell.ok("stepseal --log new promote --yes");
    assert_eq!([health(&url), health(&copy_url)], [503, 200]);
}
