//! Uploading, evicting and restoring, with a folder as the store.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Barrier,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use stepseal::{
    Error, Index, Log, Settings, Step, TreeSize,
    archive::{self, ArchiveOptions},
    audit,
    backup::{self, RestoreOptions},
    error::{ArchiveError, ConsistencyError, Fault, FolderError},
    log::Select,
};

use crate::support::{
    Fixture, contents, copy_folder,
    stored::{ColdParts, edit, find},
    tiers::{answers, gated, observed, prompted},
};

fn objects(fixture: &Fixture) -> Vec<PathBuf> {
    contents(&fixture.archive_dir()).into_iter().map(|(path, _)| path).collect()
}

fn names(error: &Error, object: &Path) -> bool {
    let name = object.file_name().unwrap().to_str().unwrap();
    // Without the log, only the start of a missing segment's name is known.
    let pattern = name.replace(".0.cold", "*.cold");
    error.fault() == Fault::Check && [name, &pattern].iter().any(|name| error.to_string().contains(name))
}

/// The log with a store that fails from its `n`th call on.
fn failing_from(log: &Log, n: usize) -> Log {
    let calls = AtomicUsize::new(0);
    gated(
        log,
        move |_| if calls.fetch_add(1, SeqCst) < n { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) },
    )
}

#[test]
fn archiving_takes_everything_remembers_where_and_adds_only_what_is_new() {
    let fixture = Fixture::with_segments(&[10]);
    assert!(matches!(
        fixture.log.archive(&ArchiveOptions::default()),
        Err(Error::Archive(ArchiveError::NoArchive))
    ));
    let first = fixture.add(10..15).archive_with(&fixture.log, false).unwrap();
    assert_eq!((first.uploaded.segments, first.archived, first.not_archived), (2, 15, 0));
    assert_eq!(fixture.segment_names(), ["0.cold", "10.cold", "15.hot"]);
    assert!(
        objects(&fixture)
            .iter()
            .all(|object| fs::metadata(object).unwrap().permissions().mode() & 0o077 == 0)
    );

    let ((log, calls), before) = (observed(&fixture.add(15..20).log), contents(&fixture.archive_dir()));
    let closed =
        log.archive(&ArchiveOptions { select: Select::Closed, ..ArchiveOptions::default() }).unwrap();
    assert_eq!((closed.uploaded.segments, closed.archived, closed.not_archived), (0, 15, 5));
    assert!(calls.lock().unwrap().iter().all(|(_, name, _)| !name.ends_with(".cold")));

    let rest = log.archive(&ArchiveOptions { evict: true, ..ArchiveOptions::default() }).unwrap();
    assert_eq!((rest.uploaded.nodes, rest.evicted.nodes, rest.not_archived), (5, 20, 0));
    assert!(before.iter().all(|(object, bytes)| fs::read(object).unwrap() == *bytes));
    assert_eq!(fixture.audit().unwrap().unread, vec![0..20; 1]);
    assert_eq!(audit::run_deep(&log, &Default::default()).unwrap().unread, []);
}

#[test]
fn logs_of_no_node_and_of_one_are_archived_and_restored() {
    for size in [0, 1] {
        let fixture =
            Fixture::with(&Settings { reproducible: true, segment_size: 999, ..Settings::default() }, 1);
        assert_eq!(fixture.add(0..size).evict().archived, size);
        let restored = fixture.elsewhere("restored");
        assert_eq!(fixture.restore_to(&restored).unwrap().audit.size, TreeSize(size));
        assert_eq!(answers(&restored).unwrap(), answers(&fixture.log).unwrap());
        assert!(restored.reader().unwrap().is_reproducible());
        assert_eq!(audit::run_deep(&restored, &Default::default()).unwrap().archived, size);
    }
}

#[test]
fn archiving_can_be_stopped_at_any_call_and_run_again() {
    for n in 0.. {
        let fixture = Fixture::with_segments(&[4, 9]);
        let before = fixture.nodes();
        let Err(error) = fixture.archive_with(&failing_from(&fixture.log, n), true) else {
            return assert!(n > 30);
        };
        assert_eq!(error.fault(), Fault::System, "{error}");
        assert_eq!(fixture.nodes(), before);
        // Whatever was said to be archived can be restored from what is there.
        if let Some(archive) = fixture.log.reader().unwrap().usage().unwrap().archive {
            assert!(fixture.restore_to(&fixture.elsewhere("early")).unwrap().audit.size.0 >= archive.nodes);
        }
        assert_eq!(fixture.evict().archived, 9);
        assert_eq!(objects(&fixture).len(), 10);
        assert_eq!(audit::run_deep(&fixture.log, &Default::default()).unwrap().archived, 9);
    }
}

