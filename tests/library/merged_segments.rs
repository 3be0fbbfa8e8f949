//! Merging small segments, evicting epochs, and copies whose files end elsewhere.

use std::{fs, str::FromStr, sync::Arc};

use stepseal::{
    Field, Index, Log, Settings, Step,
    archive::ArchiveOptions,
    audit, backup,
    erasure::Selection,
    error::Fault,
    exchange::{self, Peer},
    keys,
    log::{Env, Hindrance, Select},
    node::Time,
    object_store::Locked,
    promotion,
    repair::{self, RepairOptions},
};

use crate::support::{
    Fixture, contents,
    erasing::{erase, files_with, of_nodes},
    seeded_env,
    stored::{EPOCH_RECORD, edit},
    tiers::{answers, gated, observed, prompted},
};

fn assert_sound(log: &Log) {
    let audit = audit::run_deep(log, &Default::default()).unwrap();
    assert!(
        audit.unerased == 0 && audit.outdated.is_empty() && audit.unusable_indexes.is_empty(),
        "{audit:?}"
    );
}

fn repair_from(log: &Log, from: Option<&Log>) {
    let from = from.and_then(|from| from.dir().to_str());
    repair::run(log, &RepairOptions { from, ..Default::default() }).unwrap().verdict.unwrap();
}

fn back_up(fixture: &Fixture, name: &str) -> Log {
    let dir = fixture.root.path().join(name);
    backup::create(&fixture.log, &dir, &|_, _| {}).unwrap();
    Log::at(dir).with_key_dir(fixture.root.path().join("keys")).with_env(seeded_env(31)).without_compaction()
}

fn on_night(log: &Log, night: u64) -> Log {
    let now = Time(Time::from_str("2026-01-02T00:00:00Z").unwrap().0 + night as i64 * 86_400_000_000_000);
    log.clone().with_env(Env { clock: Arc::new(move || now), ..log.env().clone() })
}

fn pull(replica: &Log, from: &Log) {
    exchange::pull(replica, &Peer::of(from).unwrap(), &[], &|_, _| {}).unwrap();
}

#[test]
fn compacting_merges_aligned_blocks_and_changes_no_answer() {
    for encrypt in [false, true] {
        let fixture = Fixture::with(&Settings { encrypt, ..Settings::default() }, 1);
        let before = answers(&fixture.add_nights(0..30).log).unwrap();
        let old_reader = fixture.log.reader().unwrap();
        old_reader.node(Index(0)).unwrap();
        let merged = fixture.compact(Select::All).merged;
        assert_eq!(fixture.segment_names(), ["0-66.cold", "66-81.cold", "81-90.cold", "90.hot"]);
        assert_eq!((merged.from, merged.into), (30, 3));
        assert_eq!(answers(&fixture.log).unwrap(), before);
        assert_eq!(old_reader.nodes_from(Index(0)).map(Result::unwrap).collect::<Vec<_>>(), fixture.nodes());
        assert_sound(&fixture.log);
        fs::remove_dir_all(fixture.path("index")).unwrap();
        assert_eq!(answers(&fixture.log).unwrap(), before);
        assert_sound(&fixture.add(90..95).log);
    }
}

#[test]
fn no_merged_file_is_larger_than_a_segment() {
    let fixture = Fixture::with_segment_size(6000);
    fixture.add_nights(0..40).compact(Select::All);
    let usage = fixture.log.reader().unwrap().usage().unwrap().cold;
    assert!((usage.hot_bytes / 6000..=usage.hot_bytes / 2000).contains(&usage.segments), "{usage:?}");
}

