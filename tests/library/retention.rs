//! The retention period, ages under a wrong clock, and what an audit reports of both.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use stepseal::{
    Error, Index, Log, Result,
    audit::PolicyEvent,
    erasure::{self, Erased, Selection},
    error::ErasureError,
    exchange,
    log::{Env, Select},
    masking::Mask,
    node::Time,
};

use crate::support::{
    Fixture,
    erasing::{erase, of_nodes},
    numbered, seeded_env,
};

const DAY: i64 = 86_400_000_000_000;

/// A log whose clock shows the day that it was last set to, counted from the log's creation.
struct Dated {
    fixture: Fixture,
    day: Arc<AtomicI64>,
}

impl Dated {
    fn new() -> Self {
        let mut fixture = Fixture::new();
        let day = Arc::new(AtomicI64::new(0));
        let today = day.clone();
        let start: Time = "2026-01-01T12:00:00Z".parse().unwrap();
        let clock = Arc::new(move || Time(start.0 + today.load(Relaxed) * DAY));
        fixture.log = fixture.log.clone().with_env(Env { clock, ..seeded_env(3) });
        Self { fixture, day }
    }

    /// Has one node in a segment of its own for each day.
    fn with_nodes_on(days: &[i64]) -> Self {
        let dated = Self::new();
        for (n, &day) in (0..).zip(days) {
            let writer = dated.on(day).writer().unwrap();
            writer.append(numbered(n)).unwrap();
            writer.close_segment().unwrap();
        }
        dated
    }

    fn on(&self, day: i64) -> &Log {
        self.day.store(day, Relaxed);
        &self.fixture.log
    }

    fn retain(&self, day: i64, age: &str) {
        let age = (age != "off").then(|| age.parse().unwrap());
        erasure::set_retention(&self.on(day).writer().unwrap(), age, Some("officer")).unwrap();
    }

    fn prune(&self, day: i64) -> Result<Erased> {
        erase(self.on(day), &older_than("90d"))
    }

    fn kept(&self) -> Vec<u64> {
        self.fixture.nodes().iter().filter(|node| node.output().is_some()).map(|node| node.index.0).collect()
    }
}

fn older_than(age: &str) -> Selection {
    Selection { older_than: Some(age.parse().unwrap()), ..Selection::default() }
}

fn said(events: &[PolicyEvent]) -> Vec<&str> {
    events.iter().map(|event| &*event.what).collect()
}

#[test]
fn nothing_is_erased_within_the_retention_period_unless_the_record_says_so() {
    let log = Dated::with_nodes_on(&[0, 50, 60]);
    log.retain(60, "90d");
    for what in [of_nodes(&["k0", "k1"], &[]), older_than("45d")] {
        let refusal = erase(log.on(100), &what).unwrap_err();
        assert!(
            matches!(refusal, Error::Erasure(ErasureError::Retained { node: Index(1), .. })),
            "{refusal}"
        );
    }
    let despite = |key| Selection { despite_retention: true, ..of_nodes(&[key], &[]) };
    let [due, early] = ["k0", "k1"].map(|key| erase(log.on(100), &despite(key)).unwrap().records[0]);
    let meta = |record: Index| {
        log.fixture.node(&format!("@{record}")).meta().unwrap().get("despite_retention").is_some()
    };
    assert_eq!([meta(due), meta(early)], [false, true]);

    // Erasing the record's own payload does not hide it.
    log.retain(100, "off");
    log.fixture.erase(&[&format!("@{early}")], &[]);
    let events = log.fixture.audit().unwrap().events;
    assert_eq!(said(&events.early_erasures), ["erased despite the retention of 90d"]);
    assert_eq!((events.early_erasures[0].record, log.kept()), (early, vec![2]));
}

