use std::fs;

use serde_json::json;

use crate::Shell;

const NODES: &str = r#"
{"key":"ask","run":"trip","agent":"user","kind":"message","time":"2026-01-01T09:30:00Z","output":"Fly me to Oslo"}
{"key":"find","run":"trip","agent":"planner","kind":"tool_call","name":"search","time":1767259801.25,"input":{"to":"OSL"},"output":{"flights":[4,5]}}
{"kind":"note","status":"error","parents":["ask","find"],"output":"a long remark that goes on and on, well past the width of the preview"}
"#;

/// A log whose ids and roots are the same on every run.
fn trip() -> Shell {
    let shell = Shell::new();
    shell.ok("stepseal init --reproducible --origin example.com/trip > key");
    assert_eq!(
        shell.run_with("stepseal append", NODES).err,
        "standard input: added 3 nodes.\nEpoch 1 is signed, with 3 nodes.\n"
    );
    shell
}

#[test]
fn what_people_read() {
    let shell = trip();
    shell.ok("stepseal checkpoint --size 1 > old; stepseal prove --since old > grown; stepseal prove find --reveal input > proof");
    let commands = [
        "runs",
        "log",
        "log trip -n 1",
        "show find",
        "verify",
        "verify proof --key key",
        "verify grown --key key --since old",
    ];
    let transcript: String = commands
        .map(|args| format!("$ stepseal {args}\n{}\n", shell.ok(&format!("stepseal {args}"))))
        .concat();
    let sealed = transcript.split("was signed at ").nth(1).unwrap().split(',').next().unwrap();
    let transcript = transcript.replace(sealed, "NOW");
    insta::assert_snapshot!(transcript.replace(shell.ok("stepseal key").trim(), "KEY"));
}

#[test]
fn what_programs_read() {
    let shell = trip();
    let status = &shell.json("stepseal status --json")[0];
    assert_eq!([&status["nodes"], &status["runs"], &status["unsealed"], &status["epoch"]], [3, 2, 0, 1]);
    assert_eq!(shell.json("stepseal epochs --json")[1]["root"], status["root"]);
    let nodes = shell.json("stepseal log --json");
    assert_eq!((&nodes[1]["parents"], &nodes[1]["input"]), (&json!([nodes[0]["id"]]), &json!({"to": "OSL"})));
    assert_eq!(shell.json("stepseal show @1 --json"), nodes[1..2]);
    assert_eq!(shell.json("stepseal runs --json")[0]["head"], nodes[1]["id"]);
    assert!(nodes[1].get("seed").is_none() && shell.json("stepseal export")[1]["seed"].is_string());

    let verdict = &shell.json("stepseal prove trip --reveal output | stepseal verify - --key key --json")[0];
    assert_eq!((&verdict["verified"], &verdict["node"]["withheld"]), (&json!(true), &json!(["input"])));
    assert_eq!(verdict["node"]["output"], nodes[1]["output"]);

    let receipts = shell.run_with("stepseal append --receipts --no-compact", NODES).out;
    assert_eq!(
        receipts,
        nodes
            .iter()
            .map(|node| format!("{} {}\n", node["index"], node["id"].as_str().unwrap()))
            .collect::<String>()
    );
}

