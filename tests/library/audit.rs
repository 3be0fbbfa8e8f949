use std::fs;

use stepseal::{
    Error, Index, Step,
    audit::{self, AuditOptions},
    error::{ConsistencyError, Fault, KeyError},
    segment::Affected,
};

use crate::support::{
    Fixture, contents, copy_folder, numbered,
    stored::{self, edit, find},
};

/// Two closed segments and an open one, with several epochs.
fn small_log() -> Fixture {
    let fixture = Fixture::with_segment_size(500);
    fixture.add(0..2).add(2..6).add(6..11).add(11..12);
    assert_eq!(fixture.files("segments").len(), 3);
    fixture
}

fn log_id(fixture: &Fixture) -> [u8; 16] {
    fixture.log.reader().unwrap().id().0
}

fn damage(fixture: &Fixture) -> stepseal::segment::Damage {
    match fixture.audit() {
        Err(Error::Damaged(damage)) => *damage,
        other => panic!("no damage found: {other:?}"),
    }
}

/// Audits with each byte of `file` changed in turn, unless `mend` undoes that change.
fn every_change_is_caught(fixture: &Fixture, file: &std::path::Path, mend: impl Fn(&mut [u8])) {
    let original = fs::read(file).unwrap();
    for at in 0..original.len() {
        let mut bytes = original.clone();
        bytes[at] ^= 1 << (at % 8);
        mend(&mut bytes);
        if bytes != original {
            fs::write(file, bytes).unwrap();
            assert_eq!(
                fixture.audit().map_err(|error| error.fault()).err(),
                Some(Fault::Check),
                "byte {at} of {file:?}"
            );
        }
    }
    fs::write(file, original).unwrap();
    fixture.audit().unwrap();
}

#[test]
fn changing_any_byte_of_the_segments_or_epochs_is_caught() {
    let fixture = small_log();
    for with_index in [true, false] {
        if !with_index {
            fs::remove_dir_all(fixture.path("index")).unwrap();
        }
        for file in fixture.files("segments").into_iter().chain([fixture.path("epochs")]) {
            every_change_is_caught(&fixture, &file, |_| {});
        }
    }
}

#[test]
fn so_is_any_change_whose_checksums_were_mended() {
    let fixture = small_log();
    let id = log_id(&fixture);
    for file in fixture.files("segments") {
        let frames = stored::frames(&fs::read(&file).unwrap());
        every_change_is_caught(&fixture, &file, |bytes| stored::mend_segment(bytes, id, &frames));
    }
    every_change_is_caught(&fixture, &fixture.path("epochs"), |bytes| stored::mend_epochs(bytes, id));
}

#[test]
fn no_change_to_an_index_file_passes_and_alters_an_answer() {
    let fixture = Fixture::new();
    let (id, file) = (log_id(fixture.add(0..20)), fixture.files("index").remove(0));
    let is_believed = || fixture.audit().is_ok_and(|audit| audit.unusable_indexes.is_empty());

    // Only a bit more in a filter can pass once the checksums are mended, and that hides nothing.
    let (original, mut passed) = (fs::read(&file).unwrap(), 0);
    for at in 0..original.len() {
        let mut bytes = original.clone();
        bytes[at] ^= 1 << (at % 8);
        fs::write(&file, &bytes).unwrap();
        assert_eq!(fixture.audit().unwrap().unusable_indexes, std::slice::from_ref(&file));
        stored::mend_index(&mut bytes, id);
        fs::write(&file, &bytes).unwrap();
        if bytes != original && is_believed() {
            assert!(bytes[at] > original[at], "byte {at}");
            passed += 1;
        }
    }
    assert!(passed <= 3 * 32, "{passed} changes passed, and the filters have 96 bytes");
}

#[test]
fn the_first_bad_node_and_its_file_are_named() {
    for (mend, keep_index) in [(false, true), (true, true), (false, false), (true, false)] {
        let fixture = small_log();
        let (id, segments) = (log_id(&fixture), fixture.files("segments"));
        for (file, text) in [(&segments[1], &b"result 8"[..]), (&segments[2], b"result 11")] {
            edit(file, |bytes| {
                let (frames, at) = (stored::frames(bytes), find(bytes, text));
                bytes[at] = b'R';
                if mend {
                    stored::mend_segment(bytes, id, &frames);
                }
            });
        }
        if !keep_index {
            fs::remove_dir_all(fixture.path("index")).unwrap();
        }
        let damage = damage(&fixture);
        assert_eq!((damage.nodes, &damage.file), (Affected::Among(8..9), &segments[1]));

        let reader = fixture.log.reader().unwrap();
        assert!(matches!(reader.node(Index(8)), Err(Error::Damaged(_))));
        assert_eq!(reader.nodes_from(Index(0)).filter(Result::is_ok).count(), 10);
    }
}

