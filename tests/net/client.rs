//! A `Service` behaves the same for a server as for a folder.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use stepseal::{Error, Index, Service, Step, error::LookupError};

use crate::{Served, support::Fixture};

#[test]
fn a_servers_errors_match_as_the_folders_do() {
    let served = Served::new(Fixture::new());
    for log in [served.fixture.service(), served.client()] {
        assert!(matches!(log.node("nobody"), Err(Error::Lookup(LookupError::NoNode { .. }))));
        assert!(matches!(log.pages().history("none.md"), Err(Error::Lookup(LookupError::NoPage { .. }))));
        assert!(matches!(log.append(Step::new("x").parents(["nobody"])), Err(Error::Refused { .. })));
    }
}

#[test]
fn appends_that_are_queued_for_a_server_keep_their_order() {
    let served = Served::new(Fixture::new());
    let client = served.client();
    let queued: Vec<_> = (0..50).map(|_| client.submit(Step::new("x"))).collect();
    assert!(queued.into_iter().map(|pending| pending.wait().unwrap().index).eq((0..50).map(Index)));
}

#[test]
fn a_refused_append_fails_alone_among_those_that_are_queued_with_it() {
    let served = Served::new(Fixture::new());
    let client = served.client();
    let pair = |n: u64| [Step::new("x").output(n), Step::new("x").parents((n % 10 == 7).then_some("nobody"))];
    let queued: Vec<_> = (0..50).map(|n| client.submit_all(pair(n))).collect();
    for (n, pending) in (0..).zip(queued) {
        match pending.wait() {
            Ok(receipts) => {
                assert_eq!((receipts.len(), client.node(receipts[0]).unwrap().output()), (2, Some(&n.into())))
            }
            Err(error) => {
                assert!(n % 10 == 7u64 && matches!(error, Error::Refused { position: 1, .. }), "{n}: {error}")
            }
        }
    }
    assert_eq!(client.status().unwrap().nodes.0, 90);
}

#[test]
fn a_busy_server_is_asked_again_no_sooner_than_it_says() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Service::connect(&format!("http://{}", listener.local_addr().unwrap()), None).unwrap();
    let checkpoint = Fixture::new().log.reader().unwrap().latest_epoch().checkpoint;
    let answers = [("429 Busy\r\nretry-after: 1", String::new()), ("200 OK", checkpoint.to_string())];
    let server = thread::spawn(move || {
        answers.map(|(status, body)| {
            let mut stream = listener.accept().unwrap().0;
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            let asked_at = Instant::now();
            let length = body.len();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            )
            .unwrap();
            asked_at
        })
    });
    assert_eq!(client.proofs().checkpoint().unwrap(), checkpoint);
    let [first, second] = server.join().unwrap();
    assert!(second - first >= Duration::from_secs(1));
}