#[test]
fn a_nightly_job_keeps_few_objects_and_uploads_each_byte_a_few_times() {
    let fixture = Fixture::new();
    let (log, calls) = observed(&fixture.log);
    for night in 0..200 {
        fixture.add_nights(night..night + 1).archive_with(&log, true).unwrap();
    }
    let size: usize = contents(&fixture.archive_dir()).iter().map(|(_, bytes)| bytes.len()).sum();
    let uploaded: u64 =
        calls.lock().unwrap().iter().filter(|call| call.0 == "create").map(|call| call.2).sum();
    assert!(
        fixture.objects("").len() < 40 && uploaded < 10 * size as u64,
        "{:?}, {uploaded} for {size}",
        fixture.objects("")
    );
    assert!(fs::metadata(fixture.path("epochs")).unwrap().len() < 24 * EPOCH_RECORD as u64);
    assert_sound(&fixture.log);
    assert_eq!(fixture.check_archive().unwrap().nodes.0, 600);
}

#[test]
fn evicted_epochs_change_no_answer_and_most_work_needs_no_store() {
    let fixture = Fixture::new();
    fixture.add_nights(0..12);
    keys::rotate(&fixture.log, None).unwrap();
    let before = answers(&fixture.add_nights(12..30).log).unwrap();
    let writer = fixture.log.writer().unwrap();
    fixture.evict();
    assert!(fs::metadata(fixture.path("epochs")).unwrap().len() < 20 * EPOCH_RECORD as u64);
    assert_eq!(answers(&fixture.log).unwrap(), before);
    // This writer was opened before the file of epochs was replaced.
    writer.append(Step::new("later")).unwrap();
    writer.close().unwrap();

    let offline = gated(&fixture.log, |_| Err(std::io::Error::other("away")));
    fs::remove_dir_all(fixture.path("index")).unwrap();
    assert_eq!(audit::run(&offline, &Default::default()).unwrap().earlier_keys, fixture.keys()[..1]);
    offline.writer().unwrap().append(Step::new("offline")).unwrap();
    let old = Selection { older_than: "0s".parse().ok(), ..Selection::default() };
    assert_eq!(stepseal::erasure::preview(&offline.reader().unwrap(), &old).unwrap().nodes, 92);
    assert_eq!(offline.reader().unwrap().epoch(3).unwrap_err().fault(), Fault::System);

    let expected = answers(&fixture.log).unwrap();
    for copy in [back_up(&fixture, "backup"), fixture.replica(fixture.elsewhere("replica"))] {
        assert_eq!(answers(&copy).unwrap(), expected);
        assert_sound(&copy);
    }
    let moved = fixture.root.path().join("moved");
    fixture.log.archive(&ArchiveOptions { url: moved.to_str(), ..Default::default() }).unwrap();
    fs::remove_dir_all(fixture.archive_dir()).unwrap();
    assert_eq!(answers(&fixture.log).unwrap(), expected);
    assert_sound(&fixture.log);
}

#[test]
fn any_damage_to_what_is_left_of_evicted_epochs_is_found_and_repaired() {
    let fixture = Fixture::new();
    let expected = answers(&fixture.archive_nights(0..20, true).log).unwrap();
    for name in ["epochs", "epoch-times"] {
        for at in (0..fs::metadata(fixture.path(name)).unwrap().len() as usize).step_by(101) {
            let twin = fixture.twin();
            edit(&twin.path(name), |bytes| bytes[at] ^= 1);
            assert_eq!(twin.audit().unwrap_err().fault(), Fault::Check, "{name} at {at}");
            repair_from(&twin.log, None);
            assert_eq!(answers(&twin.log).unwrap(), expected, "{name} at {at}");
        }
    }
}

#[test]
fn a_hot_segment_is_repaired_while_the_evicted_epochs_are_lost() {
    let fixture = Fixture::new();
    fixture.archive_nights(0..20, true).add(60..65);
    let backup = back_up(&fixture, "backup");
    fs::remove_dir_all(fixture.archive_dir()).unwrap();
    edit(fixture.files("segments").last().unwrap(), |bytes| bytes[150] ^= 1);
    fixture.audit().unwrap_err();
    repair_from(&fixture.log, Some(&backup));
}

