//! Walks, marks, and what is told of them.

use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};
use stepseal::{
    Index, Settings, Step, Value,
    history::{self, Drawing, lanes},
    log::Select,
    node::Status,
};

use crate::support::Fixture;

/// A log whose node `n` has the key `n` and these parents.
fn graph(parents: &[Vec<usize>]) -> Fixture {
    let fixture = Fixture::new();
    let step = |(n, parents): (usize, &Vec<usize>)| {
        Step::new("x")
            .key(n.to_string())
            .run(format!("r{}", n % 3))
            .parents(parents.iter().map(usize::to_string))
    };
    fixture.log.writer().unwrap().commit(parents.iter().enumerate().map(step)).unwrap();
    fixture
}

/// Breadth first, as a textbook has it.
fn distances(start: usize, next: impl Fn(usize) -> Vec<usize>) -> BTreeMap<usize, u64> {
    let (mut found, mut queue) = (BTreeMap::from([(start, 0)]), std::collections::VecDeque::from([start]));
    while let Some(node) = queue.pop_front() {
        for other in next(node) {
            if !found.contains_key(&other) {
                found.insert(other, found[&node] + 1);
                queue.push_back(other);
            }
        }
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn walks_agree_with_a_plain_search(picks in prop::collection::vec(prop::collection::vec(0..1000usize, 0..4), 1..24), depth in prop::option::of(0..4u64)) {
        let parents: Vec<Vec<_>> = picks.iter().enumerate().map(|(n, picks)| picks.iter().filter_map(|pick| pick.checked_rem(n)).collect()).collect();
        let fixture = graph(&parents);
        let (reader, all) = (fixture.log.reader().unwrap(), 0..parents.len());
        let causes = |node| distances(node, |n| parents[n].clone());
        for node in all.clone() {
            let effects = distances(node, |n| all.clone().filter(|&child| parents[child].contains(&n)).collect());
            let start = Index(node as u64);
            for (found, mut expected) in [(history::trace(&reader, start, depth), causes(node)), (history::impact(&reader, start, depth), effects)] {
                expected.retain(|_, distance| depth.is_none_or(|depth| *distance <= depth));
                let found: Vec<_> = found.unwrap().iter().map(|reached| (reached.index.0 as usize, reached.depth)).collect();
                prop_assert_eq!(found, Vec::from_iter(expected));
            }
            let other = parents.len() - 1;
            let common: Vec<_> = causes(node).into_keys().filter(|n| causes(other).contains_key(n)).collect();
            let best = common.iter().rev().filter(|&&n| common.iter().all(|&m| m == n || !causes(m).contains_key(&n)));
            prop_assert_eq!(history::merge_bases(&reader, start, Index(other as u64)).unwrap(), best.map(|&n| Index(n as u64)).collect::<Vec<_>>());
        }
    }
}

#[test]
fn deep_runs_and_repeated_diamonds_are_walked_once() {
    // A walk by paths would never end, and one by recursion would run out of stack.
    let diamond = |n: usize| {
        [vec![n.wrapping_sub(1), n.wrapping_sub(2)], vec![n.wrapping_sub(1)], vec![n.wrapping_sub(2)]][n % 3]
            .clone()
    };
    let fixture = graph(&(0..30_001).map(|n| if n == 0 { vec![] } else { diamond(n) }).collect::<Vec<_>>());
    fixture.compact(Select::All);
    let reader = fixture.log.reader().unwrap();
    let (causes, effects) = (
        history::trace(&reader, Index(30_000), None).unwrap(),
        history::impact(&reader, Index(0), None).unwrap(),
    );
    assert_eq!(
        (causes.len(), causes[0].depth, effects.len(), effects[30_000].depth),
        (30_001, 20_000, 30_001, 20_000)
    );
}

#[test]
fn a_fork_inherits_and_leaves_its_origin_alone() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let steps = writer.commit(["a", "b"].map(|text| Step::new("message").key(text).output(text))).unwrap();
    writer.fork(steps[0].id, "other").unwrap();
    writer.append(Step::new("llm_call").run("other").output("c")).unwrap();
    let reader = writer.reader().unwrap();
    assert_eq!(
        (history::run_history(&reader, "other").unwrap(), reader.resolve("main").unwrap()),
        ([0, 2, 3].map(Index).into(), Index(1))
    );
    assert_eq!(
        history::messages(&reader, "other").unwrap().to_string(),
        r#"[{"role":"user","content":"a"},{"role":"assistant","content":"c"}]"#
    );
    for taken in [
        "main",
        "other",
        "a",
        "@1",
        "",
        &format!("{:.12}", steps[1].id),
        "stepseal.0123456789abcdef0123456789abcdef",
    ] {
        assert_eq!(
            writer.fork(steps[0].id, taken).unwrap_err().fault(),
            stepseal::error::Fault::Input,
            "{taken}"
        );
    }
}

