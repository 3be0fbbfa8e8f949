use std::{fs, os::unix::fs::PermissionsExt};

use stepseal::{
    Error, Index, Log, Settings,
    error::{ConsistencyError, FolderError, KeyError},
    exchange::{self, Peer},
    log::Select,
};

use crate::support::{Fixture, contents, numbered, stored::edit};

#[test]
fn the_key_is_outside_the_log_and_both_are_private() {
    let fixture = Fixture::new();
    fixture.add(0..3);
    let secret = fs::read_to_string(fixture.log.key_file().unwrap()).unwrap();
    for (path, bytes) in contents(fixture.root.path()) {
        assert!(
            !path.starts_with(fixture.log.dir()) || !String::from_utf8_lossy(&bytes).contains(secret.trim())
        );
        for path in [&path, path.parent().unwrap()] {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
    let inside = Log::at(fixture.root.path().join("new")).with_key_dir(fixture.root.path().join("new/keys"));
    assert!(matches!(inside.create(&Settings::default()), Err(Error::Key(KeyError::FolderInsideLog))));
}

#[test]
fn without_its_key_a_log_is_read_and_proven_but_not_added_to() {
    let fixture = Fixture::new();
    fs::remove_file(fixture.add(0..3).log.key_file().unwrap()).unwrap();
    assert!(matches!(fixture.log.writer().err(), Some(Error::Key(KeyError::Missing(_)))));
    let reader = fixture.log.reader().unwrap();
    let checkpoint = fixture.log.checkpoint_covering(&reader, reader.size()).unwrap();
    reader.prove(Index(2), &[], &checkpoint).unwrap().verify(reader.key()).unwrap();
}

#[test]
fn a_stale_copy_refuses_before_it_writes_anything() {
    let fixture = Fixture::new();
    let copy = fixture.add(0..3).copy("copy");
    fixture.forget_primary();
    let open_already = copy.writer().unwrap();
    fixture.add(3..5).forget_primary();
    let before = contents(copy.dir());
    assert!(matches!(copy.writer().err(), Some(Error::Consistency(ConsistencyError::Behind { .. }))));
    assert!(matches!(
        open_already.append(numbered(3)),
        Err(Error::Consistency(ConsistencyError::Behind { .. }))
    ));
    assert!(contents(copy.dir()) == before);
}

#[test]
fn of_two_copies_that_both_grew_only_the_first_is_signed() {
    let fixture = Fixture::new();
    let copy = fixture.add(0..3).forget_primary().copy("copy");
    let writers = [copy.writer().unwrap(), fixture.log.writer().unwrap()];
    for writer in &writers {
        assert_eq!(writer.append(numbered(3)).unwrap().index, Index(3));
        // Neither folder is in the other's sight.
        fixture.forget_primary();
    }
    let [first, second] = writers.map(|writer| writer.close());
    assert_eq!(first.unwrap().checkpoint.size().0, 4);
    assert!(matches!(second, Err(Error::Consistency(ConsistencyError::Behind { .. }))));
}

#[test]
fn a_lost_memory_of_the_last_checkpoint_is_restored_as_the_error_says() {
    let fixture = Fixture::new();
    let last = fixture.add(0..3).log.key_file().unwrap().with_extension("").with_extension("checkpoint");
    edit(&last, |text| text[30] ^= 1);
    assert!(matches!(fixture.log.writer().err(), Some(Error::Key(KeyError::LastCheckpointMissing(_)))));
    fs::write(&last, fixture.log.reader().unwrap().latest_epoch().checkpoint.to_string()).unwrap();
    assert_eq!(fixture.add(3..4).audit().unwrap().size.0, 4);
}

#[test]
fn creating_never_overwrites() {
    let fixture = Fixture::new();
    fixture.add(0..3);
    let create = |log: &Log| log.create(&Settings::default()).unwrap_err();
    assert!(matches!(create(&fixture.log), Error::Folder(FolderError::Exists(_))));
    fs::remove_file(fixture.path("log.json")).unwrap();
    let before = contents(fixture.root.path());
    assert!(matches!(create(&fixture.log), Error::Folder(FolderError::NotEmpty(_))));
    let elsewhere = tempfile::tempdir().unwrap();
    assert!(matches!(
        create(&Log::at(fixture.root.path()).with_key_dir(elsewhere.path())),
        Error::Folder(FolderError::NotEmpty(_))
    ));
    assert!(contents(fixture.root.path()) == before);
}

#[test]
fn a_new_log_that_was_used_and_then_lost_its_settings_can_be_created_again() {
    let fixture = Fixture::new();
    let replica = fixture.elsewhere("replica");
    let clone = || exchange::clone_log(&replica, &Peer::of(&fixture.log)?, &[fixture.log.key()?], &|_, _| {});
    clone().unwrap();
    fs::remove_file(replica.dir().join("log.json")).unwrap();
    clone().unwrap();

    fixture.log.compact(Select::All, &|_, _| {}).unwrap();
    fs::create_dir(fixture.path("tokens")).unwrap();
    fs::write(fixture.path("tokens/old"), "{}").unwrap();
    fs::remove_file(fixture.path("log.json")).unwrap();
    let with_a_token = fixture.log.create(&Settings::default());
    assert!(matches!(with_a_token, Err(Error::Folder(FolderError::NotEmpty(_)))), "{with_a_token:?}");
    fs::remove_file(fixture.path("tokens/old")).unwrap();
    fixture.log.create(&Settings::default()).unwrap();
    assert_eq!(fixture.add(0..3).audit().unwrap().size.0, 3);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let fixture = Fixture::new();
    fs::write(fixture.path("log.json"), r#"{"format": 3, "something": "new"}"#).unwrap();
    assert!(matches!(
        fixture.log.reader().err(),
        Some(Error::Folder(FolderError::NewerFormat { format: 3, .. }))
    ));
}
