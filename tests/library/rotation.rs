//! Going on under a new key.

use std::fs;

use stepseal::{
    Error, Index, Settings, Step, TreeSize,
    archive::ColdFile,
    audit::{self, AuditOptions},
    backup::{self, RestoreOptions},
    error::{ConsistencyError, KeyError, Refusal, RoleError},
    keys,
    log::Select,
    promotion::{self, PromoteOptions},
    verify::{VerifierKey, VerifyError},
};

use crate::support::{
    Fixture, numbered,
    stored::{EPOCH_RECORD, edit},
};

#[test]
fn a_log_goes_on_under_a_new_key_with_or_without_the_old_one() {
    for has_old_key in [true, false] {
        let fixture = Fixture::with_segments(&[5]);
        let (reader, old_file) = (fixture.log.reader().unwrap(), fixture.log.key_file().unwrap());
        let (kept, running) = (reader.latest_epoch().checkpoint, fixture.log.writer().unwrap());
        let old_proof = reader.prove(Index(2), &[], &kept).unwrap();
        running.append(numbered(5)).unwrap();
        if !has_old_key {
            fs::remove_dir_all(fixture.root.path().join("keys")).unwrap();
            assert!(matches!(
                keys::rotate(&fixture.log, Some(&kept)),
                Err(Error::Role(RoleError::NotPromoted(_)))
            ));
            promotion::promote(&fixture.log, &Default::default()).unwrap();
        }

        let rotated = keys::rotate(&fixture.log, Some(&kept)).unwrap();
        assert!(!old_file.exists());
        running.append(numbered(6)).unwrap();
        let (latest, both) =
            (running.close().unwrap().checkpoint, vec![rotated.old_key.clone(), rotated.key.clone()]);
        assert_eq!(
            (fixture.log.reader().unwrap().keys().unwrap(), fixture.log.key().unwrap()),
            (both.clone(), rotated.key.clone())
        );

        // Each key verifies what it signed, and the new one covers the old nodes too.
        assert_eq!(old_proof.verify(&both).unwrap().checkpoint.key(), &rotated.old_key);
        assert_eq!(old_proof.verify(&rotated.key), Err(VerifyError::Unsigned));
        reader.prove(Index(2), &[], &latest).unwrap().verify(&rotated.key).unwrap();
        let grown = reader.prove_since(&kept, &latest).unwrap();
        assert!(
            grown.verify(&both, &kept).is_ok() && both.iter().all(|one| grown.verify(one, &kept).is_err())
        );

        let audit = |keys| {
            audit::run(&fixture.log, &AuditOptions { keys, since: Some(&kept), ..AuditOptions::default() })
        };
        assert_eq!(audit(&both).unwrap().earlier_keys, both[..1]);
        assert_eq!(audit(&both[1..]).unwrap().size, TreeSize(8));
        assert!(
            matches!(audit(&both[..1]), Err(Error::Key(KeyError::Untrusted(key))) if *key == rotated.key)
        );

        fixture.compact(Select::All);
        assert!(
            fixture.files("segments")[..2]
                .iter()
                .all(|file| ColdFile::open(file).unwrap().verify(&both).is_ok())
        );
        fixture.evict();
        let restore = |name, keys| {
            backup::restore(
                &fixture.elsewhere(name),
                fixture.archive_dir().to_str().unwrap(),
                &RestoreOptions { keys, since: None, progress: &|_, _| {} },
            )
        };
        assert!(
            matches!(restore("old", &both[..1]), Err(Error::Key(KeyError::Untrusted(_))))
                && restore("new", &both[1..]).is_ok()
        );
    }
}

