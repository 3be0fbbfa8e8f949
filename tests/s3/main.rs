//! Archives and standby stores in a real S3 server. Run with `.ci/with-s3 cargo test --test s3`.
//!
//! Every store reaches the server through a proxy that injects faults. No store here reads the process's `AWS_*` variables, and every endpoint is on loopback.
#![allow(clippy::unwrap_used)]

mod failover;
mod faults;
mod proxy;
#[path = "../support/shell.rs"]
mod shell;
#[path = "../support/mod.rs"]
mod support;
mod versions;

use std::{
    io::{ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use stepseal::{
    Index, Log, Step,
    archive::ArchiveOptions,
    audit,
    backup::{self, RestoreOptions},
    error::Fault,
    exchange::{Peer, monitor},
    log::Env,
    object_store::{S3Store, Store},
};

use self::{
    proxy::faulty_server as server,
    support::{Fixture, seeded_env, tiers::answers},
};

fn bare_server() -> String {
    std::env::var("STEPSEAL_TEST_S3").expect("run this under .ci/with-s3")
}

/// What another client could do. The server takes any signature.
fn request(method: &str, path: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let mut stream = TcpStream::connect(bare_server()).unwrap();
    let signed = "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=0";
    let (host, length) = (bare_server(), body.len());
    write!(stream, "{method} /{path} HTTP/1.0\r\nHost: {host}\r\nAuthorization: {signed}\r\n{headers}Content-Length: {length}\r\n\r\n").unwrap();
    stream.write_all(body).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    assert_eq!(response[9], b'2', "{}", String::from_utf8_lossy(&response));
    response.split_off(support::stored::find(&response, b"\r\n\r\n") + 4)
}

fn store(url: &str, address: &str) -> std::io::Result<S3Store> {
    // As a file of variables from Windows would give them.
    let variables = [
        ("AWS_ACCESS_KEY_ID", "test\r"),
        ("AWS_SECRET_ACCESS_KEY", "test\r"),
        ("AWS_ENDPOINT_URL", &format!("http://{address}\r")),
    ];
    S3Store::new(url, variables.map(|(name, value)| (name.into(), value.into())))
}

fn using(log: &Log, address: String) -> Log {
    log.clone().with_env(Env {
        connect: Arc::new(move |url, _| Ok(Arc::new(store(url, &address)?))),
        ..seeded_env(5)
    })
}

fn evict(log: &Log, url: &str) -> stepseal::Result<u64> {
    Ok(log.archive(&ArchiveOptions { url: Some(url), evict: true, ..ArchiveOptions::default() })?.archived)
}

#[test]
fn a_log_is_evicted_to_a_locked_bucket_read_from_it_and_restored() {
    request("PUT", "locked", "x-amz-bucket-object-lock-enabled: true\r\n", b"");
    let rule = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
                <Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>";
    request("PUT", "locked?object-lock", "", rule.as_bytes());
    let (fixture, url) = (Fixture::with_segments(&[20, 150]), "s3://locked/agents/été 1/");
    let (log, before) = (using(&fixture.add(150..160).log, server()), answers(&fixture.log).unwrap());
    assert_eq!([evict(&log, url).unwrap(), evict(&log, url).unwrap()], [160; 2]);
    assert_eq!(answers(&log).unwrap(), before);
    assert_eq!(audit::run_deep(&log, &Default::default()).unwrap().archived, 160);
    let versions = String::from_utf8(request("GET", "locked?versions", "", b"")).unwrap();
    assert_eq!(versions.matches("<Version>").count(), 4 + 3 * 3);

    let restored = using(&fixture.elsewhere("restored"), server());
    backup::restore(
        &restored,
        url,
        &RestoreOptions { keys: &[log.key().unwrap()], since: None, progress: &|_, _| {} },
    )
    .unwrap();
    assert_eq!(answers(&restored).unwrap(), before);
}

#[test]
fn an_object_is_created_once_and_listed_under_its_own_prefix() {
    request("PUT", "once", "", b"");
    let [outer, inner] = ["s3://once", "s3://once/inner"].map(|url| store(url, &server()).unwrap());
    for (store, contents) in [(&outer, "first"), (&outer, "second"), (&inner, "own")] {
        store.create("name", contents.into()).unwrap();
    }
    assert_eq!(outer.read("name", 1..5).unwrap(), "irst");
    assert_eq!(
        [&outer, &inner].map(|store| store.list(&|_| true).unwrap()),
        [[("name".into(), 5)], [("name".into(), 3)]]
    );
    assert_eq!(outer.size("absent").unwrap_err().kind(), ErrorKind::NotFound);
    // Async callers may block on it and drop it.
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(async move { assert_eq!(inner.size("name").unwrap(), 3) });
}

#[test]
fn a_bad_object_is_reported_by_its_url() {
    request("PUT", "bad", "", b"");
    let fixture = Fixture::with_segments(&[5, 10]);
    let log = using(&fixture.log, server());
    evict(&log, "s3://bad").unwrap();
    let (name, other) = ("bad/000000000000.0.cold", request("GET", "bad/000000000005.0.cold", "", b""));
    let mut altered = request("GET", name, "", b"");
    let cut = altered[..100].to_vec();
    altered[24..].iter_mut().step_by(50).for_each(|byte| *byte ^= 1);
    for (method, body) in [("PUT", altered), ("PUT", cut), ("PUT", other), ("DELETE", Vec::new())] {
        request(method, name, "", &body);
        let reader = log.reader().unwrap();
        for error in
            [reader.node(Index(2)).unwrap_err(), audit::run_deep(&log, &Default::default()).unwrap_err()]
        {
            assert!(
                error.fault() == Fault::Check && error.to_string().contains(&format!("s3://{name}")),
                "{error}"
            );
        }
        reader.node(Index(7)).unwrap();
    }
    assert!(evict(&log, "s3://no-such-bucket").unwrap_err().to_string().contains("NoSuchBucket"));
}

#[test]
fn a_store_that_refuses_or_never_answers_gives_an_error_and_appends_go_on() {
    request("PUT", "away", "", b"");
    let fixture = Fixture::with_segments(&[5]);
    evict(&using(&fixture.log, server()), "s3://away").unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (address, cause) in
        [(closed, "refused"), (silent.local_addr().unwrap(), "did not answer within 15 seconds")]
    {
        let log = using(&fixture.log, address.to_string());
        std::thread::scope(|scope| {
            let failures = [
                scope.spawn(|| log.reader().unwrap().node(Index(0)).unwrap_err()),
                scope.spawn(|| evict(&log, "s3://away").unwrap_err()),
            ];
            log.writer().unwrap().append(Step::new("next").run("r0")).unwrap();
            for error in failures.map(|failure| failure.join().unwrap()) {
                let message = error.to_string();
                assert!(
                    error.fault() == Fault::System
                        && message.contains("s3://away/")
                        && message.contains(cause),
                    "{error}"
                );
            }
        });
    }
}

/// Opening makes no request, so this reaches nothing whichever way it goes.
#[test]
fn the_machines_role_is_used_only_when_asked_for() {
    let open = |variables: &[(&str, &str)]| {
        S3Store::new("s3://b", variables.iter().map(|&(name, value)| (name.into(), value.into())))
    };
    for none in [
        &[][..],
        &[("AWS_PROFILE", "dev"), ("AWS_ACCESS_KEY_ID", "")],
        &[("AWS_ROLE_ARN", "half of a pair"), ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1")],
        &[("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_SKIP_SIGNATURE", "false")],
    ] {
        assert!(
            open(none).is_err_and(|error| error.to_string().contains("there are no credentials")),
            "{none:?}"
        );
    }
    for some in [("AWS_EC2_METADATA_DISABLED", "false"), ("AWS_SKIP_SIGNATURE", "true")] {
        assert!(open(&[some]).is_ok());
    }
}

#[test]
fn a_bucket_serves_what_was_published_to_it_and_no_stale_writer_replaces_its_checkpoint() {
    request("PUT", "site", "", b"");
    let policy = r#"{"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": "arn:aws:s3:::site/*"}]}"#;
    request("PUT", "site?policy", "", policy.as_bytes());
    let publish = |fixture: &Fixture| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_stepseal"));
        command.env_clear().envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
        command
            .env("AWS_ENDPOINT_URL", format!("http://{}", server()))
            .env("STEPSEAL_LOG", fixture.log.dir());
        command.args(["publish", "s3://site/log"]).output().unwrap().status.code()
    };
    let (fixture, peer) =
        (Fixture::new(), Peer::at(&format!("http://{}/site/log", bare_server()), None).unwrap());
    let watch =
        || monitor(&peer, &fixture.keys(), &fixture.root.path().join("state")).unwrap().checkpoint.size().0;
    assert_eq!((publish(fixture.add(0..9)), watch()), (Some(0), 9));
    let stale = fixture.twin();
    assert_eq!((publish(fixture.add(9..300)), publish(&stale), watch()), (Some(0), Some(1), 300));
    let listed = String::from_utf8(request("GET", "site?list-type=2", "", b"")).unwrap();
    assert!(listed.contains("tile/0/000<") && !listed.contains("tile/0/000.p"), "{listed}");
}
