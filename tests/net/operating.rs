//! What a server tells its operator: readiness and metrics.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use stepseal::{
    error::Fault,
    exchange::{self, Peer},
    http::Limits,
    server::{Server, ServerOptions},
    tokens::TokenRole,
};

use crate::{Served, any_port, http, send, support::Fixture};

fn metric(served: &Served, name: &str) -> f64 {
    let text = served.get("/metrics").1;
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("stepseal_{name} ")));
    value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
}

#[test]
fn readiness_fails_while_commits_are_stuck() {
    let limits = Limits { time_limit: Duration::from_secs(1), ..Limits::default() };
    let served = Served::within(Fixture::new(), limits);
    let lock = File::open(served.fixture.path("lock")).unwrap();
    lock.lock().unwrap();
    let (status, text) = served.get("/healthz");
    assert!(status == 503 && text.contains("commits are stuck"), "{text}");
    drop(lock);
    assert_eq!(served.get("/healthz"), (200, "ok\n".into()));
}

#[test]
fn readiness_fails_while_a_replicas_source_is_dead() {
    let source = Fixture::new();
    let mut replica = Fixture::empty();
    replica.log = source.add(0..2).replica(source.elsewhere("replica"));
    let served = Served::with_writers(replica, Limits::default());
    let pull = |peer: &Peer| exchange::pull(&served.fixture.log, peer, &[], &|_, _| {});
    assert_eq!((served.get("/healthz").0, metric(&served, "replica_lag_nodes")), (200, 0.0));

    // Nothing listens on port 0, and each check moves the test's clock on by a second.
    assert!(pull(&Peer::at("http://127.0.0.1:0", None).unwrap()).is_err());
    assert!((0..40).any(|_| served.get("/healthz").1.contains("its source does not answer")));
    assert!(metric(&served, "replica_lag_seconds") > 30.0);
    pull(&source.peer()).unwrap();
    assert_eq!(served.get("/healthz").0, 200);
}

#[test]
fn an_unreachable_standby_store_degrades_a_server_and_stops_one_that_waits_for_it() {
    let mut fixture = Fixture::new().with_standby();
    let is_down = fixture.outage_switch();
    let served = Served::new(fixture);
    let options = ServerOptions { waits_for_standby: true, ..ServerOptions::default() };
    let waiting = Server::start_with(&served.fixture.log, &any_port(Limits::default()), &options).unwrap();
    let append = |url: &str| {
        send(http().post(format!("{url}/v1/append")).bearer_auth(&served.admin).body(r#"{"kind": "x"}"#)).0
    };
    let health = |url: &str| send(http().get(format!("{url}/healthz")));

    is_down.store(true, Relaxed);
    assert_eq!([served.server.url(), waiting.url()].map(append), [200, 503]);
    assert!(health(served.server.url()).1.starts_with("degraded") && health(waiting.url()).0 == 503);
    assert_eq!(metric(&served, "standby_lag_nodes"), 2.0);
    assert!(metric(&served, "standby_failing_seconds") > 0.0);

    is_down.store(false, Relaxed);
    assert_eq!((append(waiting.url()), health(waiting.url()).0), (200, 200));
    assert_eq!(metric(&served, "standby_lag_nodes"), 0.0);
}

#[test]
fn a_retry_that_finds_its_nodes_stored_still_waits_for_the_standby_store() {
    let mut fixture = Fixture::new().with_standby();
    fixture.add(0..1);
    let is_down = fixture.outage_switch();
    let admin = crate::token(&fixture, &[TokenRole::Admin]);
    let options = ServerOptions { waits_for_standby: true, ..ServerOptions::default() };
    let server = Server::start_with(&fixture.log, &any_port(Limits::default()), &options).unwrap();
    let served = Served { server, fixture, admin, http: http() };
    for (path, body) in [
        (
            "/v1/traces",
            r#"{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "1", "spanId": "2"}]}]}]}"#,
        ),
        ("/v1/tag", r#"{"node": "k0", "name": "t"}"#),
        ("/v1/pages/write", r#"{"changes": [{"path": "p", "text": "x"}]}"#),
    ] {
        let statuses = [true, true, false].map(|is_so| {
            is_down.store(is_so, Relaxed);
            served.post(path, body).0
        });
        assert_eq!(statuses, [503, 503, 200], "{path}");
    }
}

#[test]
fn a_monitor_whose_server_is_lost_does_not_accuse_a_replica_that_lags() {
    let source = Fixture::new();
    let mut replica = Fixture::empty();
    replica.log = source.add(0..2).replica(source.elsewhere("replica"));
    let replica = Served::with_writers(replica, Limits::default());
    let checkpoint = source.add(2..3).log.reader().unwrap().latest_epoch().checkpoint.to_string();
    // This server gives its checkpoint, and then only fails.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = format!("http://{},{}", listener.local_addr().unwrap(), replica.server.url());
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.0 200 OK\r\n\r\n{checkpoint}").unwrap();
        drop(stream);
        listener.incoming().for_each(drop);
    });
    let seen =
        exchange::monitor(&Peer::at(&urls, None).unwrap(), &source.keys(), &source.root.path().join("state"));
    assert_eq!(seen.unwrap_err().fault(), Fault::System);
}

#[test]
fn a_monitor_follows_the_newest_of_several_servers() {
    let source = Fixture::new();
    let mut stale = Fixture::empty();
    stale.log = source.add(0..2).replica(source.elsewhere("replica"));
    let stale = Served::with_writers(stale, Limits::default());
    source.add(2..5);
    let primary = Served::new(source);
    let peer = Peer::at(&format!("{},{}", stale.server.url(), primary.server.url()), None).unwrap();
    let seen = exchange::monitor(&peer, &primary.fixture.keys(), &stale.fixture.root.path().join("state"));
    assert_eq!(seen.unwrap().checkpoint.size().0, 5);
    assert_eq!([&stale, &primary].map(|served| metric(served, "writable")), [0.0, 1.0]);
}

#[test]
fn metrics_give_latency_disk_use_and_backlogs() {
    let fixture = Fixture::new();
    fixture.add_nights(0..1).archive_with(&fixture.log, false).unwrap();
    fixture.add_nights(1..3);
    let served = Served::new(fixture);
    served.post("/v1/append", r#"{"kind": "x"}"#);
    assert_eq!(metric(&served, r#"request_seconds_count{route="/v1/append",status="200"}"#), 1.0);
    assert_eq!((metric(&served, "archive_backlog_nodes"), metric(&served, "unfinished_erasure")), (6.0, 0.0));
    assert!(metric(&served, r#"disk_bytes{part="hot"}"#) > 0.0);
    while metric(&served, "oldest_unsealed_seconds") == 0.0 {
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn only_public_routes_may_be_read_from_another_origin() {
    let served = Served::new(Fixture::new());
    for (path, is_public) in
        [("/checkpoint", true), ("/tile/0/009", true), ("/v1/status", false), ("/ui/", false)]
    {
        let response = served.request(Some(&served.admin), path, None).send().unwrap();
        assert_eq!(response.headers().contains_key("access-control-allow-origin"), is_public, "{path}");
    }
}
