//! Copying a live log, and moving its key.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
};

use stepseal::{
    Error, Index, Settings, TreeSize, audit, backup,
    error::{ConsistencyError, FolderError, KeyError, RoleError},
    keys, promotion,
};

use crate::support::{
    Fixture, numbered,
    stored::edit,
    tiers::{answers, prompted},
};

#[test]
fn a_backup_beside_writing_and_eviction_has_whole_commits_and_all_that_was_acknowledged() {
    let (fixture, acknowledged) = (Fixture::with_segment_size(5000), AtomicU64::new(0));
    let copies = thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let writer = fixture.log.writer().unwrap();
            for n in (0..600).step_by(3) {
                writer.commit((n..n + 3).map(prompted)).unwrap();
                acknowledged.store(n + 3, SeqCst);
                (n % 60 == 0).then(|| fixture.evict());
            }
        });
        let mut copies = Vec::new();
        while copies.is_empty() || !writing.is_finished() {
            let (at_least, copy) =
                (acknowledged.load(SeqCst), fixture.elsewhere(&format!("copy{}", copies.len())));
            let size = backup::create(&fixture.log, copy.dir(), &|_, _| {}).unwrap().size.0;
            assert!(size >= at_least && size.is_multiple_of(3), "{size} after {at_least}");
            copies.push((copy, size as usize));
        }
        copies
    });
    let nodes = fixture.nodes();
    for (copy, size) in copies {
        assert_eq!(
            copy.reader().unwrap().nodes_from(Index(0)).map(Result::unwrap).collect::<Vec<_>>(),
            nodes[..size]
        );
    }
}

#[test]
fn a_backup_of_damage_fails_and_is_no_log() {
    let fixture = Fixture::with_segments(&[5]);
    let (copy, file) = (fixture.elsewhere("copy"), fixture.files("segments").remove(0));
    let flip = || edit(&file, |bytes| bytes[300] ^= 1);
    flip();
    assert!(
        matches!(backup::create(&fixture.log, copy.dir(), &|_, _| {}), Err(Error::Damaged(damage)) if damage.file == file)
    );
    assert!(matches!(copy.reader(), Err(Error::Folder(FolderError::Unfinished(_)))));
    flip();
    backup::create(&fixture.log, copy.dir(), &|_, _| {}).unwrap();
    assert_eq!(answers(&copy).unwrap(), answers(&fixture.log).unwrap());
    for taken in [copy.dir(), fixture.log.dir()] {
        assert!(matches!(
            backup::create(&fixture.log, taken, &|_, _| {}),
            Err(Error::Folder(FolderError::Exists(_)))
        ));
    }
}

#[test]
fn a_restored_log_is_written_once_it_is_promoted_and_its_key_has_moved() {
    let fixture = Fixture::with_segments(&[5]);
    fixture.evict();
    let moved = fixture.elsewhere("moved");
    fixture.restore_to(&moved).unwrap();
    assert!(matches!(moved.writer(), Err(Error::Role(RoleError::Copy { .. }))));
    assert!(!promotion::promote(&moved, &Default::default()).unwrap().has_key);
    assert!(matches!(moved.writer(), Err(Error::Key(KeyError::Missing(_)))));
    let exported = keys::export(&fixture.log).unwrap();
    assert_eq!(
        keys::import(&moved, &format!("\u{feff}{}", exported.replace('\n', "\r\n"))).unwrap(),
        fixture.log.key().unwrap()
    );
    moved.writer().unwrap().append(numbered(5)).unwrap();
    assert_eq!(moved.archive(&Default::default()).unwrap().uploaded.nodes, 1);
    assert_eq!(audit::run_deep(&moved, &Default::default()).unwrap().size, TreeSize(6));
}

#[test]
fn the_key_brings_its_memory_and_an_old_export_does_not_shorten_that() {
    let fixture = Fixture::with_segments(&[5]);
    let (old_export, stale) = (keys::export(&fixture.log).unwrap(), fixture.elsewhere("stale"));
    backup::create(&fixture.log, stale.dir(), &|_, _| {}).unwrap();
    keys::import(&stale, &keys::export(&fixture.add(5..8).log).unwrap()).unwrap();
    keys::import(&stale, &old_export).unwrap();
    let refusal = promotion::promote(&stale, &Default::default()).unwrap_err();
    assert!(matches!(
        refusal,
        Error::Consistency(ConsistencyError::Behind { size: TreeSize(5), signed: TreeSize(8), .. })
    ));
}

#[test]
fn only_a_whole_export_is_imported() {
    let (fixture, other) = (Fixture::new(), Fixture::with(&Settings::default(), 2));
    let [ours, theirs] = [&fixture, &other].map(|fixture| keys::export(&fixture.log).unwrap());
    let [ours, theirs] = [&ours, &theirs].map(|export| export.splitn(3, '\n').collect::<Vec<_>>());
    let public = fixture.log.key().unwrap().to_string();
    for broken in [&[][..], &[&*public], &ours[..1], &ours[..2], &[ours[0], ours[1], theirs[2]]] {
        assert!(matches!(
            keys::import(&fixture.elsewhere("new"), &broken.join("\n")),
            Err(Error::Key(KeyError::BadExport(_)))
        ));
    }
}

#[test]
fn a_backup_archives_only_once_it_is_promoted() {
    let fixture = Fixture::with_segments(&[5]);
    fixture.evict();
    let copy = fixture.elsewhere("copy").with_key_dir(fixture.root.path().join("keys"));
    backup::create(&fixture.add(5..8).log, copy.dir(), &|_, _| {}).unwrap();
    assert!(matches!(fixture.archive_with(&copy, false), Err(Error::Role(RoleError::Copy { .. }))));
    promotion::promote(&copy, &Default::default()).unwrap();
    assert_eq!(fixture.archive_with(&copy, false).unwrap().archived, 8);
    assert_eq!(copy.archive(&Default::default()).unwrap().not_archived, 0);
}
