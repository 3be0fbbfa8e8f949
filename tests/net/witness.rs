use std::{
    collections::BTreeSet,
    fs,
    io::{Read, Write},
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use stepseal::{
    Result, Settings, Step, TreeSize,
    error::Fault,
    exchange,
    http::Limits,
    keys,
    log::{Env, Witness},
    verify::{ConsistencyProof, InclusionProof, Policy, WitnessKey},
    witness::{self, WitnessServer, WitnessStore, ask_witnesses},
};
use tempfile::TempDir;

use crate::{Served, any_port, http, send, support::Fixture};

/// Starts a witness that knows the log, and that the log's writers do not ask.
fn start_unlisted(dir: &TempDir, log: &Fixture) -> (WitnessServer, Witness) {
    let store = WitnessStore::open(dir.path(), Some("witness.example"), &log.keys(), Env::default()).unwrap();
    let (key, server) =
        (store.key().clone(), WitnessServer::start(store, &any_port(Limits::default())).unwrap());
    let witness = Witness { url: server.url().into(), key };
    (server, witness)
}

fn start(dir: &TempDir, log: &Fixture) -> (WitnessServer, Witness) {
    let (server, witness) = start_unlisted(dir, log);
    witness::add(&log.log, witness.clone()).unwrap();
    (server, witness)
}

fn ask(log: &Fixture) -> Result<u64> {
    let mut asked = ask_witnesses(&log.log.reader().unwrap(), Duration::from_secs(60)).unwrap();
    Ok(asked.remove(0).answer?.0.0)
}

fn request(log: &Fixture, old: u64) -> String {
    let (reader, old_size) = (log.log.reader().unwrap(), TreeSize(old));
    let checkpoint = reader.latest_epoch().checkpoint;
    let hashes = reader.consistency_path(old_size, checkpoint.size()).unwrap_or_default();
    ConsistencyProof { old_size, hashes, checkpoint }.to_string()
}

fn post(witness: &Witness, body: String) -> (u16, String) {
    send(http().post(format!("{}/add-checkpoint", witness.url)).body(body))
}

#[test]
fn a_witness_cosigns_growth_and_remembers_it_through_a_restart() {
    let (log, dir) = (Fixture::new(), tempfile::tempdir().unwrap());
    let (server, _) = start(&dir, &log);
    assert_eq!([ask(&log), ask(log.add(0..3))].map(Result::unwrap), [0, 3]);
    let forked = log.twin();
    assert_eq!(ask(log.add(3..300)).unwrap(), 300);
    server.stop();
    assert_eq!(ask(log.add(300..301)).unwrap_err().fault(), Fault::System);

    let (_server, witness) = start(&dir, &log);
    witness::add(&forked.log, witness).unwrap();
    for range in [3..9, 9..300, 300..400] {
        assert_eq!(ask(forked.add(range)).unwrap_err().fault(), Fault::Check);
    }
    // A log that has lost track is told where the witness is.
    fs::remove_dir_all(log.path("cosigned")).unwrap();
    assert_eq!(ask(&log).unwrap(), 301);

    let replica = Fixture::empty();
    let prove = |of: &Fixture| of.service().proofs().inclusion("@0", &[], None).unwrap();
    exchange::clone_log(&replica.log, &log.peer(), &log.keys(), &|_, _| {}).unwrap();
    assert_eq!(prove(&replica), prove(&log));
    let key = keys::rotate(&log.log, None).unwrap().key;
    prove(&log).verify(key).unwrap();
}

#[test]
fn each_refusal_has_the_status_that_the_protocol_gives_it() {
    let (log, dir) = (Fixture::new(), tempfile::tempdir().unwrap());
    let (_server, witness) = start_unlisted(&dir, &log);
    let forked = log.add(0..2).twin();
    let (status, line) = post(&witness, request(log.add(2..3), 0));
    assert!(status == 200 && line.starts_with("— witness.example ") && line.lines().count() == 1);
    let stranger = |origin| Fixture::with(&Settings { origin, ..Settings::default() }, 2);
    for (body, expected) in [
        (request(&stranger(None), 0), 404),
        (request(&stranger(Some(log.keys()[0].origin().into())), 0), 403),
        (request(&log, 4), 400),
        ("old 3\n".into(), 400),
        (request(forked.add(2..3), 3), 422),
        (request(forked.add(3..9), 3), 422),
        (request(&log, 3), 200),
    ] {
        assert_eq!(post(&witness, body.clone()).0, expected, "{body}");
    }
    assert_eq!(post(&witness, request(&log, 0)), (409, "3\n".into()));
}

#[test]
fn of_forks_that_race_through_two_servers_one_is_cosigned() {
    let (log, dir) = (Fixture::new(), tempfile::tempdir().unwrap());
    let servers = [start_unlisted(&dir, &log), start_unlisted(&dir, &log)];
    let bodies: Vec<_> = (1..9).map(|size| request(log.twin().add(0..size), 0)).collect();
    let cosigned = thread::scope(|scope| {
        let posts = bodies
            .into_iter()
            .zip(servers.iter().cycle())
            .map(|(body, (_, witness))| scope.spawn(|| post(witness, body).0));
        posts
            .collect::<Vec<_>>()
            .into_iter()
            .map(|post| post.join().unwrap())
            .filter(|&status| status == 200)
            .count()
    });
    assert_eq!(cosigned, 1);
}

/// A log whose witness gives these answers in turn, and then none.
fn with_scripted_witness(answers: &'static [(u16, &str)]) -> Fixture {
    let (log, listener) = (Fixture::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (url, key) =
        (format!("http://{}", listener.local_addr().unwrap()), WitnessKey::of_secret("w", &[1; 32]).unwrap());
    witness::add(&log.add(0..3).log, Witness { url, key }).unwrap();
    thread::spawn(move || {
        for ((status, body), mut stream) in answers.iter().zip(listener.incoming().flatten()) {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
            let _ = stream.read_to_end(&mut Vec::new());
        }
        listener.incoming().collect::<Vec<_>>()
    });
    log
}

#[test]
fn both_versions_of_the_protocol_tell_of_a_fork_and_a_false_cosignature_is_not_kept() {
    for (answers, fault) in [
        (&[(409, "3\n"), (409, "3\n")][..], Fault::Check),
        (&[(409, "3\n"), (422, "")], Fault::Check),
        (&[(409, "9\n")], Fault::Check),
        (&[(404, "")], Fault::Input),
        (&[(500, "")], Fault::System),
        (&[(200, "— w AAAAAAAA\n")], Fault::System),
    ] {
        let log = with_scripted_witness(answers);
        assert_eq!(ask(&log).unwrap_err().fault(), fault, "{answers:?}");
        assert_eq!(witness::list(&log.log.reader().unwrap()).unwrap()[0].1, None);
    }
}

#[test]
fn a_silent_witness_holds_up_no_append_and_keeps_no_other_from_a_proof() {
    let (log, dir) = (with_scripted_witness(&[]), tempfile::tempdir().unwrap());
    let (_server, witness) = start(&dir, &log);
    let served = Served::new(log);
    assert_eq!(served.post("/v1/append", r#"{"kind": "x"}"#).0, 200);
    let proof: InclusionProof = served.get("/v1/proof?node=main").1.parse().unwrap();
    let policy: Policy = format!("witness w {}\nquorum w", witness.key).parse().unwrap();
    assert_eq!(policy.check(proof.checkpoint()).unwrap()[0].witness, "witness.example");
}

#[test]
fn a_writer_that_never_pauses_is_sealed_and_cosigned_as_it_goes() {
    let (fixture, dir) = (Fixture::new(), tempfile::tempdir().unwrap());
    let _witness = start(&dir, &fixture);
    let writer = fixture.log.clone().with_env(Env::default()).writer().unwrap();
    let give_up = Instant::now() + Duration::from_secs(120);
    let mut cosigned = BTreeSet::new();
    while cosigned.len() < 2 {
        assert!(Instant::now() < give_up, "cosigned only at {cosigned:?}");
        writer.append(Step::new("step")).unwrap();
        let (_, latest) = witness::list(&writer.reader().unwrap()).unwrap().remove(0);
        cosigned.extend(latest.map(|checkpoint| checkpoint.size().0).filter(|&size| size > 0));
    }
}