#[test]
fn rotating_does_not_let_a_stale_copy_sign() {
    let fixture = Fixture::new();
    let stale = fixture.add(0..3).copy("stale");
    let kept = fixture.add(3..4).log.reader().unwrap().latest_epoch().checkpoint;
    let same_size = fixture.copy("same size");
    fs::remove_file(fixture.log.key_file().unwrap()).unwrap();
    assert!(matches!(keys::rotate(&stale, None), Err(Error::Role(RoleError::Copy { .. }))));
    assert!(matches!(
        promotion::promote(&stale, &Default::default()),
        Err(Error::Consistency(ConsistencyError::Behind { .. }))
    ));
    let elsewhere = stale.with_key_dir(fixture.root.path().join("other keys"));
    assert!(matches!(keys::rotate(&elsewhere, Some(&kept)), Err(Error::Role(RoleError::NotPromoted(_)))));
    let since = PromoteOptions { since: Some(&kept), ..PromoteOptions::default() };
    assert!(matches!(
        promotion::promote(&elsewhere, &since),
        Err(Error::Consistency(ConsistencyError::Behind { .. }))
    ));
    promotion::promote(&elsewhere, &Default::default()).unwrap();
    assert!(matches!(
        keys::rotate(&elsewhere, Some(&kept)),
        Err(Error::Consistency(ConsistencyError::CutShort { .. }))
    ));
    keys::rotate(&fixture.log, None).unwrap();
    fixture.forget_primary();
    assert!(matches!(same_size.writer(), Err(Error::Consistency(ConsistencyError::Behind { .. }))));
}

#[test]
fn the_last_key_vouches_for_the_epochs_of_those_before() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    writer.commit((0..3).map(numbered)).unwrap();
    // Whoever has the old key signs the same tree at another time.
    let twin = fixture.forget_primary().copy("twin");
    twin.writer().unwrap().close().unwrap();
    writer.close().unwrap();
    keys::rotate(&fixture.log, None).unwrap();
    let theirs = fs::read(twin.dir().join("epochs")).unwrap();
    edit(&fixture.path("epochs"), |ours| {
        assert_ne!(ours[..2 * EPOCH_RECORD], theirs);
        ours[..2 * EPOCH_RECORD].copy_from_slice(&theirs);
    });
    assert!(fixture.audit().unwrap_err().to_string().contains("epoch 2 is not signed"));
}

#[test]
fn the_record_of_a_rotation_is_in_no_run_and_does_nothing_in_another_log() {
    let (fixture, other) = (Fixture::new(), Fixture::with(&Settings::default(), 2));
    keys::rotate(&fixture.add(0..3).log, None).unwrap();
    let (key, record) = (other.log.key().unwrap(), fixture.nodes().remove(3));
    other.append(fixture.export()).unwrap();
    assert_eq!((other.root(), other.log.key().unwrap()), (fixture.root(), key));
    for log in [&fixture.log, &other.log] {
        assert_eq!(log.reader().unwrap().usage().unwrap().runs, 3);
    }

    assert_eq!(fixture.append(fixture.export()).unwrap().duplicates, 4);
    let (writer, run) = (fixture.log.writer().unwrap(), &*record.header.run);
    for step in
        [Step::new("stepseal.rotation"), Step::new("stepseal.rotation").run(run), Step::new("a").run(run)]
    {
        assert!(matches!(writer.append(step), Err(Error::Invalid(_))));
    }
    // A fork of the log has made a true record that names it.
    let fork = fixture.copy("fork").with_key_dir(fixture.root.path().join("fork keys"));
    promotion::promote(&fork, &Default::default()).unwrap();
    keys::rotate(&fork, None).unwrap();
    let forged = fork.reader().unwrap().node(Index(4)).unwrap();
    assert!(matches!(
        writer.append(Step::copy_of(&forged).unwrap()),
        Err(Error::Refused { refusal: Refusal::ActsOnThisLog, .. })
    ));
}

#[test]
fn several_keys_are_read_from_one_text_and_two_logs_never_prove_each_other() {
    let fixtures = [1, 2].map(|seed| Fixture::with(&Settings::default(), seed));
    let keys = fixtures.each_ref().map(|fixture| fixture.log.key().unwrap());
    let both = VerifierKey::parse_all(&format!("\u{feff}{}\r\n\r\n{}", keys[0], keys[1])).unwrap();
    assert_eq!(both, keys);
    assert!(VerifierKey::parse_all(" \n").is_err());

    let [ours, theirs] = fixtures.each_ref().map(|fixture| fixture.log.reader().unwrap());
    let (empty, other) = (ours.latest_epoch().checkpoint, theirs.latest_epoch().checkpoint);
    assert!(matches!(
        ours.prove_since(&empty, &empty).unwrap().verify(&both, &other),
        Err(VerifyError::OtherLog { .. })
    ));
}
