use stepseal::{
    Index, Step, Value,
    history::{self, Change, Program, redo},
    node::Status,
};

use crate::support::Fixture;

#[test]
fn the_steps_are_inherited_and_merged_ones_too_each_after_its_causes() {
    let fixture = Fixture::new();
    let step = |key, run, parents: &[&str]| Step::new("x").key(key).run(run).parents(parents);
    let steps = [
        step("a", "r", &[]),
        step("b", "r", &["a"]),
        step("aside", "r", &["b"]),
        step("c", "s", &["a"]),
        step("d", "t", &["b", "c"]),
    ];
    fixture.log.writer().unwrap().commit(steps).unwrap();
    let reader = fixture.log.reader().unwrap();
    assert_eq!(history::replay(&reader, Index(4), None).unwrap(), [0, 1, 3, 4].map(Index));
    assert_eq!(history::replay(&reader, Index(4), Some(Index(1))).unwrap(), [1, 3, 4].map(Index));
    assert!(history::replay(&reader, Index(4), Some(Index(2))).is_err());
}

/// How a command's answer to the first step differs from the record.
fn redone(steps: Vec<Step<'_>>, command: &str) -> String {
    let fixture = Fixture::new();
    fixture.log.writer().unwrap().commit(steps).unwrap();
    let (reader, program) = (fixture.log.reader().unwrap(), Program(command.into()));
    let replayed =
        redo(history::with_result(&reader, fixture.node("@0")).unwrap(), |step| program.answer(step))
            .unwrap()
            .unwrap();
    replayed.changes.iter().map(Change::to_json).collect()
}

#[test]
fn an_answer_is_compared_with_the_recorded_output() {
    let gave = |json| vec![Step::new("tool_call").output(Value::from_json(json).unwrap())];
    assert_eq!(redone(gave(r#"{"a": 1, "b": 2}"#), r#"echo '{"b": 2, "a": 1}'"#), "");
    assert_eq!(
        redone(gave(r#"{"a": 1}"#), r#"echo '{"a": 2}'"#),
        r#"{"path":"output.a","before":1,"after":2}"#
    );
    assert_eq!([redone(gave(r#""42""#), "echo 42"), redone(gave(r#""42""#), r#"echo '"42"'"#)], ["", ""]);
    assert_eq!(redone(gave("1"), "true"), r#"{"path":"output","before":1}"#);
    assert_eq!(redone(gave("1"), "exit 3"), r#"{"path":"status","before":"ok","after":"error"}"#);
    let failed = || Step::new("x").status(Status::Error);
    assert_eq!(
        [redone(vec![failed()], "exit 3"), redone(vec![failed().output("boom")], "echo boom")],
        ["", ""]
    );
    assert_eq!(redone(vec![failed().output("boom")], "exit 3"), r#"{"path":"output","before":"boom"}"#);

    let call = || vec![Step::new("tool_call").input("ls"), Step::new("observation").output("a b")];
    assert_eq!(
        [redone(call(), "echo a b"), redone(call(), "echo c")],
        ["", r#"{"path":"output","before":"a b","after":"c"}"#]
    );
}

#[test]
fn recorded_content_reaches_the_command_only_on_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let trap = format!("'; $(touch {0}/ran) `touch {0}/ran`", folder.path().display());
    // More than a pipe holds, for a command that answers before it reads.
    let step = Step::new("x").name(&trap).input(trap.repeat(9000)).output("1 0");
    assert_eq!(redone(vec![step], "printf '%s %s' $(grep -c 'touch') $(env | grep -c 'touch /')"), "");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
