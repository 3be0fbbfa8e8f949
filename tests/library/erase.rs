//! Selection payloads: what goes, what stays, and that nothing brings it back.

use std::{fs, io, time::Duration};

use serde_json::json;
use stepseal::{
    Error, Field, Index, Log, Node, Step, Value,
    archive::{self, ArchiveOptions, ColdFile},
    audit::{self, AuditOptions},
    backup,
    erasure::{self, Selection},
    error::{ArchiveError, ErasureError},
    exchange::{self, AdoptOptions},
    history::{self, Settle},
    keys,
    log::Select,
    node::Payload,
    pages::{self, Author, PageChange, PageOutcome},
    repair::{self, RepairOptions},
    verify::VerifyError,
};

use crate::support::{
    Fixture,
    bundles::whole_run,
    contents,
    erasing::{containing, erase, files_with, of_nodes},
    lines, numbered,
    stored::{ColdParts, edit, frames, mend_segment},
    tiers::{gated, noise, prompted},
};

const SECRET: &str = "sk-live-4f9a0c71d2e8";

/// Every third has the secret, inside a context that they share and that a cold file stores once.
fn leaky(n: u64) -> Step<'static> {
    let context = [noise(1, 300), format!("use {SECRET} to log in"), noise(2, 300), n.to_string()];
    if n.is_multiple_of(3) {
        numbered(n).input(Value::encode(&context).unwrap()).meta("kept")
    } else {
        prompted(n)
    }
}

/// Nodes in each tier: evicted, archived, cold, closed and active. Each segment has ten.
fn in_every_tier() -> Fixture {
    let fixture = Fixture::new();
    for tier in 0..5 {
        let writer = fixture.log.writer().unwrap();
        writer.commit((10 * tier..10 * tier + 10).map(leaky)).unwrap();
        match tier {
            0 | 1 => drop(fixture.archive_with(&fixture.log, tier == 0).unwrap()),
            2 => drop(fixture.compact(Select::All)),
            3 => writer.close_segment().unwrap(),
            _ => {}
        }
    }
    fixture
}

fn nodes_of(log: &Log) -> Vec<Node> {
    log.reader().unwrap().nodes_from(Index(0)).map(Result::unwrap).collect()
}

fn salt(node: &Node, field: Field) -> Vec<u8> {
    let (key, mut salts) = ([&b"stepseal 1 salts"[..], &node.seed.unwrap().0].concat(), [0; 64]);
    blake3::Hasher::new_keyed(&key.try_into().unwrap()).finalize_xof().fill(&mut salts);
    salts[16 * (1 + field as usize)..][..16].to_vec()
}

