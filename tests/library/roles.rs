//! Primaries, copies and replicas, and promotion from one to another.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use stepseal::{
    Error, Index, Log, Step,
    archive::ArchiveOptions,
    audit, backup,
    disk::{Access, Disk, DiskFile, FileId, OsDisk},
    error::{ArchiveError, ConsistencyError, RoleError},
    exchange, keys,
    log::{Env, Role},
    promotion::{self, PromoteOptions},
    verify::VerifyOptions,
};

use crate::{
    concurrency::forward,
    support::{
        Fixture, contents,
        erasing::{erase, of_nodes},
        numbered, seeded_env,
        tiers::gated,
    },
};

fn promote(log: &Log) -> stepseal::Result<u64> {
    promotion::promote(log, &PromoteOptions::default()).map(|promotion| promotion.term)
}

/// The real disk, on which one folder cannot be found.
struct Without(PathBuf);

impl Without {
    fn real(&self) -> OsDisk {
        OsDisk
    }
}

impl Disk for Without {
    fn identify(&self, path: &Path) -> io::Result<FileId> {
        if path == self.0 { Err(io::ErrorKind::NotFound.into()) } else { OsDisk.identify(path) }
    }

    forward! { self.real:
        open(path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
        scratch() -> io::Result<Box<dyn DiskFile>>;
        list(dir: &Path) -> io::Result<Vec<String>>;
        create_dir(dir: &Path) -> io::Result<()>;
        rename(from: &Path, to: &Path) -> io::Result<()>;
        remove(path: &Path) -> io::Result<()>;
        sync_dir(dir: &Path) -> io::Result<()>;
        boot_id() -> [u8; 16];
    }
}

/// A backup on a machine of its own, which has the key and cannot see the primary.
fn backup_elsewhere(fixture: &Fixture, name: &str) -> Log {
    let copy = fixture.elsewhere(name);
    backup::create(&fixture.log, copy.dir(), &|_, _| {}).unwrap();
    let exported = keys::export(&fixture.log).unwrap();
    let without_record: String =
        exported.split_inclusive('\n').filter(|line| !line.starts_with("primary ")).collect();
    keys::import(&copy, &without_record).unwrap();
    // The path in the archive's claim leads nowhere on that machine.
    copy.with_env(Env { disk: Arc::new(Without(fixture.log.dir().into())), ..seeded_env(name.len() as u64) })
}

#[test]
fn a_running_writer_stops_as_soon_as_another_folder_is_promoted() {
    for shares_keys in [true, false] {
        let fixture = Fixture::new();
        let (writer, mut copy) = (fixture.add(0..3).log.writer().unwrap(), fixture.copy("copy"));
        if !shares_keys {
            copy = copy.with_key_dir(fixture.root.path().join("other keys"));
            keys::import(&copy, &keys::export(&fixture.log).unwrap()).unwrap();
        }
        writer.append(Step::new("unsigned")).unwrap();
        let promotion = promotion::promote(&copy, &PromoteOptions::default()).unwrap();
        assert_eq!(
            (promotion.replaces.as_deref(), promotion.unsigned_nodes_lost),
            (Some(fixture.log.dir()), 1)
        );
        assert!(matches!(writer.append(numbered(3)), Err(Error::Role(RoleError::Copy { .. }))));
        assert!(matches!(writer.close(), Err(Error::Role(RoleError::Copy { .. }))));

        assert_eq!(copy.writer().unwrap().append(numbered(3)).unwrap().index, Index(3));
        assert_eq!([copy.role().unwrap(), fixture.log.role().unwrap()], [Role::Primary, Role::Copy]);
        assert_eq!(fixture.audit().unwrap().lag.map(|lag| lag.nodes), shares_keys.then_some(1));
    }
}

#[test]
fn a_replaced_primary_is_a_copy_even_where_its_successor_is_out_of_sight() {
    let fixture = Fixture::new();
    let (copy, away) = (fixture.add(0..3).copy("copy"), fixture.root.path().join("away"));
    fs::rename(fixture.log.dir(), &away).unwrap();
    promote(&copy).unwrap();
    fs::rename(copy.dir(), fixture.root.path().join("unmounted")).unwrap();
    fs::rename(&away, fixture.log.dir()).unwrap();
    assert!(matches!(fixture.log.writer(), Err(Error::Role(RoleError::Copy { .. }))));
}

#[test]
fn only_a_mark_or_a_promotion_raises_the_format() {
    // Any other new log records writers, and so has format 2 from the start.
    let fixture = Fixture::with(&stepseal::Settings { reproducible: true, ..Default::default() }, 1);
    fixture.add(0..4).evict();
    let (copy, replica) = (backup_elsewhere(&fixture, "copy"), fixture.replica(fixture.elsewhere("replica")));
    let format = |log: &Log| {
        serde_json::from_slice::<serde_json::Value>(&fs::read(log.dir().join("log.json")).unwrap()).unwrap()["format"].clone()
    };
    assert_eq!([&fixture.log, &replica, &copy].map(format), [1, 1, 2]);

    // Neither the archive nor the replica is orphaned by that.
    promote(&copy).unwrap();
    copy.writer().unwrap().append(numbered(4)).unwrap();
    assert_eq!(copy.archive(&ArchiveOptions::default()).unwrap().archived, 5);
    let peer = stepseal::exchange::Peer::of(&copy).unwrap();
    assert_eq!(exchange::pull(&replica, &peer, &[], &|_, _| {}).unwrap().checkpoint.size().0, 5);
}

#[test]
fn of_two_promotions_at_once_only_one_gets_the_archive() {
    let fixture = Fixture::with_segments(&[4]);
    fixture.evict();
    let (first, second) = (backup_elsewhere(&fixture, "first"), backup_elsewhere(&fixture, "second"));
    let overtaken = gated(&first, move |(call, name, _)| {
        if *call == "create" && name.ends_with(".term") {
            assert_eq!(promote(&second).unwrap(), 1);
        }
        Ok(())
    });
    assert!(matches!(promote(&overtaken), Err(Error::Archive(ArchiveError::Claimed { .. }))));
    assert_eq!(first.role().unwrap(), Role::Copy);
}

#[test]
fn an_erasure_and_a_promotion_that_overlap_never_both_succeed() {
    let mut outcomes = Vec::new();
    for moment in 0.. {
        let fixture = Fixture::with_segments(&[4]);
        fixture.evict();
        let (copy, promoted) = (backup_elsewhere(&fixture, "copy"), Arc::new(Mutex::new(None)));
        let (calls, result) = (Mutex::new(0..), promoted.clone());
        let interrupted = gated(&fixture.log, move |_| {
            if calls.lock().unwrap().next() == Some(moment) {
                *result.lock().unwrap() = Some(promote(&copy).is_ok());
            }
            Ok(())
        });
        let erased = erase(&interrupted, &of_nodes(&["k1"], &[])).is_ok();
        let Some(promoted) = *promoted.lock().unwrap() else { break };
        // The promoted folder has no record of that erasure, so its object must be there.
        assert!(
            !promoted || !erased && fixture.archive_dir().join("000000000000.0.cold").exists(),
            "at call {moment}"
        );
        outcomes.push(promoted);
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn an_archive_that_was_waived_is_claimed_when_it_is_back() {
    let fixture = Fixture::with_segments(&[4]);
    fixture.evict();
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = is_down.clone();
    let copy = gated(&backup_elsewhere(&fixture, "copy"), move |_| {
        if seen.load(SeqCst) { Err(std::io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    });
    assert!(matches!(promote(&copy), Err(Error::Role(RoleError::Unasked { .. }))));
    promotion::promote(&copy, &PromoteOptions { without: &["archive".into()], ..Default::default() })
        .unwrap();
    is_down.store(false, SeqCst);
    copy.archive(&ArchiveOptions::default()).unwrap();
    assert!(matches!(
        fixture.log.archive(&ArchiveOptions::default()),
        Err(Error::Role(RoleError::Copy { .. }))
    ));
}

#[test]
fn a_replica_keeps_an_archive_of_its_own_and_never_the_primarys() {
    let fixture = Fixture::with_segments(&[4]);
    fixture.evict();
    let replica = fixture.replica(fixture.elsewhere("replica"));
    for is_claimed in [true, false] {
        if !is_claimed {
            fs::remove_file(fixture.archive_dir().join("000000000000.term")).unwrap();
        }
        let before = contents(&fixture.archive_dir());
        assert!(matches!(
            fixture.archive_with(&replica, true),
            Err(Error::Archive(ArchiveError::Claimed { .. }))
        ));
        assert!(contents(&fixture.archive_dir()) == before);
    }

    let own = fixture.root.path().join("own archive");
    let options = ArchiveOptions { url: own.to_str(), evict: true, ..ArchiveOptions::default() };
    assert_eq!(replica.archive(&options).unwrap().archived, 4);
    let moved = fixture.elsewhere("moved");
    crate::support::copy_folder(replica.dir(), moved.dir());
    assert!(matches!(moved.archive(&options), Err(Error::Archive(ArchiveError::Claimed { .. }))));
    fs::remove_dir_all(replica.dir()).unwrap();
    assert_eq!(moved.archive(&options).unwrap().archived, 4);
}

#[test]
fn an_audit_trusts_the_logs_that_its_policy_names_and_no_other() {
    let (fixture, other) = (Fixture::new(), Fixture::with(&Default::default(), 2));
    let audit = |trusted: &Fixture| {
        let policy = format!("log {}\nquorum none\n", trusted.log.key().unwrap()).parse().ok();
        audit::check_log(&fixture.log, &VerifyOptions { policy, ..VerifyOptions::default() }, false, None)
    };
    assert!(audit(&fixture).unwrap().was_key_given);
    assert!(matches!(audit(&other), Err(Error::Verify(_))));
}

#[test]
fn a_waived_archive_is_not_taken_if_it_has_an_erasure_that_the_folder_lacks() {
    let fixture = Fixture::with_segments(&[4]);
    fixture.evict();
    let copy = backup_elsewhere(&fixture, "copy");
    let cut_off = gated(&copy, |_| Err(std::io::ErrorKind::TimedOut.into()));
    promotion::promote(&cut_off, &PromoteOptions { without: &["archive".into()], ..Default::default() })
        .unwrap();
    fixture.erase(&["k1"], &[]);
    assert!(matches!(
        copy.archive(&ArchiveOptions::default()),
        Err(Error::Consistency(ConsistencyError::Behind { .. }))
    ));
    fixture.evict();
}

#[test]
fn a_deep_audit_passes_wherever_an_erasure_overtakes_it() {
    for evicts in [true, false] {
        for moment in 0.. {
            let fixture = Fixture::with_segments(&[4, 8]);
            fixture.archive_with(&fixture.log, evicts).unwrap();
            let (calls, log) = (Arc::new(Mutex::new(0..)), fixture.log.clone());
            let counted = calls.clone();
            let overtaken = gated(&fixture.log, move |_| {
                if counted.lock().unwrap().next() == Some(moment) {
                    erase(&log, &of_nodes(&["k5"], &[])).unwrap();
                }
                Ok(())
            });
            assert_eq!(
                audit::run_deep(&overtaken, &Default::default()).unwrap().archived,
                8,
                "at call {moment}"
            );
            if calls.lock().unwrap().start <= moment {
                break;
            }
        }
    }
}
