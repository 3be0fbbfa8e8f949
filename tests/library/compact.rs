//! When segments are compacted, and that nobody can tell.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use stepseal::{
    Error, Index, Log, Settings, Step, audit,
    error::{KeyError, LookupError},
    log::{Age, Env, Select},
    node::Time,
};

use crate::{
    support::{
        Fixture, numbered, seeded_env,
        stored::{edit, find, frames, mend_segment},
        tiers::{answers, prompted},
    },
    warnings::warnings_during,
};

const DAY: i64 = 86_400_000_000_000;

fn on_day(log: &Log, day: i64) -> Log {
    log.clone().with_env(Env { clock: Arc::new(move || Time(day * DAY)), ..seeded_env(day as u64) })
}

/// The fixture's log as users get it, with writers that compact.
fn compacting(fixture: &Fixture, env: Env) -> Log {
    Log::at(fixture.log.dir()).with_key_dir(fixture.root.path().join("keys")).with_env(env)
}

#[test]
fn every_answer_is_the_same_in_every_tier_and_from_a_rebuilt_index() {
    let fixture = Fixture::with_segments(&[1, 40, 301]);
    fixture.add(301..310);
    let (before, opened_hot) = (answers(&fixture.log).unwrap(), fixture.log.reader().unwrap());
    let check = |names: &[&str]| {
        assert_eq!(fixture.segment_names(), names);
        assert_eq!(answers(&fixture.log).unwrap(), before);
        audit::run_deep(&fixture.log, &Default::default()).unwrap();
        // Some index files, and then none. Those that are left end inside a cold block.
        let copy = fixture.copy(&names.concat());
        while let Some(last) =
            fs::read_dir(copy.dir().join("index")).unwrap().map(|file| file.unwrap().path()).max()
        {
            fs::remove_file(last).unwrap();
            audit::run(&copy, &Default::default()).unwrap();
        }
        assert_eq!(answers(&copy).unwrap(), before);
        fixture.forget_primary();
        copy.writer().unwrap().close().unwrap();
        assert_eq!(answers(&copy).unwrap(), before);
        audit::run(&copy, &Default::default()).unwrap();
    };
    fixture.compact(Select::ThroughEpoch(3));
    check(&["0.cold", "1.cold", "40.hot", "301.hot"]);
    fixture.compact(Select::All);
    check(&["0.cold", "1.cold", "40.cold", "301.cold", "310.hot"]);
    fixture.evict();
    check(&["0.evicted", "1.evicted", "40.evicted", "301.evicted", "310.hot"]);

    let still: Vec<_> = opened_hot.nodes_from(Index(0)).map(Result::unwrap).collect();
    assert_eq!(still, fixture.nodes());
    let restored = fixture.elsewhere("restored");
    fixture.restore_to(&restored).unwrap();
    assert_eq!(answers(&restored).unwrap(), before);
}

#[test]
fn appends_go_on_from_compacted_nodes() {
    let fixture = Fixture::with_segments(&[200]);
    let writer = fixture.log.writer().unwrap();
    fixture.compact(Select::All);
    for writer in [writer, fixture.log.writer().unwrap()] {
        assert!(writer.append(prompted(150)).unwrap().duplicate);
        assert!(
            writer
                .append(prompted(150).output("other"))
                .unwrap_err()
                .to_string()
                .contains("different output")
        );
        writer.append(Step::new("next").key("next").run("r0")).unwrap();
    }
    let nodes = fixture.nodes();
    assert_eq!((nodes.len(), &nodes[200].parents[..]), (201, &[nodes[198].id][..]));
}

