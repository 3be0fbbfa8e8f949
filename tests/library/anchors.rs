//! Outside evidence of time, which must be kept for every hour and travel with every copy.

use std::io::Cursor;

use stepseal::{
    Index, Log, TreeSize, anchors, backup,
    log::Witness,
    node::Time,
    report::{self, EvidenceFile, Keep},
    verify::{Anchor, VerifyOptions, WitnessKey},
    witness,
};

use crate::support::{Fixture, periods::check_periods};

const SECRET: [u8; 32] = [1; 32];

fn witness_key() -> WitnessKey {
    WitnessKey::of_secret("witness.example", &SECRET).unwrap()
}

/// Grows a log by one node at each of these times of one day, and has a witness cosign it then.
fn witnessed(times: &[&str]) -> Fixture {
    let mut fixture = Fixture::new();
    witness::add(&fixture.log, Witness { url: "http://127.0.0.1:1".into(), key: witness_key() }).unwrap();
    for (n, time) in (0..).zip(times) {
        let time = format!("2026-03-01T{time}:00Z");
        let reader = fixture.at(&time).add(n..n + 1).log.reader().unwrap();
        let signed = reader.latest_epoch().checkpoint.verify(reader.key()).unwrap();
        let cosigned = signed.cosigned(&witness_key(), &SECRET, time.parse().unwrap());
        witness::keep_cosigned(&reader, &witness_key(), &cosigned).unwrap();
    }
    fixture
}

fn sizes(log: &Log) -> Vec<u64> {
    let size = |anchor: stepseal::Result<Anchor>| anchor.unwrap().checkpoint.size().0;
    anchors::list(&log.reader().unwrap(), TreeSize(0)).unwrap().map(size).collect()
}

fn with_policy(fixture: &Fixture) -> VerifyOptions {
    let policy = format!("witness w {}\nquorum w", witness_key()).parse().unwrap();
    VerifyOptions { policy: Some(policy), ..fixture.trusted() }
}

#[test]
fn a_proof_carries_the_earliest_cosignature_that_was_kept() {
    let fixture = witnessed(&["09:10", "09:50", "11:20", "12:05", "12:30"]);
    assert_eq!(sizes(&fixture.log), [2, 3]);
    for (index, seen) in [(0, "09:50"), (1, "09:50"), (2, "11:20"), (3, "12:30")] {
        let proof = fixture.service().proofs().inclusion(Index(index), &[], None).unwrap().to_string();
        let proven =
            report::check(EvidenceFile::open(Cursor::new(proof)).unwrap(), &with_policy(&fixture), Keep::ALL);
        assert_eq!(
            proven.unwrap().dated.times.outside,
            format!("2026-03-01T{seen}:00Z").parse::<Time>().ok()
        );
    }
    let proven = check_periods(&[&fixture.period("..")], &with_policy(&fixture)).unwrap();
    assert_eq!(proven.outside.unwrap().time.to_string(), "2026-03-01T12:30:00Z");
}

#[test]
fn a_period_that_was_closed_before_its_end_by_a_witness_s_clock_is_refused() {
    let mut fixture = witnessed(&["09:10"]);
    let reader = fixture.at("2026-04-01T09:00:00Z").add(1..2).log.reader().unwrap();
    let signed = reader.latest_epoch().checkpoint.verify(reader.key()).unwrap();
    let cosigned = signed.cosigned(&witness_key(), &SECRET, "2026-03-10T09:00:00Z".parse().unwrap());
    witness::keep_cosigned(&reader, &witness_key(), &cosigned).unwrap();
    let refused = check_periods(&[&fixture.period("2026-03")], &with_policy(&fixture)).unwrap_err();
    assert!(refused.to_string().contains("before it was over"), "{refused}");
}

#[test]
fn a_backup_a_replica_and_a_restored_log_have_the_anchors() {
    let fixture = witnessed(&["09:10", "10:10", "11:10"]);
    let [copy, restored] = ["copy", "restored"].map(|name| fixture.elsewhere(name));
    backup::create(&fixture.log, copy.dir(), &|_, _| {}).unwrap();
    let replica = fixture.replica(fixture.elsewhere("replica"));
    fixture.evict();
    fixture.restore_to(&restored).unwrap();
    for log in [copy, replica, restored] {
        assert!(sizes(&log).starts_with(&[1, 2]), "{}", log.dir().display());
    }
}

#[test]
fn a_witness_is_named_for_no_other_history() {
    let fixture = witnessed(&["09:10", "10:10"]);
    let (other, reader) = (fixture.twin(), fixture.add(2..3).log.reader().unwrap());
    let twin = other.add(7..8).log.reader().unwrap();
    anchors::keep(&twin, [Anchor { checkpoint: reader.latest_epoch().checkpoint, timestamp: None }]).unwrap();
    assert_eq!(anchors::list(&twin, TreeSize(3)).unwrap().count(), 0);
}
