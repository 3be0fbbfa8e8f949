//! Encryption at rest.

use std::{collections::HashMap, fs, path::Path};

use stepseal::{
    Error, Field, Index, Log, Service, Settings, Step,
    api::{Answers, ListNodes, Local},
    archive::ColdFile,
    audit, backup, erasure,
    error::{ErasureError, KeyError},
    exchange,
    history::{self, Filter, Needle, Query},
    keys,
    log::Select,
    node::Payload,
};

use crate::support::{
    Fixture,
    bundles::whole_run,
    contents,
    erasing::{containing, erase, files_with},
    seeded_env,
    stored::{edit, frames, mend_segment},
    tiers::{answers, prompted},
};

fn encrypted() -> Fixture {
    Fixture::with(&Settings { encrypt: true, ..Settings::default() }, 1)
}

/// An evicted, a cold and a hot segment.
fn in_every_tier(fixture: Fixture) -> Fixture {
    let add = |numbers: std::ops::Range<u64>| {
        drop(fixture.log.writer().unwrap().commit(numbers.map(prompted)).unwrap())
    };
    add(0..200);
    fixture.evict();
    add(200..300);
    fixture.compact(Select::All);
    add(300..320);
    fixture
}

fn without_secret(fixture: &Fixture) -> Log {
    Log::at(fixture.log.dir()).with_key_dir(fixture.root.path().join("no keys"))
}

#[test]
fn no_file_has_a_payload_or_a_seed_and_it_still_compresses() {
    let [fixture, plain] = [encrypted(), Fixture::new()].map(in_every_tier);
    backup::create(&fixture.log, &fixture.root.path().join("backup"), &|_, _| {}).unwrap();
    _ = fixture.replica(fixture.elsewhere("replica"));
    let (nodes, shared) = (fixture.nodes(), &crate::support::tiers::noise(0, 12));
    assert_eq!(files_with(plain.root.path(), shared).len(), 3);
    for needle in [shared.as_bytes(), b"result 1"]
        .into_iter()
        .chain([0, 250, 310].iter().map(|&n| &nodes[n].seed.as_ref().unwrap().0[..]))
    {
        assert!(files_with(fixture.root.path(), needle).is_empty());
    }
    assert!(nodes.iter().zip(plain.nodes()).all(|(ours, theirs)| ours.payloads == theirs.payloads));
    assert!(fixture.log.reader().unwrap().usage().unwrap().ratio().unwrap() > 3.0);
    assert_eq!(audit::run_deep(&fixture.log, &Default::default()).unwrap().archived, 200);

    let restored = fixture.elsewhere("restored");
    fixture.evict();
    fixture.restore_to(&restored).unwrap();
    keys::import(&restored, &keys::export(&fixture.log).unwrap()).unwrap();
    assert_eq!(answers(&restored).unwrap(), answers(&fixture.log).unwrap());
}

#[test]
fn without_the_secret_all_but_payloads_can_be_read_and_checked() {
    let fixture = in_every_tier(encrypted());
    fixture.erase(&["k7", "k210"], &[Field::Input]);
    let (bundle, locked) = (fixture.bundle_of("r1"), without_secret(&fixture));
    fs::remove_dir_all(fixture.path("index")).unwrap();
    let (reader, open) = (locked.reader().unwrap(), fixture.log.reader().unwrap());
    let at = reader.latest_epoch().checkpoint;
    for index in [3, 7, 210, 250, 310].map(Index) {
        assert_eq!(reader.prove(index, &[], &at).unwrap(), open.prove(index, &[], &at).unwrap());
        assert_eq!(reader.link(index).unwrap(), open.link(index).unwrap());
    }
    let local = Local::new(&locked, &reader);
    let without = Service::open(&locked).proofs().bundle(whole_run("r1"), &[], &Filter::default());
    assert_eq!(without.unwrap(), bundle);
    assert_eq!(local.all(&ListNodes::default()).unwrap()[0].payloads[Field::Output], Payload::Withheld);
    let audit = audit::run_deep(&locked, &Default::default()).unwrap();
    assert_eq!((audit.is_locked, audit.erased, audit.archived), (true, 2, 200));

    let (search, file) = (
        Query { text: Some(Needle::new("result", false).unwrap()), ..Query::default() },
        fixture.path("segments/000000000200.cold"),
    );
    assert!(ColdFile::open(&file).unwrap().verify(reader.key()).unwrap().is_locked);
    assert_eq!(ColdFile::open(&file).unwrap().unlocked(&fixture.log).unwrap().nodes().unwrap().count(), 100);
    let refusals = [
        reader.node(Index(0)).err(),
        reader.nodes_from(Index(0)).next().unwrap().err(),
        history::query(&reader, &search).err(),
        reader.prove(Index(0), &[Field::Input], &at).err(),
        locked.writer().err(),
        ColdFile::open(&file).unwrap().nodes().err(),
    ];
    assert!(
        refusals.iter().all(|refusal| matches!(refusal, Some(Error::Key(KeyError::SecretMissing(_))))),
        "{refusals:?}"
    );
}

