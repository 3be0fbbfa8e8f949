//! Bundles of a period, which must hold every node that the log sealed in it and no other.

use std::io::Cursor;

use sha2::{Digest, Sha256};
use stepseal::{
    Field, Step,
    history::{self, Period, PeriodEpochs, Reveal},
    keys,
    log::Select,
    node::Time,
    report::{self, CsvWriter, EvidenceFile, Sample},
    verify::{DatedNode, Discrepancy, Verdict, VerifyError, VerifyOptions},
};

use crate::support::{
    Fixture,
    periods::{by_agent, check_periods, joined, node_places, values},
};

/// The bundle of March, with its epochs changed as an owner who hides something would.
pub fn forged_march(fixture: &Fixture, change: impl FnOnce(&mut PeriodEpochs)) -> Vec<u8> {
    let reader = fixture.log.reader().unwrap();
    let mut epochs = "2026-03".parse::<Period>().unwrap().epochs(&reader).unwrap();
    change(&mut epochs);
    let mut bundle = Vec::new();
    history::bundle_period(
        &reader,
        &epochs,
        &Reveal::default(),
        &reader.latest_epoch().checkpoint,
        &mut bundle,
    )
    .unwrap();
    bundle
}

fn steps_of(bundle: &[u8], options: &VerifyOptions) -> Vec<DatedNode> {
    let mut steps = Vec::new();
    let file = EvidenceFile::open(Cursor::new(bundle.to_vec())).unwrap();
    report::each_node(vec![file], options, |step| {
        steps.push(step);
        Ok::<_, VerifyError>(())
    })
    .unwrap();
    steps
}