#[test]
fn restoring_can_be_stopped_at_any_call_and_leaves_no_half_log() {
    let fixture = Fixture::with_segments(&[4, 9]);
    fixture.evict();
    for n in 0.. {
        let log = fixture.elsewhere(&format!("restored{n}"));
        if fixture.restore_to(&failing_from(&log, n)).is_ok() {
            assert!(n > 15 && matches!(fixture.restore_to(&log), Err(Error::Folder(FolderError::Exists(_)))));
            break;
        }
        assert!(matches!(
            log.reader(),
            Err(Error::Folder(FolderError::NoLog(_)) | Error::Folder(FolderError::Unfinished(_)))
        ));
        let (kept, (again, calls)) = (log.dir().join("segments/000000000000.cold").exists(), observed(&log));
        assert_eq!(fixture.restore_to(&again).unwrap().audit.size, TreeSize(9));
        assert_eq!(calls.lock().unwrap().iter().any(|call| call.1 == "000000000000.0.cold"), !kept);
    }
    assert!(matches!(
        fixture.restore_to(&Log::at(fixture.root.path())),
        Err(Error::Folder(FolderError::NotEmpty(_)))
    ));
}

#[test]
fn a_missing_cut_swapped_or_altered_object_is_named_and_never_returned() {
    let (fixture, other) = (Fixture::with_segments(&[4, 9, 12]), Fixture::with(&Settings::default(), 2));
    let nodes = fixture.nodes();
    fixture.evict();
    for nodes in [0..4, 4..9, 9..12] {
        other.add(nodes).evict();
    }
    let all = objects(&fixture);
    for (n, object) in all.iter().enumerate() {
        let good = fs::read(object).unwrap();
        let neighbour = all.iter().find(|other| *other != object && other.extension() == object.extension());
        let flip = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
        let changes = [
            good[..good.len() - 1].to_vec(),
            good[..good.len() / 2].to_vec(),
            Vec::new(),
            [&good[..], b"\n"].concat(),
            fs::read(other.archive_dir().join(object.file_name().unwrap())).unwrap(),
            fs::read(neighbour.unwrap_or(&all[0])).unwrap(),
            flip(0),
            flip(good.len() / 2),
            flip(good.len() - 5),
        ];
        for (m, bad) in changes.map(Some).into_iter().chain([None]).enumerate() {
            fs::remove_file(object).unwrap();
            bad.iter().for_each(|bad| fs::write(object, bad).unwrap());
            // An archive of format 1 has neither of these.
            let is_optional = ["term", "settings"].iter().any(|end| object.extension() == Some(end.as_ref()));
            let is_old_checkpoint = object.extension() == Some("checkpoint".as_ref())
                && !object.ends_with("000000000012.checkpoint");
            if (is_optional || is_old_checkpoint) && bad.is_none() {
                fs::write(object, &good).unwrap();
                continue;
            }
            let deep = audit::run_deep(&fixture.log, &Default::default()).unwrap_err();
            // Without its nameplate the archive looks unmounted, which is no proof of loss.
            let is_away = bad.is_none() && object.ends_with("archive.json");
            assert!(
                names(&deep, object) || is_away && deep.fault() == Fault::System,
                "{object:?}, {m}: {deep}"
            );
            let alone = fixture.check_archive();
            let is_spare = bad.is_none() && object.extension() == Some("checkpoint".as_ref());
            assert!(
                is_spare || is_away || names(alone.as_ref().unwrap_err(), object),
                "{object:?}, {m}: {alone:?}"
            );
            let reader = fixture.log.reader().unwrap();
            for node in &nodes {
                assert!(
                    reader.node(node.index).map_or_else(|error| names(&error, object), |read| read == *node)
                );
            }
            match fixture.restore_to(&fixture.elsewhere(&format!("restored{n}-{m}"))) {
                Ok(restored) if is_optional => {
                    assert_eq!(restored.has_settings, object.extension() == Some("term".as_ref()))
                }
                // A full restore computes the ids itself.
                Ok(restored) if object.extension() == Some("tree".as_ref()) && m == 8 => {
                    assert_eq!(restored.audit.size.0, 12)
                }
                // Only a checkpoint can be done without, since its segment holds it too.
                Ok(restored) => {
                    assert!(restored.absent == [object.to_str().unwrap()] && restored.audit.size.0 == 12)
                }
                Err(Error::Archive(ArchiveError::NotArchive(_))) => assert!(is_away),
                Err(error) => assert!(names(&error, object), "{object:?}, {m}: {error}"),
            }
            fs::write(object, &good).unwrap();
        }
    }
}