#[test]
fn a_lost_tree_object_stops_no_erasure_and_comes_back_from_a_backup() {
    let fixture = Fixture::new();
    let backup = back_up(fixture.add_nights(0..20), "backup");
    fixture.evict();
    fixture.archive_nights(20..40, true);
    let tree = fixture.archive_dir().join(&fixture.objects(".tree")[0]);
    fs::remove_file(tree).unwrap();
    assert_eq!(audit::run_deep(&fixture.log, &Default::default()).unwrap_err().fault(), Fault::Check);
    fixture.erase(&["k4"], &[]);

    let deep = |from| repair::run(&fixture.log, &RepairOptions { from, deep: true, ..Default::default() });
    assert_eq!(deep(None).unwrap().verdict.unwrap_err().fault(), Fault::Check);
    deep(backup.dir().to_str()).unwrap().verdict.unwrap();
    fixture.evict();
    assert_sound(&fixture.log);
    fixture.check_archive().unwrap();
}

#[test]
fn a_merged_file_is_repaired_from_a_copy_that_has_its_parts_hot_or_cold() {
    for is_cold in [false, true] {
        let fixture = Fixture::new();
        let backup = back_up(fixture.add_nights(0..30), "backup");
        if is_cold {
            backup.compact_due(&|_, _| {}).unwrap();
        }
        fixture.compact(Select::All);
        fixture.erase(&["k1"], &[]);
        let (expected, names) = (answers(&fixture.log).unwrap(), fixture.segment_names());
        edit(&fixture.files("segments")[0], |bytes| bytes[100] ^= 1);
        repair_from(&fixture.log, Some(&backup));
        assert_eq!((answers(&fixture.log).unwrap(), fixture.segment_names()), (expected.clone(), names));

        fs::remove_file(&fixture.files("segments")[0]).unwrap();
        repair_from(&fixture.log, Some(&backup));
        assert_eq!(answers(&fixture.log).unwrap(), expected);
        assert_sound(&fixture.log);
    }
}

#[test]
fn a_backup_from_before_a_merge_reads_is_repaired_is_cloned_and_catches_up() {
    let fixture = Fixture::new();
    fixture.archive_nights(0..5, true).archive_nights(5..7, false);
    let (backup, expected) = (back_up(&fixture, "backup"), answers(&fixture.log).unwrap());
    fixture.archive_nights(7..30, true);
    assert_eq!(answers(&backup).unwrap(), expected);
    assert_sound(&backup);

    let replica = fixture.elsewhere("replica");
    exchange::clone_log(&replica, &Peer::of(&backup).unwrap(), &fixture.keys(), &|_, _| {}).unwrap();
    assert_eq!(answers(&replica).unwrap(), expected);

    // Its own archive now has this segment only as part of an object that reaches beyond its end.
    edit(&backup.dir().join("segments/000000000015.cold"), |bytes| bytes[100] ^= 1);
    repair_from(&backup, None);
    assert_eq!(answers(&backup).unwrap(), expected);

    repair_from(&backup, Some(&fixture.log));
    assert_eq!(answers(&backup).unwrap(), answers(&fixture.log).unwrap());
}

#[test]
fn a_repair_removes_the_short_segment_that_a_stopped_one_left_beside_a_merged_file() {
    let fixture = Fixture::new();
    let backup = back_up(fixture.add(0..3), "backup");
    let short = backup.dir().join("segments/000000000000.hot");
    let bytes = fs::read(&short).unwrap();
    fixture.add_nights(1..20).compact(Select::All);
    repair_from(&backup, Some(&fixture.log));
    fs::write(&short, bytes).unwrap();
    fs::remove_dir_all(backup.dir().join("index")).unwrap();
    repair_from(&backup, Some(&fixture.log));
    assert_eq!(answers(&backup).unwrap(), answers(&fixture.log).unwrap());
}

