//! Known peers, and comparing logs that adopt from each other.

use stepseal::{
    Field, Index, Settings, Step,
    exchange::{self, Comparison, Relation, Synced, peers::KnownPeer},
};

use crate::support::{Fixture, erasing::files_with};

fn log(seed: u64) -> Fixture {
    Fixture::with(&Settings::default(), seed)
}

fn record(fixture: &Fixture, names: &[&str]) {
    let writer = fixture.log.writer().unwrap();
    writer.commit(names.iter().map(|&name| Step::new("x").key(name).output(format!("said {name}")))).unwrap();
    writer.close().unwrap();
}

fn sync(into: &Fixture, name: &str, from: &Fixture) -> Synced {
    let url = from.log.dir().display().to_string();
    let known = KnownPeer { name: name.into(), url, keys: from.keys(), allow_unencrypted: false };
    let writer = into.log.writer().unwrap();
    let synced = exchange::sync(&writer, &known, &from.peer(), &|_, _| {}).unwrap();
    writer.close().unwrap();
    synced
}

fn compare(here: &Fixture, there: &Fixture) -> Comparison {
    exchange::compare(&here.log.reader().unwrap(), &there.peer(), &there.keys()).unwrap()
}

fn lacking(comparison: Comparison) -> (Relation, [Vec<String>; 2]) {
    let keys =
        |nodes: Vec<stepseal::Node>| nodes.into_iter().map(|node| node.header.key.unwrap().into()).collect();
    (comparison.relation, comparison.nodes.map(keys))
}

#[test]
fn logs_that_have_reconciled_hold_the_same_steps_and_otherwise_each_is_told_what_it_lacks() {
    let [alice, bob] = [1, 2].map(log);
    record(&alice, &["a1", "a2"]);
    record(&bob, &["b1"]);
    sync(&alice, "bob", &bob);
    assert_eq!(lacking(compare(&alice, &bob)), (Relation::Ahead, [vec!["a1".into(), "a2".into()], vec![]]));
    assert_eq!(compare(&bob, &alice).relation, Relation::Behind);
    sync(&bob, "alice", &alice);
    for (here, there) in [(&alice, &bob), (&bob, &alice)] {
        assert_eq!(lacking(compare(here, there)), (Relation::Same, Default::default()));
    }

    record(&alice, &["a3"]);
    record(&bob, &["b2"]);
    let parted = (Relation::Diverged, [vec!["a3".into()], vec!["b2".into()]]);
    assert_eq!(lacking(compare(&alice, &bob)), parted);
    // The notes of the last look only save work.
    std::fs::remove_dir_all(alice.path("seen")).unwrap();
    assert_eq!(lacking(compare(&alice, &bob)), parted);
}

#[test]
fn an_erasure_in_a_source_is_reported_until_it_is_done_here_even_through_a_hub() {
    let [source, hub, here] = [1, 2, 3].map(log);
    record(&source, &["kept", "private"]);
    record(&here, &["own"]);
    let round = || (sync(&hub, "source", &source), sync(&here, "hub", &hub));
    round();
    source.erase(&["private"], &[Field::Output]);

    for _ in 0..2 {
        let (in_hub, _) = round();
        let erased: Vec<_> = in_hub.erased_there.iter().map(|node| (node.index, &node.fields[..])).collect();
        assert_eq!(erased, [(Index(2), &[Field::Output][..])]);
    }
    assert_eq!(exchange::erase_as_source_did(&hub.log, &round().0, None).unwrap(), 1);
    let (in_hub, in_here) = round();
    assert_eq!((in_hub.erased_there.len(), in_here.erased_there.len()), (0, 1));
    exchange::erase_as_source_did(&here.log, &in_here, None).unwrap();
    assert!(files_with(here.log.dir(), "said private").is_empty());
    assert!(!files_with(here.log.dir(), "said kept").is_empty());
}

#[test]
fn a_peers_token_is_kept_outside_the_log_and_goes_with_its_url() {
    let fixture = log(1);
    let peer = |url: &str| KnownPeer {
        name: "hub".into(),
        url: url.into(),
        keys: fixture.keys(),
        allow_unencrypted: false,
    };
    exchange::peers::add(&fixture.log, peer("https://hub.invalid"), Some("the-token")).unwrap();
    let holders = files_with(fixture.root.path(), "the-token");
    assert!(holders.len() == 1 && !holders[0].starts_with(fixture.log.dir()));
    exchange::peers::add(&fixture.log, peer("https://other.invalid"), None).unwrap();
    assert!(files_with(fixture.root.path(), "the-token").is_empty());
    assert_eq!(exchange::peers::list(&fixture.log).unwrap(), [peer("https://other.invalid")]);
}
