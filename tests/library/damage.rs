//! Damage to acknowledged data is reported with its place, is never cut away, and takes no other node with it.

use std::{fs, ops::Range, path::Path};

use stepseal::{
    Error, Index, Node, Settings, Step, audit,
    log::Select,
    segment::{Affected, Damage},
};

use crate::support::{
    Fixture, contents, numbered,
    stored::{EPOCH_RECORD, edit, find, frames},
    tiers::{answers, prompted},
};

fn damage(error: Error) -> Damage {
    let Error::Damaged(damage) = error else { panic!("{error}") };
    *damage
}

/// Checks that exactly `lost` cannot be read, singly or in order, and that all who say so name `file`.
fn assert_loses(fixture: &Fixture, nodes: &[Node], file: &Path, lost: Range<u64>) {
    let (reader, before) = (fixture.log.reader().unwrap(), contents(&fixture.path("segments")));
    for node in nodes {
        match reader.node(node.index) {
            Ok(read) => assert!(read == *node && !lost.contains(&node.index.0), "@{}", node.index),
            Err(error) => {
                assert!(lost.contains(&node.index.0) && damage(error.clone()).file == file, "{error}")
            }
        }
        let by_key = reader.find_key(node.header.key.as_ref().unwrap());
        assert!(by_key.map_or(lost.contains(&node.index.0), |found| found == Some(node.index)));
    }
    let (read, errors): (Vec<_>, Vec<_>) = reader.nodes_from(Index(0)).partition(Result::is_ok);
    assert_eq!(read.len(), nodes.len() - lost.clone().count());
    let reported: Vec<_> = errors.into_iter().map(|error| damage(error.unwrap_err()).nodes).collect();
    assert_eq!(reported, Vec::from_iter((!lost.is_empty()).then_some(Affected::Among(lost.clone()))));

    let found = damage(fixture.audit().unwrap_err());
    assert!(found.file == file && (lost.is_empty() || found.first_node() <= Some(lost.start)), "{found}");
    // A writer may go on or refuse, but it leaves the evidence.
    let _ = fixture.log.writer().and_then(|writer| writer.close());
    assert!(contents(&fixture.path("segments")) == before && fixture.audit().is_err());
}

/// Two closed segments of two commits, and an active one of five commits of two nodes.
fn log() -> (Fixture, Vec<Node>) {
    let fixture = Fixture::with_segments(&[10, 20]);
    let writer = fixture.log.writer().unwrap();
    (20..30).step_by(2).for_each(|n| drop(writer.commit((n..n + 2).map(prompted)).unwrap()));
    writer.close().unwrap();
    let nodes = fixture.nodes();
    (fixture, nodes)
}

/// Does it with the durable mark, and as after a power cut that lost it.
fn with_and_without_mark(spoil: impl Fn(&Fixture) -> (usize, Range<u64>)) {
    for has_mark in [true, false] {
        let (fixture, nodes) = log();
        let files = fixture.files("segments");
        let (segment, lost) = spoil(&fixture);
        (!has_mark).then(|| fs::remove_file(fixture.path("durable")).unwrap());
        assert_loses(&fixture, &nodes, &files[segment], lost);
    }
}

fn change(fixture: &Fixture, segment: usize, how: impl FnOnce(&mut Vec<u8>)) {
    edit(&fixture.files("segments")[segment], how);
}

#[test]
fn a_flipped_bit_costs_one_node_or_at_most_its_frame() {
    type Place = fn(&[u8]) -> usize;
    let places: [(usize, Place, Range<u64>); 5] = [
        (1, |bytes| find(bytes, b"result 13"), 13..14),
        (2, |bytes| find(bytes, b"k29"), 29..30),
        (2, |bytes| frames(bytes)[1].0 + 9, 22..24),
        (0, |_| 20, 0..0),
        (0, |bytes| bytes.len() - 1, 0..0),
    ];
    for (segment, place, lost) in places {
        with_and_without_mark(|fixture| {
            change(fixture, segment, |bytes| {
                let at = place(bytes);
                bytes[at] ^= 1;
            });
            (segment, lost.clone())
        });
    }
}

#[test]
fn a_cut_on_a_commits_boundary_or_inside_one_costs_what_follows_in_that_segment() {
    for (segment, commit, lost) in [(0, 1, 5..10), (2, 3, 26..30), (2, 0, 20..30)] {
        for inside in [0, 50] {
            with_and_without_mark(|fixture| {
                change(fixture, segment, |bytes| bytes.truncate(frames(bytes)[commit].0 + inside));
                (segment, lost.clone())
            });
        }
    }
}