#[test]
fn a_forged_object_or_setting_is_not_restored_and_evicts_nothing() {
    let fixture = Fixture::with_segments(&[6]);
    fixture.archive_with(&fixture.log, false).unwrap();
    let (object, settings) =
        (fixture.archive_dir().join("000000000000.0.cold"), fixture.archive_dir().join("archive.json"));
    let good = fs::read_to_string(&settings).unwrap();
    fs::write(&settings, good.replace("false", "true")).unwrap();
    assert!(names(&fixture.restore_to(&fixture.elsewhere("restored")).unwrap_err(), &settings));
    fs::write(&settings, good).unwrap();

    edit(&object, |bytes| {
        let mut parts = ColdParts::of(bytes);
        let at = find(parts.frame(2), b"result 3");
        parts.frame(2)[at] ^= 1;
        *bytes = parts.join();
    });
    let forged = fs::read(&object).unwrap();
    assert!(names(&fixture.restore_to(&fixture.elsewhere("restored")).unwrap_err(), &object));
    assert!(names(&fixture.archive_with(&fixture.log, true).unwrap_err(), &object));
    assert_eq!(
        (fixture.segment_names(), fs::read(&object).unwrap()),
        (vec!["0.cold".into(), "6.hot".into()], forged)
    );

    fs::remove_file(&object).unwrap();
    assert_eq!(fixture.evict().uploaded.nodes, 6);
}

#[test]
fn a_damaged_local_file_is_not_uploaded() {
    let fixture = Fixture::with_segments(&[6]);
    fixture.compact(Select::All);
    let file = fixture.files("segments").remove(0);
    edit(&file, |bytes| bytes[40] ^= 1);
    assert!(names(&fixture.archive_with(&fixture.log, true).unwrap_err(), &file));
    assert!(!fixture.archive_dir().join("000000000000.0.cold").exists());
}

#[test]
fn an_object_with_the_same_nodes_in_other_bytes_is_accepted() {
    let fixture = Fixture::with_segments(&[300]);
    let before = answers(&fixture.log).unwrap();
    fixture.archive_with(&fixture.log, false).unwrap();
    // As another version of zstd would have written it.
    edit(&fixture.archive_dir().join("000000000000.0.cold"), |bytes| *bytes = ColdParts::of(bytes).join());
    assert_eq!(fixture.evict().evicted.nodes, 300);
    assert_eq!(answers(&fixture.log).unwrap(), before);
}

#[test]
fn a_lost_object_is_reported_and_keeps_no_new_one_out() {
    let fixture = Fixture::with_segments(&[6]);
    fixture.evict();
    let object = fixture.archive_dir().join("000000000000.0.cold");
    fs::remove_file(&object).unwrap();
    assert!(names(&fixture.add(6..8).archive_with(&fixture.log, true).unwrap_err(), &object));
    assert_eq!(fixture.segment_names(), ["0.evicted", "6.evicted", "8.hot"]);
}

#[test]
fn nothing_is_evicted_into_the_place_of_an_archive_that_is_not_mounted() {
    let fixture = Fixture::with_segments(&[6]);
    fixture.evict();
    fs::rename(fixture.archive_dir(), fixture.root.path().join("elsewhere")).unwrap();
    let errors = [
        fixture.add(6..8).archive_with(&fixture.log, true).unwrap_err(),
        fixture.log.reader().unwrap().node(Index(1)).unwrap_err(),
    ];
    assert!(
        errors
            .iter()
            .all(|error| error.fault() == Fault::System && error.to_string().contains("mount the archive"))
    );
    assert!(!fixture.archive_dir().exists());

    archive::set_url(&fixture.log, fixture.root.path().join("elsewhere").to_str().unwrap()).unwrap();
    assert_eq!((fixture.nodes().len(), fixture.log.archive(&Default::default()).unwrap().archived), (8, 8));
    assert!(matches!(
        archive::set_url(&fixture.log, fixture.path("index").to_str().unwrap()),
        Err(Error::Archive(ArchiveError::InsideLog | ArchiveError::OverlapsLog { .. }))
    ));
}