#[test]
fn a_secret_goes_from_every_tier_and_replica_and_all_else_stays() {
    let fixture = in_every_tier();
    let (root, key) = (fixture.root.path(), fixture.log.key().unwrap());
    let bundle = fixture.bundle(whole_run("r0"), &[Field::Input]);
    let (replica, before, reader) =
        (fixture.replica(fixture.elsewhere("replica")), fixture.nodes(), fixture.log.reader().unwrap());
    let old = reader.latest_epoch().checkpoint;
    let proofs: Vec<_> =
        before.iter().map(|node| reader.prove(node.index, &[Field::Output], &old).unwrap()).collect();
    fs::create_dir(fixture.path("set-aside")).unwrap();
    fs::write(fixture.path("set-aside/000000000040-99-0.torn"), SECRET).unwrap();
    fs::write(fixture.path("segments/000000000030.cold.tmp"), SECRET).unwrap();
    assert_eq!(files_with(root, SECRET).len(), 4 + 2 + 2 + 5);

    let erased = erase(&fixture.log, &containing(&SECRET.to_uppercase())).unwrap();
    assert_eq!((erased.nodes, erased.rewritten, erased.set_aside), (17, 5, 1));
    exchange::pull(&replica, &fixture.peer(), &[], &|_, _| {}).unwrap();
    assert_eq!(files_with(root, SECRET), [""; 0].map(std::path::PathBuf::from));
    assert_eq!(fixture.segment_names(), ["0.evicted", "10.cold", "20.cold", "30.cold", "40.cold", "51.hot"]);

    let (after, reader) = (fixture.nodes(), fixture.log.reader().unwrap());
    let record = &after[erased.records[0].0 as usize];
    assert_eq!(
        (record.header.agent.as_deref(), record.header.name.as_deref()),
        (Some("clerk"), Some("input"))
    );
    assert_eq!(record.meta().unwrap().to_string(), r#"{"verb":"erase","reason":"on request"}"#);
    for ((was, is), proof) in before.iter().zip(&after).zip(&proofs) {
        assert_eq!(reader.prove(was.index, &[Field::Output], &old).unwrap(), *proof);
        proof.verify(&key).unwrap();
        let mut expected = was.clone();
        if was.input().is_some_and(|input| input.to_string().contains(SECRET)) {
            (expected.payloads[Field::Input], expected.seed, expected.remains) =
                (Payload::Erased(record.id), None, is.remains);
            assert!(
                files_with(root, was.seed.unwrap().0).is_empty()
                    && files_with(root, salt(was, Field::Input)).is_empty()
            );
            assert!(!files_with(root, salt(was, Field::Output)).is_empty());
        }
        assert_eq!(*is, expected);
    }
    assert_eq!(nodes_of(&replica), after);
    fixture.check(&bundle).unwrap();
    for log in [&fixture.log, &replica] {
        let audit = audit::run_deep(log, &AuditOptions { since: Some(&old), ..Default::default() }).unwrap();
        assert_eq!((audit.erased, audit.unerased, audit.outdated.len()), (17, 0, 0));
        assert_eq!(erasure::unfinished_reason(&log.reader().unwrap()).unwrap(), None);
    }
    let again = erase(&fixture.log, &containing(SECRET)).unwrap();
    assert_eq!((again.nodes, again.records.len(), again.rewritten, again.set_aside), (0, 0, 0, 0));
}

#[test]
fn erasing_one_node_rewrites_one_segment_which_still_verifies_alone() {
    let fixture = Fixture::with_segments(&[10, 20, 30]);
    fixture.archive_with(&fixture.log, false).unwrap();
    let stored = || [contents(&fixture.path("segments")), contents(&fixture.archive_dir())].concat();
    let before = stored();
    assert_eq!(fixture.erase(&["k12"], &[Field::Output]).rewritten, 1);
    let changed = stored().into_iter().filter(|file| !before.contains(file));
    let names: Vec<_> =
        changed.map(|(path, _)| path.file_name().unwrap().to_str().unwrap().to_owned()).collect();
    assert_eq!(names, ["000000000010.cold", "000000000030.hot", "000000000010.1.cold"]);
    assert!(!fixture.archive_dir().join("000000000010.0.cold").exists());

    // The later records are signed by another key.
    let keys = [fixture.log.key().unwrap(), keys::rotate(&fixture.log, None).unwrap().key];
    fixture.erase(&["k12", "k13"], &[]);
    let file = ColdFile::open(&fixture.archive_dir().join("000000000010.3.cold")).unwrap();
    assert_eq!(file.verify(&keys[..]).unwrap().erased, 4);
    assert!(matches!(file.verify(&keys[0]), Err(Error::Verify(VerifyError::UnknownEraser))));
    assert_eq!(file.nodes().unwrap().map(Result::unwrap).collect::<Vec<_>>(), fixture.nodes()[10..20]);
}

#[test]
fn a_payload_that_is_gone_without_a_record_fails_every_check() {
    // Two honest files, of which one is given the other's directory.
    let [ours, theirs] = [(); 2].map(|()| Fixture::with_segments(&[10]));
    ours.erase(&["k2"], &[Field::Output]);
    theirs.erase(&["k3"], &[Field::Output]);
    let name = "segments/000000000000.cold";
    let [mut parts, other] =
        [&ours, &theirs].map(|fixture| ColdParts::of(&fs::read(fixture.path(name)).unwrap()));
    parts.frames = other.frames;
    edit(&ours.path(name), |bytes| *bytes = parts.join());
    let unexplained = |error: Error| {
        error.to_string().contains("@3 is damaged") && error.to_string().contains("no erasure record")
    };
    let reader = ours.log.reader().unwrap();
    assert!(unexplained(reader.node(Index(3)).unwrap_err()));
    assert!(ours.audit().unwrap_err().to_string().contains("@2 is damaged"));
    assert!(ColdFile::open(&ours.path(name)).unwrap().verify(reader.key()).is_err());
    assert_eq!(reader.node(Index(2)).unwrap().output(), None);
}

#[test]
fn a_hot_payload_cannot_be_swapped_for_its_commitment() {
    let (fixture, honest) = (Fixture::new(), Fixture::new());
    // Stored, this payload and its length are as long as what stands for it.
    for log in [&fixture.log, &honest.log] {
        log.writer().unwrap().append(Step::new("x").output("a".repeat(31))).unwrap();
    }
    honest.erase(&["@0"], &[]);
    let (remains, id) = (
        hex::decode(honest.node("@0").remains.unwrap().to_string()).unwrap(),
        fixture.log.reader().unwrap().id().0,
    );
    edit(&fixture.path("segments/000000000000.hot"), |bytes| {
        let frames = frames(bytes);
        bytes[frames[0].1..frames[0].2].copy_from_slice(&[&remains[..16], &[8], &remains[16..]].concat());
        mend_segment(bytes, id, &frames);
    });
    let pulled =
        exchange::clone_log(&fixture.elsewhere("replica"), &fixture.peer(), &fixture.keys(), &|_, _| {});
    for error in [fixture.audit().err(), fixture.log.reader().unwrap().node(Index(0)).err(), pulled.err()] {
        assert!(error.unwrap().to_string().contains("no erasure record"));
    }
}

#[test]
fn another_logs_record_erases_nothing_and_explains_nothing() {
    let (ours, theirs) = (Fixture::with_segments(&[10]), Fixture::with(&Default::default(), 5));
    theirs.append(ours.export()).unwrap();
    theirs.erase(&["k2"], &[]);
    let before = ours.nodes();
    assert_eq!(ours.append(theirs.export()).unwrap().added, 1);
    assert_eq!((erasure::finish(&ours.log).unwrap().rewritten, &ours.nodes()[..10]), (0, &before[..]));

    let own = json!({"kind": "stepseal.erasure", "run": format!("stepseal.{}/erasure", ours.log.reader().unwrap().id())});
    assert!(ours.append(lines(&[own])).is_err());
}

#[test]
fn an_export_marks_what_is_erased_and_appends_elsewhere_with_the_same_ids() {
    let fixture = Fixture::with_segments(&[6]);
    let record = fixture.erase(&["k1", "k4"], &[Field::Input]).records[0];
    let (export, nodes) = (fixture.export(), fixture.nodes());
    let line: serde_json::Value = serde_json::from_str(export.lines().nth(1).unwrap()).unwrap();
    assert_eq!(line["erased"], json!({"input": nodes[record.0 as usize].id}));
    assert!(line["seed"].is_null() && line["input"].is_null() && !nodes[1].to_json().contains("remains"));

    let [copy, adopter] = [2, 3].map(|seed| Fixture::with(&Default::default(), seed));
    copy.append(export.clone()).unwrap();
    let options = AdoptOptions { keys: &fixture.keys(), run: None, name: Some("a"), progress: &|_, _| {} };
    adopter.log.writer().unwrap().adopt(&fixture.peer(), &options).unwrap();
    for other in [&copy, &adopter] {
        assert!(nodes.iter().all(|node| other.node(&node.id.to_string()).remains == node.remains));
        assert_eq!(
            audit::run(&other.replica(other.elsewhere("replica")), &Default::default()).unwrap().erased,
            2
        );
        other.compact(Select::All);
        assert_eq!(other.audit().unwrap().erased, 2);
    }
    assert_eq!(copy.append(export.clone()).unwrap().added, 0);
    for (old, new) in [
        (r#""output":"result 1","#, ""),
        (r#""output":"result 1""#, r#""output":"result 1","input":0"#),
        ("result 1", "result 2"),
    ] {
        assert!(Fixture::new().append(export.replace(old, new)).is_err(), "{new}");
    }
}

#[test]
fn nothing_brings_it_back() {
    let fixture = Fixture::new();
    let chat = json!([{"role": "user", "content": format!("my key is {SECRET}")}, {"role": "assistant", "content": "noted"}]).to_string();
    let transcript = lines(&[
        json!({"type": "user", "uuid": "u1", "parentUuid": null, "sessionId": "s", "message": {"role": "user", "content": SECRET}}),
    ]);
    let add = || {
        let imported = [fixture.import("chat", chat.clone()), fixture.import("session", transcript.clone())];
        let keyed = fixture.log.writer().unwrap().append(leaky(0)).unwrap();
        imported.into_iter().map(|summary| summary.unwrap().added).sum::<u64>() + u64::from(!keyed.duplicate)
    };
    assert_eq!(add(), 4);
    let (export, older) = (fixture.export(), fixture.copy("older"));
    let elsewhere = tempfile::tempdir().unwrap();
    fixture.archive_with(&fixture.log, false).unwrap();
    crate::support::copy_folder(&fixture.archive_dir(), elsewhere.path());
    assert_eq!(erase(&fixture.log, &containing(SECRET)).unwrap().nodes, 3);
    let is_clean = |log: &Log| {
        files_with(log.dir(), SECRET).is_empty() && audit::run(log, &Default::default()).unwrap().erased == 3
    };

    assert_eq!((add(), fixture.append(export).unwrap().added), (0, 0));
    assert!(is_clean(&fixture.log));
    assert_eq!(
        [fixture.import("chat", chat), fixture.import("session", transcript)]
            .map(|summary| summary.unwrap().assumed),
        [1; 2]
    );

    fs::remove_file(fixture.path("segments/000000000000.cold")).unwrap();
    let from_older = RepairOptions { from: older.dir().to_str(), ..Default::default() };
    assert_eq!(repair::run(&fixture.log, &from_older).unwrap().verdict.unwrap().erased, 3);
    assert!(is_clean(&fixture.log));

    repair::run(&older, &RepairOptions { from: fixture.log.dir().to_str(), ..Default::default() })
        .unwrap()
        .verdict
        .unwrap();
    assert!(is_clean(&older));

    // An archive that has the record, and the segment from before it.
    fixture.evict();
    let is_cold = |path: &std::path::PathBuf| path.extension() == Some("cold".as_ref());
    fs::remove_file(
        contents(&fixture.archive_dir()).into_iter().map(|(path, _)| path).find(is_cold).unwrap(),
    )
    .unwrap();
    fs::copy(elsewhere.path().join("000000000000.0.cold"), fixture.archive_dir().join("000000000000.0.cold"))
        .unwrap();
    let restored = fixture.elsewhere("restored");
    fixture.restore_to(&restored).unwrap();
    assert!(is_clean(&restored));
}

#[test]
fn a_copy_that_is_out_of_reach_is_named_and_is_no_success() {
    let fixture = in_every_tier();
    let stale = fixture.elsewhere("stale");
    for (refused, named) in [("size", "whatever is in"), ("remove", "000000000000.0.cold")] {
        let log =
            gated(
                &fixture.log,
                move |(call, ..)| if *call == refused { Err(io::Error::other("no way")) } else { Ok(()) },
            );
        let Err(Error::Erasure(ErasureError::Unfinished(left))) =
            erase(&log, &of_nodes(&["k3", "k12", "k42"], &[]))
        else {
            panic!("{refused}")
        };
        assert!(left.contains(named) && left.contains("no way"), "{left}");
        assert_eq!(erasure::unfinished_reason(&fixture.log.reader().unwrap()).unwrap(), Some(left));
        assert!(
            ["k3", "k12", "k42"]
                .iter()
                .all(|key| fixture.node(key).payloads[Field::Input].erased_by().is_some())
        );
        let audit = audit::run_deep(&fixture.log, &Default::default()).unwrap();
        assert_eq!(audit.outdated, ["000000000000.0.cold", "000000000010.0.cold"]);
        if refused == "size" {
            // It gets the evicted segment as it was, and the record.
            _ = fixture.replica(stale.clone());
            assert!(
                audit::run(&stale, &Default::default())
                    .is_ok_and(|audit| (audit.erased, audit.unerased) == (9, 0))
            );
        }
    }
    erasure::finish(&fixture.log).unwrap();
    assert_eq!(erasure::unfinished_reason(&fixture.log.reader().unwrap()).unwrap(), None);
    assert!(audit::run_deep(&fixture.log, &Default::default()).unwrap().outdated.is_empty());
}

#[test]
fn a_backup_and_an_open_reader_go_on_with_the_archives_new_generation() {
    let fixture = Fixture::with_segments(&[400]);
    fixture.evict();
    let (backup, reader) = (Log::at(fixture.root.path().join("backup")), fixture.log.reader().unwrap());
    backup::create(&fixture.log, backup.dir(), &|_, _| {}).unwrap();
    let many: Vec<_> = (0..300).map(|n| format!("k{n}")).collect();
    erase(&fixture.log, &Selection { nodes: many, fields: vec![Field::Input], ..Selection::default() })
        .unwrap();
    let expected = &fixture.nodes()[..400];
    assert_eq!(nodes_of(&backup), expected);
    assert_eq!(reader.node(Index(350)).unwrap(), expected[350]);
    assert_eq!(audit::run_deep(&backup, &Default::default()).unwrap().erased, 300);
}

#[test]
fn what_a_stopped_first_upload_left_is_erased() {
    let fixture = Fixture::new();
    fixture.log.writer().unwrap().append(leaky(0)).unwrap();
    let stopping =
        gated(&fixture.log, |(what, name, _)| match *what == "created" && name.ends_with(".cold") {
            true => Err(io::Error::other("stopped")),
            false => Ok(()),
        });
    fixture.archive_with(&stopping, false).unwrap_err();
    assert_eq!(files_with(&fixture.archive_dir(), SECRET).len(), 1);
    erase(&fixture.log, &containing(SECRET)).unwrap();
    assert_eq!(files_with(&fixture.archive_dir(), SECRET).len(), 0);
}

#[test]
fn an_earlier_archive_is_named_until_it_is_caught_up_or_forgotten() {
    for is_deleted in [false, true] {
        let fixture = in_every_tier();
        let (old, new) = (fixture.archive_dir(), fixture.root.path().join("new"));
        fixture.log.archive(&ArchiveOptions { url: new.to_str(), ..ArchiveOptions::default() }).unwrap();
        let names_it = |result| matches!(result, Err(Error::Erasure(ErasureError::Unfinished(left))) if left.contains(old.to_str().unwrap()));
        assert!(names_it(erase(&fixture.log, &containing(SECRET))));
        if is_deleted {
            let too_early = archive::forget(&fixture.log, old.to_str().unwrap());
            assert!(matches!(too_early, Err(Error::Archive(ArchiveError::NotGone { .. }))), "{too_early:?}");
            fs::write(old.join("archive.json"), "{").unwrap();
            let damaged = archive::forget(&fixture.log, old.to_str().unwrap());
            assert!(matches!(damaged, Err(Error::Archive(ArchiveError::NotGone { .. }))), "{damaged:?}");
            fs::remove_dir_all(&old).unwrap();
            assert!(names_it(erasure::finish(&fixture.log)), "it may only be unmounted");
            archive::forget(&fixture.log, new.to_str().unwrap()).unwrap_err();
            archive::forget(&fixture.log, old.to_str().unwrap()).unwrap();
        } else {
            fixture.archive_with(&fixture.log, false).unwrap();
        }
        erasure::finish(&fixture.log).unwrap();
        assert_eq!(files_with(fixture.root.path(), SECRET).len(), 0);
    }
}

#[test]
fn a_hold_blocks_erasing_its_run_until_it_is_released() {
    let fixture = Fixture::new();
    let writer = fixture.add(0..6).log.writer().unwrap();
    let record = erasure::hold(&writer, "r1", "a dispute", Some("counsel")).unwrap().index;
    assert!(
        erasure::hold(&writer, "r1", "again", None).is_err()
            && erasure::hold(&writer, "r9", "x", None).is_err()
            && erasure::release(&writer, "r0", "", None).is_err()
    );
    writer.append(numbered(7)).unwrap();
    for what in [
        of_nodes(&["k0", "k7"], &[]),
        containing("result"),
        Selection { run: Some("r1".into()), ..Selection::default() },
    ] {
        assert!(
            matches!(erase(&fixture.log, &what), Err(Error::Erasure(ErasureError::Held { run, record: by, .. })) if run == "r1" && by == record)
        );
    }
    assert_eq!(fixture.audit().unwrap().erased, 0);
    assert_eq!(fixture.erase(&["k0"], &[]).nodes, 1);
    erasure::release(&writer, "r1", "settled", None).unwrap();
    assert_eq!(
        erase(&fixture.log, &Selection { run: Some("r1".into()), ..Selection::default() }).unwrap().nodes,
        3
    );
    assert_eq!(erasure::holds(&fixture.log.reader().unwrap()).unwrap(), []);
}

fn page(text: &str, base: Option<&str>) -> [PageChange; 1] {
    [PageChange { path: "p.md".into(), text: Some(text.into()), base: base.map(Into::into), tier: None }]
}

#[test]
fn pruning_frees_the_disk_and_spares_the_held_the_tagged_the_current_and_the_young() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let bulky = |n| numbered(n).no_parents().input(noise(n, 4000));
    writer.commit((0..60).map(bulky)).unwrap();
    erasure::hold(&writer, "r2", "a dispute", None).unwrap();
    history::tag(&writer, "best", fixture.node("k3").id).unwrap();
    for text in ["old text", "current text"] {
        pages::write(&writer, &page(text, None), Author::default()).unwrap();
    }
    writer.seal().unwrap();
    // Each reading of the clock moves it a second.
    (0..500).for_each(|_| drop(erasure::preview(&fixture.log.reader().unwrap(), &older_than(9999))));
    writer.commit((60..63).map(bulky)).unwrap();
    writer.close().unwrap();
    let (before, cold) = (fixture.nodes(), fixture.compact(Select::All).cold.bytes);

    let preview = erasure::preview(&fixture.log.reader().unwrap(), &older_than(400)).unwrap();
    assert_eq!((preview.nodes, preview.spared, preview.segments), (40, 22, 1));
    assert_eq!(fixture.nodes(), before);
    assert_eq!(erase(&fixture.log, &older_than(400)).unwrap().nodes, 40);
    for (was, is) in before.iter().zip(fixture.nodes()) {
        let goes = was.index.0 < 60 && was.index.0 % 3 != 2 && was.index.0 != 3
            || was.output().is_some_and(|text| text.as_str() == Some("old text"));
        assert_eq!(
            (is.id, &is.header, &is.parents, is.seed.is_none()),
            (was.id, &was.header, &was.parents, goes)
        );
    }
    assert!(fixture.log.reader().unwrap().usage().unwrap().cold.bytes < cold / 2);
    assert_eq!(erase(&fixture.log, &older_than(400)).unwrap().nodes, 0);
}

fn older_than(seconds: u64) -> Selection {
    Selection { older_than: Some(Duration::from_secs(seconds).into()), ..Selection::default() }
}

#[test]
fn the_verbs_never_take_an_erased_payload_for_an_absent_one() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let said = |run| Step::new("message").name("user").run(run).key(format!("in {run}")).output("the same");
    writer.commit([said("a"), said("b")]).unwrap();
    pages::write(&writer, &page(SECRET, None), Author::default()).unwrap();
    fixture.erase(&["in a", "in b", "@2"], &[]);
    let reader = fixture.log.reader().unwrap();
    assert_eq!(reader.diff_runs("a", "b").unwrap().common, 0);
    assert_eq!(reader.diff_runs("a", "a").unwrap().differences, []);
    assert!(
        history::messages(&reader, "a").unwrap().to_string().contains("erased by")
            && history::explain(&reader, Index(0), true).unwrap().contains("erased by")
    );
    assert!(matches!(
        history::merge(&writer, "a", Index(1), Settle::Never),
        Err(Error::Erasure(ErasureError::Erased { .. }))
    ));
    assert!(matches!(
        stepseal::history::redo(fixture.node("a"), |_| panic!()),
        Err(Error::Erasure(ErasureError::Erased { .. }))
    ));
    let proven = fixture.check(&fixture.bundle(whole_run("a"), &Field::ALL)).unwrap();
    assert_eq!(proven.nodes[0].payloads, fixture.node("a").payloads);

    assert!(matches!(pages::get(&reader, "p.md", None), Err(Error::Erasure(ErasureError::Erased { .. }))));
    let outcome = |text, base| {
        pages::write(&writer, &page(text, base), Author::default()).map(|written| written[0].outcome)
    };
    assert_eq!(outcome(SECRET, Some("v1")).unwrap(), PageOutcome::Erased);
    assert_eq!(outcome("clean", None).unwrap(), PageOutcome::Changed);
    assert_eq!(outcome(SECRET, Some("v1")).unwrap(), PageOutcome::Erased);
    assert!(matches!(
        pages::restore(&writer, "p.md", "v1", Author::default()),
        Err(Error::Erasure(ErasureError::Erased { .. }))
    ));
}

#[test]
fn a_record_never_has_the_text_and_a_preview_says_where_that_is_permanent() {
    let fixture = Fixture::new();
    fixture.log.writer().unwrap().commit([numbered(0).input(SECRET), numbered(1).name(SECRET)]).unwrap();
    let preview = erasure::preview(&fixture.log.reader().unwrap(), &containing(SECRET)).unwrap();
    assert_eq!(
        (preview.permanent, &preview.examples[..]),
        (vec![Index(1)], &["@0  r0  tool_call: input".to_owned()][..])
    );
    assert!(erasure::erase(&fixture.log, &containing(SECRET), &format!("{SECRET} leaked"), None).is_err());
    assert!(
        erasure::erase(&fixture.log, &containing(SECRET), " ", None).is_err()
            && erase(&fixture.log, &Selection::default()).is_err()
    );
    assert_eq!(fixture.nodes().len(), 2);
}

#[test]
fn many_scattered_nodes_take_several_records_in_one_commit() {
    let fixture = Fixture::new();
    fixture.add(0..1500);
    let erased = erase(&fixture.log, &Selection { run: Some("r1".into()), ..Selection::default() }).unwrap();
    assert_eq!((erased.nodes, erased.records.len(), fixture.audit().unwrap().erased), (500, 3, 500));
}