#[test]
fn a_deleted_swapped_or_foreign_segment_costs_its_own_nodes() {
    let other = Fixture::with(&Settings { segment_size: 1, ..Settings::default() }, 2);
    other.add(0..10).add(10..20).add(20..30);
    for (segment, lost) in [(0, 0..10), (1, 10..20), (2, 20..30)] {
        let spoilers: [&dyn Fn(&Fixture); 3] = [
            &|fixture| fs::remove_file(&fixture.files("segments")[segment]).unwrap(),
            &|fixture| {
                change(fixture, segment, |bytes| {
                    *bytes = fs::read(&fixture.files("segments")[(segment + 1) % 3]).unwrap()
                })
            },
            &|fixture| {
                change(fixture, segment, |bytes| {
                    *bytes = fs::read(&other.files("segments")[segment]).unwrap()
                })
            },
        ];
        for spoil in spoilers {
            with_and_without_mark(|fixture| {
                spoil(fixture);
                (segment, lost.clone())
            });
        }
    }
}

#[test]
fn a_cut_cold_file_costs_its_own_nodes() {
    let (fixture, nodes) = log();
    fixture.compact(Select::Closed);
    change(&fixture, 1, |bytes| bytes.truncate(100));
    assert_loses(&fixture, &nodes, &fixture.files("segments")[1], 10..20);
}

#[test]
fn with_no_index_the_nodes_before_the_damage_are_read_and_no_answer_is_a_guess() {
    let (fixture, nodes) = log();
    fs::remove_dir_all(fixture.path("index")).unwrap();
    change(&fixture, 1, |bytes| bytes.truncate(frames(bytes)[1].0));
    let reader = fixture.log.reader().unwrap();
    assert_eq!(damage(reader.damage().unwrap()).nodes, Affected::Among(15..20));
    let mut read: Vec<_> = reader.nodes_from(Index(0)).collect();
    assert!(
        read.pop().unwrap().is_err() && read.into_iter().map(Result::unwrap).eq(nodes[..15].iter().cloned())
    );
    assert_eq!(reader.resolve("k14").unwrap(), Index(14));
    let guesses = [
        reader.resolve("k25").err(),
        reader.resolve("r0").err(),
        reader.run("r0").err(),
        reader.find_key("none").err(),
    ];
    assert!(guesses.iter().all(|error| matches!(error, Some(Error::Damaged(_)))), "{guesses:?}");
}

#[test]
fn a_damaged_epoch_record_costs_no_node_and_is_not_written_over() {
    for number in [2, 5] {
        let (fixture, nodes) = log();
        edit(&fixture.path("epochs"), |bytes| bytes[number * EPOCH_RECORD + 50] ^= 1);
        let epochs = fs::read(fixture.path("epochs")).unwrap();
        assert_loses(&fixture, &nodes, &fixture.path("epochs"), 0..0);
        assert_eq!(fixture.log.reader().unwrap().damage().is_some(), number == 5);
        assert_eq!(fs::read(fixture.path("epochs")).unwrap(), epochs);
    }
}

#[test]
fn derived_files_may_be_missing_or_damaged_with_no_change_to_any_answer() {
    let (fixture, _) = log();
    fixture.compact(Select::ThroughEpoch(2));
    let expected = answers(&fixture.log).unwrap();
    let is_derived = |path: &Path| {
        path.parent().unwrap().ends_with("index") || path.extension().is_none() && !path.ends_with("epochs")
    };
    let derived: Vec<_> =
        contents(fixture.log.dir()).into_iter().filter(|(path, _)| is_derived(path)).collect();
    assert!(derived.len() > 5);
    fixture.forget_primary();
    for (n, (path, good)) in derived.iter().enumerate() {
        let flipped = |at: usize| good.iter().enumerate().map(|(n, byte)| byte ^ u8::from(n == at)).collect();
        let spoilt = [
            None,
            Some(Vec::new()),
            Some(vec![0xff; 5000]),
            Some(flipped(3)),
            Some(flipped(good.len().saturating_sub(9))),
        ];
        for (m, bad) in spoilt.into_iter().enumerate() {
            let copy = fixture.copy(&format!("copy{n}-{m}"));
            let path = copy.dir().join(path.strip_prefix(fixture.log.dir()).unwrap());
            bad.map_or_else(|| fs::remove_file(&path), |bad| fs::write(&path, bad)).unwrap();
            audit::run(&copy, &Default::default()).unwrap();
            assert_eq!(answers(&copy).unwrap(), expected, "{path:?}");
            copy.writer().unwrap().close().unwrap();
            audit::run(&copy, &Default::default()).unwrap();
        }
    }
}

#[test]
fn a_running_writer_notices_files_that_are_deleted_under_it() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    for (n, name) in (0..).zip(["durable", "lock", "lock-queue"]) {
        fs::remove_file(fixture.path(name)).unwrap();
        let other = fixture.log.writer().unwrap();
        writer.append(numbered(n)).unwrap();
        assert!(
            fixture.log.reader().unwrap().size().0 == n + 1 && other.append(numbered(n)).unwrap().duplicate
        );
    }
    writer.seal().unwrap();
    fs::remove_file(&fixture.files("segments")[0]).unwrap();
    assert!(matches!(writer.append(Step::new("lost")), Err(Error::Damaged(_))));
}
