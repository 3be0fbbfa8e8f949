use stepseal::{
    Error, Index, Settings, Step,
    exchange::{self, Comparison, Relation},
    history,
    verify::{Evidence, ForkProof},
};

use crate::support::{Fixture, numbered};

fn compare(ours: &Fixture, theirs: &Fixture) -> Comparison {
    exchange::compare(&ours.log.reader().unwrap(), &theirs.peer(), &theirs.keys()).unwrap()
}

fn checkpoint(fixture: &Fixture) -> Evidence {
    Evidence::Checkpoint(fixture.log.reader().unwrap().latest_epoch().checkpoint)
}

#[test]
fn copies_are_the_same_ahead_or_behind() {
    let log = Fixture::new();
    let (empty, copy) = (log.twin(), log.add(0..300).twin());
    assert_eq!(compare(&log, &copy).relation, Relation::Same);
    log.add(300..600);
    for other in [&copy, &empty] {
        assert_eq!(
            [compare(&log, other).relation, compare(other, &log).relation],
            [Relation::Ahead, Relation::Behind]
        );
    }
}

#[test]
fn a_fork_is_found_at_its_index_from_either_side_with_evidence() {
    for (common, sizes) in [(0, [1, 1]), (1, [2, 9]), (255, [256, 700]), (256, [600, 600]), (513, [514, 520])]
    {
        let ours = Fixture::new();
        let theirs = ours.add(0..common).twin();
        ours.add(common..sizes[0]);
        theirs.add(common..sizes[1]);
        for (a, b) in [(&ours, &theirs), (&theirs, &ours)] {
            let found = compare(a, b);
            assert_eq!((found.relation, found.parting), (Relation::Diverged, Some([Index(common); 2])));
            assert_eq!(
                found.nodes.map(|nodes| nodes[0].id),
                [a, b].map(|side| side.nodes()[common as usize].id)
            );
            let mailed = found.fork.unwrap().to_string().replace('\n', "\r\n");
            mailed.parse::<ForkProof>().unwrap().verify(ours.keys()).unwrap();
        }
    }
}

#[test]
fn a_lone_checkpoint_shows_a_fork_behind_it_but_not_what_it_extends() {
    let ours = Fixture::new();
    let (behind, forked) = (ours.add(0..3).twin(), ours.twin());
    ours.add(3..9);
    let with = |log: &Fixture, other| {
        exchange::compare_with_checkpoint(&log.log.reader().unwrap(), &other, &[]).unwrap()
    };
    assert_eq!(with(&ours, checkpoint(&behind)).relation, Relation::Ahead);
    assert!(with(&ours, checkpoint(forked.add(3..5))).fork.is_some());
    assert!(!with(&forked, checkpoint(&ours)).is_proven);

    let (reader, old) = (ours.log.reader().unwrap(), checkpoint(&behind));
    let proof = reader.prove_since(old.checkpoint(), &reader.latest_epoch().checkpoint).unwrap();
    let found = with(&behind, Evidence::Consistency(proof));
    assert_eq!((found.relation, found.is_proven), (Relation::Behind, true));
}

#[test]
fn logs_recorded_separately_are_compared_by_their_steps() {
    let [ours, theirs] = [1, 2].map(|seed| Fixture::with(&Settings::default(), seed));
    let untrusted = exchange::compare(&ours.add(0..9).log.reader().unwrap(), &theirs.add(0..9).peer(), &[]);
    assert!(matches!(untrusted, Err(Error::Verify(_))));
    let found = compare(&ours, &theirs);
    assert_eq!((found.relation, found.is_by_steps), (Relation::Same, true));

    // A tag is no step.
    history::tag(&theirs.log.writer().unwrap(), "t", theirs.node("k0").id).unwrap();
    assert_eq!(compare(&ours, theirs.add(9..11)).relation, Relation::Behind);
    ours.log.writer().unwrap().commit([numbered(9), Step::new("other")]).unwrap();
    let found = compare(ours.add(0..0), &theirs);
    assert_eq!(
        (found.relation, found.parting, found.fork),
        (Relation::Diverged, Some([Index(10), Index(11)]), None)
    );
}

#[test]
fn reproducible_logs_agree_by_root() {
    let [ours, theirs] =
        [1, 2].map(|seed| Fixture::with(&Settings { reproducible: true, ..Settings::default() }, seed));
    let found = compare(ours.add(0..9), theirs.add(0..4).add(4..9));
    assert_eq!((found.relation, found.is_by_steps), (Relation::Same, false));
}
