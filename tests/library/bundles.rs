use stepseal::{
    Field, Index, Service, Settings, Step, Value,
    history::{self, Filter},
    node::Payload,
    verify::{VerifyError, Whole},
};

use crate::support::{
    Fixture,
    bundles::{causes, join, only_where, parts, whole_run, with_nodes},
};

#[test]
fn no_node_of_a_run_can_be_dropped_added_moved_or_changed() {
    Fixture::new().add(0..25).check_bundle_is_rigid("r1");
}

#[test]
fn parts_from_another_snapshot_or_log_do_not_fit() {
    let [ours, theirs] =
        [1, 2].map(|seed| Fixture::with(&Settings { reproducible: true, ..Settings::default() }, seed));
    let old = ours.add(0..9).bundle_of("r0");
    let (new, foreign) = (ours.add(9..12).bundle_of("r0"), theirs.add(0..9).bundle_of("r0"));
    for (bundle, other) in [(&old, &new), (&new, &old), (&old, &foreign)] {
        for part in [0, 1, 3, 4] {
            let mut mixed = parts(bundle);
            mixed[part] = parts(other).remove(part);
            assert!(join(mixed.clone()) == *bundle || ours.check(&join(mixed)).is_err(), "part {part}");
        }
    }
    // The old nodes and claim, under the new snapshot.
    let (reader, indexes) = (ours.log.reader().unwrap(), [0, 3, 6, 13].map(Index));
    assert!(matches!(ours.check(&with_nodes(&old, &reader, &indexes)), Err(VerifyError::NotStated(_))));
}

#[test]
fn a_copy_of_another_logs_snapshot_proves_nothing_here() {
    let [theirs, ours] = [1, 2].map(|seed| Fixture::with(&Settings::default(), seed));
    let bundle = theirs.add(0..9).bundle_of("r0");
    ours.append(theirs.export()).unwrap();
    let forged = with_nodes(&bundle, &ours.add(0..0).log.reader().unwrap(), &[0, 3, 6, 9].map(Index));
    assert_eq!(
        ours.check(&forged),
        Err(VerifyError::NotStated("the snapshot is not shown to be this log's own"))
    );
    assert_eq!(
        (ours.audit().unwrap().snapshots, ours.check(&ours.bundle_of("r0")).unwrap().nodes.len()),
        (0, 3)
    );
}

#[test]
fn without_reveal_nothing_in_a_bundle_tests_a_guess() {
    let fixture = Fixture::new();
    let verdicts =
        [true, false].map(|approved| Value::encode(&serde_json::json!({"approved": approved})).unwrap());
    let step = || {
        Step::new("decision").input(verdicts[1].clone()).output(verdicts[1].clone()).meta(verdicts[1].clone())
    };
    fixture.log.writer().unwrap().commit([step(), step(), step()]).unwrap();
    let keyed = |label: &[u8], secret: &[u8]| {
        blake3::Hasher::new_keyed(&[label, secret].concat().try_into().unwrap())
    };
    let has = |bundle: &[u8], part: &[u8]| bundle.windows(part.len()).any(|window| window == part);
    // Any 16 bytes of it might be a salt or a seed.
    let leaks = |bundle: &[u8]| {
        let commitment =
            |salt: &[u8]| keyed(b"stepseal 1 field", salt).update(verdicts[1].as_msgpack()).finalize();
        let known: Vec<_> = fixture
            .nodes()
            .iter()
            .flat_map(|node| {
                let mut salts = [0; 64];
                keyed(b"stepseal 1 salts", &node.seed.unwrap().0).finalize_xof().fill(&mut salts);
                [&node.seed.unwrap().0[..], &salts[16..32], &salts[32..48], &salts[48..]].map(<[u8]>::to_vec)
            })
            .collect();
        known.iter().any(|secret| has(bundle, secret))
            || bundle.windows(16).chain([&[0; 16][..]]).any(|salt| has(bundle, commitment(salt).as_bytes()))
            || has(bundle, b"approved")
    };
    let run = || whole_run("main");
    assert!(
        [run(), causes("main", None), causes("@2", Some("@0"))]
            .into_iter()
            .all(|of| !leaks(&fixture.bundle(of, &[])))
    );
    assert!(leaks(&fixture.bundle(run(), &[Field::Meta])));
}

