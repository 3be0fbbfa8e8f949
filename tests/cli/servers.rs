//! Real servers, witnesses and clients on loopback.

use std::{
    collections::BTreeMap,
    fs,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use serde_json::Value as Json;

use crate::{BINARY, Shell};

pub fn nodes(count: u64, name: &str) -> String {
    format!(r#"for n in $(seq {count}); do echo '{{"kind": "step", "name": "{name}"}}'; done"#)
}

#[test]
fn a_fork_is_caught_by_compare_monitor_pull_and_a_witness() {
    let shell = Shell::new();
    let token = shell.ok("stepseal --log a init > vkey; stepseal --log a token create --role admin");
    let (_witness, witness) = shell.start("stepseal witness serve --key vkey --listen 0");
    let (_server, a) = shell.start("stepseal --log a serve --listen 0");
    let with_token = |script: &str| format!("export STEPSEAL_TOKEN={token}{script}");
    let grow = |count, url: &str, name| {
        shell.ok(&with_token(&format!(
            "{} | stepseal --log {url} append; stepseal --log {url} seal",
            nodes(count, name)
        )))
    };
    shell.ok(&with_token(&format!(
        "stepseal --log a witness add {witness}; stepseal clone {a} replica --key vkey"
    )));
    for round in 0..3 {
        if round == 2 {
            shell.ok("cp -R a b; cp -R ~/.local/share/stepseal/keys b-keys; rm b-keys/*.primary");
        }
        grow(150, &a, "honest");
        shell.ok(&with_token(&format!(
            "stepseal monitor {a} --key vkey --state state; stepseal --log replica pull; stepseal --log a witness collect"
        )));
    }
    shell.ok(&format!("printf 'witness w %s\\nquorum w' {} > policy", witness.split(' ').nth(1).unwrap()));
    let proven = shell.ok("stepseal --log a prove @400 | stepseal verify - --key vkey --policy policy");
    assert!(proven.contains("had seen it by 20"), "{proven}");

    let (_forked, b) = shell.start("env STEPSEAL_KEY_DIR=b-keys stepseal --log b serve --listen 0");
    grow(100, &b, "rewritten");
    grow(100, &b, "rewritten");
    let compared = shell.run(&with_token(&format!("stepseal --log a compare {b} --evidence compare.proof")));
    assert!(
        compared.status == 1 && compared.out.starts_with("diverged at @301: 451 nodes here, 501 nodes there"),
        "{compared:?}"
    );
    assert!(compared.out.contains("step honest") && compared.out.contains("step rewritten"));
    shell.fails(
        &format!("stepseal monitor {b} --key vkey --state state --follow > monitor.proof"),
        1,
        "has forked",
    );
    shell.fails(
        &with_token(&format!("stepseal --log replica pull {b} -f --evidence pull.proof")),
        1,
        "has forked",
    );
    shell.fails("STEPSEAL_KEY_DIR=b-keys stepseal --log b witness collect", 1, "cosigned another history");
    shell.fails(
        "stepseal --log b prove @400 | stepseal verify - --key vkey --policy policy",
        1,
        "too few witnesses",
    );
    for proof in ["compare.proof", "monitor.proof", "pull.proof", "fork-*.proof"] {
        let ran = shell.run(&format!("stepseal verify {proof} --key vkey"));
        assert!(ran.status == 1 && ran.out.starts_with("FORKED: "), "{ran:?}");
    }
    assert!(shell.ok(&format!("stepseal --log replica compare {a}")).starts_with("same"));
}

#[test]
fn killing_a_busy_server_loses_no_receipt_and_retries_add_nothing() {
    let shell = Shell::new();
    let token =
        shell.ok("stepseal init --segment-size 20000 > /dev/null; stepseal token create --role append");
    let (mut server, url) = shell.start("stepseal serve --listen 0");
    let (url, receipts, is_done) = (Mutex::new(url), Mutex::new(BTreeMap::new()), AtomicBool::new(false));
    let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let post = |key: &str| {
        let url = format!("{}/v1/append", url.lock().unwrap());
        let response = http
            .post(url)
            .bearer_auth(token.trim())
            .body(format!(r#"{{"kind": "x", "key": "{key}"}}"#))
            .send();
        serde_json::from_slice::<Json>(&response.ok()?.error_for_status().ok()?.bytes().ok()?).ok()
    };
    let client = |client: u32| {
        for key in (0..).map(|n| format!("{client}/{n}")).take_while(|_| !is_done.load(Relaxed)) {
            let receipt = (0..3000)
                .find_map(|_| post(&key).or_else(|| (thread::sleep(Duration::from_millis(20)), None).1));
            receipts.lock().unwrap().insert(key, receipt.unwrap()[0].clone());
        }
    };
    thread::scope(|scope| {
        (0..64).for_each(|n| _ = scope.spawn(move || client(n)));
        for kill in 1..=8 {
            let (enough, deadline) = (
                receipts.lock().unwrap().len() + 37 * kill,
                std::time::Instant::now() + Duration::from_secs(60),
            );
            while receipts.lock().unwrap().len() < enough && std::time::Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
            // Nothing listens on port 0, so no retry goes to a port that another test may have taken.
            *url.lock().unwrap() = "http://127.0.0.1:0".into();
            server.0.kill().and_then(|()| server.0.wait()).unwrap();
            let (next, address) = shell.start("stepseal serve --listen 0");
            (server, *url.lock().unwrap()) = (next, address);
        }
        is_done.store(true, Relaxed);
    });
    server.signal("-TERM");
    assert_eq!(
        (server.status(), shell.json("stepseal verify --json")[0]["unsealed"].as_u64()),
        (Some(0), Some(0))
    );

    let (stored, receipts) = (shell.json("stepseal log main --json"), receipts.into_inner().unwrap());
    assert!(stored.len() == receipts.len() && stored.len() > 1000);
    for node in stored {
        let receipt = &receipts[node["key"].as_str().unwrap()];
        assert_eq!((&receipt["index"], &receipt["id"]), (&node["index"], &node["id"]));
    }
}

#[test]
fn commands_print_the_same_through_a_server() {
    let shell = Shell::new();
    let token = shell.ok("stepseal init > vkey; stepseal token create --role append,audit");
    let (_server, url) = shell.start("stepseal serve --listen 0");
    let far = format!("stepseal --log {url} --token {}", token.trim());
    shell.ok(&format!(
        r#"{far} import '{}'/examples/*refund.json; echo '{{"kind": "x", "output": {{"a": 0}}}}' | {far} append
        {far} fork main side; {far} tag start side; {far} annotate start checked
        for run in main side; do echo "{{\"kind\": \"x\", \"run\": \"$run\", \"output\": {{\"a\": \"$run\"}}}}"; done | {far} append
        {far} merge main side --arbiter 'cat > /dev/null; echo "{{\"a\": 3}}"'; echo one | {far} page put a.md; {far} snapshot first; echo two | {far} page put a.md --parent main; {far} bundle main -o b"#,
        env!("CARGO_MANIFEST_DIR")
    ));
    for command in [
        "runs",
        "epochs --json",
        "log --graph",
        "log --headers --json",
        "show start",
        "search 1042",
        "tags",
        "trace main --format dot",
        "impact @3 --json",
        "explain main",
        "diff refund/0 short-refund/0",
        "replay main --exec 'echo 1' --keep-going",
        "export",
        "export --run refund/0 --format messages",
        "prove main --reveal output",
        "checkpoint",
        "key",
        "page list",
        "page history a.md --json",
        "page get a.md --at first",
        "page diff a.md",
        "search --pages two",
        "snapshots",
        "prove --tag start",
        "prove --page a.md --at first",
        "bundle main --reveal output --kind x | od",
        "bundle --causes main --path-from start | stepseal export -",
        "show nobody",
    ] {
        let [here, there] = ["stepseal", &far].map(|stepseal| shell.run(&format!("{stepseal} {command}")));
        assert_eq!((here.status, &here.out, &here.err), (there.status, &there.out, &there.err), "{command}");
        assert!(!here.out.is_empty() || here.status == 2);
    }
    shell.fails(&format!("stepseal --log {} append", url.trim_start_matches("http://")), 2, "write http://");
    shell.fails(&format!("{far} compact"), 2, "needs the log's folder");
    shell.fails(&format!("{far} token list"), 2, "role admin");
    shell.fails(&format!("stepseal --log {url} runs"), 2, "STEPSEAL_TOKEN");
    // A token that is set for one server is not sent to another.
    let other = format!("STEPSEAL_LOG={url}/elsewhere STEPSEAL_TOKEN={}", token.trim());
    shell.fails(&format!("{other} stepseal clone {url} copy --key vkey"), 2, "needs a token");
}

#[test]
fn followers_see_new_nodes() {
    let shell = Shell::new();
    let token = shell.ok("stepseal init > vkey; stepseal token create --role audit");
    let (_server, url) = shell.start("stepseal serve --listen 0");
    let far = format!("--token {}", token.trim());
    shell
        .ok(&format!("{} | stepseal append; stepseal clone {url} replica --key vkey {far}", nodes(1, "old")));
    let _pulling = shell.spawn(&format!("stepseal --log replica pull --follow {far}"));
    let mut followers = [&url, ".stepseal", "replica"]
        .map(|log| shell.start(&format!("stepseal --log {log} {far} log main --follow")).0);
    let (mut monitor, first) =
        shell.start(&format!("stepseal monitor {url} --key vkey --state state --follow"));
    shell.ok(&format!("{} | stepseal append", nodes(1, "new")));
    assert!(followers.iter_mut().all(|follower| follower.line().ends_with("step new")));
    assert!(
        first.starts_with("first seen with 2 nodes") && monitor.line().starts_with("grew from 2 to 3 nodes")
    );
}

#[test]
fn tls_is_served_and_its_certificate_is_checked() {
    let shell = Shell::new();
    for name in ["ours", "theirs"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        fs::write(shell.path(&format!("{name}.pem")), made.cert.pem()).unwrap();
        fs::write(shell.path(&format!("{name}.key")), made.signing_key.serialize_pem()).unwrap();
    }
    let token = shell.ok("stepseal init > vkey; stepseal token create --role read");
    shell.fails("stepseal serve --listen 0 --tls-cert ours.pem --tls-key theirs.key", 2, "for TLS");
    let (_server, url) = shell.start("stepseal serve --listen 0 --tls-cert ours.pem --tls-key ours.key");
    let status = format!("{BINARY} --log {url} status --token {token}");
    assert!(
        url.starts_with("https://")
            && shell.ok(&format!("SSL_CERT_FILE=ours.pem {status}")).contains("1 in 0 runs")
    );
    shell.fails(&format!("SSL_CERT_FILE=theirs.pem {status}"), 3, "certificate");
}

#[test]
fn a_server_takes_snapshots_while_the_log_grows_and_a_folder_is_synced_through_it() {
    let shell = Shell::new();
    let token = shell
        .ok("stepseal init > vkey; stepseal config writers off; stepseal token create --role append,audit");
    let (_server, url) = shell.start("stepseal serve --listen 0 --snapshot-every 0s");
    let shown = shell.ok(&format!(
        "export STEPSEAL_LOG={url} STEPSEAL_TOKEN={token}mkdir notes; echo remember > notes/a.md; stepseal page sync notes
        for _ in {{1..600}}; do [ -n \"$(stepseal snapshots)\" ] && break; sleep 0.1; done
        stepseal page checkout copy --at @1; cat copy/a.md
        stepseal prove --page a.md --at @1 --reveal output | stepseal verify - --key vkey --json"
    ));
    assert!(
        shown.starts_with("added      v1   a.md\nremember\n") && shown.contains(r#""output":"remember\n""#),
        "{shown}"
    );
    assert_eq!(shell.json("stepseal snapshots --json").len(), 1);
}

#[test]
fn a_pipe_that_never_pauses_is_sealed_and_cosigned_as_it_goes() {
    let shell = Shell::new();
    shell.ok("stepseal init > vkey");
    let (_witness, address) = shell.start("stepseal witness serve --key vkey --listen 0 --name w.example");
    // The last line waits for a checkpoint that covers nodes and is cosigned, and reads it from the folder alone.
    shell.ok(&format!(
        r#"stepseal witness add {address}
           trap 'touch stop; wait' EXIT
           until [ -e stop ]; do echo '{{"kind": "step"}}'; sleep 0.05; done | stepseal append &
           for _ in $(seq 600); do sleep 0.2; [ "$(sed -sn 2p .stepseal/cosigned/* 2> /dev/null)" -gt 0 ] 2> /dev/null && exit; done; false"#
    ));
}

#[test]
fn a_witness_that_is_down_is_reported_and_fails_no_append() {
    let shell = Shell::new();
    shell.ok("stepseal init > vkey");
    let (witness, address) = shell.start("stepseal witness serve --key vkey --listen 0");
    shell.ok(&format!("stepseal witness add {address}"));
    drop(witness);
    shell.fails(&format!("{} | stepseal append", nodes(1, "a")), 0, "no cosignature");
}