#[test]
fn a_wrong_secret_is_named_and_replaces_no_right_one() {
    let (fixture, other) =
        (encrypted(), Fixture::with(&Settings { encrypt: true, ..Settings::default() }, 2));
    let [ours, theirs] =
        [fixture.add(0..3), &other].map(|fixture| fixture.log.secret_file().unwrap().unwrap());
    let [right, wrong] = [&ours, &theirs].map(|file| fs::read_to_string(file).unwrap());
    assert!(matches!(
        keys::import(&fixture.log, &keys::export(&fixture.log).unwrap().replace(&right, &wrong)),
        Err(Error::Key(KeyError::WrongSecret(_)))
    ));
    fs::write(&ours, wrong).unwrap();
    assert!(matches!(fixture.log.reader(), Err(Error::Key(KeyError::WrongSecret(file))) if file == ours));
    fs::write(&ours, format!("\u{feff}{}\r\n", right.trim())).unwrap();
    assert_eq!(fixture.nodes().len(), 3);
    assert!(
        Fixture::empty()
            .log
            .create(&Settings { encrypt: true, reproducible: true, ..Settings::default() })
            .is_err()
    );
}

#[test]
fn a_changed_cover_or_ciphertext_is_damage_and_encryption_cannot_be_switched_off() {
    for (from_start, is_seen_without_secret) in [(20, true), (113 + 20, false)] {
        let fixture = encrypted();
        fixture.log.writer().unwrap().append(Step::new("x").input("a payload")).unwrap();
        let id = fixture.log.reader().unwrap().id().0;
        edit(&fixture.path("segments/000000000000.hot"), |bytes| {
            let frames = frames(bytes);
            bytes[frames[0].1 + from_start] ^= 1;
            mend_segment(bytes, id, &frames);
        });
        assert!(fixture.audit().unwrap_err().to_string().contains("do not decrypt"));
        assert_eq!(
            audit::run(&without_secret(&fixture), &Default::default()).is_err(),
            is_seen_without_secret
        );
    }
    let fixture = encrypted();
    let config = fs::read_to_string(fixture.path("log.json")).unwrap();
    fs::write(
        fixture.path("log.json"),
        config.lines().filter(|line| !line.contains("encryption")).collect::<String>(),
    )
    .unwrap();
    assert!(fixture.audit().is_err() && fixture.log.writer().is_err());
}

#[test]
fn a_replica_without_the_secret_says_that_it_cannot_erase_and_does_once_it_has_that() {
    let fixture = encrypted();
    let replica = fixture.add(0..5).replica(fixture.elsewhere("replica"));
    fixture.log.writer().unwrap().close_segment().unwrap();
    _ = fixture.add(5..6).replica(replica.clone());
    erase(&fixture.log, &containing("result 2")).unwrap();
    assert!(
        matches!(exchange::pull(&replica, &fixture.peer(), &[], &|_, _| {}), Err(Error::Erasure(ErasureError::Unfinished(left))) if left.contains(".secret"))
    );
    let secret = replica.secret_file().unwrap().unwrap();
    fs::create_dir(secret.parent().unwrap()).unwrap();
    fs::copy(fixture.log.secret_file().unwrap().unwrap(), secret).unwrap();
    assert_eq!(erasure::finish(&replica).unwrap().rewritten, 1);
}

/// Each encrypted message in the segments under a folder. It ends in its nonce.
fn messages(dir: &Path) -> Vec<Vec<u8>> {
    let of_file =
        |(path, bytes): (std::path::PathBuf, Vec<u8>)| match path.extension().and_then(|end| end.to_str()) {
            Some("hot") => frames(&bytes)
                .iter()
                .filter(|frame| frame.1 < frame.2)
                .map(|frame| bytes[frame.1..frame.2].to_vec())
                .collect(),
            Some("cold") => crate::support::stored::stored_frames(&bytes)
                .into_iter()
                .filter(|(stream, _)| [1, 2].contains(stream))
                .map(|(_, frame)| frame.unwrap())
                .collect(),
            _ => Vec::new(),
        };
    contents(dir).into_iter().flat_map(of_file).collect()
}

#[test]
fn no_nonce_is_used_twice_across_crashes_rollbacks_and_rewrites() {
    let fixture = encrypted();
    let (log, mut seen) = (
        fixture
            .log
            .clone()
            .with_env(stepseal::log::Env { random: stepseal::log::Env::default().random, ..seeded_env(0) }),
        HashMap::new(),
    );
    let mut look = || {
        for message in messages(fixture.root.path()) {
            assert_eq!(
                *seen.entry(message[message.len() - 24..].to_vec()).or_insert_with(|| message.clone()),
                message
            );
        }
        seen.len()
    };
    for round in 0..4 {
        // The files go back to how they were, so other payloads are written at the same place.
        for attempt in 0..3 {
            let (before, writer) = (contents(fixture.log.dir()), log.writer().unwrap());
            writer.append(Step::new("x").output(format!("lost {attempt}"))).unwrap();
            std::mem::forget(writer);
            look();
            fs::remove_file(fixture.path("durable")).unwrap();
            before.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        }
        log.writer().unwrap().commit((10 * round..10 * round + 10).map(prompted)).unwrap();
        look();
        fixture.archive_with(&log, round % 2 == 0).unwrap();
        look();
        erase(&log, &crate::support::erasing::of_nodes(&[&format!("k{round}")], &[])).unwrap();
    }
    assert_eq!(look(), 4 * (3 + 1 + 2 + 1 + 2));
}
