use std::{fs, thread};
use stepseal::node::HeaderFilter;

use stepseal::{
    Error, Field, Service, Step,
    api::{self, Answers},
    exchange::{self, Peer, Relation},
    history::Filter,
    node::NodeRef,
    verify::InclusionProof,
};

use crate::{
    Served, json,
    support::{Fixture, bundles::only_where, tiers::answers},
};

/// Asks the folder and its server, and compares every field of the answers.
#[track_caller]
fn same<T: std::fmt::Debug>(served: &Served, ask: impl Fn(&Service) -> stepseal::Result<T>) {
    let [local, remote] =
        [served.fixture.service(), served.client()].map(|log| format!("{:?}", ask(&log).unwrap()));
    assert!(local.len() > 2 && local == remote);
}

#[test]
fn a_server_answers_as_the_folder_does() {
    let fixture = Fixture::new();
    let odd = "a/b c&d=é?#%+";
    fixture
        .log
        .writer()
        .unwrap()
        .append(Step::new("x").key(odd).run(odd).input(stepseal::Value::null()))
        .unwrap();
    fixture.add(0..2000).evict();
    let (served, node) = (Served::new(fixture), || NodeRef::from("k99"));
    same(&served, |log| log.node(odd));
    same(&served, |log| log.all(&api::ListRuns::default()));
    same(&served, |log| {
        log.all(&api::GetStats { by: stepseal::history::GroupBy::ALL.into(), ..Default::default() })
    });
    same(&served, |log| log.all(&api::ListEpochs {}));
    same(&served, |log| log.status());
    same(&served, |log| log.all(&api::Export::default()));
    let of_kinds: Filter =
        HeaderFilter { kinds: vec!["x".into(), "y".into()], ..HeaderFilter::default() }.into();
    same(&served, |log| log.all(&api::ListNodes { filter: of_kinds.clone(), ..Default::default() }));
    same(&served, |log| {
        log.all(&api::ListNodes { filter: only_where("output~t 19"), last: Some(7), ..Default::default() })
    });
    same(&served, |log| log.all(&api::Trace { node: node(), depth: Some(3) }));
    same(&served, |log| log.all(&api::Impact { node: node(), depth: None }));
    same(&served, |log| log.history().diff("r0", "r1", Some(3)));
    same(&served, |log| log.all(&api::Replay { node: node(), from: Some("k3".into()), results: true }));
    same(&served, |log| Ok(log.proofs().inclusion(node(), &[Field::Output, Field::Meta], None)?.to_string()));
    assert_eq!(json(served.get("/v1/nodes")).as_array().unwrap().len(), 2001);
    assert_eq!(
        [
            served.get("/v1/node?node=nobody").0,
            served.get("/v1/nodes?kinds=x").0,
            served.get("/tile/0/009").0
        ],
        [404, 400, 404]
    );
}

#[test]
fn a_follower_is_woken_and_a_fresh_node_can_be_proven() {
    let served = Served::new(Fixture::new());
    thread::scope(|scope| {
        let waiting =
            scope.spawn(|| served.client().all(&api::Follow { from: 1, wait: 60, limit: None }).unwrap());
        for key in ["first", "second"] {
            served.post("/v1/append", format!(r#"{{"kind": "x", "key": "{key}"}}"#));
        }
        assert_eq!(waiting.join().unwrap()[0].header.key.as_deref(), Some("second"));
    });
    let proof: InclusionProof = served.get("/v1/proof?node=second").1.parse().unwrap();
    assert_eq!(proof.verify(served.fixture.keys()).unwrap().node.id, served.fixture.node("second").id);
}

#[test]
fn damage_in_a_long_list_is_told_and_never_looks_like_its_end() {
    let fixture = Fixture::with_segments(&[400, 410, 420]);
    let file = &fixture.files("segments")[1];
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 3;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
    let (served, mut seen) = (Served::new(fixture), Vec::new());
    let keep = |node| {
        seen.push(node);
        Ok::<_, Error>(())
    };
    served.client().each(&api::Export::default(), keep).unwrap();
    assert!(seen.iter().any(|node| node.as_ref().is_err_and(Error::is_damage)));
    assert_eq!(seen.pop().unwrap().unwrap().index.0, 419);
    assert!(serde_json::from_str::<serde_json::Value>(&served.get("/v1/export").1).is_err());
}

#[test]
fn a_replica_of_a_server_is_served_in_turn_for_reading() {
    let fixture = Fixture::with_segments(&[20, 40]);
    fixture.evict();
    let (served, replica) = (Served::new(fixture), Fixture::empty());
    served.post("/v1/append", r#"{"kind": "not sealed yet"}"#);
    let peer = Peer::at(served.server.url(), Some(&served.admin)).unwrap();
    exchange::clone_log(&replica.log, &peer, &served.fixture.keys(), &|_, _| {}).unwrap();
    assert_eq!(answers(&replica.log).unwrap(), answers(&served.fixture.log).unwrap());

    let mirror = Served::new(replica);
    assert_eq!([mirror.post("/v1/append", r#"{"kind": "x"}"#).0, mirror.get("/healthz").0], [409, 200]);
    let without_token = Peer::at(mirror.server.url(), None).unwrap();
    assert_eq!(
        exchange::compare(&served.fixture.log.reader().unwrap(), &without_token, &[]).unwrap().relation,
        Relation::Same
    );
}

#[test]
fn a_url_with_a_password_is_refused_and_not_repeated() {
    let error = Service::connect("http://me:hunter2@127.0.0.1:1", None).err().unwrap();
    assert!(!error.to_string().contains("hunter2"));
}

#[test]
fn a_token_that_may_not_see_payloads_is_told_which_are_erased() {
    let served = Served::new(Fixture::with_segments(&[3]));
    served.fixture.erase(&["k1"], &[stepseal::Field::Output]);
    let read = crate::token(&served.fixture, &[stepseal::tokens::TokenRole::Read]);
    let node = json(crate::send(served.request(Some(&read), "/v1/node?node=k1", None)));
    assert!(
        node["erased"]["output"].is_string() && !node["withheld"].to_string().contains("output"),
        "{node}"
    );
    let (status, text) = served.post("/v1/erasure/preview", r#"{"what": {"older_than": "6m"}}"#);
    assert!(status == 400 && text.contains("6min"), "{text}");
}

#[test]
fn a_search_stops_when_its_client_has_left() {
    use std::{io::Write, sync::mpsc, time::Duration};

    let mut fixture = Fixture::with_segments(&(1..=200).collect::<Vec<_>>());
    fixture.evict();
    let (reading, reads) = mpsc::channel();
    fixture.log = crate::support::tiers::gated(&fixture.log, move |(call, ..)| {
        if *call == "read" {
            reading.send(()).unwrap();
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    });
    let served = Served::new(fixture);
    let mut client = std::net::TcpStream::connect(served.server.url().trim_start_matches("http://")).unwrap();
    write!(
        client,
        "GET /v1/nodes?text=absent HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n",
        served.admin
    )
    .unwrap();
    reads.recv().unwrap();
    drop(client);
    let later_reads = std::iter::from_fn(|| reads.recv_timeout(Duration::from_secs(2)).ok()).count();
    assert!(later_reads < 150, "{later_reads}");
}
