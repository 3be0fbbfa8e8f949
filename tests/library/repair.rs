//! Mending a log from a copy, and catching up with one.

use std::{fs, path::Path};

use stepseal::{
    Error, Log, Result, Settings, Step, TreeSize, audit,
    error::{ConsistencyError, ExchangeError, KeyError, RoleError},
    keys,
    log::Select,
    repair::{self, RepairOptions, Repaired},
};

use crate::support::{
    Fixture, contents, numbered,
    stored::{EPOCH_RECORD, edit, find, frames, mend_segment},
    tiers::answers,
};

fn repair(log: &Log, from: &Path) -> Result<Repaired> {
    repair::run(log, &RepairOptions { from: from.to_str(), ..Default::default() })
}

fn flip(file: &Path, needle: &[u8]) {
    edit(file, |bytes| {
        let at = find(bytes, needle);
        bytes[at] ^= 1;
    });
}

/// Changes a node so that only its hash shows it.
fn forge(log: &Log, file: &Path, needle: &[u8]) {
    flip(file, needle);
    edit(file, |bytes| {
        let layout = frames(bytes);
        mend_segment(bytes, log.reader().unwrap().id().0, &layout);
    });
}

fn segment(log: &Log, name: &str) -> std::path::PathBuf {
    log.dir().join("segments").join(format!("{name:0>16}"))
}

