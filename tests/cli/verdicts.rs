//! Verdicts that would be true to the letter, and must not mislead all the same.

use std::fs;

use crate::Shell;

/// A log with one step in the run `march`, its key in `vkey`, and the proof of that step in `proof`.
fn recorded() -> Shell {
    let shell = Shell::new();
    shell.ok(r#"stepseal init > vkey
        echo '{"kind": "refund", "run": "march", "time": "2026-03-31T18:00:00Z"}' | stepseal append
        stepseal prove @0 > proof"#);
    shell
}

#[test]
fn an_old_snapshot_gives_its_scope_first() {
    let shell = recorded();
    shell.ok(r#"stepseal snapshot old; echo '{"kind": "refund", "run": "march"}' | stepseal append
        stepseal bundle march --at old -o old.bundle; stepseal bundle march -o new.bundle"#);
    let shown = shell.ok("stepseal verify old.bundle --key vkey");
    assert!(
        shown.starts_with("Verified: only for the log's first 1 node, and not for the 1 after them"),
        "{shown}"
    );
    let verdicts = shell.json("stepseal verify old.bundle new.bundle --key vkey --json");
    assert_eq!([&verdicts[0]["uncovered"], &verdicts[1]["uncovered"], &verdicts[1]["nodes"]], [1, 0, 2]);
}

#[test]
fn keys_that_signed_nothing_and_keys_that_were_not_given_are_named() {
    let shell = recorded();
    let other = shell.ok("stepseal --log other init | tee other.vkey");
    for target in ["proof", ".stepseal"] {
        let check = format!("stepseal verify {target} --key other.vkey --key vkey");
        assert!(
            shell
                .ok(&check)
                .lines()
                .next()
                .unwrap()
                .contains("1 of the keys that you gave signed none of it")
        );
        assert_eq!(shell.json(&format!("{check} --json"))[0]["unused_keys"][0], other.trim());
    }
    shell.ok("stepseal key rotate > new.vkey");
    let verdict = &shell.json("stepseal verify --key new.vkey --json")[0];
    assert_eq!(verdict["keys_not_given"][0], shell.ok("cat vkey").trim());
}

#[test]
fn a_name_that_only_looks_alike_is_spelled_out() {
    let shown = recorded().ok("stepseal prove --run m\u{430}rch | stepseal verify - --key vkey");
    assert!(shown.lines().next().unwrap().contains("430"), "{shown}");
}

#[test]
fn a_proof_that_mail_has_changed_verifies_or_cannot_be_checked() {
    let shell = recorded();
    let proof = shell.ok("cat proof");
    let each_line = |start: &str| proof.lines().map(|line| format!("{start}{line}\n")).collect::<String>();
    let cases = [
        (proof.replace('\n', "\r"), 0),
        (proof.replace('\n', "\r\n"), 0),
        (each_line("    "), 0),
        (each_line("> "), 0),
        (format!("{proof}\n-- \nThe records office\n"), 0),
        (format!("{proof}\nKind regards,\nThe records office\n"), 2),
        (format!("Here is the proof:\n\n{proof}"), 2),
        (shell.ok("perl -pe 's/(.{72})/$1\\n/g' proof"), 2),
        (proof.replace('—', "-"), 2),
    ];
    for (mailed, status) in cases {
        fs::write(shell.path("mailed"), &mailed).unwrap();
        let ran = shell.run("stepseal verify mailed --key vkey");
        assert!(ran.status == status && !ran.err.contains("FAILED"), "{mailed}: {ran:?}");
    }
}

#[test]
fn an_origin_that_looks_like_a_part_of_a_mail_is_kept() {
    for origin in [">a", "--"] {
        Shell::new().ok(&format!(
            "stepseal init '--origin={origin}' > vkey; stepseal checkpoint | stepseal verify - --key vkey"
        ));
    }
}

#[test]
fn a_report_replaces_only_a_report() {
    let shell = recorded();
    shell.ok("for _ in 1 2; do stepseal verify proof --key vkey --html report.html; done");
    shell.ok("echo '<!DOCTYPE html><html>Mine</html>' > index.html");
    shell.fails("stepseal verify proof --key vkey --html index.html", 2, "index.html");
    assert!(shell.ok("cat index.html").contains("Mine"));
}

#[test]
fn a_date_in_until_includes_that_day() {
    let shell = recorded();
    let found = |until| shell.json(&format!("stepseal log --until {until} --json")).len();
    assert_eq!(["2026-03-31", "2026-03", "2026-03-30", "2026-03-31T00:00:00Z"].map(found), [1, 1, 0, 0]);
}

#[test]
fn a_person_cannot_sign_as_a_token() {
    recorded().fails("stepseal hold march --reason x --by 'ann (token 3f9a12c07b5e)'", 2, "token");
}

#[test]
fn a_period_may_lie_between_two_checkpoints() {
    let shell = recorded();
    shell.ok(r#"stepseal checkpoint > old; echo '{"kind": "a"} {"kind": "b"}' | stepseal append; stepseal checkpoint > new
        echo '{"kind": "c"}' | stepseal append; stepseal bundle --period old..new -o between.bundle"#);
    let kinds = shell.json("stepseal export between.bundle --key vkey");
    assert!(kinds.iter().map(|node| &node["kind"]).eq(["a", "b"]));
    shell.ok("stepseal verify between.bundle --key vkey --since old");
}
