use std::fs;

use serde_json::json;
use stepseal::{
    Error, Result, Settings, Step, Value,
    api::{Answers, Export},
    audit,
    error::{ConsistencyError, ExchangeError},
    exchange::{self, AdoptOptions, Adopted},
    history::{self, Settle},
    log::Select,
};

use crate::support::{Fixture, tiers::answers};

fn agent(seed: u64, origin: &str) -> Fixture {
    Fixture::with(&Settings { origin: Some(origin.into()), segment_size: 4000, ..Settings::default() }, seed)
}

fn adopt_run(into: &Fixture, from: &Fixture, run: Option<&str>, name: Option<&str>) -> Result<Adopted> {
    let writer = into.log.writer()?;
    let adopted =
        writer.adopt(&from.peer(), &AdoptOptions { keys: &from.keys(), run, name, progress: &|_, _| {} })?;
    writer.close().map(|_| adopted)
}

fn adopt(into: &Fixture, from: &Fixture) -> u64 {
    adopt_run(into, from, None, None).unwrap().added
}

fn say(log: &Fixture, key: &str, output: serde_json::Value) {
    log.log
        .writer()
        .unwrap()
        .append(Step::new("answer").key(key).output(Value::encode(&output).unwrap()))
        .unwrap();
    log.add(0..0);
}

