use serde_json::{Value as Json, json};
use stepseal::{
    Error, Index, Step, Value, Writer,
    history::{self, Merge, Program, Settle, Strategy},
    node::Time,
};

use crate::support::Fixture;

fn value(json: &Json) -> Value<'static> {
    Value::encode(json).unwrap()
}

/// The runs `ours` and `theirs`. Ours is the later and the less confident.
fn branched(base: Option<Json>, ours: Json, theirs: Json) -> (Fixture, Writer) {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    if let Some(base) = base {
        let base = writer.append(Step::new("x").run("ours").output(value(&base))).unwrap();
        writer.fork(base.id, "theirs").unwrap();
    }
    for (run, output, time, confidence) in [("ours", ours, 2, 0.4), ("theirs", theirs, 1, 0.9)] {
        let step = Step::new("x").run(run).time(Time(time)).output(value(&output));
        writer.append(step.meta(value(&json!({"confidence": confidence})))).unwrap();
    }
    (fixture, writer)
}

fn merge(writer: &Writer, settle: Settle<'_>) -> stepseal::Result<Merge> {
    history::merge(writer, "ours", writer.reader().unwrap().resolve("theirs").unwrap(), settle)
}

fn result(fixture: &Fixture) -> Json {
    fixture.node("ours").output().unwrap().decode().unwrap()
}

fn conflicting() -> (Fixture, Writer) {
    branched(Some(json!({"a": 0, "b": 0})), json!({"a": 1, "b": 0}), json!({"a": 2, "b": 2}))
}

#[test]
fn different_fields_merge_by_themselves() {
    let base = json!({"kept": 0, "gone": 0, "deep": {"a": 0, "b": 0}});
    let (fixture, writer) = branched(
        Some(base),
        json!({"kept": 0, "deep": {"a": 1, "b": 0}, "both": 1}),
        json!({"kept": 0, "gone": 0, "deep": {"a": 0, "b": null}, "both": 1}),
    );
    let mut heads = [fixture.node("ours").id, fixture.node("theirs").id];
    heads.sort();
    assert!(
        matches!(merge(&writer, Settle::Never), Ok(Merge::Done { conflicts, .. }) if conflicts.is_empty())
    );
    assert_eq!(
        (result(&fixture), fixture.node("ours").parents),
        (json!({"kept": 0, "deep": {"a": 1, "b": null}, "both": 1}), heads.into())
    );
    assert_eq!(merge(&writer, Settle::Never).unwrap(), Merge::NothingNew);

    let (fixture, writer) = branched(None, json!({"a": 1}), json!({"b": 2}));
    merge(&writer, Settle::Never).unwrap();
    assert_eq!(result(&fixture), json!({"a": 1, "b": 2}));
}

#[test]
fn runs_that_merged_each_other_at_once_come_to_rest_only_if_they_agree() {
    for (strategy, agrees) in [(Strategy::Theirs, true), (Strategy::Ours, false)] {
        let (fixture, writer) = conflicting();
        let before = fixture.node("ours").index;
        merge(&writer, Settle::Strategy(Strategy::Ours)).unwrap();
        history::merge(&writer, "theirs", before, Settle::Strategy(strategy)).unwrap();
        assert_eq!(merge(&writer, Settle::Never).unwrap() == Merge::NothingNew, agrees);
    }
}

#[test]
fn a_second_merge_starts_from_the_first() {
    let (fixture, writer) = conflicting();
    merge(&writer, Settle::Strategy(Strategy::Ours)).unwrap();
    writer.append(Step::new("x").run("theirs").output(value(&json!({"a": 2, "b": 3})))).unwrap();
    merge(&writer, Settle::Never).unwrap();
    assert_eq!(result(&fixture), json!({"a": 1, "b": 3}));
}

#[test]
fn a_conflict_writes_nothing() {
    for (base, ours, theirs, path) in [
        (json!({"a": 0}), json!({"a": 1}), json!({"a": 2}), "output.a"),
        (json!({"a": 0}), json!({}), json!({"a": 2}), "output.a"),
        (json!({"a": [0]}), json!({"a": [0, 1]}), json!({"a": [0, 2]}), "output.a"),
        (json!("text"), json!("ours"), json!("theirs"), "output"),
    ] {
        let (fixture, writer) = branched(Some(base), ours, theirs);
        let Merge::Unsettled(conflicts, _) = merge(&writer, Settle::Never).unwrap() else { panic!("{path}") };
        assert_eq!((conflicts.len(), &*conflicts[0].path.to_string(), fixture.nodes().len()), (1, path, 4));
    }
}

#[test]
fn each_way_of_settling_is_recorded() {
    let (resolution, arbiter) = (
        value(&json!({"a": 7})),
        Program(r#"grep -q '"base":{"a":0,"b":0},"ours":{"a":1' && echo '{"a": 2}'"#.into()),
    );
    for (settle, a, by, took) in [
        (Settle::Strategy(Strategy::Ours), 1, "ours", "ours"),
        (Settle::Strategy(Strategy::Theirs), 2, "theirs", "theirs"),
        (Settle::Strategy(Strategy::Latest), 1, "latest", "ours"),
        (Settle::Strategy(Strategy::Confidence), 2, "confidence", "theirs"),
        (Settle::Resolution(&resolution), 7, "resolution", "neither"),
        (Settle::Ask(&|question| arbiter.arbitrate(question)), 2, "arbiter", "theirs"),
    ] {
        let (fixture, writer) = conflicting();
        merge(&writer, settle).unwrap();
        let record = fixture.node("ours").meta().unwrap().decode::<Json>().unwrap()["conflicts"].clone();
        assert_eq!(result(&fixture), json!({"a": a, "b": 2}));
        assert_eq!(
            record,
            json!([{"path": "output.a", "base": 0, "ours": 1, "theirs": 2, "settled_by": by, "took": took, "value": a}])
        );
    }
}

#[test]
fn what_settles_nothing_writes_nothing() {
    let (fixture, writer) = conflicting();
    assert!(matches!(merge(&writer, Settle::Resolution(&value(&json!({"b": 1})))), Ok(Merge::Unsettled(..))));
    for command in [
        "echo '{\"a\": 1}'; exit 1",
        "echo I would take theirs",
        "true",
        "echo null",
        "no-such-program 2>/dev/null",
    ] {
        assert!(
            merge(&writer, Settle::Ask(&|question| Program(command.into()).arbitrate(question))).is_err(),
            "{command}"
        );
    }
    assert_eq!(fixture.nodes().len(), 4);

    let overtaken =
        |_: &Value<'_>| writer.append(Step::new("x").run("ours")).map(|_| value(&json!({"a": 1})));
    assert!(matches!(merge(&writer, Settle::Ask(&overtaken)), Err(Error::Refused { .. })));
    assert_eq!(fixture.node("ours").index, Index(4));
}

#[test]
fn neither_silence_nor_an_error_message_deletes_anything() {
    let (fixture, writer) = branched(Some(json!({"a": 0})), json!({"a": 0}), json!({"a": 2}));
    writer.append(Step::new("tool_call").run("theirs").input("no output yet")).unwrap();
    merge(&writer, Settle::Never).unwrap();
    assert_eq!(result(&fixture), json!({"a": 2}));

    let (fixture, writer) = branched(Some(json!({"a": 0})), json!({"a": 1}), json!({}));
    assert!(matches!(
        merge(&writer, Settle::Resolution(&value(&json!({"error": "busy"})))),
        Ok(Merge::Unsettled(..))
    ));
    merge(&writer, Settle::Resolution(&value(&json!({})))).unwrap();
    assert_eq!(result(&fixture), json!({}));
}
