//! A failover between real processes, through a bucket.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use stepseal::{
    Error, NodeId, Service, Step,
    error::StandbyError,
    standby::{self, Leave},
};

use crate::{
    proxy::{Answer, proxy},
    request, server,
    shell::{Shell, wait_until},
    support::Fixture,
    using,
};

/// Freezes the primary under 64 clients, promotes a replica, and thaws the first. Returns how many receipts were lost.
fn fail_over(bucket: &str, serve_flags: &str) -> usize {
    request("PUT", bucket, "", b"");
    let shell = Shell::new();
    let aws =
        format!("AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_ENDPOINT_URL=http://{}", server());
    let [on_a, on_b, on_c] =
        ["a", "b", "c"].map(|name| format!("env {aws} STEPSEAL_KEY_DIR={name}-keys stepseal --log {name}"));
    shell.ok(&format!("{on_a} init --segment-size 200000 > vkey"));
    let (_witness, witness) = shell.start("stepseal witness serve --key vkey --listen 0");
    let token = shell.ok(&format!(
        "{on_a} config standby s3://{bucket}/log; {on_a} witness add {witness} > /dev/null
         {on_a} key export | {on_b} key import - > /dev/null; {on_a} token create --role append,audit"
    ));
    let token = token.trim();
    let (primary, a) = shell.start(&format!("{on_a} serve --listen 0 {serve_flags} 2> a.log"));
    shell.ok(&format!("{on_b} clone {a} b --key vkey --token {token}"));
    let mut following = shell.spawn(&format!("{on_b} pull --follow --token {token}"));
    let (_successor, b) = shell.start(&format!("{on_b} serve --listen 0 {serve_flags} 2> b.log"));
    let both = format!("{a},{b}");
    shell.ok(&format!("{on_c} clone {both} c --key vkey --token {token}"));
    let mut replica = shell.spawn(&format!("{on_c} pull --follow --token {token} 2> c.log"));
    let mut monitor =
        shell.spawn(&format!("stepseal monitor {both} --key vkey --state state --follow &> monitor.log"));

    let receipts = Mutex::new(BTreeMap::<String, NodeId>::new());
    let is_done = AtomicBool::new(false);
    let service = Service::connect(&both, Some(token)).unwrap();
    let client = |client: u32| {
        for key in (0..).map(|n| format!("{client}/{n}")).take_while(|_| !is_done.load(Relaxed)) {
            let receipt = service.append(Step::new("work").key(key.clone()).output(key.clone())).unwrap();
            receipts.lock().unwrap().insert(key, receipt.id);
        }
    };
    let wait_for_more = || {
        let enough = receipts.lock().unwrap().len() + 600;
        wait_until(|| receipts.lock().unwrap().len() > enough);
    };
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_done);
        for number in 0..64 {
            scope.spawn(move || client(number));
        }
        wait_for_more();
        wait_until(|| shell.ok(&format!("{on_b} runs")).contains("main"));
        primary.signal("-STOP");
        following.signal("-KILL");
        following.status();
        shell.ok(&format!("{on_b} promote --from s3://{bucket}/log --yes"));
        wait_for_more();
        primary.signal("-CONT");
        wait_until(|| {
            shell.run(&format!("stepseal --log {a} --token {token} status")).err.contains("replaced")
        });
        wait_for_more();
    });

    let stored = || shell.json(&format!("{on_b} log --kind work --json"));
    let receipts = receipts.into_inner().unwrap();
    let is_as_promised =
        |node: &&serde_json::Value| node["id"] == receipts[node["key"].as_str().unwrap()].to_string();
    let lost = receipts.len() - stored().iter().filter(is_as_promised).count();
    drop(primary);
    shell.ok(&format!(
        "{on_a} pull {b} --token {token} --set-aside unsigned.jsonl
         if [ -e unsigned.jsonl ]; then {on_b} append unsigned.jsonl; fi; {on_b} seal"
    ));
    let mut keys: Vec<_> = stored().iter().map(|node| node["key"].as_str().unwrap().to_owned()).collect();
    keys.sort();
    assert!(keys.iter().eq(receipts.keys()), "{} steps for {} receipts", keys.len(), receipts.len());

    let size = |file: &str| shell.ok(&format!("{file} | sed -n 2p")).trim().parse::<u64>().unwrap();
    let sealed = size(&format!("{on_b} checkpoint"));
    wait_until(|| {
        assert!(monitor.is_running() && replica.is_running(), "{}", shell.ok("tail -n 5 monitor.log c.log"));
        size("cat state") >= sealed && size(&format!("{on_c} checkpoint")) >= sealed
    });
    shell.ok(&format!("{on_b} witness collect; {on_b} verify --key vkey --since state; ! ls fork-*"));
    lost
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn a_frozen_primary_is_replaced_and_its_unsigned_steps_can_be_appended_again() {
    fail_over("frozen", "");
}

#[test]
fn a_frozen_primary_that_waited_for_the_store_loses_no_receipt() {
    assert_eq!(fail_over("waiting", "--wait-for-standby"), 0);
}

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    request("PUT", "careless", "", b"");
    let fixture = Fixture::new();
    let log = using(&fixture.log, proxy(|_| Answer::DropCondition));
    let set = standby::set_url(&log, Some("s3://careless/log"), Leave::AfterClosing);
    assert!(matches!(set, Err(Error::Standby(StandbyError::Unsuitable { .. }))), "{set:?}");
}
