//! Snapshots, against a model that keeps everything and hashes as `spec/state.md` says.

use std::{collections::BTreeMap, fs};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use stepseal::{
    Error, Field, NodeId, Settings, Step,
    error::ConsistencyError,
    exchange::{self, AdoptOptions},
    history, keys,
    log::Select,
    merkle::{
        self, Hash, TreeSize,
        sparse::{self, End},
    },
    pages::{self, Author, PageChange},
    snapshot,
    verify::{Entry, Snapshot, Sort, StateProof},
};

use crate::support::{
    Fixture, numbered,
    stored::{edit, frames, mend_segment},
};

const NAMES: u8 = 6;
const SORTS: [Sort; 3] = [Sort::Run, Sort::Tag, Sort::Page];

/// By sort and name: a run's nodes, or a tag's or a page's one.
type Model = BTreeMap<(u8, String), Vec<NodeId>>;

fn keyed(label: &str, rest: &[u8], message: &[u8]) -> [u8; 32] {
    blake3::keyed_hash(&[label.as_bytes(), rest].concat().try_into().unwrap(), message).into()
}

fn entry_of(sort: u8, ids: &[NodeId]) -> (Entry, Vec<u8>) {
    let (leaves, nodes): (Vec<_>, _) = (ids.iter().map(|id| Hash::leaf(&id.0)).collect(), ids.len() as u64);
    let root = merkle::root(&leaves[..], TreeSize(nodes)).unwrap();
    match sort {
        0 => (Entry::Run { nodes, root }, [&nodes.to_le_bytes()[..], &root.0].concat()),
        _ => (Entry::Node { id: ids[0] }, ids[0].0.into()),
    }
}

/// The root over keys and values, and the siblings on the way to `target`.
fn naive(
    entries: &[([u8; 32], Vec<u8>)],
    depth: usize,
    target: &[u8; 32],
    siblings: &mut Vec<Hash>,
) -> [u8; 32] {
    let is_right = |key: &[u8; 32]| key[depth / 8] & 0x80 >> (depth % 8) != 0;
    match entries {
        [] => [0; 32],
        [(key, value)] => {
            keyed("stepseal 1 entry", &[0; 16], &[*key, keyed("stepseal 1 value", &[0; 16], value)].concat())
        }
        _ => {
            let halves = [false, true].map(|side| {
                let half: Vec<_> = entries.iter().filter(|(key, _)| is_right(key) == side).cloned().collect();
                let unused = &mut Vec::new();
                naive(&half, depth + 1, target, if side == is_right(target) { siblings } else { unused })
            });
            siblings.insert(0, Hash(halves[usize::from(!is_right(target))]));
            keyed("stepseal 1 split", &[0; 16], &halves.concat())
        }
    }
}