#[test]
fn two_agents_with_the_same_run_and_keys_exchange_and_merge() {
    let (alice, bob) = (agent(1, "alice"), agent(2, "bob"));
    say(&alice, "step/1", json!({"flight": "SK1"}));
    say(&bob, "step/1", json!({"hotel": "Thon"}));
    history::tag(&alice.log.writer().unwrap(), "best", alice.node("main").id).unwrap();
    history::tag(&bob.log.writer().unwrap(), "best", bob.node("main").id).unwrap();
    let own = alice.node("main");

    assert_eq!(adopt(&alice, bob.add(0..0)), 2);
    assert_eq!(["main", "step/1", "best"].map(|name| alice.node(name).id), [own.id; 3]);
    assert_eq!(["bob:main", "bob:step/1"].map(|name| alice.node(name).id), [bob.node("main").id; 2]);
    assert_eq!(alice.node("bob:main").source.as_deref(), Some("bob"));

    let writer = alice.log.writer().unwrap();
    assert!(history::merge(&writer, "bob:main", own.index, Settle::Never).is_err());
    history::merge(&writer, "main", alice.node("bob:main").index, Settle::Never).unwrap();
    writer.close().unwrap();
    assert_eq!(alice.node("main").output().unwrap().to_string(), r#"{"flight":"SK1","hotel":"Thon"}"#);

    // Neither takes its own nodes back, so the exchange comes to an end.
    assert_eq!([adopt(&bob, &alice), adopt(&alice, &bob), adopt(&bob, &alice)], [3, 0, 0]);
    assert_eq!(bob.node("alice:main").id, alice.node("main").id);
    assert!(alice.audit().is_ok() && bob.audit().is_ok());
}

#[test]
fn sources_survive_compaction_eviction_a_rebuilt_index_a_replica_and_an_export() {
    let (ours, theirs) = (agent(1, "ours"), agent(2, "theirs"));
    for n in 0..3 {
        assert_eq!(adopt(ours.add(n * 9..n * 9 + 9), theirs.add(n * 40..n * 40 + 40)), 40);
    }
    let reader = ours.log.reader().unwrap();
    let runs: Vec<_> =
        reader.runs().unwrap().map(|run| run.map(|run| (run.name, run.nodes)).unwrap()).collect();
    assert_eq!([&runs[0], &runs[3]], [&("r0".into(), 9), &("theirs:r0".into(), 40)]);
    assert_eq!(
        history::run_history(&reader, "theirs:r1").unwrap().len(),
        history::run_history(&theirs.log.reader().unwrap(), "r1").unwrap().len()
    );

    let expected = answers(&ours.log).unwrap();
    let changes: [&dyn Fn(); 3] =
        [&|| _ = ours.log.compact(Select::All, &|_, _| {}).unwrap(), &|| _ = ours.evict(), &|| {
            fs::remove_dir_all(ours.path("index")).unwrap()
        }];
    for change in changes {
        let replica = Fixture::empty();
        exchange::clone_log(&replica.log, &ours.peer(), &ours.keys(), &|_, _| {}).unwrap();
        change();
        assert!(answers(&ours.log).unwrap() == expected && answers(&replica.log).unwrap() == expected);
        audit::run_deep(&ours.log, &Default::default()).unwrap();
    }

    let copy = agent(3, "copy");
    copy.append(ours.export()).unwrap();
    assert_eq!((copy.add(0..0).root(), copy.node("k5").id), (ours.root(), ours.node("k5").id));
    assert_eq!(copy.append(ours.export()).unwrap().added, 0);
}

#[test]
fn one_run_comes_with_its_causes_and_the_rest_can_follow() {
    let (ours, theirs) = (agent(1, "ours"), agent(2, "theirs"));
    let history = history::run_history(&theirs.add(0..30).log.reader().unwrap(), "r1").unwrap().len() as u64;
    assert_eq!(adopt_run(&ours, &theirs, Some("r1"), Some("them")).unwrap().added, history);
    assert_eq!(adopt(&ours, &theirs), 30 - history);
    for run in ["r0", "r1", "r2"] {
        assert_eq!(ours.node(&format!("them:{run}")).id, theirs.node(run).id);
    }
}

#[test]
fn what_a_source_adopted_stays_apart_from_its_own() {
    let [a, b, c] = [(1, "a"), (2, "b"), (3, "c")].map(|(seed, name)| agent(seed, name));
    adopt(b.add(0..2), c.add(0..2));
    assert_eq!(adopt(a.add(0..2), &b), 4);
    assert_eq!(
        ["k1", "b:k1", "b>c:k1"].map(|name| a.node(name).id),
        [&a, &b, &c].map(|log| log.node("k1").id)
    );
    assert_eq!((adopt(&a, &c), a.node("c:r1").parents), (2, vec![c.node("k1").id]));
}

#[test]
fn a_name_means_one_log_and_that_log_may_not_fork_or_go_back() {
    let (ours, theirs) = (agent(1, "ours"), agent(2, "theirs"));
    let (stale, forked) = (theirs.add(0..3).twin(), theirs.twin());
    adopt(&ours, theirs.add(3..6));
    let before = ours.export();
    let attempt = |from: &Fixture, name| adopt_run(&ours, from, None, name).unwrap_err();
    assert!(matches!(attempt(&stale, None), Error::Consistency(ConsistencyError::RolledBack { .. })));
    assert!(matches!(attempt(forked.add(3..9), None), Error::Consistency(ConsistencyError::Forked(_))));
    assert!(matches!(
        attempt(agent(3, "theirs").add(0..1), None),
        Error::Exchange(ExchangeError::SourceNameTaken(_))
    ));
    assert!(matches!(attempt(&theirs, Some("renamed")), Error::Exchange(ExchangeError::AdoptedAs { .. })));
    assert_eq!(ours.export(), before);
}

#[test]
fn a_record_without_all_its_nodes_is_refused() {
    let (ours, theirs, copy) = (agent(1, "ours"), agent(2, "theirs"), agent(3, "copy"));
    adopt(&ours, theirs.add(0..3));
    let export = ours.export();
    let cut: String = export.split_inclusive('\n').take(3).collect();
    for input in [cut.clone(), cut + "{\"kind\": \"new\"}\n"] {
        assert!(copy.append(input).unwrap_err().to_string().contains("adoption record"));
    }
    assert!(copy.nodes().is_empty());
}

#[test]
fn a_source_s_run_leads_to_its_head_even_if_that_came_through_another() {
    let [x, y, z] = [(1, "x"), (2, "y"), (3, "z")].map(|(seed, name)| agent(seed, name));
    say(&x, "1", json!(1));
    adopt(&z, &x);
    say(&x, "2", json!(2));
    assert_eq!([adopt(&y, &x), adopt(&z, &y), adopt(&z, &x), adopt(&z, &x)], [2, 1, 1, 0]);
    assert_eq!(z.node("x:main").parents, [x.node("2").id]);
}

#[test]
fn adopted_names_serve_as_parents_cannot_be_hidden_and_stay_apart_in_one_run_s_export() {
    let [ours, theirs, copy] =
        [(1, "ours"), (2, "theirs"), (3, "copy")].map(|(seed, name)| agent(seed, name));
    [&ours, &theirs].into_iter().for_each(|log| say(log, "1", json!(1)));
    adopt(&ours, &theirs);
    let writer = ours.log.writer().unwrap();
    assert!(
        [Step::new("x").run("theirs:main"), Step::new("x").key("theirs:1")]
            .into_iter()
            .all(|step| writer.append(step).is_err())
    );
    writer.append(Step::new("x").key("theirs:2").parents(["1", "theirs:1"])).unwrap();

    let export = Export { run: Some("main".into()), ..Export::default() };
    let lines: String =
        ours.peer().all(&export).unwrap().iter().map(|node| node.to_export_json() + "\n").collect();
    assert_eq!([(); 2].map(|()| copy.append(&*lines).unwrap().added), [4, 0]);
    assert_eq!(["main", "1"].map(|name| copy.node(name).id), ["main", "1"].map(|name| ours.node(name).id));
}