#[test]
fn filters_choose_whose_payloads_are_revealed() {
    let fixture = Fixture::new();
    let bundle = |reveal: &[Field]| {
        fixture.service().proofs().bundle(whole_run("r0"), reveal, &only_where("output~result 3"))
    };
    let proven = fixture.add(0..9).check(&bundle(&[Field::Output]).unwrap()).unwrap();
    let outputs: Vec<_> = proven.nodes.into_iter().map(|node| node.payloads[Field::Output].clone()).collect();
    assert_eq!(outputs, [Payload::Withheld, Payload::Present("result 3".into()), Payload::Withheld]);
    assert!(bundle(&[]).is_err());
}

#[test]
fn a_bundle_of_causes_has_them_all_and_no_more() {
    let fixture = Fixture::new();
    let (bundle, reader) =
        (fixture.add(0..40).bundle(causes("k34", None), &[]), fixture.log.reader().unwrap());
    let all: Vec<_> =
        history::trace(&reader, Index(34), None).unwrap().iter().map(|cause| cause.index).collect();
    let proven = fixture.check(&with_nodes(&bundle, &reader, &all)).unwrap();
    assert_eq!((&proven.whole, Ok(&proven)), (&Whole::Causes, fixture.check(&bundle).as_ref()));
    for index in (0..34).map(Index) {
        let mut changed = all.clone();
        match changed.binary_search(&index) {
            Ok(place) => _ = changed.remove(place),
            Err(place) => changed.insert(place, index),
        }
        assert!(matches!(
            fixture.check(&with_nodes(&bundle, &reader, &changed)),
            Err(VerifyError::NotWhole(_))
        ));
    }
}

#[test]
fn a_descent_is_proven_by_a_shortest_way_that_shows_no_header() {
    let fixture = Fixture::new();
    let reader = fixture.add(0..60).log.reader().unwrap();
    let depths = history::trace(&reader, Index(59), None).unwrap();
    for index in (0..60).map(Index) {
        let made = fixture.service().proofs().bundle(
            causes("k59", Some(&format!("@{index}"))),
            &[],
            &Filter::default(),
        );
        let Some(cause) = depths.iter().find(|cause| cause.index == index && cause.depth > 0) else {
            assert!(made.is_err());
            continue;
        };
        let bundle = made.unwrap();
        assert_eq!(
            fixture.check(&bundle).unwrap().whole,
            Whole::Descent { between: cause.depth as usize - 1 }
        );
        assert_eq!(bundle.windows(9).filter(|window| window == b"tool_call").count(), 2);
        assert!(fixture.check(&with_nodes(&bundle, &reader, &[Index(57), Index(59)])).is_err());
    }
}

#[test]
fn where_nothing_can_be_written_the_latest_snapshot_serves() {
    let fixture = Fixture::new();
    let keyless = fixture.log.clone().with_key_dir(fixture.root.path().join("none"));
    let ask = || Service::open(&keyless).proofs().bundle(whole_run("r0"), &[], &Filter::default());
    fixture.add(0..6);
    assert!(ask().unwrap_err().to_string().contains("none can be taken here"));
    assert_eq!(fixture.bundle_of("r0"), fixture.bundle_of("r0"));
    fixture.add(6..12).evict();
    assert_eq!(fixture.check(&ask().unwrap()).unwrap().nodes.len(), 2);
    assert_eq!(fixture.check(&fixture.bundle_of("r0")).unwrap().nodes.len(), 4);
}

#[test]
fn a_long_run_with_distant_causes_is_proven_whole() {
    let fixture = Fixture::new();
    let step = |n: u64| Step::new("x").key(n.to_string()).parents((n > 0).then(|| (n / 3).to_string()));
    fixture.log.writer().unwrap().commit((0..40_000).map(step)).unwrap();
    let proven = fixture.check(&fixture.bundle_of("main")).unwrap();
    assert_eq!((proven.nodes.len(), proven.outside_causes()), (40_000, 0));
}