#[test]
fn selectors_take_whole_closed_segments_by_the_time_of_sealing() {
    let fixture = Fixture::new();
    for day in 1..=4 {
        let writer = on_day(&fixture.log, 10 * day).writer().unwrap();
        writer.append(numbered(day as u64).parents([""; 0]).time(Time(0))).unwrap();
        (day < 4).then(|| writer.close_segment().unwrap());
    }
    let compact = |select| {
        on_day(&fixture.log, 40).compact(select, &|_, _| {}).map(|done| (done.cold.nodes, done.left_hot))
    };
    let older_than = |age: &str| compact(Select::OlderThan(age.parse().unwrap())).unwrap();
    assert_eq!([older_than("30d 1s"), older_than("30d"), older_than("30d")], [(0, 4), (1, 3), (0, 3)]);
    assert!(matches!(
        compact(Select::ThroughEpoch(5)),
        Err(Error::Lookup(LookupError::NoEpoch { asked: 5, latest: 4 }))
    ));
    assert_eq!(compact(Select::ThroughEpoch(2)).unwrap(), (1, 2));

    // Only closing the active segment needs the key.
    let keyless = fixture.log.clone().with_key_dir(fixture.root.path().join("none"));
    assert_eq!(keyless.compact(Select::Closed, &|_, _| {}).unwrap().left_hot, 1);
    assert!(matches!(keyless.compact(Select::All, &|_, _| {}), Err(Error::Key(KeyError::Missing(_)))));
    assert_eq!([compact(Select::All).unwrap(), compact(Select::All).unwrap()], [(1, 0), (0, 0)]);
    assert_eq!(Fixture::new().compact(Select::All), Default::default());
}

#[test]
fn ages_are_read_as_people_write_them() {
    for (text, shown) in
        [("0", "0s"), ("90s", "90s"), ("15m", "15m"), ("36h", "36h"), ("2 weeks", "14d"), (" 1d 12h", "36h")]
    {
        assert_eq!(text.parse::<Age>().unwrap().to_string(), shown);
    }
    for text in ["", "30", "-1d", "1mo", "1y", "soon"] {
        assert!(text.parse::<Age>().is_err(), "{text}");
    }
}

#[test]
fn a_writer_compacts_by_itself_as_the_setting_says() {
    let fixture = Fixture::with(&Settings { segment_size: 1, compact_after: None, ..Settings::default() }, 1);
    let log = compacting(&fixture, seeded_env(2));
    let add = |log: &Log, n| log.writer().unwrap().append(numbered(n)).unwrap();
    add(&log, 0);
    log.set_compact_after(Some("1h".parse().unwrap())).unwrap();
    add(&log, 1);
    log.set_compact_after(Some(Age::ZERO)).unwrap();
    add(&log.clone().without_compaction(), 2);
    assert_eq!(fixture.segment_names(), ["0.hot", "1.hot", "2.hot", "3.hot"]);

    // Closing is not held up by a backlog.
    add(&log, 3);
    assert_eq!(fixture.segment_names(), ["0.cold", "1.hot", "2.hot", "3.hot", "4.hot"]);

    let writer = compacting(&fixture, Env { tick: Some(Duration::from_millis(10)), ..seeded_env(3) })
        .writer()
        .unwrap();
    writer.append(numbered(4)).unwrap();
    let start = Instant::now();
    while fixture.segment_names() != ["0.cold", "1.cold", "2.cold", "3.cold", "4.cold", "5.hot"] {
        assert!(start.elapsed().as_secs() < 60, "{:?}", fixture.segment_names());
        thread::sleep(Duration::from_millis(10));
    }
    writer.close().unwrap();
    fixture.audit().unwrap();
}