fn check_snapshot(fixture: &Fixture, snapshot: &Snapshot, model: &Model) {
    let reader = fixture.log.reader().unwrap();
    let key = |sort, name: &str| {
        keyed("stepseal 1 name ", &reader.id().0, &[&[sort][..], &[0; 8], name.as_bytes()].concat())
    };
    let entries: Vec<_> =
        model.iter().map(|((sort, name), ids)| (key(*sort, name), entry_of(*sort, ids).1)).collect();
    assert_eq!(snapshot.state.0, naive(&entries, 0, &[0; 32], &mut Vec::new()));
    for (sort, n) in (0..3).flat_map(|sort| (0..NAMES).map(move |n| (sort, n))) {
        let name = format!("n{sort}{n}");
        let subject = snapshot::subject(&reader, SORTS[usize::from(sort)], &name).unwrap();
        let proof =
            snapshot::prove(&reader, &subject, snapshot, &[], &reader.latest_epoch().checkpoint).unwrap();
        let stated = proof.to_string().parse::<StateProof>().unwrap().verify(reader.key()).unwrap().stated;
        assert_eq!((&stated.subject, &stated.snapshot), (&subject, snapshot));
        assert_eq!(stated.entry, model.get(&(sort, name)).map(|ids| entry_of(sort, ids).0));
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn proofs_agree_with_the_model_whatever_befalls_the_stored_tree(
        actions in prop::collection::vec((0..12u8, 0..NAMES, any::<u16>()), 1..50),
    ) {
        let fixture = Fixture::with_segment_size(1500);
        let (writer, mut model, mut taken) = (fixture.log.writer().unwrap(), Model::new(), Vec::new());
        let mut last = writer.append(Step::new("x").run("n00")).unwrap().id;
        model.insert((0, "n00".into()), vec![last]);
        for (action, n, any) in actions.into_iter().chain([(7, 0, 0)]) {
            let (run, tag, path) = (format!("n0{n}"), format!("n1{n}"), format!("n2{n}"));
            let file = fixture.path(if n % 2 == 0 { "state/tree" } else { "state/roots" });
            match action {
                0..3 => {
                    let receipts = writer.commit((0..=any % 20).map(|_| Step::new("x").run(&*run))).unwrap();
                    last = receipts[0].id;
                    model.entry((0, run)).or_default().extend(receipts.iter().map(|receipt| receipt.id));
                }
                3 => _ = (history::tag(&writer, &tag, last).unwrap(), model.insert((1, tag), vec![last])),
                4..7 => {
                    let change = PageChange { path: path.clone(), text: (action < 6).then(|| (any % 3).to_string()), ..Default::default() };
                    let id = pages::write(&writer, &[change], Author::default()).unwrap()[0].id;
                    if action < 6 { model.insert((2, path), vec![id.unwrap()]) } else { model.remove(&(2, path)) };
                }
                7..9 => taken.push((snapshot::take(&writer, None).unwrap(), model.clone())),
                9 => _ = fixture.log.compact(Select::All, &|_, _| {}).unwrap(),
                10 if file.exists() => edit(&file, |bytes| bytes.iter_mut().skip(usize::from(any) % 64).step_by(97).for_each(|byte| *byte ^= 4)),
                _ => _ = fs::remove_file(file),
            }
        }
        writer.close().unwrap();
        taken.iter().rev().for_each(|(snapshot, model)| check_snapshot(&fixture, snapshot, model));
        taken.dedup_by_key(|(snapshot, _)| snapshot.index);
        prop_assert_eq!(fixture.audit().unwrap().snapshots, taken.len() as u64);
    }

    #[test]
    fn absence_cannot_be_proven_for_a_key_that_is_present(starts in prop::collection::btree_set(any::<u8>(), 1..20)) {
        let entries: Vec<_> = starts.into_iter().map(|start| ([start; 32], vec![start])).collect();
        let path = |key| {
            let mut siblings = Vec::new();
            (Some(Hash(naive(&entries, 0, key, &mut siblings))), siblings)
        };
        for (key, value) in &entries {
            let (root, siblings) = path(key);
            prop_assert_eq!(sparse::root_of_path(key, &End::Value(value.clone()), &siblings), root);
            for (other, its_value) in &entries {
                let longer = [path(other).1, vec![sparse::entry(other, &sparse::digest(its_value))]].concat();
                for (depth, end) in (0..=longer.len()).flat_map(|depth| [(depth, End::Empty), (depth, End::Other(*other, sparse::digest(its_value)))]) {
                    prop_assert_ne!(sparse::root_of_path(key, &end, &longer[..depth]), root);
                }
            }
        }
    }
}

/// Has an empty log sign any nodes, as its key's holder could.
fn sign_as_own(empty: &Fixture, export: &str) {
    let (carrier, log) = (Fixture::with(&Settings::default(), 9), empty.log.reader().unwrap().id().0);
    carrier.append(export).unwrap();
    let mut segment = fs::read(&carrier.files("segments")[0]).unwrap();
    segment[16..32].copy_from_slice(&log);
    let frames = frames(&segment);
    mend_segment(&mut segment, log, &frames);
    fs::write(&empty.files("segments")[0], segment).unwrap();
    empty.add(0..0);
}

#[test]
fn a_signed_snapshot_that_omits_a_node_is_caught_by_verify_clone_and_pull() {
    let (honest, liar) = (Fixture::new(), Fixture::new());
    let (control, replica, longer) = (honest.twin(), Fixture::empty(), honest.add(0..6).twin());
    exchange::clone_log(&replica.log, &liar.peer(), &liar.keys(), &|_, _| {}).unwrap();
    let writer = honest.log.writer().unwrap();
    writer.append(Step::new("x").run("aside")).and_then(|_| snapshot::take(&writer, None)).unwrap();
    sign_as_own(&control, &honest.export());
    assert_eq!(control.audit().unwrap().snapshots, 1);

    longer.log.writer().unwrap().append(numbered(6)).unwrap();
    sign_as_own(&liar, &(longer.export() + honest.export().lines().last().unwrap()));
    for select in [Select::Closed, Select::All] {
        liar.log.compact(select, &|_, _| {}).unwrap();
        let cloned =
            exchange::clone_log(&Fixture::empty().log, &liar.peer(), &liar.keys(), &|_, _| {}).map(drop);
        for caught in [
            liar.audit().map(drop),
            cloned,
            exchange::pull(&replica.log, &liar.peer(), &[], &|_, _| {}).map(drop),
        ] {
            assert!(
                matches!(caught, Err(Error::Consistency(ConsistencyError::FalseSnapshot(index))) if index.0 == 7),
                "{caught:?}"
            );
        }
        assert!(replica.nodes().is_empty());
    }
}

#[test]
fn a_replica_checks_snapshots_as_they_come_and_proves_from_them_without_payloads_or_key() {
    let (source, replica) = (Fixture::with_segment_size(2000), Fixture::empty());
    for n in 0..6 {
        let snapshot =
            snapshot::take(&source.add(n * 20..n * 20 + 20).log.writer().unwrap(), Some(&format!("s{n}")))
                .unwrap();
        if n % 2 == 1 {
            source.evict();
        }
        exchange::clone_log(&replica.log, &source.peer(), &source.keys(), &|_, _| {}).unwrap();
        assert_eq!(snapshot::find(&replica.log.reader().unwrap(), &format!("s{n}")).unwrap(), snapshot);
        assert_eq!(replica.bundle_of("r0"), source.bundle_of("r0"));
    }
    fs::remove_dir_all(source.root.path().join("archive")).unwrap();
    assert_eq!([&source, &replica].map(|log| log.audit().unwrap().snapshots), [6, 6]);
}

#[test]
fn a_name_is_given_once_and_nothing_new_takes_no_snapshot() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let first = snapshot::take(&writer, Some("start")).unwrap();
    assert_eq!(
        [None, Some("start")].map(|name| snapshot::take(&writer, name).unwrap()),
        [first.clone(), first]
    );
    writer.append(Step::new("x")).unwrap();
    assert!(["start", "", "@1"].into_iter().all(|name| snapshot::take(&writer, Some(name)).is_err()));
    assert!(snapshot::find(&fixture.log.reader().unwrap(), "main").is_err());
}

