//! Audits that must not pass, at the command line and in the viewer.

use std::{thread, time::Duration};

use reqwest::blocking::Client;

use crate::{Shell, servers::nodes, shell::Running};

/// A log in `live` with five nodes, and in `old` a copy from when it had three.
fn grown() -> Shell {
    let shell = Shell::new();
    shell.ok(&format!(
        "export STEPSEAL_LOG=live; {} | stepseal append; cp -R live old; {} | stepseal append
         stepseal key > log.vkey; stepseal checkpoint > new.checkpoint",
        nodes(3, "early"),
        nodes(2, "late")
    ));
    shell
}

const ROLL_BACK: &str = "rm -r live/*; cp -R old/. live";
const FORGET_CHECKPOINT: &str = "rm ~/.local/share/stepseal/keys/*.checkpoint";

#[test]
fn a_primary_that_was_rolled_back_fails_and_a_copy_says_how_far_behind_it_is() {
    let shell = grown();
    for command in ["verify", "status"] {
        assert!(shell.ok(&format!("stepseal --log old {command}")).contains("by 2 nodes"));
        let report = &shell.json(&format!("stepseal --log old {command} --json"))[0];
        assert_eq!((&report["role"], &report["behind"]["nodes"]), (&"copy".into(), &2.into()));
    }
    for roll_back in [ROLL_BACK, "rm -r live; cp -R old live"] {
        shell.ok(roll_back);
        for command in ["verify", "verify --key log.vkey", "status", "repair"] {
            shell.fails(
                &format!("stepseal --log live {command}"),
                1,
                "does not extend a checkpoint that its key signed",
            );
        }
    }
}

#[test]
fn a_rollback_is_also_shown_by_the_archive_and_by_an_earlier_audit() {
    let shell = grown();
    shell.ok(&format!(
        "export STEPSEAL_LOG=live; stepseal archive vault; rm -r old; cp -R live old; {} | stepseal append; stepseal archive
         STEPSEAL_KEY_DIR=auditor stepseal verify; {ROLL_BACK}",
        nodes(1, "last")
    ));
    shell.fails(
        "STEPSEAL_KEY_DIR=none stepseal --log live verify --deep",
        1,
        "vault/000000000006.checkpoint",
    );
    shell.fails("STEPSEAL_KEY_DIR=auditor stepseal --log live verify", 1, "auditor/audits/");
}