#[test]
fn a_month_has_exactly_what_was_sealed_in_it_and_says_who_wrote_it() {
    let fixture = Fixture::of_months();
    let march = fixture.period("2026-03");
    let all = check_periods(&[&march], &fixture.trusted()).unwrap();
    assert_eq!((all.indexes, all.unproven_end, all.tally.claimed_outside), (3..10, None, 1));
    assert_eq!((all.tally.without_writer, all.tally.discrepancies[&Discrepancy::ClaimedEarly]), (3, 1));
    assert!(!march.windows(7).any(|bytes| bytes == b"private"));

    let refunds =
        check_periods(&[&march], &VerifyOptions { filter: by_agent("refund"), ..fixture.trusted() }).unwrap();
    let outputs: Vec<_> = refunds.nodes.iter().map(|node| node.output().unwrap().to_string()).collect();
    assert_eq!(outputs, [r#""paid 1""#, r#""paid 2""#, r#""paid 3""#]);
    let token = refunds.tally.tokens.values().next().unwrap();
    assert_eq!((token.name.as_deref(), token.steps, token.revoked.is_some()), (Some("desk"), 3, true));
    assert_eq!(
        Verdict::Period(refunds.into()).headline(),
        r#"from 2026-03-01T00:00:00Z to 2026-03-31T23:59:59Z the log recorded exactly these 3 steps with agent "refund""#
    );
}

#[test]
fn a_step_that_a_filter_leaves_out_for_its_claimed_time_is_counted() {
    let fixture = Fixture::of_months();
    let mut options = VerifyOptions { filter: by_agent("chat"), ..fixture.trusted() };
    options.filter.since = "2026-03-01".parse().ok();
    let tally = check_periods(&[&fixture.period("..")], &options).unwrap().tally;
    assert_eq!((tally.steps, tally.other_times, tally.other_times_sealed_within), (2, 2, 1));
    assert!(["2026", "03"].iter().all(|typed| typed.parse::<Period>().is_err()));
}

#[test]
fn no_node_can_be_dropped_added_or_moved() {
    let fixture = Fixture::of_months();
    let all = values(&fixture.period("2026-03"));
    let check = |values: &[Vec<u8>]| check_periods(&[&joined(values)], &fixture.trusted());
    check(&all).unwrap();
    let places = node_places(&all);
    assert_eq!(places.len(), 7);
    for &place in &places {
        assert!(check(&[&all[..place], &all[place + 1..]].concat()).is_err());
        for to in 1..=all.len() {
            assert!(check(&[&all[..to], &all[place..=place], &all[to..]].concat()).is_err());
        }
        for &other in places.iter().filter(|&&other| other != place) {
            let mut swapped = all.clone();
            swapped.swap(place, other);
            assert!(check(&swapped).is_err());
        }
    }
    assert!((1..all.len()).all(|end| check(&all[..end]).is_err()));
}

#[test]
fn no_changed_byte_changes_the_nodes() {
    let fixture = Fixture::of_months();
    let (march, options) = (fixture.period("2026-03"), fixture.trusted());
    let true_one = check_periods(&[&march], &options).unwrap();
    let nodes_start = march.len() - values(&march)[1..].concat().len();
    for place in 25..march.len() {
        let mut changed = march.clone();
        changed[place] ^= 1;
        // The head's own times may move, as far as the epochs on each side allow.
        if let Ok(proven) = check_periods(&[&changed], &options) {
            assert!(place < nodes_start && proven.nodes == true_one.nodes, "{place}");
        }
    }
}

#[test]
fn the_first_and_the_last_epoch_cannot_be_left_out() {
    let fixture = Fixture::of_months();
    let check = |bundle: Vec<u8>| check_periods(&[&bundle], &fixture.trusted());
    assert_eq!(
        check(forged_march(&fixture, |epochs| epochs.before += 1)),
        Err(VerifyError::NotThePeriod("it starts too late"))
    );
    assert_eq!(
        check(forged_march(&fixture, |epochs| epochs.last -= 1)),
        Err(VerifyError::NotThePeriod("it ends too soon"))
    );

    let cut =
        check(forged_march(&fixture, |epochs| (epochs.last, epochs.is_closed) = (epochs.last - 2, false)))
            .unwrap();
    assert_eq!(cut.uncovered(), 4);
    assert!(Verdict::Period(cut.into()).headline().contains("and not up to 2026-03-31T23:59:59Z"));
}

#[test]
fn consecutive_periods_must_leave_no_gap_and_be_of_one_history() {
    let fixture = Fixture::of_months();
    let [february, march, april] = ["..2026-02", "2026-03", "2026-04"].map(|month| fixture.period(month));
    let options = &fixture.trusted();
    let whole = check_periods(&[&april, &february, &march], options).unwrap();
    assert_eq!((whole.indexes, whole.files, whole.unproven_end.is_some()), (0..11, 3, true));
    assert_eq!(check_periods(&[&february, &april], options), Err(VerifyError::Gap(3, 9)));
    assert!(matches!(check_periods(&[&march, &march], options), Err(VerifyError::Unsuitable(_))));

    let mut twin = fixture.twin();
    twin.at("2026-04-02T00:00:00Z").add(1..2);
    twin.at("2026-05-02T00:00:00Z").add(2..3);
    let mut fixture = fixture;
    fixture.at("2026-04-02T00:00:00Z").add(3..4);
    let mixed = check_periods(&[&fixture.period("2026-04"), &twin.period("2026-05")], options);
    assert!(matches!(mixed, Err(VerifyError::NotThePeriod(_))), "{mixed:?}");
}

#[test]
fn a_period_that_is_over_is_closed_even_if_nothing_followed_it() {
    let mut fixture = Fixture::of_months();
    let options = fixture.trusted();
    fixture.at("2026-06-02T00:00:00Z");
    for (month, nodes) in [("2026-04", 10..11), ("2026-05", 11..11)] {
        let proven = check_periods(&[&fixture.period(month)], &options).unwrap();
        assert_eq!((proven.indexes, proven.unproven_end), (nodes, None));
    }
    assert_eq!(fixture.nodes().len(), 12);
    let created = |month| check_periods(&[&fixture.period(month)], &options).unwrap().created.is_some();
    assert_eq!(["2025-12", "2026-02"].map(created), [true, false]);
}

#[test]
fn a_period_outlasts_erasure_eviction_and_rotation() {
    let mut fixture = Fixture::of_months();
    fixture.erase(&["pay2"], &[Field::Output]);
    fixture.compact(Select::All);
    fixture.evict();
    keys::rotate(&fixture.at("2026-05-01T00:00:00Z").log, None).unwrap();
    let march = fixture.period("2026-03");
    let proven = check_periods(&[&march], &fixture.trusted()).unwrap();
    assert_eq!((proven.indexes.clone(), proven.tally.shown[1].erased), (3..10, 1));

    assert_eq!(proven.tally.erasures.values().map(|erasure| erasure.payloads).collect::<Vec<_>>(), [1]);
    assert_eq!(check_periods(&[&fixture.period("2025-03")], &fixture.trusted()).unwrap().indexes, 0..0);

    let newest = VerifyOptions { keys: vec![fixture.log.key().unwrap()], ..VerifyOptions::default() };
    assert_eq!(check_periods(&[&march], &newest), Err(VerifyError::UnknownSealer));
}

#[test]
fn a_sample_is_the_steps_with_the_lowest_hashes_of_seed_and_id() {
    let fixture = Fixture::of_months();
    let steps = steps_of(&fixture.period(".."), &fixture.trusted());
    let mut sample = Sample::new(4, "audit 7");
    for step in &steps {
        sample.offer(step.clone());
    }
    let mut expected = steps;
    expected.sort_by_key(|step| Sha256::digest(format!("audit 7:{}", step.node.id)));
    expected.truncate(4);
    expected.sort_by_key(|step| step.node.index);
    assert_eq!(sample.finish(), expected);
}

#[test]
fn stored_text_is_never_a_formula_in_a_table() {
    let fixture = Fixture::new();
    let step = Step::new("@SUM(A1)").name("=1+1").agent(" +x\",\"y").output(-5i64).time(Time(0));
    fixture.log.writer().unwrap().append(step).unwrap();
    let mut table = Vec::new();
    CsvWriter::new(&mut table).write(&fixture.nodes().remove(0).into()).unwrap();
    let table = String::from_utf8(table).unwrap();
    let row =
        r#""0","1970-01-01T00:00:00.000000000Z",,,"main","' +x"",""y",,,"'@SUM(A1)","'=1+1","ok",,"-5","#;
    assert!(
        table.starts_with("\u{feff}index,time,") && table.lines().nth(1).unwrap().starts_with(row),
        "{table}"
    );
}