#[test]
fn adopted_runs_are_apart_adopted_pages_are_none_and_old_snapshots_outlive_a_key() {
    let [ours, theirs] = [1, 2].map(|seed| Fixture::with(&Settings::default(), seed));
    for (log, text) in [(&ours, "ours"), (&theirs, "theirs")] {
        let change = PageChange { path: "p".into(), text: Some(text.into()), ..Default::default() };
        pages::write(&log.add(0..3).log.writer().unwrap(), &[change], Author::default()).unwrap();
    }
    let options = AdoptOptions { keys: &theirs.keys(), run: None, name: Some("them"), progress: &|_, _| {} };
    ours.log.writer().unwrap().adopt(&theirs.add(3..6).peer(), &options).unwrap();
    ours.bundle_of("r0");
    keys::rotate(&ours.log, None).unwrap();
    assert_eq!(["r0", "them:r0"].map(|run| ours.check(&ours.bundle_of(run)).unwrap().nodes.len()), [1, 2]);

    let reader = ours.log.reader().unwrap();
    let (page, snapshot) = (
        snapshot::subject(&reader, Sort::Page, "p").unwrap(),
        snapshot::list(&reader).unwrap().next().unwrap().unwrap(),
    );
    let proof =
        snapshot::prove(&reader, &page, &snapshot, &[Field::Output], &reader.latest_epoch().checkpoint)
            .unwrap();
    assert_eq!(proof.verify(reader.key()).unwrap().node.unwrap().output().unwrap().as_str(), Some("ours"));
    assert_eq!((pages::list(&reader, reader.size()).unwrap().len(), reader.runs().unwrap().count()), (1, 6));
}
