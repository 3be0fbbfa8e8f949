//! What a server takes at most, and what it says beyond that.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use stepseal::{
    Error, Step,
    error::NetworkError,
    http::{Limits, Listen},
    server::Server,
    tokens::TokenRole,
};

use crate::{
    Served, send,
    support::{Fixture, tiers::noise},
    token,
};

fn node_of(bytes: usize) -> Vec<u8> {
    format!("{:bytes$}", r#"{"kind": "x"}"#).into()
}

/// Starts a request and does not finish it.
fn begin(served: &Served, length: usize, sent: usize) -> TcpStream {
    let mut stream = connect(served);
    let head = format!(
        "POST /v1/append HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\ncontent-length: {length}\r\n\r\n",
        served.admin
    );
    stream.write_all(&[head.as_bytes(), &node_of(length)[..sent]].concat()).unwrap();
    stream
}

fn connect(served: &Served) -> TcpStream {
    TcpStream::connect(served.server.url().trim_start_matches("http://")).unwrap()
}

fn get(served: &Served, path: &str, token: &str) -> TcpStream {
    let mut stream = connect(served);
    write!(stream, "GET {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n\r\n").unwrap();
    stream
}

fn status(stream: &TcpStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].into()
}

#[test]
fn a_body_is_limited_after_decompression() {
    let served = Served::within(Fixture::new(), Limits { body_bytes: 1 << 20, ..Limits::default() });
    for (bytes, expected) in [((1 << 20) - 1, 200), (1 << 20, 200), ((1 << 20) + 1, 413), (200 << 20, 413)] {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&node_of(100)).unwrap();
        std::io::copy(&mut std::io::repeat(b' ').take(bytes - 100), &mut packed).unwrap();
        let request = served.request(Some(&served.admin), "/v1/append", Some(&packed.finish().unwrap()));
        assert_eq!(send(request.header("content-encoding", "gzip")).0, expected);
    }
    let mut stream = connect(&served);
    write!(
        stream,
        "POST /v1/append HTTP/1.1\r\nauthorization: Bearer {}\r\ncontent-length: 1048577\r\n\r\n",
        served.admin
    )
    .unwrap();
    assert_eq!((status(&stream), served.fixture.nodes().len()), ("413".into(), 2));
}

#[test]
fn too_many_bytes_in_progress_get_429_and_lose_nothing() {
    let served = Served::within(Fixture::new(), Limits { total_body_bytes: 1000, ..Limits::default() });
    let mut slow = begin(&served, 900, 899);
    while !served.get("/metrics").1.contains("stepseal_body_bytes 899") {}
    assert_eq!(served.post("/v1/append", node_of(200)).0, 429);
    slow.write_all(b" ").unwrap();
    assert_eq!((status(&slow), served.fixture.nodes().len()), ("200".into(), 1));
}

#[test]
fn a_connection_gets_503_only_while_every_other_is_busy() {
    let served = Served::within(Fixture::new(), Limits { connections: 3, ..Limits::default() });
    let mut held = vec![begin(&served, 20, 19), begin(&served, 20, 19)];
    while !served.get("/metrics").1.contains("stepseal_body_bytes 38") {}
    held.push(begin(&served, 20, 19));
    // The connection that asked for the metrics is closed to let the third in.
    while status(&get(&served, "/healthz", "")) != "503" {}
    for stream in &mut held {
        stream.write_all(b" ").unwrap();
        assert_eq!(status(stream), "200");
    }
}

#[test]
fn idle_connections_make_room() {
    let served = Served::within(Fixture::new(), Limits { connections: 32, ..Limits::default() });
    let mut idle = Vec::new();
    for number in 0..100 {
        let stream = if number % 4 == 3 { connect(&served) } else { get(&served, "/healthz", "") };
        assert!(number % 4 == 3 || status(&stream) == "200");
        idle.push(stream);
    }
    assert_eq!((served.get("/healthz").0, served.post("/v1/append", node_of(20)).0), (200, 200));
}

#[test]
fn stalled_readers_shut_out_neither_another_token_nor_an_admin() {
    let fixture = Fixture::new();
    let large = |n| Step::new("x").output(noise(n, 100_000));
    fixture.log.writer().unwrap().commit((0..200).map(large)).unwrap();
    let served = Served::new(fixture);
    let [greedy, other] = [(); 2].map(|()| token(&served.fixture, &[TokenRole::Audit]));
    let stalled: Vec<_> = (0..32).map(|_| get(&served, "/v1/export", &greedy)).collect();
    assert_eq!(stalled.iter().filter(|stream| status(stream) == "200").count(), 8);
    // Several tokens together can fill the lane, and even then each other token gets one place.
    let more: Vec<_> = (0..5).map(|_| token(&served.fixture, &[TokenRole::Audit])).collect();
    let also_stalled: Vec<_> = (0..40).map(|n| get(&served, "/v1/export", &more[n % 5])).collect();
    assert!(also_stalled.iter().any(|stream| status(stream) == "429"));

    assert_eq!(send(served.request(Some(&other), "/v1/nodes?last=1", None)).0, 200);
    assert_eq!((served.get("/v1/status").0, served.get("/v1/tokens").0), (200, 200));
    assert_eq!(served.post("/v1/hold", r#"{"run": "main", "reason": "x"}"#).0, 200);
    assert_eq!(served.post("/v1/tokens/revoke", format!(r#"{{"id": "{greedy}"}}"#)).0, 200);
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    let served = Served::within(
        Fixture::new(),
        Limits { time_limit: Duration::from_millis(200), ..Limits::default() },
    );
    assert_eq!(status(&begin(&served, 50, 20)), "408");
    let mut in_head = connect(&served);
    in_head.write_all(b"GET /checkpoint HTTP/1.1\r\n").unwrap();
    let mut answer = String::new();
    in_head.read_to_string(&mut answer).unwrap();
    assert!(!answer.contains("200") && served.fixture.nodes().is_empty());
}

#[test]
fn stopping_finishes_a_request_in_progress() {
    let served = Served::new(Fixture::new());
    let mut slow = begin(&served, 20, 19);
    while !served.get("/metrics").1.contains("stepseal_body_bytes 19") {}
    let (address, Served { server, fixture, .. }) = (slow.peer_addr().unwrap(), served);
    let stopping = std::thread::spawn(|| server.stop());
    while TcpStream::connect(address).is_ok() {}
    slow.write_all(b" ").unwrap();
    assert_eq!(status(&slow), "200");
    stopping.join().unwrap().unwrap();
    assert_eq!(fixture.audit().unwrap().epoch.checkpoint.size().0, 1);
}

#[test]
fn another_address_needs_tls() {
    let listen = Listen { address: "0.0.0.0:0".into(), ..Listen::default() };
    let started = Server::start(&Fixture::new().log, &listen, None);
    assert!(matches!(started, Err(Error::Network(NetworkError::NeedsTls(_)))));
}