#[test]
fn readers_and_writers_carry_on_during_compaction_and_eviction() {
    let fixture = Fixture::with_segment_size(3000);
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let meanwhile = |work: fn(&Fixture)| {
            let (fixture, is_done) = (&fixture, &is_done);
            scope.spawn(move || {
                std::iter::repeat(()).take_while(|()| !is_done.load(SeqCst)).for_each(|()| work(fixture))
            })
        };
        meanwhile(|fixture| _ = fixture.evict());
        meanwhile(|fixture| _ = fixture.audit().unwrap());
        meanwhile(|fixture| {
            for (n, node) in fixture.nodes().iter().enumerate() {
                assert_eq!(node.output().unwrap().as_str().unwrap(), format!("result {n}"));
            }
        });
        let writer = compacting(&fixture, Env { tick: Some(Duration::from_millis(1)), ..seeded_env(3) })
            .writer()
            .unwrap();
        let appended = (0..400).try_for_each(|n| writer.commit([prompted(n / 2), prompted(n)]).map(drop));
        is_done.store(true, SeqCst);
        appended.unwrap();
    });
    assert_eq!(fixture.evict().archived, 400);
    assert_eq!(audit::run_deep(&fixture.log, &Default::default()).unwrap().archived, 400);
}

#[test]
fn a_damaged_original_is_named_and_kept_and_the_others_are_compacted() {
    for mends in [false, true] {
        let fixture = Fixture::with_segments(&[10, 20]);
        let (file, log) = (fixture.files("segments").remove(0), fixture.log.reader().unwrap().id().0);
        edit(&file, |segment| {
            let (layout, at) = (frames(segment), find(segment, b"result 7"));
            segment[at] ^= 1;
            mends.then(|| mend_segment(segment, log, &layout));
        });
        let error = fixture.log.compact(Select::All, &|_, _| {}).unwrap_err();
        assert!(
            matches!(&error, Error::Damaged(damage) if damage.file == file && damage.first_node() == Some(7)),
            "{error}"
        );
        assert_eq!(fixture.segment_names(), ["0.hot", "10.cold", "20.hot"]);

        let heard =
            warnings_during(|| _ = compacting(&fixture, seeded_env(2)).writer().unwrap().close().unwrap());
        assert_eq!(heard, [format!("a closed segment was left uncompacted: {error}")]);
    }
}

#[test]
fn what_a_crash_leaves_between_tiers_is_read_and_then_cleared() {
    let fixture = Fixture::with_segments(&[30]);
    let (before, mut left) = (answers(&fixture.log).unwrap(), Vec::new());
    for _ in 0..2 {
        let file = fixture.files("segments").remove(0);
        left.push((fs::read(&file).unwrap(), file));
        if left.len() == 1 { _ = fixture.compact(Select::All) } else { _ = fixture.evict() }
    }
    for (bytes, file) in left {
        fs::write(file.with_extension("cold.tmp"), "torn").unwrap();
        fs::write(file, bytes).unwrap();
        assert_eq!(answers(&fixture.log).unwrap(), before);
        fixture.audit().unwrap();
    }
    fixture.evict();
    assert_eq!(fixture.segment_names(), ["0.evicted", "30.hot"]);
    assert_eq!(answers(&fixture.log).unwrap(), before);
}

#[test]
fn usage_counts_each_tier() {
    let fixture = Fixture::with_segments(&[10, 30, 60]);
    let size = |n: usize| fs::metadata(&fixture.files("segments")[n]).unwrap().len();
    let hot = [0, 1].map(size);
    fixture.compact(Select::ThroughEpoch(4));
    let cold = [0, 1].map(size);
    let url = fixture.archive_dir();
    let options = stepseal::archive::ArchiveOptions {
        url: url.to_str(),
        select: Select::ThroughEpoch(2),
        evict: true,
        ..Default::default()
    };
    assert_eq!(fixture.log.archive(&options).unwrap().not_archived, 50);

    let usage = fixture.log.reader().unwrap().usage().unwrap();
    let tiers = [usage.evicted, usage.cold, usage.hot].map(|tier| (tier.segments, tier.nodes, tier.bytes));
    assert_eq!(tiers, [(1, 10, cold[0]), (1, 20, cold[1]), (2, 30, size(2) + size(3))]);
    assert_eq!(usage.ratio(), Some((hot[0] + hot[1]) as f64 / (cold[0] + cold[1]) as f64));
    assert_eq!((usage.stub_bytes, usage.archive.unwrap().nodes), (size(0), 10));
}
