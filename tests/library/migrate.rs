//! Going on in a new log.

use std::panic::{AssertUnwindSafe, catch_unwind};

use stepseal::{
    Error, Index, Log, NodeId, Result, Settings, Step, audit, erasure,
    error::{ErasureError, ExchangeError, FolderError},
    exchange::{self, AdoptOptions, MigrateOptions, Migrated},
    history,
};

use crate::support::{
    Fixture,
    erasing::{erase, of_nodes},
    stored::{edit, find},
};

fn migrate(fixture: &Fixture, options: &MigrateOptions<'_>) -> (Log, Result<Migrated>) {
    let new = Log::at(fixture.root.path().join("new")).with_key_dir(fixture.root.path().join("keys"));
    let migrated = exchange::migrate(&fixture.log, new.dir(), options);
    (new, migrated)
}

fn ids(log: &Log) -> Vec<NodeId> {
    log.reader().unwrap().nodes_from(Index(0)).map(|node| node.unwrap().id).collect()
}

/// A log with a tag that has moved, an erased node, adopted nodes, a hold that has ended and two that have not.
fn eventful(settings: &Settings) -> Fixture {
    let (fixture, other) = (Fixture::with(settings, 1), Fixture::with(&Settings::default(), 2));
    let (nodes, writer) = (fixture.add(0..30).nodes(), fixture.log.writer().unwrap());
    other
        .log
        .writer()
        .unwrap()
        .commit(["one", "two", "three"].map(|text| Step::new("note").output(text)))
        .unwrap();
    let options = AdoptOptions { keys: &other.keys(), run: None, name: Some("bob"), progress: &|_, _| {} };
    writer.adopt(&other.peer(), &options).unwrap();
    for node in [&nodes[3], &nodes[7]] {
        history::tag(&writer, "good", node.id).unwrap();
    }
    fixture.erase(&["k2"], &[]);
    for run in ["r0", "r1", "bob:main"] {
        erasure::hold(&writer, run, "a dispute", Some("clerk")).unwrap();
    }
    erasure::release(&writer, "r0", "", None).unwrap();
    writer.close().unwrap();
    fixture
}

#[test]
fn every_id_tag_and_hold_is_kept_even_if_it_is_stopped_and_run_again() {
    for stops_at in [None, Some(0), Some(20), Some(33)] {
        let fixture = eventful(&Settings { encrypt: true, segment_size: 4000, ..Settings::default() });
        if let Some(stop) = stops_at {
            let options =
                MigrateOptions { progress: &|done, _| assert_ne!(done, stop), ..MigrateOptions::default() };
            assert!(catch_unwind(AssertUnwindSafe(|| migrate(&fixture, &options))).is_err());
            assert!(matches!(
                Log::at(fixture.root.path().join("new")).reader(),
                Err(Error::Folder(FolderError::Unfinished(_)))
            ));
        }
        let (new, migrated) = migrate(&fixture, &MigrateOptions::default());
        let (migrated, reader, old_ids) = (migrated.unwrap(), new.reader().unwrap(), ids(&fixture.log));
        assert_eq!(
            (migrated.nodes, migrated.left_out, migrated.holds, migrated.tags),
            (old_ids.len() as u64, 0, 2, 1)
        );
        assert_eq!(ids(&new).into_iter().filter(|id| old_ids.contains(id)).collect::<Vec<_>>(), old_ids);
        assert!(reader.is_encrypted() && migrated.key == audit::run(&new, &Default::default()).unwrap().key);
        assert_ne!(migrated.key.origin(), fixture.log.key().unwrap().origin());

        let placings = |log: &Log| {
            let history = history::tag_history(&log.reader().unwrap(), "good").unwrap();
            history.into_iter().map(|tag| (tag.id, tag.time)).collect::<Vec<_>>()
        };
        assert_eq!(placings(&new), placings(&fixture.log));
        assert!(erasure::holds(&reader).unwrap().iter().all(|hold| hold.by.as_deref() == Some("clerk")));
        for held in [fixture.node("k1").id, fixture.node("bob:main").id] {
            assert!(matches!(
                erase(&new, &of_nodes(&[&held.to_string()], &[])),
                Err(Error::Erasure(ErasureError::Held { .. }))
            ));
        }
        erase(&new, &of_nodes(&["k27"], &[])).unwrap();
        assert!(matches!(
            migrate(&fixture, &MigrateOptions::default()).1,
            Err(Error::Folder(FolderError::Exists(_)))
        ));
    }
}

#[test]
fn damage_is_an_error_unless_it_is_to_be_skipped_with_all_that_it_caused() {
    // Node 29 has node 26 as a parent. The second adopted node takes the third with it, and their record.
    for (needle, left_out) in [(&b"result 26"[..], 2), (b"two", 3)] {
        let fixture = Fixture::new();
        let other = Fixture::with(&Settings::default(), 2);
        other
            .log
            .writer()
            .unwrap()
            .commit(["one", "two", "three"].map(|text| Step::new("note").output(text)))
            .unwrap();
        let writer = fixture.add(0..30).log.writer().unwrap();
        writer
            .adopt(
                &other.peer(),
                &AdoptOptions { keys: &other.keys(), run: None, name: None, progress: &|_, _| {} },
            )
            .unwrap();
        erasure::hold(&writer, "r1", "a dispute", None).unwrap();
        writer.close().unwrap();
        edit(&fixture.files("segments")[0], |bytes| {
            let at = find(bytes, needle);
            bytes[at] ^= 1;
        });
        assert!(matches!(migrate(&fixture, &MigrateOptions::default()).1, Err(Error::Damaged(_))));
        let (new, migrated) =
            migrate(&fixture, &MigrateOptions { skip_damaged: true, ..MigrateOptions::default() });
        let migrated = migrated.unwrap();
        assert_eq!((migrated.left_out, migrated.damage.len(), migrated.holds), (left_out, 1, 1));
        audit::run(&new, &Default::default()).unwrap();
    }
}

#[test]
fn a_reproducible_log_keeps_its_root_and_the_old_origin_is_refused() {
    let fixture = Fixture::with(&Settings { reproducible: true, ..Settings::default() }, 1);
    let origin = fixture.add(0..10).log.key().unwrap().origin().to_owned();
    let same_origin = MigrateOptions { origin: Some(&origin), ..MigrateOptions::default() };
    assert!(matches!(migrate(&fixture, &same_origin).1, Err(Error::Exchange(ExchangeError::SameOrigin))));
    let reader = migrate(&fixture, &MigrateOptions::default()).0.reader().unwrap();
    assert!(reader.is_reproducible() && reader.latest_epoch().checkpoint.root() == fixture.root());
}

#[test]
fn a_migration_does_not_outlive_an_erasure_in_the_old_log() {
    let fixture = Fixture::with_segment_size(1000);
    fixture.add(0..30);
    let erase_once = |done, _| {
        if done == 29 {
            fixture.erase(&["k2"], &[]);
        }
    };
    for options in
        [MigrateOptions { progress: &erase_once, ..MigrateOptions::default() }, MigrateOptions::default()]
    {
        let (new, migrated) = migrate(&fixture, &options);
        assert!(migrated.unwrap_err().to_string().contains("has erased payloads since this migration began"));
        assert!(matches!(new.reader(), Err(Error::Folder(FolderError::Unfinished(_)))));
    }
}