#[test]
fn an_audit_fails_on_an_erasure_whose_record_the_log_does_not_have() {
    for own_nodes in [0, 3] {
        let shell = grown();
        shell.ok(&format!(
            "stepseal --log live archive vault --evict; cp -R live rogue; cp -R ~/.local/share/stepseal/keys rogue-keys
             {} | stepseal --log live append",
            nodes(own_nodes, "own")
        ));
        // This is what a copy could do to an archive before archives were claimed.
        shell.ok("rm -f rogue-keys/*.primary vault/*.term
             STEPSEAL_KEY_DIR=rogue-keys stepseal --log rogue prune --older-than 0s --yes");
        shell.fails("stepseal --log live verify --deep", 1, "that is not in this log's tree");
    }
}

#[test]
fn a_copy_from_before_an_erasure_passes_and_says_that_it_lacks_the_record() {
    let shell = Shell::new();
    shell.ok(r#"echo '{"kind": "x", "output": 1}' | stepseal append; stepseal key > log.vkey; stepseal archive vault
         stepseal erase @0 --reason x --yes; export STEPSEAL_KEY_DIR=none; stepseal restore vault restored --key log.vkey"#);
    let shown = shell.ok("STEPSEAL_KEY_DIR=none stepseal --log restored verify --deep");
    assert!(shown.contains("this copy is 1 node behind") && !shown.contains("each by a record"), "{shown}");
    shell.fails("STEPSEAL_KEY_DIR=none stepseal --log restored promote --yes", 1, "does not extend");
}

/// A viewer of `live` that a client is logged in to.
struct Viewer {
    _running: Running,
    http: Client,
    overview: String,
    cookie: String,
}

impl Viewer {
    fn start(shell: &Shell) -> Self {
        let (_running, link) = shell.start("stepseal --log live ui --listen 0");
        let builder = Client::builder().no_proxy().tls_certs_only([]);
        let http = builder.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let login = http.get(&link).send().unwrap();
        let cookie = login.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        Self { _running, http, overview: link.split("login").next().unwrap().into(), cookie }
    }

    fn overview(&self) -> String {
        let response = self.http.get(&self.overview).header("cookie", &self.cookie).send().unwrap();
        assert_eq!(response.status(), 200);
        response.text().unwrap()
    }

    fn audit_now(&self) -> String {
        let request = self.http.post(format!("{}audit", self.overview)).header("cookie", &self.cookie);
        assert_eq!(request.header("sec-fetch-site", "same-origin").send().unwrap().status(), 303);
        loop {
            match self.overview() {
                page if page.contains("An audit is running") => thread::sleep(Duration::from_millis(20)),
                page => return page,
            }
        }
    }
}

#[test]
fn audit_now_does_not_clear_a_log_that_was_cut_short() {
    for script in [
        format!("stepseal --log live verify; {ROLL_BACK}"),
        format!("{ROLL_BACK}; ! stepseal --log live verify --since new.checkpoint"),
    ] {
        let shell = grown();
        shell.ok(&format!("{FORGET_CHECKPOINT}; {script}"));
        let viewer = Viewer::start(&shell);
        assert!(viewer.overview().contains("cut short"));
        let page = viewer.audit_now();
        assert!(page.contains("The last audit failed"), "{page}");
    }
}

#[test]
fn a_failed_audit_is_shown_even_if_it_cannot_be_kept() {
    let shell = grown();
    // That stops root too.
    shell.ok("stepseal --log live verify; mkdir $(echo ~/.local/share/stepseal/keys/audits/*.json).tmp");
    let viewer = Viewer::start(&shell);
    assert!(!viewer.overview().contains("The last audit passed"));
    assert!(viewer.audit_now().contains("The last audit passed"));
    shell.ok("perl -0777 -pi -e 's/early/yearl/' live/segments/*.hot");
    assert!(viewer.audit_now().contains("The last audit failed"));
}

#[test]
fn a_damaged_header_leaves_the_rest_of_the_overview() {
    let shell = grown();
    shell.ok("perl -0777 -pi -e 's/late/tale/g' live/segments/*.hot");
    let page = Viewer::start(&shell).overview();
    assert!(
        page.contains("Latest checkpoint")
            && page.contains("Some runs are left out")
            && page.contains("Audit now"),
        "{page}"
    );
}

#[test]
fn a_backup_in_an_audited_logs_place_is_behind_and_a_new_drill_starts_afresh() {
    let shell = grown();
    shell
        .ok("stepseal --log old backup older; stepseal --log live backup drill; stepseal --log drill verify");
    shell.ok("rm -r drill/*; stepseal --log old backup drill; stepseal --log drill verify");
    shell.ok("STEPSEAL_KEY_DIR=auditor stepseal --log live verify; rm -r live; mv older live");
    for _ in 0..2 {
        assert!(
            shell
                .ok("STEPSEAL_KEY_DIR=auditor stepseal --log live verify")
                .contains("this copy is 2 nodes behind")
        );
    }
}

#[test]
fn a_changed_setting_is_noticed_and_does_not_reach_the_spare() {
    let shell = grown();
    shell.ok("export STEPSEAL_LOG=live; stepseal config mask id 'CUST-.'; perl -pi -e 's/CUST/CUSU/' live/log.json; stepseal seal");
    assert!(shell.ok("stepseal --log live verify").contains("log.json differs from log.json.spare"));
    assert!(
        !shell.ok("cp live/log.json.spare live/log.json; stepseal --log live verify").contains("differs")
    );
}