#[test]
fn a_moved_tag_keeps_its_past_and_does_nothing_in_another_log() {
    for reproducible in [false, true] {
        let fixture = Fixture::with(&Settings { reproducible, ..Settings::default() }, 1);
        let (nodes, writer) = (fixture.add(0..2).nodes(), fixture.log.writer().unwrap());
        let repeats = [0, 1, 1, 0].map(|n| history::tag(&writer, "good", nodes[n].id).unwrap().duplicate);
        assert!(repeats == [false, false, true, false] && history::tag(&writer, "k0", nodes[0].id).is_err());
        history::annotate(&writer, nodes[0].id, "checked", Some("qa")).unwrap();
        drop(writer);

        let reader = fixture.log.reader().unwrap();
        let past: Vec<_> =
            history::tag_history(&reader, "good").unwrap().iter().map(|tag| tag.index.0).collect();
        assert_eq!(
            (past, history::tags(&reader).unwrap().len(), reader.resolve("good").unwrap()),
            (vec![0, 1, 0], 1, Index(0))
        );
        assert_eq!([0, 1].map(|n| history::tags_on(&reader, Index(n)).unwrap().concat()), ["good", ""]);
        assert_eq!(history::annotations(&reader, Index(0)).unwrap()[0].preview(20), r#""checked""#);
        // Neither is an effect of the node, nor moves its run.
        assert_eq!(
            (history::impact(&reader, Index(0), None).unwrap().len(), reader.resolve("r0").unwrap()),
            (1, Index(0))
        );

        let other = Fixture::with(&Settings::default(), 2);
        other.append(fixture.export()).unwrap();
        assert!(
            history::tags(&other.log.reader().unwrap()).unwrap().is_empty() && other.root() == fixture.root()
        );
        fixture.audit().unwrap();
    }
}

#[test]
fn stories_and_drawings_keep_stored_text_as_text() {
    let (fixture, hostile) = (Fixture::new(), "\"]; <b>`x`\\ %%\n\u{1b}[2J");
    let writer = fixture.log.writer().unwrap();
    let steps = [
        Step::new("message").key("q").agent("user").output("```\n# no heading"),
        Step::new("tool_call").key("a").name(hostile).input(Value::from_json(r#"{"q": 1}"#).unwrap()),
        Step::new("tool_call")
            .key("b")
            .parents(["q"])
            .status(Status::Error)
            .meta(Value::from_json(r#"{"error": "timeout"}"#).unwrap()),
        Step::new("llm_call").name("m").parents(["a", "b"]).output("Done"),
    ];
    let receipts = writer.commit(steps).unwrap();
    history::annotate(&writer, receipts[2].id, "The cause", None).unwrap();
    let reader = writer.reader().unwrap();
    let causes = history::trace(&reader, Index(3), None).unwrap();
    let drawn = [Drawing::Mermaid, Drawing::Dot]
        .map(|drawing| history::draw(&reader, &causes, drawing).map(Result::unwrap).collect::<String>());
    let rows =
        lanes(&fixture.nodes()[..4].iter().map(|node| (node.id, node.parents.clone())).collect::<Vec<_>>());
    insta::assert_snapshot!(
        [history::explain(&reader, Index(3), false).unwrap(), drawn.join("\n"), rows.join("\n")].join("\n")
    );
}

#[test]
fn a_long_story_tells_its_first_and_nearest_steps() {
    let fixture = Fixture::new();
    fixture
        .log
        .writer()
        .unwrap()
        .commit((0..200).map(|n| Step::new("message").output(format!("say {n}."))))
        .unwrap();
    let [short, whole] = [false, true]
        .map(|is_whole| history::explain(&fixture.log.reader().unwrap(), Index(199), is_whole).unwrap());
    let told = |story: &str| (0..200).filter(|n| story.contains(&format!("say {n}."))).collect::<Vec<_>>();
    assert_eq!((told(&short), told(&whole).len()), ((0..5).chain(155..200).collect(), 200));
    assert!(short.contains("150 are left out"));
}

#[test]
fn recorded_steps_become_messages_that_an_api_takes() {
    let fixture = Fixture::new();
    let steps = [
        Step::new("message").key("rules").agent("system").output("Be brief"),
        Step::new("message").output("A prompt that was taken back"),
        Step::new("llm_call").output("Its answer"),
        Step::new("message").parents(["rules"]).input("Weather?"),
        Step::new("reasoning").output("Hm"),
        Step::new("tool_call")
            .name("weather")
            .input(Value::from_json(r#"{"in": "Oslo"}"#).unwrap())
            .output(Value::from_json("[4]").unwrap()),
        Step::new("llm_call").output("Rain"),
    ];
    fixture.log.writer().unwrap().commit(steps).unwrap();
    let call = json!({"id": "call_5", "type": "function", "function": {"name": "weather", "arguments": r#"{"in":"Oslo"}"#}});
    assert_eq!(
        history::messages(&fixture.log.reader().unwrap(), "main").unwrap().decode::<Json>().unwrap(),
        json!([{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Weather?"},
               {"role": "assistant", "content": null, "tool_calls": [call]},
               {"role": "tool", "tool_call_id": "call_5", "content": "[4]"}, {"role": "assistant", "content": "Rain"}])
    );
}