#[test]
fn what_is_sound_is_archived_past_what_is_not() {
    let fixture = Fixture::with_segments(&[3, 6, 9]);
    let (file, new) = (fixture.files("segments").remove(1), fixture.root.path().join("new"));
    edit(&file, |bytes| bytes[200] ^= 1);
    assert!(names(&fixture.archive_with(&fixture.log, true).unwrap_err(), &file));
    assert_eq!(fixture.segment_names(), ["0.evicted", "3.hot", "6.cold", "9.hot"]);
    assert!(fixture.archive_dir().join("000000000006.0.cold").exists());
    edit(&file, |bytes| bytes[200] ^= 1);
    fixture.evict();

    // A store that has lost an object can still be left.
    let lost = fixture.archive_dir().join("000000000000.0.cold");
    fs::remove_file(&lost).unwrap();
    assert!(names(
        &fixture.log.archive(&ArchiveOptions { url: new.to_str(), ..Default::default() }).unwrap_err(),
        &lost
    ));
    archive::set_url(&fixture.log, new.to_str().unwrap()).unwrap();
    fs::remove_dir_all(fixture.archive_dir()).unwrap();
    assert_eq!(fixture.log.reader().unwrap().nodes_from(Index(0)).flatten().count(), 6);
}

#[test]
fn a_generation_that_the_log_never_wrote_fails_the_deep_audit() {
    let fixture = Fixture::with_segments(&[3]);
    fixture.evict();
    let [old, new] =
        [0, 1].map(|generation| fixture.archive_dir().join(format!("000000000000.{generation}.cold")));
    fs::copy(old, &new).unwrap();
    assert!(names(&audit::run_deep(&fixture.log, &Default::default()).unwrap_err(), &new));
}

#[test]
fn an_archive_belongs_to_one_log_and_one_key() {
    let (fixture, other) = (Fixture::with_segments(&[4, 9]), Fixture::with(&Settings::default(), 2));
    let (latest, url) = (fixture.log.reader().unwrap().latest_epoch().checkpoint, fixture.archive_dir());
    let early =
        ArchiveOptions { url: url.to_str(), select: Select::ThroughEpoch(2), ..ArchiveOptions::default() };
    fixture.log.archive(&early).unwrap();
    assert!(matches!(
        fixture.archive_with(&other.add(0..1).log, true),
        Err(Error::Archive(ArchiveError::OtherArchive(_)))
    ));
    assert_eq!(other.segment_names(), ["0.hot"]);

    let restore = |keys, since| {
        backup::restore(
            &fixture.elsewhere("restored"),
            url.to_str().unwrap(),
            &RestoreOptions { keys, since, progress: &|_, _| {} },
        )
    };
    let keys = [&fixture, &other].map(|fixture| fixture.log.key().unwrap());
    assert!(restore(&keys[1..], None).unwrap_err().to_string().contains("but the key is for"));
    assert!(matches!(
        restore(&keys[..1], Some(&latest)),
        Err(Error::Consistency(ConsistencyError::CutShort { .. }))
    ));
    assert_eq!(restore(&keys[..1], None).unwrap().audit.size, TreeSize(4));
}