#[test]
fn a_missing_cut_swapped_or_foreign_segment_is_caught() {
    type Spoil = fn(&[std::path::PathBuf]);
    let cases: [(Spoil, u64); 6] = [
        (|files| fs::remove_file(&files[1]).unwrap(), 6),
        (|files| fs::remove_file(&files[2]).unwrap(), 11),
        (|files| edit(&files[0], |bytes| bytes.truncate(stored::frames(bytes)[0].2)), 2),
        (|files| edit(&files[2], |bytes| bytes.truncate(stored::SEGMENT_HEADER)), 11),
        (|files| _ = fs::copy(&files[0], &files[1]).unwrap(), 6),
        (
            |files| {
                _ = fs::copy(&Fixture::with(&Default::default(), 9).add(0..6).files("segments")[0], &files[0])
                    .unwrap()
            },
            0,
        ),
    ];
    for (spoil, first) in cases {
        let fixture = small_log();
        spoil(&fixture.files("segments"));
        assert_eq!(damage(&fixture).first_node(), Some(first));
    }
}

#[test]
fn an_old_checkpoint_catches_a_log_cut_short_or_signed_again() {
    let fixture = Fixture::new();
    fixture.add(0..5);
    let backup = tempfile::tempdir().unwrap();
    copy_folder(fixture.root.path(), backup.path());
    let kept = fixture.add(5..8).log.reader().unwrap().latest_epoch().checkpoint;
    let since = AuditOptions { since: Some(&kept), ..AuditOptions::default() };
    audit::run(&fixture.log, &since).unwrap();

    // The key's holder rolls back both the log and the key's memory.
    fs::remove_dir_all(fixture.log.dir()).unwrap();
    copy_folder(backup.path(), fixture.root.path());
    assert!(matches!(
        audit::run(&fixture.log, &since),
        Err(Error::Consistency(ConsistencyError::CutShort { .. }))
    ));
    fixture.add(5..10).audit().unwrap();
    assert!(matches!(
        audit::run(&fixture.log, &since),
        Err(Error::Consistency(ConsistencyError::Rewritten(_)))
    ));
    let reader = fixture.log.reader().unwrap();
    assert!(matches!(
        reader.prove_since(&kept, &reader.latest_epoch().checkpoint),
        Err(Error::Consistency(ConsistencyError::Rewritten(_)))
    ));
}

#[test]
fn a_given_key_catches_a_replaced_log() {
    let (key, other) = (small_log().log.key().unwrap(), Fixture::with(&Default::default(), 2));
    let options = AuditOptions { keys: std::slice::from_ref(&key), ..AuditOptions::default() };
    assert!(matches!(audit::run(&other.log, &options), Err(Error::Verify(_))));

    let theirs = other.log.key().unwrap().to_string();
    edit(&other.path("log.json"), |json| {
        *json = String::from_utf8_lossy(json).replace(&theirs, &key.to_string()).into()
    });
    assert!(matches!(audit::run(&other.log, &options), Err(Error::Key(KeyError::Untrusted(_)))));
    assert!(other.audit().unwrap_err().to_string().contains("epoch 0 is not signed"));
}

#[test]
fn an_audit_counts_unsealed_nodes_and_writes_nothing() {
    let fixture = Fixture::new();
    let writer = fixture.add(0..2000).log.writer().unwrap();
    writer.commit((2000..2003).map(numbered)).unwrap();
    fs::remove_dir_all(fixture.path("index")).unwrap();
    let before = contents(fixture.root.path());
    let audit = fixture.audit().unwrap();
    assert_eq!((audit.size.0, audit.unsealed(), audit.epoch.number), (2003, 3, 1));
    assert!(contents(fixture.root.path()) == before);
}

#[test]
fn what_does_not_read_back_right_is_not_signed() {
    let fixture = Fixture::new();
    let (id, writer) = (log_id(&fixture), fixture.log.writer().unwrap());
    writer.append(Step::new("step").output("as written")).unwrap();
    let file = fixture.files("segments").remove(0);
    let mut bytes = fs::read(&file).unwrap();
    let (frames, at) = (stored::frames(&bytes), find(&bytes, b"as written"));
    bytes[at] ^= 1;
    stored::mend_segment(&mut bytes, id, &frames);
    fs::write(&file, bytes).unwrap();
    assert!(matches!(writer.close(), Err(Error::Damaged(_))));
    assert_eq!(fixture.log.reader().unwrap().latest_epoch().number, 0);
}