#[test]
fn a_promoted_backup_follows_the_archives_merges_and_erases_there() {
    let fixture = Fixture::new();
    fixture.archive_nights(0..7, true).add_nights(7..20).add(60..62);
    let backup = back_up(&fixture, "backup");
    // This closes the segment that the backup has open, and merges the backup's stubs with its hot segments.
    fixture.evict();
    promotion::promote(&backup, &Default::default()).unwrap();
    erase(&backup, &of_nodes(&["k10"], &[])).unwrap();
    assert!(files_with(&fixture.archive_dir(), "result 10").is_empty());
    backup.writer().unwrap().append(Step::new("later")).unwrap();
    assert_eq!(fixture.archive_with(&backup, true).unwrap().not_archived, 0);
    assert_sound(&backup);
    assert_eq!(fixture.check_archive().unwrap().erased, 2);
}

#[test]
fn replicas_follow_whenever_they_or_their_source_merge() {
    let fixture = Fixture::new();
    let [eager, lazy, archiving] =
        ["eager", "lazy", "archiving"].map(|name| fixture.replica(fixture.elsewhere(name)));
    let vault = fixture.root.path().join("replica-vault");
    for night in 0..40 {
        fixture.add_nights(night..night + 1);
        if night % 9 == 8 {
            fixture.erase(&[&format!("k{night}")], &[Field::Output]);
        }
        pull(&eager, &fixture.log);
        if night % 3 == 0 {
            eager.compact(Select::Closed, &|_, _| {}).unwrap();
        }
        fixture.archive_with(&fixture.log, night % 2 == 0).unwrap();
        if night % 7 == 0 {
            pull(&lazy, &fixture.log);
            pull(&archiving, &fixture.log);
            archiving
                .archive(&ArchiveOptions { url: vault.to_str(), evict: true, ..Default::default() })
                .unwrap();
        }
    }
    let expected = answers(&fixture.log).unwrap();
    for replica in [eager, lazy, archiving] {
        pull(&replica, &fixture.log);
        assert_eq!(answers(&replica).unwrap(), expected);
        assert_sound(&replica);
        assert!(contents(&replica.dir().join("segments")).len() < 20);
    }
}

#[test]
fn parts_are_deleted_only_after_the_merged_object_is_read_back() {
    let fixture = Fixture::new();
    fixture.archive_nights(0..7, true).add_nights(7..8);
    let (before, dir) = (fixture.objects(".cold"), fixture.archive_dir());
    let spoiling = gated(&fixture.log, move |(call, name, _)| {
        if *call == "created" && name.contains('-') && name.ends_with(".cold") {
            edit(&dir.join(name), |bytes| bytes[100] ^= 1);
        }
        Ok(())
    });
    assert_eq!(fixture.archive_with(&spoiling, true).unwrap_err().fault(), Fault::Check);
    assert!(before.iter().all(|name| fixture.objects(".cold").contains(name)));
    assert_eq!(fixture.nodes().len(), 24);
}

#[test]
fn nothing_is_merged_in_a_store_that_locks_or_may_not_delete() {
    for hindrance in [Hindrance::LockedBucket, Hindrance::MayNotDelete] {
        let fixture = Fixture::new();
        let log = gated(&fixture.log, move |call| match (call.0, hindrance) {
            ("remove", Hindrance::LockedBucket) => Err(std::io::Error::other(Locked { until: None })),
            ("remove", _) => Err(std::io::ErrorKind::PermissionDenied.into()),
            _ => Ok(()),
        });
        let nightly = |night| fixture.add_nights(night..night + 1).archive_with(&log, true).unwrap().merged;
        let last = (0..12).map(nightly).collect::<Vec<_>>()[11];
        assert_eq!((last.into, last.hindered_by, fixture.objects(".cold").len()), (0, Some(hindrance), 12));
        assert_sound(&fixture.log);
    }
}

