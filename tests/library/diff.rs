use stepseal::{
    Index, Step, Value,
    history::{Change, RunDiff, changes, diff_nodes, text_diff},
};

use crate::support::Fixture;

fn between(before: &str, after: &str) -> Vec<String> {
    let [before, after] = [before, after].map(|json| Value::from_json(json).unwrap());
    changes("v", Some(&before), Some(&after)).iter().map(Change::to_json).collect()
}

#[test]
fn values_differ_by_path() {
    assert!(between(r#"{"a": 1, "b": {"c": 2, "d": 3}}"#, r#"{"b": {"d": 3, "c": 2}, "a": 1}"#).is_empty());
    assert_eq!(
        between(
            r#"{"a": 1, "b c": null, "l": [1, 2, {"x": 1}]}"#,
            r#"{"a": 1.0, "l": [0, 1, 2, {"x": 2}], "n": null}"#
        ),
        [
            r#"{"path":"v.a","before":1,"after":1.0}"#,
            r#"{"path":"v[\"b c\"]","before":null}"#,
            r#"{"path":"v.l[0]","after":0}"#,
            r#"{"path":"v.l[2].x","before":1,"after":2}"#,
            r#"{"path":"v.n","after":null}"#,
        ]
    );
    assert_eq!(
        between(r#""{\"to\": \"OSL\", \"n\": 1}""#, r#""{\"n\":1,\"to\":\"BGO\"}""#),
        [r#"{"path":"v.to","before":"OSL","after":"BGO"}"#]
    );
}

#[test]
fn long_texts_differ_by_word() {
    let filler = "so it goes on and on ".repeat(9);
    assert_eq!(
        text_diff(
            &format!("{filler}pay 40 euros. {filler}晴れです"),
            &format!("{filler}pay 400 euros. {filler}雨です"),
            99
        ),
        [
            "…it goes on and on pay [-40-]{+400+} euros. so it goes on …",
            "…so it goes on and on [-晴れ-]{+雨+}です"
        ]
    );
}

/// Each letter is a step: a capital is the same tool as the small one, with another result.
fn compared(ours: &str, theirs: &str) -> (Fixture, RunDiff) {
    let fixture = Fixture::new();
    let steps = [("ours", ours), ("theirs", theirs)].into_iter().flat_map(|(run, letters)| {
        letters.chars().map(move |c| {
            Step::new("tool_call").run(run).name(c.to_lowercase().to_string()).output(c.to_string()).meta(run)
        })
    });
    fixture.log.writer().unwrap().commit(steps).unwrap();
    let diff = fixture.log.reader().unwrap().diff_runs("ours", "theirs").unwrap();
    (fixture, diff)
}

#[test]
fn runs_are_lined_up_and_led_by_where_they_part() {
    let long = "abcdefghijklmnopqrst";
    for (ours, theirs, common, parting, expected) in [
        (long, long, 20, 0, ""),
        (long, &long.replace('c', "cx"), 3, 1, ">x"),
        ("abcd", "aBd", 1, 1, "b>B c>"),
        ("abcde", "axye", 1, 2, "b> >x c> d> >y"),
        ("ab", "abc", 2, 1, ">c"),
    ] {
        let (fixture, diff) = compared(ours, theirs);
        let nodes = fixture.nodes();
        let letter = |index: Option<Index>| {
            index.map_or("", |index| nodes[index.0 as usize].output().unwrap().as_str().unwrap())
        };
        let found: Vec<_> = diff
            .differences
            .iter()
            .map(|pair| format!("{}>{}", letter(pair.before), letter(pair.after)))
            .collect();
        assert_eq!((diff.common, diff.parting, &*found.join(" ")), (common, parting, expected));
    }
}

#[test]
fn a_fork_is_compared_with_all_that_it_inherits_and_nodes_with_their_meta() {
    let (fixture, _) = compared("abc", "a");
    let (writer, nodes) = (fixture.log.writer().unwrap(), fixture.nodes());
    writer.fork(nodes[1].id, "fork").unwrap();
    let diff = writer.reader().unwrap().diff_runs("ours", "fork").unwrap();
    assert_eq!((diff.steps, diff.common, diff.differences.len()), ([3, 2], 2, 1));
    assert_eq!(
        diff_nodes(&nodes[0], &nodes[3])[0].to_json(),
        r#"{"path":"meta","before":"ours","after":"theirs"}"#
    );
}

#[test]
fn a_failure_is_a_divergence_and_another_spelling_of_json_is_none() {
    let fixture = Fixture::new();
    let step = |run, arguments: &'static str| {
        Step::new("tool_call").run(run).input(Value::list([arguments.into()]).unwrap())
    };
    let (plain, spaced) = (r#"{"x":1,"y":2}"#, r#"{"y": 2, "x": 1}"#);
    let steps = [step("a", plain), step("b", spaced), step("c", plain).status(stepseal::node::Status::Error)];
    fixture.log.writer().unwrap().commit(steps).unwrap();
    let reader = fixture.log.reader().unwrap();
    assert_eq!(["b", "c"].map(|run| reader.diff_runs("a", run).unwrap().differences.len()), [0, 1]);
    assert_eq!(diff_nodes(&fixture.node("a"), &fixture.node("b")), []);
}
