//! Many logs that agree through a hub.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use stepseal::{
    Settings,
    exchange::{
        self, Relation,
        peers::{self, KnownPeer},
    },
    http::Limits,
};

use crate::{Served, support::Fixture};

/// Starts a loopback proxy for a server, which adds the bytes that it passes on, both ways, to `moved`. Returns its URL.
fn metered(url: &str, moved: &Arc<AtomicU64>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_url = format!("http://{}", listener.local_addr().unwrap());
    let upstream = url.trim_start_matches("http://").to_owned();
    let moved = moved.clone();
    let accept = move || -> io::Result<()> {
        loop {
            let client = listener.accept()?.0;
            let server = TcpStream::connect(&upstream)?;
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
                let moved = moved.clone();
                thread::spawn(move || {
                    let mut piece = [0; 1 << 16];
                    to.set_nodelay(true)?;
                    while let length @ 1.. = from.read(&mut piece)? {
                        moved.fetch_add(length as u64, Relaxed);
                        to.write_all(&piece[..length])?;
                    }
                    to.shutdown(Shutdown::Write)
                });
            }
        }
    };
    thread::spawn(accept);
    own_url
}

#[test]
fn twenty_logs_and_a_hub_agree_after_two_rounds_and_an_idle_round_moves_little() {
    let serve = |seed| Served::with_writers(Fixture::with(&Settings::default(), seed), Limits::default());
    let hub = serve(100);
    let agents: Vec<_> = (0..20).map(serve).collect();
    let moved = Arc::new(AtomicU64::new(0));
    let introduce = |to: &Served, name: String, other: &Served| {
        let url = metered(other.server.url(), &moved);
        let peer = KnownPeer { name, url, keys: other.fixture.keys(), allow_unencrypted: false };
        peers::add(&to.fixture.log, peer, Some(&other.admin)).unwrap();
    };
    for (number, agent) in agents.iter().enumerate() {
        agent.fixture.add(0..60);
        introduce(agent, "hub".into(), &hub);
        introduce(&hub, format!("agent{number}"), agent);
    }

    // The hub comes last, which is the worst order. Each job returns the most bytes that it moved for one peer.
    let with_each_peer = |job: &dyn Fn(&Fixture, &KnownPeer, &exchange::Peer)| {
        let mut most = 0;
        for Served { fixture, .. } in agents.iter().chain([&hub]) {
            for known in peers::list(&fixture.log).unwrap() {
                job(fixture, &known, &known.open(&fixture.log, None).unwrap());
                most = most.max(moved.swap(0, Relaxed));
            }
        }
        most
    };
    let sync = || {
        with_each_peer(&|fixture, known, peer| {
            let writer = fixture.log.writer().unwrap();
            exchange::sync(&writer, known, peer, &|_, _| {}).unwrap();
            writer.close().unwrap();
        })
    };
    let compare = || {
        with_each_peer(&|fixture, known, peer| {
            let comparison = exchange::compare(&fixture.log.reader().unwrap(), peer, &known.keys).unwrap();
            assert_eq!((comparison.relation, comparison.only), (Relation::Same, Some([0, 0])));
        })
    };
    sync();
    assert!(sync() > 100_000);
    compare();
    let size = hub.fixture.nodes().len();
    for idle in [sync(), compare()] {
        assert!(idle < 20_000, "{idle} bytes");
    }
    assert_eq!(hub.fixture.nodes().len(), size);
}