#[test]
fn compact_merges_evicted_segments_and_only_warns_if_the_store_is_away() {
    let fixture = Fixture::new();
    let keeping = gated(&fixture.log, |call| {
        if call.0 == "remove" { Err(std::io::ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    });
    for night in 0..12 {
        fixture.add_nights(night..night + 1).archive_with(&keeping, true).unwrap();
    }
    let offline = gated(&fixture.log, |_| Err(std::io::Error::other("away")));
    assert_eq!(offline.compact(Select::Closed, &|_, _| {}).unwrap().merged.into, 0);
    fixture.compact(Select::Closed);
    assert_eq!(fixture.segment_names(), ["0-33.evicted", "33.evicted", "36.hot"]);
    assert_eq!(fixture.objects(".cold"), ["000000000000-000000000033.0.cold", "000000000033.0.cold"]);
    assert_sound(&fixture.log);
}

#[test]
fn erasures_alone_leave_few_segments() {
    let fixture = Fixture::new();
    for n in 0..100 {
        fixture.add(n..n + 1).erase(&[&format!("k{n}")], &[]);
    }
    assert!(fixture.segment_names().len() < 16, "{:?}", fixture.segment_names());
    assert_eq!(fixture.audit().unwrap().erased, 100);
}

#[test]
fn nightly_pruning_rewrites_only_short_files_and_its_records_are_summed_up() {
    let fixture = Fixture::new();
    let (log, calls) = observed(&fixture.log);
    let mut most_nodes_rewritten = 0;
    for night in 0..150 {
        let log = on_night(&log, night);
        log.writer().unwrap().commit((3 * night..3 * night + 3).map(prompted)).unwrap();
        calls.lock().unwrap().clear();
        erase(&log, &Selection { older_than: "50d".parse().ok(), ..Selection::default() }).unwrap();
        for (_, name, _) in
            calls.lock().unwrap().iter().filter(|call| call.0 == "create" && call.1.ends_with(".cold"))
        {
            let Some((first, end)) = name[..name.find('.').unwrap()].split_once('-') else { continue };
            most_nodes_rewritten =
                most_nodes_rewritten.max(end.parse::<u64>().unwrap() - first.parse::<u64>().unwrap());
        }
        fixture.archive_with(&log, true).unwrap();
    }
    assert!((1..=24).contains(&most_nodes_rewritten), "{most_nodes_rewritten}");
    let proofs = |bytes: &[u8]| bytes.windows(13).filter(|text| text == b"tlog-proof@v1").count();
    assert!(contents(&fixture.archive_dir()).iter().all(|(_, bytes)| proofs(bytes) <= 40));
    assert_sound(&on_night(&log, 150));
    assert_eq!(fixture.check_archive().unwrap().erased, 2 * 3 * 100);
}

#[test]
fn merging_keeps_no_node_on_the_disk_for_long_after_it_should_be_evicted() {
    let fixture = Fixture::new();
    let older = ArchiveOptions {
        select: Select::OlderThan("10d".parse().unwrap()),
        evict: true,
        ..Default::default()
    };
    let mut evicted = 0;
    for night in 0..100 {
        let log = on_night(&fixture.log, night);
        log.writer().unwrap().commit((3 * night..3 * night + 3).map(prompted)).unwrap();
        fixture.archive_with(&log, false).unwrap();
        evicted += log.archive(&older).unwrap().evicted.nodes;
        assert!(3 * night - evicted <= 3 * 15, "night {night}: {evicted}");
    }
}

#[test]
fn damage_in_a_cold_file_names_the_nodes_that_it_costs() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    writer.commit((0..600).map(|n| Step::new("step").output(crate::support::tiers::noise(n, 5000)))).unwrap();
    writer.close().unwrap();
    fixture.compact(Select::All);
    edit(&fixture.files("segments")[0], |bytes| {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
    });
    let reader = fixture.log.reader().unwrap();
    let lost: Vec<_> = (0..600).filter(|&index| reader.node(Index(index)).is_err()).collect();
    let stepseal::Error::Damaged(damage) = fixture.audit().unwrap_err() else { panic!("it is no damage") };
    let stepseal::segment::Affected::Among(named) = damage.nodes.clone() else { panic!("{damage}") };
    assert!(
        lost.iter().all(|index| named.contains(index)) && named.count() < lost.len() + 30,
        "{damage}: {lost:?}"
    );
}