#[test]
fn a_new_url_takes_the_evicted_segments_along() {
    let fixture = Fixture::with_segments(&[4, 9]);
    let before = answers(&fixture.log).unwrap();
    fixture.evict();
    let [copied, moved] = ["copied", "moved away"].map(|name| fixture.root.path().join(name));
    let archive_to = |log: &Log, url: &str| {
        log.archive(&ArchiveOptions { url: Some(url), select: Select::ThroughEpoch(0), ..Default::default() })
    };
    // Until the new archive is complete, the log reads from the old.
    let is_second = |name: &str| name == "000000000004.0.cold";
    let stopped = gated(&fixture.log, move |call| {
        if call.0 == "create" && is_second(&call.1) { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    });
    archive_to(&stopped, copied.to_str().unwrap()).unwrap_err();
    assert_eq!(answers(&fixture.log).unwrap(), before);
    assert_eq!(archive_to(&fixture.log, copied.to_str().unwrap()).unwrap().archived, 9);
    fs::remove_dir_all(fixture.archive_dir()).unwrap();
    assert_eq!(answers(&fixture.log).unwrap(), before);

    copy_folder(&copied, &moved);
    fs::remove_dir_all(&copied).unwrap();
    let found =
        archive_to(&fixture.log, &format!("file://{}/log/../moved%20away/", fixture.root.path().display()))
            .unwrap();
    assert_eq!((found.uploaded.segments, Path::new(&found.url)), (0, &*moved.canonicalize().unwrap()));
    assert_eq!(answers(&fixture.log).unwrap(), before);
    for url in [
        "",
        "s3://",
        "s3:bucket",
        "s3://me:secret@bucket",
        "s3://b//c",
        "https://example.com/b",
        "file://host/path",
    ] {
        assert!(
            matches!(archive_to(&fixture.log, url), Err(Error::Archive(why)) if !why.to_string().contains("secret")),
            "{url}"
        );
    }
}

#[test]
fn all_but_payloads_works_while_the_store_is_away() {
    let fixture = Fixture::with_segments(&[40, 90]);
    let (reader, nodes) = (fixture.log.reader().unwrap(), fixture.nodes());
    let old = reader.epoch(1).unwrap().checkpoint;
    fixture.evict();
    fs::remove_dir_all(fixture.path("index")).unwrap();

    let offline = failing_from(&fixture.log, 0);
    let writer = offline.writer().unwrap();
    writer.commit([Step::new("next").run("r1"), Step::new("next").parents(["k3"])]).unwrap();
    let repeat = writer.commit([prompted(90), prompted(3)]).unwrap_err();
    let latest = writer.close().unwrap().checkpoint;
    assert_eq!(latest.size(), TreeSize(92));

    let away = offline.reader().unwrap();
    assert_eq!(
        away.inclusion_path(Index(5), old.size()).unwrap(),
        reader.inclusion_path(Index(5), old.size()).unwrap()
    );
    away.prove_since(&old, &latest).unwrap().verify(away.key(), &old).unwrap();
    assert_eq!((away.resolve("k7").unwrap(), away.runs().unwrap().count()), (Index(7), 4));
    assert_eq!(away.node(Index(90)).unwrap().parents, [nodes[88].id]);
    assert_eq!(audit::run(&offline, &Default::default()).unwrap().unread, vec![0..90; 1]);
    for error in [repeat, away.node(Index(3)).unwrap_err()] {
        assert!(
            error.fault() == Fault::System && error.to_string().contains("archive/000000000000.0.cold"),
            "{error}"
        );
    }
}

#[test]
fn repeating_an_evicted_step_is_judged_rightly_and_holds_up_no_other_append() {
    let fixture = Fixture::with_segments(&[6]);
    fixture.evict();
    let (fetching, calls) = (Arc::new(Barrier::new(2)), AtomicUsize::new(0));
    let waiting = fetching.clone();
    let stall_once = move |_: &_| {
        (calls.fetch_add(1, SeqCst) == 0).then(|| [waiting.wait(), waiting.wait()]);
        Ok(())
    };
    let writer = gated(&fixture.log, stall_once).writer().unwrap();
    thread::scope(|scope| {
        let retry = scope.spawn(|| writer.commit([prompted(6), prompted(4)]).unwrap());
        fetching.wait();
        assert_eq!(writer.append(Step::new("meanwhile")).unwrap().index, Index(6));
        fetching.wait();
        let receipts = retry.join().unwrap();
        assert_eq!(
            receipts.iter().map(|receipt| (receipt.index.0, receipt.duplicate)).collect::<Vec<_>>(),
            [(7, false), (4, true)]
        );
    });
    for (changed, differs) in
        [(prompted(4).output("other"), "output"), (prompted(4).parents(["k0"]), "set of parents")]
    {
        let error = writer.commit([prompted(7), changed]).unwrap_err();
        assert!(
            matches!(error, Error::Refused { position: 1, .. }) && error.to_string().contains(differs),
            "{error}"
        );
    }
    assert_eq!(writer.close().unwrap().checkpoint.size(), TreeSize(8));
}
