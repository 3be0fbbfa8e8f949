//! Stores that are slow, broken or misconfigured, and years of merging in one.

use std::{
    process::{Command, Output},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use stepseal::{
    Error, Index,
    archive::ArchiveOptions,
    audit,
    error::{ArchiveError, Fault},
    log::Hindrance,
};

use crate::{
    bare_server, evict,
    proxy::{Answer, proxy},
    request, server,
    support::{Fixture, tiers::answers},
    using,
};

fn command(fixture: &Fixture, address: &str, words: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stepseal"));
    command.env_clear().envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
    command.env("AWS_ENDPOINT_URL", format!("http://{address}")).env("STEPSEAL_LOG", fixture.log.dir());
    command.env("STEPSEAL_KEY_DIR", fixture.root.path().join("keys")).args(words).output().unwrap()
}

#[test]
fn a_job_outlasts_a_slow_down_of_seconds_and_a_reply_that_comes_too_late() {
    request("PUT", "slow", "", b"");
    let (since, is_late) = (OnceLock::new(), AtomicBool::new(true));
    let address = proxy(move |line| match line.starts_with("PUT") && line.contains(".cold") {
        true if since.get_or_init(Instant::now).elapsed() < Duration::from_secs(4) => {
            Answer::Refuse(503, "SlowDown")
        }
        true if is_late.swap(false, Relaxed) => Answer::Delay(Duration::from_secs(17)),
        _ => Answer::Pass,
    });
    let fixture = Fixture::with_segments(&[5]);
    assert_eq!(evict(&using(&fixture.log, address), "s3://slow").unwrap(), 5);
}

#[test]
fn a_lasting_conflict_is_the_stores_fault_and_evicts_nothing() {
    request("PUT", "conflict", "", b"");
    let is_upload = |line: &str| line.starts_with("PUT") && line.contains(".cold");
    let address = proxy(
        move |line| if is_upload(line) { Answer::Refuse(409, "OperationAborted") } else { Answer::Pass },
    );
    let fixture = Fixture::with_segments(&[5]);
    let error = evict(&using(&fixture.log, address), "s3://conflict").unwrap_err();
    assert!(error.fault() == Fault::System && error.to_string().contains("OperationAborted"), "{error}");
    assert_eq!(fixture.segment_names(), ["0.cold", "5.hot"]);
}

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    request("PUT", "careless", "", b"");
    let (fixture, address) = (Fixture::with_segments(&[5]), proxy(|_| Answer::DropCondition));
    let refusal = evict(&using(&fixture.log, address.clone()), "s3://careless/archive");
    assert!(matches!(refusal, Err(Error::Archive(ArchiveError::Overwrites(_)))), "{refusal:?}");
    let published = command(&fixture, &address, &["publish", "s3://careless/site"]);
    assert!(String::from_utf8_lossy(&published.stderr).contains("If-None-Match"), "{published:?}");
}

#[test]
fn a_fault_in_the_credentials_is_named() {
    request("PUT", "expired", "", b"");
    let fixture = Fixture::with_segments(&[5]);
    evict(&using(&fixture.log, server()), "s3://expired").unwrap();
    for (status, code) in [(400, "ExpiredToken"), (403, "SignatureDoesNotMatch")] {
        let log = using(&fixture.log, proxy(move |_| Answer::Refuse(status, code)));
        for error in
            [evict(&log, "s3://expired").unwrap_err(), log.reader().unwrap().node(Index(0)).unwrap_err()]
        {
            assert!(error.fault() == Fault::System && error.to_string().contains(code), "{error}");
        }
    }
}

#[test]
fn a_bucket_is_merged_unless_it_is_locked_and_is_used_without_its_log() {
    request("PUT", "merging", "", b"");
    request("PUT", "unmerged", "x-amz-bucket-object-lock-enabled: true\r\n", b"");
    let rule = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
                <Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>";
    request("PUT", "unmerged?object-lock", "", rule.as_bytes());
    for (bucket, hindrance, objects) in
        [("merging", None, 2), ("unmerged", Some(Hindrance::LockedBucket), 12)]
    {
        let (fixture, url) = (Fixture::new(), format!("s3://{bucket}"));
        let log = using(&fixture.log, server());
        fixture.add_nights(0..7);
        evict(&log, &url).unwrap();
        let mut hindered_by = None;
        for night in 7..12 {
            fixture.add_nights(night..night + 1);
            hindered_by = log
                .archive(&ArchiveOptions { evict: true, ..Default::default() })
                .unwrap()
                .merged
                .hindered_by;
        }
        let listed = String::from_utf8(request("GET", &format!("{bucket}?versions"), "", b"")).unwrap();
        assert_eq!((hindered_by, listed.matches(".cold</Key>").count()), (hindrance, objects));
        assert_eq!(audit::run_deep(&log, &Default::default()).unwrap().archived, 36);

        let key = log.key().unwrap().to_string();
        assert!(command(&fixture, &server(), &["verify", &url, "--key", &key]).status.success());
        let exported =
            String::from_utf8(command(&fixture, &server(), &["export", &url, "--key", &key]).stdout).unwrap();
        assert!(exported.lines().eq(answers(&log).unwrap().iter().step_by(2).take(36)));
    }
}

#[test]
fn a_publish_that_failed_sends_few_tiles_again() {
    request("PUT", "resumed", "", b"");
    let fixture = Fixture::new();
    fixture.add(0..20_000);
    let is_checkpoint = |line: &str| line.starts_with("PUT") && line.contains("checkpoint");
    let failing = proxy(
        move |line| if is_checkpoint(line) { Answer::Refuse(403, "AccessDenied") } else { Answer::Pass },
    );
    assert_eq!(command(&fixture, &failing, &["publish", "s3://resumed"]).status.code(), Some(3));
    let uploads = Arc::new(AtomicU64::new(0));
    let counted = uploads.clone();
    let counting = proxy(move |line| {
        counted.fetch_add(line.starts_with("PUT").into(), Relaxed);
        Answer::Pass
    });
    assert!(command(&fixture, &counting, &["publish", "s3://resumed"]).status.success());
    assert!(uploads.load(Relaxed) <= 20, "{uploads:?} uploads, of 159 tiles");
}

#[test]
fn a_monitor_does_not_blame_the_log_for_a_bucket_that_is_not_public() {
    request("PUT", "private", "", b"");
    let policy = r#"{"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": "arn:aws:s3:::private/*"}]}"#;
    request("PUT", "private?policy", "", policy.as_bytes());
    let fixture = Fixture::with_segments(&[5]);
    assert!(command(&fixture, &bare_server(), &["publish", "s3://private"]).status.success());
    let address =
        proxy(
            |line| if line.contains("/tile/") { Answer::Refuse(403, "AccessDenied") } else { Answer::Pass },
        );
    let peer = stepseal::exchange::Peer::at(&format!("http://{address}/private"), None).unwrap();
    let error =
        stepseal::exchange::monitor(&peer, &fixture.keys(), &fixture.root.path().join("state")).unwrap_err();
    assert!(error.fault() == Fault::System && error.to_string().contains("403"), "{error}");
}