#[test]
fn an_audit_reports_each_protection_that_was_ended() {
    let log = Dated::with_nodes_on(&[0]);
    for age in ["30d", "90d", "90d", "6min", "off"] {
        log.retain(1, age);
    }
    let writer = log.on(2).writer().unwrap();
    erasure::hold(&writer, "r0", "a dispute", None).unwrap();
    erasure::release(&writer, "r0", "", Some("counsel")).unwrap();
    let add = |name: &str, pattern: &str| {
        log.on(3).add_mask(Mask { name: name.into(), pattern: Some(pattern.into()) })
    };
    for (name, pattern) in [("a", "secret-1"), ("a", "secret-1"), ("a", "secret-2"), ("b", "x")] {
        add(name, pattern).unwrap();
    }
    log.on(3).remove_mask("a").unwrap();
    let settings = fs::read_to_string(log.fixture.path("log.json")).unwrap();
    fs::write(log.fixture.path("log.json"), settings.replace(r#""b""#, r#""c""#)).unwrap();

    let events = log.fixture.audit().unwrap().events;
    assert_eq!(
        said(&events.shortened_retention),
        ["shortened from 90d to 6min", "shortened from 6min to off"]
    );
    assert_eq!(
        events.released_holds[0].to_string(),
        r#"the hold on "r0" was released (@6, by counsel, 2026-01-03T12:00:00Z)"#
    );
    let masks = said(&events.changed_masks);
    assert_eq!(
        masks[..4],
        [r#""a" was added"#, r#""a" was replaced"#, r#""b" was added"#, r#""a" was removed"#]
    );
    assert!(masks[4].starts_with(r#""b" is not in log.json"#) && !log.fixture.export().contains("secret-"));
}

#[test]
fn an_audit_finds_an_early_erasure_that_its_record_does_not_admit() {
    let log = Dated::with_nodes_on(&[0]);
    log.retain(0, "90d");
    // The clock is old enough only when the erasure is allowed.
    let readings = AtomicI64::new(0);
    let start: Time = "2026-01-02T00:00:00Z".parse().unwrap();
    let clock =
        Arc::new(move || Time(start.0 + if readings.fetch_add(1, Relaxed) == 0 { 100 * DAY } else { 0 }));
    erase(&log.fixture.log.clone().with_env(Env { clock, ..seeded_env(4) }), &of_nodes(&["k0"], &[]))
        .unwrap();
    let events = log.fixture.audit().unwrap().events;
    assert_eq!(said(&events.early_erasures), ["erased @0 within the retention of 90d, and did not say so"]);
}

#[test]
fn migrating_keeps_the_period_and_what_arrives_erased_is_not_early() {
    let log = Dated::with_nodes_on(&[0]);
    log.fixture.erase(&["k0"], &[]);
    log.retain(0, "90d");
    let to = log.fixture.root.path().join("new");
    exchange::migrate(log.on(1), &to, &Default::default()).unwrap();
    assert_eq!(erasure::retention(&Log::at(to).reader().unwrap()).unwrap(), "90d".parse().ok());

    let other = Fixture::with(&Default::default(), 2);
    erasure::set_retention(&other.log.writer().unwrap(), "90d".parse().ok(), None).unwrap();
    other.append(log.fixture.export()).unwrap();
    let audit = other.audit().unwrap();
    assert_eq!((audit.erased, audit.events.early_erasures.len()), (1, 0));
}

#[test]
fn an_epoch_in_the_future_stops_neither_pruning_nor_archiving() {
    let log = Dated::with_nodes_on(&[0, 3650, 2, 50]);
    assert_eq!(
        log.on(100).compact(Select::OlderThan("90d".parse().unwrap()), &|_, _| {}).unwrap().cold.segments,
        3
    );
    let pruned = log.prune(100).unwrap();
    assert_eq!((log.kept(), pruned.cutoff), (vec![3], "2026-01-11T12:00:00Z".parse().ok()));
    let [[earlier, later]] = log.fixture.audit().unwrap().events.epochs_out_of_order[..] else { panic!() };
    assert_eq!([earlier.epoch, later.epoch], [2, 3]);
}

#[test]
fn an_epoch_in_the_past_makes_nothing_go_early() {
    let log = Dated::with_nodes_on(&[0, -3650, 50]);
    assert_eq!(
        log.on(100).compact(Select::OlderThan("90d".parse().unwrap()), &|_, _| {}).unwrap().cold.segments,
        1
    );
    log.retain(100, "90d");
    assert!(erase(log.on(100), &of_nodes(&["k1"], &[])).is_err());
    log.prune(100).unwrap();
    assert_eq!(log.kept(), [1, 2]);
    log.prune(141).unwrap();
    assert_eq!(log.kept(), [0; 0]);
}

#[test]
fn a_delay_by_a_wrong_time_names_its_epoch() {
    for (days, today, epoch) in
        [(&[0, 3650][..], 100, Some(2)), (&[0, 60, 2], 100, Some(2)), (&[0, 3650, 2], 100, None)]
    {
        let log = Dated::with_nodes_on(days);
        let preview = erasure::preview(&log.on(today).reader().unwrap(), &older_than("90d")).unwrap();
        assert_eq!(preview.delayed_by.map(|doubtful| doubtful.epoch), epoch, "{days:?}");
    }
}

#[test]
fn a_jump_of_the_clock_must_be_confirmed() {
    // In the second log, a writer has already sealed under the wrong clock.
    for days in [&[0, 1][..], &[0, 1, 366]] {
        let log = Dated::with_nodes_on(days);
        assert!(
            matches!(log.prune(366), Err(Error::Erasure(ErasureError::ClockJumped { last, .. })) if last.epoch == 2)
        );
        assert_eq!(
            erase(log.on(366), &Selection { confirm_clock: true, ..older_than("90d") }).unwrap().nodes,
            2
        );
        assert_eq!(log.prune(367).unwrap().nodes, 0);
    }
    let monthly = Dated::with_nodes_on(&[0]);
    assert_eq!([89, 120].map(|day| monthly.prune(day).unwrap().nodes), [0, 1]);

    let retained = Dated::with_nodes_on(&[0]);
    retained.retain(0, "2557d");
    let refusal = erase(retained.on(3650), &of_nodes(&["k0"], &[]));
    assert!(matches!(refusal, Err(Error::Erasure(ErasureError::ClockJumped { .. }))));
}
