//! What a legal hold covers, and what pruning spares.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use stepseal::{
    Error, Index, Step,
    erasure::{self, Selection},
    error::ErasureError,
    history,
    log::Age,
};

use crate::support::{
    Fixture,
    erasing::{erase, of_nodes},
};

fn step(key: &'static str, run: &'static str) -> Step<'static> {
    Step::new("x").key(key).run(run).output(key)
}

fn prune_all(fixture: &Fixture) -> Vec<String> {
    fixture.log.writer().unwrap().seal().unwrap();
    erase(&fixture.log, &Selection { older_than: Some(Age::ZERO), ..Selection::default() }).unwrap();
    fixture.nodes().iter().filter_map(|node| Some(node.output()?.as_str()?.into())).collect()
}

#[test]
fn a_hold_covers_its_run_with_its_causes_and_all_that_ran_within_it() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let steps = [
        step("cause", "earlier"),
        step("after the cause", "earlier"),
        // A span is stored before the one that encloses it.
        step("early span", "spans").within("call"),
        step("call", "session").parents(["cause"]),
        step("document", "library"),
        step("subagent", "agent").within("call").parents(["document"]),
        step("effect", "other").parents(["call"]),
    ];
    writer.commit(steps).unwrap();
    erasure::hold(&writer, "session", "a dispute", None).unwrap();
    writer.append(step("late helper", "helper").within("subagent")).unwrap();

    assert_eq!(
        erasure::held_nodes(&fixture.log.reader().unwrap(), "session").unwrap(),
        [0, 2, 3, 4, 5, 8].map(Index)
    );
    let refusal = erase(&fixture.log, &of_nodes(&["effect", "late helper"], &[])).unwrap_err();
    assert!(
        matches!(refusal, Error::Erasure(ErasureError::Held { run, node: Index(8), .. }) if run == "session")
    );
    assert_eq!(prune_all(&fixture), ["cause", "early span", "call", "document", "subagent", "late helper"]);
}

#[test]
fn a_hold_covers_a_subagent_that_only_its_name_links_to_the_session() {
    const SESSION: &str = "ef958aa1-0e93-49f0-bb71-150f63befcd1";
    const SUBAGENT: &str = "ef958aa1-0e93-49f0-bb71-150f63befcd1/agent-a1";
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let inner = step("inner", "helper").within("session");
    writer
        .commit([step("subagent", SUBAGENT), step("session", SESSION), inner, step("other", "other")])
        .unwrap();
    let whole_run = Selection { run: Some(SESSION.into()), ..Selection::default() };
    let preview = erasure::preview(&fixture.log.reader().unwrap(), &whole_run).unwrap();
    assert_eq!(preview.runs_within, [SUBAGENT, "helper"]);

    erasure::hold(&writer, SESSION, "a dispute", None).unwrap();
    let refusal = erase(&fixture.log, &of_nodes(&["subagent"], &[])).unwrap_err();
    assert!(matches!(refusal, Error::Erasure(ErasureError::Held { .. })));
    assert_eq!(prune_all(&fixture), ["subagent", "session", "inner"]);
}

#[test]
fn a_node_stays_spared_after_its_tag_has_moved() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    for receipt in
        writer.commit(["first", "second", "third"].map(|key| step(key, "r"))).unwrap().iter().take(2)
    {
        history::tag(&writer, "approved", receipt.id).unwrap();
    }
    assert_eq!(prune_all(&fixture), ["first", "second"]);
}

#[test]
fn a_run_is_not_taken_for_its_head() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    writer.commit([step("a", "trip"), step("b", "trip"), step("same", "same")]).unwrap();
    let refusal = erase(&fixture.log, &of_nodes(&["trip"], &[])).unwrap_err();
    assert!(matches!(refusal, Error::Erasure(ErasureError::RunAsNode { head: Index(1), .. })));
    assert_eq!(fixture.erase(&["same"], &[]).nodes, 1);
}

#[test]
fn a_large_selection_is_checked_against_every_hold() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    writer.commit((0..5000).map(|_| Step::new("x").run("long").output(1))).unwrap();
    writer.append(step("fork", "held").parents([&fixture.node("@4500").id])).unwrap();
    erasure::hold(&writer, "held", "a dispute", None).unwrap();
    assert!(matches!(
        erase(&fixture.log, &of_nodes(&["@0"], &[])),
        Err(Error::Erasure(ErasureError::Held { .. }))
    ));
    assert_eq!(fixture.erase(&["@4501"], &[]).nodes, 1);
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

    /// `erase` finds the holds from the node, and `prune` finds the nodes from the holds.
    #[test]
    fn erasing_refuses_exactly_what_pruning_spares(
        nodes in prop::collection::vec((0..8usize, prop::option::of(0..24usize), prop::option::weighted(0.2, 0..24usize)), 24),
    ) {
        let fixture = Fixture::new();
        let writer = fixture.log.writer().unwrap();
        let steps = nodes.iter().enumerate().map(|(n, &(run, parent, within))| {
            let parents = parent.filter(|&parent| parent < n).map(|parent| format!("k{parent}"));
            let step = Step::new("x").key(format!("k{n}")).run(format!("r{run}")).parents(parents).output(format!("k{n}"));
            within.into_iter().fold(step, |step, outer| step.within(format!("k{outer}")))
        });
        writer.commit(steps).unwrap();
        erasure::hold(&writer, &format!("r{}", nodes[9].0), "a dispute", None).unwrap();

        let mut held: Vec<_> = nodes.iter().map(|node| node.0 == nodes[9].0).collect();
        for _ in 0..nodes.len() {
            for (n, &(_, parent, within)) in nodes.iter().enumerate() {
                held[n] |= within.is_some_and(|outer| held[outer]);
                if let Some(parent) = parent.filter(|&parent| parent < n) {
                    held[parent] |= held[n];
                }
            }
        }
        let expected: Vec<_> = (0..nodes.len()).filter(|&n| held[n]).map(|n| format!("k{n}")).collect();
        let reader = fixture.log.reader().unwrap();
        let keys = (0..nodes.len()).map(|n| format!("k{n}"));
        let refused: Vec<_> = keys.filter(|key| erasure::preview(&reader, &of_nodes(&[key], &[])).is_err()).collect();
        prop_assert_eq!(&refused, &expected);
        prop_assert_eq!(prune_all(&fixture), expected);
    }
}