#[test]
fn any_damage_to_any_file_is_mended_from_a_copy_in_any_tier() {
    let (fixture, other) = (
        Fixture::with_segments(&[10, 20]),
        Fixture::with(&Settings { segment_size: 1, ..Settings::default() }, 2),
    );
    other.add(0..10).add(10..20);
    let (hot, expected) = (fixture.add(20..25).add(25..30).copy("hot"), answers(&fixture.log).unwrap());
    fixture.compact(Select::Closed);
    let cold = fixture.copy("cold");
    fixture.evict();
    let sources = [hot.dir(), cold.dir(), fixture.log.dir(), &fixture.archive_dir()];

    fixture.forget_primary();
    let mut cases = 0..;
    for original in [&hot, &cold, &fixture.log] {
        let kept = contents(original.dir())
            .into_iter()
            .filter(|(path, bytes)| !bytes.is_empty() && !path.parent().unwrap().ends_with("index"));
        for (path, good) in kept.filter(|(path, _)| !path.ends_with("durable")) {
            let flipped = |at: usize| Some([&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat());
            let foreign = fs::read(&other.files("segments")[1]).ok();
            for bad in [
                None,
                flipped(30),
                flipped(good.len() / 2),
                flipped(good.len() - 2),
                Some(good[..good.len() / 2].to_vec()),
                foreign,
            ] {
                let case = cases.next().unwrap();
                let log = Log::at(fixture.root.path().join(format!("case{case}")))
                    .with_key_dir(fixture.root.path().join("keys"));
                crate::support::copy_folder(original.dir(), log.dir());
                let path = log.dir().join(path.strip_prefix(original.dir()).unwrap());
                bad.map_or_else(|| fs::remove_file(&path), |bad| fs::write(&path, bad)).unwrap();
                (case % 7 == 0).then(|| fs::remove_dir_all(log.dir().join("index")).unwrap());

                // Only a copy that knows of the archive can say where that is.
                let source = if path.ends_with("log.json") { original.dir() } else { sources[case % 5 % 4] };
                let repaired = repair(&log, source).and_then(|repaired| repaired.verdict);
                assert_eq!(
                    repaired.as_ref().map(|audit| audit.size).ok(),
                    Some(TreeSize(30)),
                    "{path:?} from {source:?}: {repaired:?}"
                );
                assert_eq!(answers(&log).unwrap(), expected, "{path:?}");
                log.writer().unwrap().close().unwrap();
            }
        }
    }
}

#[test]
fn two_damaged_copies_make_one_whole_and_an_old_backup_mends_what_it_has() {
    let fixture = Fixture::new();
    let (old, file) = (fixture.add(0..5).add(5..10).copy("old"), segment(&fixture.log, "0.hot"));
    let good = fs::read(fixture.add(10..15).path("segments/000000000000.hot")).unwrap();
    flip(&segment(&old, "0.hot"), b"result 7");
    flip(&file, b"result 2");
    let (damaged, writer) = (fs::read(&file).unwrap(), fixture.log.writer().unwrap());

    let repaired = repair(&fixture.log, old.dir()).unwrap();
    assert!(
        repaired.verdict.is_ok() && repaired.mended == [file.clone()] && fs::read(&file).unwrap() == good
    );
    assert_eq!(fs::read(&repaired.set_aside[0]).unwrap(), damaged);
    // A writer that was open all along goes on in the new file.
    writer.append(numbered(15)).unwrap();
    writer.close().unwrap();
    assert_eq!(fixture.audit().unwrap().size, TreeSize(16));

    flip(&file, b"result 12");
    let damaged = fs::read(&file).unwrap();
    assert!(
        matches!(repair(&fixture.log, old.dir()).unwrap().verdict, Err(Error::Damaged(damage)) if damage.first_node() == Some(12))
    );
    assert_eq!((fs::read(&file).unwrap(), fixture.files("segments").len()), (damaged, 1));
}

#[test]
fn only_bytes_that_match_the_signed_tree_are_taken() {
    let fixture = Fixture::with_segments(&[10, 20]);
    let (honest, forged, expected) =
        (fixture.copy("honest"), fixture.copy("forged"), answers(&fixture.log).unwrap());
    forge(&forged, &segment(&forged, "0.hot"), b"result 3");
    flip(&segment(&fixture.log, "0.hot"), b"result 3");
    forge(&fixture.log, &segment(&fixture.log, "10.hot"), b"result 13");

    // The second segment is mended though the first cannot be.
    let partly = repair(&fixture.log, forged.dir()).unwrap();
    assert!(partly.mended == [segment(&fixture.log, "10.hot")] && partly.verdict.is_err());
    repair(&fixture.log, honest.dir()).unwrap().verdict.unwrap();
    assert_eq!(answers(&fixture.log).unwrap(), expected);
    assert!(matches!(
        repair(&fixture.log, Fixture::with(&Settings::default(), 2).log.dir()),
        Err(Error::Exchange(ExchangeError::OtherLog(_)))
    ));
}

#[test]
fn an_unsealed_node_is_taken_only_if_the_log_still_shows_it_to_be_its_own() {
    let fixture = Fixture::new();
    let (rival, file) = (fixture.add(0..3).forget_primary().copy("rival"), segment(&fixture.log, "0.hot"));
    for log in [&fixture.log, &rival] {
        let writer = log.writer().unwrap();
        writer.append(numbered(3)).unwrap();
        std::mem::forget(writer);
        fixture.forget_primary();
    }
    let (same, nodes) = (fixture.copy("same"), fixture.nodes());
    for needle in [&b"result 3"[..], &nodes[3].id.0] {
        flip(&file, needle);
        assert!(repair(&fixture.log, rival.dir()).unwrap().verdict.is_err());
        repair(&fixture.log, same.dir()).unwrap().verdict.unwrap();
        assert_eq!(fixture.nodes(), nodes);
    }
}

#[test]
fn with_no_copy_it_mends_what_needs_none_and_uses_the_logs_own_archive() {
    let fixture = Fixture::with_segments(&[10, 20]);
    let (expected, alone) =
        (answers(&fixture.log).unwrap(), || repair::run(&fixture.log, &Default::default()).unwrap());
    let untouched = contents(fixture.log.dir()).len() + 1;
    assert!(alone().mended.is_empty() && contents(fixture.log.dir()).len() == untouched);

    edit(&fixture.files("index")[0], |bytes| bytes[0] ^= 1);
    assert!(alone().reindexed && fixture.audit().unwrap().unusable_indexes.is_empty());
    edit(&segment(&fixture.log, "0.hot"), |bytes| bytes[0] ^= 1);
    edit(&segment(&fixture.log, "10.hot"), |bytes| bytes.push(0));
    fs::write(segment(&fixture.log, "15.hot"), "a stray file").unwrap();
    assert_eq!(
        Some(alone()).map(|done| (done.mended.len(), done.set_aside.len(), done.verdict.is_ok())),
        Some((2, 3, true))
    );

    fixture.evict();
    fs::remove_file(&fixture.files("segments")[0]).unwrap();
    edit(&fixture.path("epochs"), |bytes| bytes[2 * EPOCH_RECORD] ^= 1);
    alone().verdict.unwrap();
    assert_eq!(answers(&fixture.log).unwrap(), expected);
}

#[test]
fn a_deep_repair_brings_back_what_the_archive_has_lost() {
    let fixture = Fixture::with_segments(&[10, 20]);
    let copy = fixture.copy("copy");
    fixture.evict();
    fs::remove_file(fixture.archive_dir().join("000000000010.0.cold")).unwrap();
    let deep = |from| {
        repair::run(&fixture.log, &RepairOptions { from, deep: true, ..Default::default() }).unwrap().verdict
    };
    assert!(deep(None).unwrap_err().to_string().contains("000000000010.0.cold"));
    deep(copy.dir().to_str()).unwrap();
    assert_eq!(fixture.segment_names(), ["0.evicted", "10.hot", "20.hot"]);
    assert_eq!(fixture.evict().uploaded.nodes, 10);
    audit::run_deep(&fixture.log, &Default::default()).unwrap();
}

#[test]
fn an_old_backup_refuses_appends_until_it_has_caught_up_as_the_error_says() {
    for from_archive in [false, true] {
        let fixture = Fixture::with_segments(&[10]);
        let stale = fixture.add(10..13).copy("stale");
        fixture.add(13..20).compact(Select::All);
        keys::rotate(&fixture.add(20..24).log, None).unwrap();
        from_archive.then(|| fixture.evict());
        fixture.forget_primary();
        let refusal = stale.writer().err().unwrap();
        assert!(matches!(refusal, Error::Consistency(ConsistencyError::Behind { .. })));

        let from = if from_archive { fixture.archive_dir() } else { fixture.log.dir().into() };
        // Where the new key is unknown, its epochs could be anybody's.
        let stranger = stale.clone().with_key_dir(fixture.root.path().join("none"));
        assert!(matches!(repair(&stranger, &from).unwrap().verdict, Err(Error::Key(KeyError::Untrusted(_)))));
        let repaired = repair(&stale, &from).unwrap();
        assert_eq!(
            (repaired.caught_up, repaired.set_aside.len(), repaired.verdict.unwrap().size),
            (12, 0, TreeSize(25))
        );
        assert_eq!(answers(&stale).unwrap(), answers(&fixture.log).unwrap());
        stale.writer().unwrap().append(Step::new("next")).unwrap();
        assert!(matches!(fixture.log.writer(), Err(Error::Role(RoleError::Copy { .. }))));
    }
}

#[test]
fn catching_up_never_drops_a_node_that_was_acknowledged_here() {
    for (ours, compacts) in [(1, false), (1, true), (5, false), (5, true)] {
        let fixture = Fixture::new();
        let stale = fixture.add(0..3).forget_primary().copy("stale");
        let writer = stale.writer().unwrap();
        writer.commit((0..ours).map(|_| Step::new("only here"))).unwrap();
        fixture.forget_primary().add(3..5);
        drop(writer);
        compacts.then(|| fixture.compact(Select::All));
        let before = contents(&stale.dir().join("segments"));
        let repaired = repair(&stale, fixture.log.dir()).unwrap();
        assert!(
            matches!(repaired.verdict, Err(Error::Consistency(ConsistencyError::Diverged(_)))),
            "{ours}, {compacts}: {:?}",
            repaired.verdict
        );
        assert!(
            contents(&stale.dir().join("segments")) == before
                && audit::run(&stale, &Default::default()).unwrap().unsealed() == ours
        );
    }
}