#[test]
fn every_command_works_on_no_nodes_and_on_one() {
    let shell = Shell::new();
    shell.ok("stepseal init > key; stepseal checkpoint > old; stepseal append < /dev/null; echo '[]' > none.json; stepseal import none.json");
    shell.fails("stepseal show @0", 2, "no node has");
    for size in [0, 1] {
        for command in [
            "status",
            "runs",
            "log",
            "seal",
            "epochs",
            "verify",
            "verify .stepseal --key key --since old",
            "verify .",
        ] {
            shell.ok(&format!("stepseal {command}; stepseal {command} --json"));
        }
        shell.ok("stepseal prove --since old --at 0 > p; stepseal verify p --key key --since old; stepseal verify old --key key");
        shell.ok("stepseal prove --since old > p; stepseal verify p --key $(stepseal key) --since old");
        assert_eq!(shell.json("stepseal export").len(), size);
        assert_eq!(shell.ok("stepseal checkpoint"), shell.ok(&format!("stepseal checkpoint --size {size}")));
        shell.ok(r#"echo '{"kind":"x","key":"k"}' | stepseal append; stepseal show main; stepseal prove k | stepseal verify - --key key"#);
        if size == 0 {
            shell.fails("stepseal prove k --at old", 2, "not under the checkpoint of size 0");
        }
    }
}

#[test]
fn the_log_is_the_flags_then_the_variables_then_the_nearest() {
    let shell = trip();
    let nodes = |script: &str| shell.json(script)[0]["nodes"].clone();
    shell.ok("stepseal --log a init; stepseal export | head -1 | stepseal append --log b; mkdir -p deep/er");
    assert_eq!(nodes("cd deep/er; stepseal status --json"), 3);
    assert_eq!(nodes("STEPSEAL_LOG=b stepseal status --json"), 1);
    assert_eq!(nodes("STEPSEAL_LOG=b stepseal status --json --log a"), 0);

    let fresh = Shell::new();
    fresh.fails("stepseal status", 2, "there is no log");
    fresh.fails("stepseal append absent.jsonl", 2, "cannot read absent.jsonl");
    assert!(!fresh.path(".stepseal").exists());
    let created = fresh.run_with("stepseal append", NODES).err;
    assert!(created.contains("Created a log in") && created.contains("/stepseal/keys/"), "{created}");
}

#[test]
fn each_kind_of_failure_has_its_status() {
    let shell = trip();
    shell.ok("stepseal prove ask > proof; stepseal checkpoint > old; stepseal --log other init > other.key; echo hello > junk");
    shell.fails("stepseal verify proof --key other.key", 1, "the checkpoint is of the log");
    shell.fails(
        "sed 's/index 0/index 1/' proof | stepseal verify - --key key",
        1,
        "its hashes do not lead to the signed root",
    );
    shell.fails("stepseal verify --key other.key --json | grep '\"verified\":false'", 1, "FAILED");
    shell.fails("stepseal verify proof", 2, "--key VKEY");
    shell.fails("stepseal verify junk --key key", 2, "junk: this is no proof, checkpoint or bundle");
    shell.fails("stepseal verify proof --key junk", 2, "not a verifier key");
    shell.fails("stepseal prove --since old | stepseal verify - --key key", 2, "--since FILE");
    shell.fails("stepseal prove ask --reveal outptu", 2, "is not a payload");
    shell.fails("stepseal prove ask --at 7", 2, "there is no epoch 7");
    shell.fails("stepseal log nothing", 2, "there is no run");
    shell.fails("stepseal init", 2, "already");
    shell.fails("stepseal --log new init --origin 'two words'", 2, "no spaces");
    shell.fails("stepseal import - < /dev/null", 2, "--as NAME");
    shell.fails("STEPSEAL_KEY_DIR=nowhere stepseal seal", 3, "signing key is not at nowhere/");
}

#[test]
fn a_pipe_that_goes_bad_is_sealed_up_to_there() {
    let shell = Shell::new();
    let ran = shell.run_with("stepseal append --receipts", &format!("{NODES}oops\n"));
    assert!(
        ran.status == 2
            && ran.out.lines().count() == 3
            && ran.err.contains("line 5")
            && ran.err.contains("--skip 3"),
        "{ran:?}"
    );
    assert_eq!(shell.json("stepseal verify --json")[0]["size"], 3);
}

#[test]
fn stored_text_cannot_act_on_a_terminal() {
    let shell = Shell::new();
    let text = "\u{1b}[2J\u{9b}1m\u{202e}\r\nid         forged";
    let node = json!({"kind": text, "run": text, "key": "k", "agent": text, "output": {text: text}});
    fs::write(shell.path("in"), format!("{node}\n")).unwrap();
    fs::write(shell.path("bad\u{1b}"), json!({"kind": "x", text: 1}).to_string()).unwrap();
    let script = "stepseal append in; stepseal key > key; stepseal export; stepseal prove k --reveal output > p
        for json in '' --json; do for command in runs log 'show k' 'verify p --key key'; do stepseal $command $json; done; done
        ! stepseal append bad*";
    let ran = shell.run(script);
    let all = ran.out + &ran.err;
    assert!(ran.status == 0 && all.matches("forged").count() > 20, "{all}");
    assert!(
        !all.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}')
            && !all.contains("\nid         forged")
    );
}

#[test]
fn a_closed_pipe_is_no_error_and_loses_no_input() {
    let shell = Shell::new();
    shell.ok(r#"for n in $(seq 5000); do echo '{"kind":"x"}'; done > in; cat in | stepseal append --receipts | head -1"#);
    assert_eq!(shell.json("stepseal status --json")[0]["nodes"], 5000);
    assert_eq!(shell.run("stepseal export | head -1; stepseal log | head -1").err, "");
}

#[test]
fn bash_completes_commands_and_options() {
    let complete = |words: &str| {
        Shell::new().ok(&format!(
            r#"eval "$(stepseal completions bash)"; COMP_WORDS=(stepseal {words})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _stepseal stepseal "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        ))
    };
    assert_eq!([complete("ver"), complete("verify --sin")], ["verify\n", "--since\n"]);
}
