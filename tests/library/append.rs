use stepseal::{
    Error, Index, Settings, Step, Value,
    error::{LookupError, Refusal},
    node::Time,
};

use crate::support::{Fixture, numbered};

fn refusal<T: std::fmt::Debug>(result: stepseal::Result<T>) -> (usize, Refusal) {
    match result {
        Err(Error::Refused { position, refusal }) => (position, refusal),
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn parents_are_the_runs_head_unless_given() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let step = || Step::new("step");
    let a = writer.append(step().key("a")).unwrap().id;
    let b = writer.append(step().run("other")).unwrap().id;
    let rest =
        [step(), step().no_parents(), step(), step().parents(["a".into(), b.to_string(), a.to_string()])];
    let ids: Vec<_> = writer.commit(rest).unwrap().iter().map(|receipt| receipt.id).collect();
    writer.close().unwrap();
    fixture.log.writer().unwrap().append(step()).unwrap();

    let parents: Vec<_> = fixture.nodes().into_iter().map(|node| node.parents).collect();
    assert_eq!(
        parents,
        [vec![], vec![], vec![a], vec![], vec![ids[1]], vec![a.min(b), a.max(b)], vec![ids[3]]]
    );
}

#[test]
fn a_refused_commit_leaves_no_trace() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let steps = [Step::new("a").key("a"), Step::new("b").parents(["later"]), Step::new("c").key("later")];
    assert_eq!(refusal(writer.commit(steps)), (1, Refusal::UnknownParent("later".into())));
    assert_eq!(writer.append(Step::new("another").key("a")).unwrap().index, Index(0));
    assert!(fixture.nodes()[0].parents.is_empty());
}

#[test]
fn a_retry_returns_the_first_receipt() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let step = || Step::new("call").key("once").input("x");
    let receipts = writer.commit([numbered(0), step(), numbered(1), step()]).unwrap();
    let mut again = receipts[1];
    again.duplicate = true;
    assert_eq!((receipts[3], writer.append(step()).unwrap()), (again, again));
    writer.close().unwrap();
    assert_eq!(fixture.log.writer().unwrap().append(step().no_parents()).unwrap(), again);
    assert_eq!(fixture.audit().unwrap().size.0, 3);
}

#[test]
fn a_key_with_other_content_is_refused_by_field() {
    let fixture = Fixture::new();
    let writer = fixture.add(0..1).log.writer().unwrap();
    let step = || Step::new("call").key("once").input("x");
    writer.append(step()).unwrap();
    for (differs, other) in [
        ("input", step().input("y")),
        ("input", Step::new("call").key("once")),
        ("output", step().output(Value::from_json("null").unwrap())),
        ("run", step().run("other")),
        ("agent", step().agent("someone")),
        ("status", step().status(stepseal::node::Status::Error)),
        ("time", step().time(Time(5))),
        ("set of parents", step().parents(["k0"])),
    ] {
        assert_eq!(
            refusal(writer.append(other)),
            (0, Refusal::KeyTaken { key: "once".into(), differs: differs.into() })
        );
    }
}

#[test]
fn the_same_step_gets_two_ids_but_a_copy_keeps_its_own() {
    let (fixture, copy) =
        (Fixture::new(), Fixture::with(&Settings { reproducible: true, ..Settings::default() }, 2));
    let step =
        || Step::new("step").no_parents().time(Time(0)).output(Value::from_json(r#"{"z":1,"a":2}"#).unwrap());
    let receipts = fixture.add(0..9).log.writer().unwrap().commit([step(), step()]).unwrap();
    assert_ne!(receipts[0].id, receipts[1].id);

    let nodes = fixture.nodes();
    for duplicate in [false, true] {
        let receipts =
            copy.log.writer().unwrap().commit(nodes.iter().map(|node| Step::copy_of(node).unwrap())).unwrap();
        assert!(receipts.iter().all(|receipt| receipt.duplicate == duplicate));
        assert_eq!((copy.nodes(), copy.root()), (nodes.clone(), fixture.root()));
    }
    let edited = Step::copy_of(&nodes[9]).unwrap().output("something else");
    assert_eq!(refusal(copy.log.writer().unwrap().append(edited)), (0, Refusal::WrongId(nodes[9].id)));
}

#[test]
fn reproducible_logs_reach_the_same_root_on_their_own() {
    let [a, b] =
        [1, 2].map(|seed| Fixture::with(&Settings { reproducible: true, ..Settings::default() }, seed));
    a.append(r#"{"kind":"x","output":{"b":1,"aa":{"d":1,"c":2}}} {"kind":"y","parents":[]}"#).unwrap();
    b.append(r#"{"output":{"aa":{"c":2,"d":1},"b":1},"status":"ok","kind":"x"}"#).unwrap();
    assert_eq!(b.append(r#"{"kind":"y","parents":[]} {"kind":"y","parents":[]}"#).unwrap().duplicates, 1);
    assert_eq!(a.root(), b.root());
    assert_eq!(a.nodes()[0].header.time, None);
    assert_eq!(a.nodes()[0].output().unwrap().to_string(), r#"{"aa":{"c":2,"d":1},"b":1}"#);
}

#[test]
fn epochs_end_on_seal_on_close_and_with_each_segment() {
    let fixture = Fixture::with_segment_size(1000);
    let writer = fixture.log.writer().unwrap();
    writer.append(numbered(0)).unwrap();
    assert_eq!(writer.seal().unwrap(), writer.seal().unwrap());
    (1..20).for_each(|n| assert_eq!(writer.append(numbered(n)).unwrap().index, Index(n)));
    let last = writer.close().unwrap();

    let reader = fixture.log.reader().unwrap();
    let sizes: Vec<_> =
        (0..=last.number).map(|number| reader.epoch(number).unwrap().checkpoint.size().0).collect();
    let segments = fixture.files("segments");
    let starts =
        segments[1..].iter().map(|file| file.file_stem().unwrap().to_str().unwrap().parse().unwrap());
    assert_eq!(sizes, [0, 1].into_iter().chain(starts).chain([20]).collect::<Vec<u64>>());
    assert!(segments.len() > 2);
    assert!(matches!(reader.epoch(last.number + 1), Err(Error::Lookup(LookupError::NoEpoch { .. }))));
}

#[test]
fn the_logs_own_kinds_are_refused() {
    let error = Fixture::new().log.writer().unwrap().append(Step::new("stepseal.erasure")).unwrap_err();
    assert!(error.to_string().contains("kept for the log's own records"), "{error}");
}
