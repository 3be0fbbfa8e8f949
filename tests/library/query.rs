use serde_json::json;
use stepseal::node::HeaderFilter;
use stepseal::{
    Node, Reader, Step, Value,
    history::{self, Filter, Needle, Query},
    log::Select,
    node::{Status, Time},
};

use crate::support::{Fixture, tiers::observed};

type Wanted = fn(u64) -> bool;

fn found(reader: &Reader, query: &Query) -> Vec<u64> {
    history::query(reader, query).unwrap().map(|node| node.unwrap().index.0).collect()
}

fn text(text: &str) -> Query {
    Query { text: Some(Needle::new(text, false).unwrap()), ..Query::default() }
}

/// Four segments of 300 nodes. Only the second has the agent `rare`, and only the third has errors.
fn mixed() -> Fixture {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    let step = |n: u64| {
        Step::new(["llm_call", "tool_call"][n as usize % 2])
            .run(format!("r{}", n % 5))
            .agent(if n == 450 { "rare" } else { "usual" })
            .name(format!("tool{}", n % 7))
            .time(Time(n as i64))
            .status(Status::failed_if(n / 300 == 2 && n.is_multiple_of(50)))
            .output(format!(
                "a text that each node repeats, and that is long enough to be shared; then word{}.",
                n % 97
            ))
            .meta(Value::encode(&json!({"confidence": (n % 10) as f64 / 10.0})).unwrap())
    };
    for segment in 0..4 {
        writer.commit((300 * segment..300 * (segment + 1)).map(step)).unwrap();
        writer.close_segment().unwrap();
    }
    fixture
}

#[test]
fn every_tier_gives_the_nodes_that_match() {
    let fixture = mixed();
    let only = |filter| Query { filter, ..Query::default() };
    let cases: [(Query, Wanted); 9] = [
        (
            only(
                HeaderFilter { agents: vec!["rare".into(), "nobody".into()], ..HeaderFilter::default() }
                    .into(),
            ),
            |n| n == 450,
        ),
        (
            only(
                HeaderFilter {
                    kinds: vec!["tool_call".into()],
                    names: vec!["tool3".into()],
                    ..HeaderFilter::default()
                }
                .into(),
            ),
            |n| n % 14 == 3,
        ),
        (Query { among: Some(250..701), ..Query::default() }, |n| (250..701).contains(&n)),
        (only(HeaderFilter { status: Some(Status::Error), ..HeaderFilter::default() }.into()), |n| {
            n / 300 == 2 && n % 50 == 0
        }),
        (
            only(
                HeaderFilter { since: Some(Time(299)), until: Some(Time(600)), ..HeaderFilter::default() }
                    .into(),
            ),
            |n| (299..=600).contains(&n),
        ),
        (
            only(Filter { conditions: vec!["meta.confidence<0.2".parse().unwrap()], ..Filter::default() }),
            |n| n % 10 < 2,
        ),
        (text("SHARED; then word42."), |n| n % 97 == 42),
        (Query { run: Some("r2".into()), ..text("word42.") }, |n| n % 485 == 42),
        (
            Query {
                last: Some(2),
                filter: HeaderFilter { kinds: vec!["llm_call".into()], ..HeaderFilter::default() }.into(),
                ..text("word42.")
            },
            |n| n == 1012 || n == 818,
        ),
    ];
    let moves: [&dyn Fn(); 3] =
        [&|| {}, &|| _ = fixture.compact(Select::ThroughEpoch(2)), &|| _ = fixture.evict()];
    for move_on in moves {
        move_on();
        let reader = fixture.log.reader().unwrap();
        for (query, is_wanted) in &cases {
            assert_eq!(
                found(&reader, query),
                (0..1200).filter(|&n| is_wanted(n)).collect::<Vec<_>>(),
                "{query:?}"
            );
        }
    }
}

#[test]
fn a_header_filter_reads_no_payload_and_skips_segments_that_cannot_match() {
    let fixture = mixed();
    fixture.evict();
    let (log, calls) = observed(&fixture.log);
    let rare = Query {
        filter: HeaderFilter { agents: vec!["rare".into()], ..HeaderFilter::default() }.into(),
        ..Query::default()
    };
    assert_eq!(history::query_links(&log.reader().unwrap(), &rare).unwrap().count(), 1);
    assert!(calls.lock().unwrap().is_empty());

    let fetched = |query: &Query| {
        found(&log.reader().unwrap(), query);
        let mut objects: Vec<_> = calls.lock().unwrap().drain(..).map(|call| call.1).collect();
        objects.dedup();
        objects
    };
    assert_eq!(fetched(&rare), ["000000000300.0.cold"]);
    // Without the outlines, a search would have to fetch every segment.
    assert_eq!(
        fetched(&Query {
            filter: HeaderFilter { status: Some(Status::Error), ..HeaderFilter::default() }.into(),
            ..text("word")
        }),
        ["000000000600.0.cold"]
    );
    assert_eq!(
        fetched(&Query {
            filter: HeaderFilter { since: Some(Time(1000)), ..HeaderFilter::default() }.into(),
            ..text("word")
        }),
        ["000000000900.0.cold"]
    );
}

fn holding(values: &[&str]) -> (Fixture, Vec<Node>) {
    let fixture = Fixture::new();
    fixture
        .log
        .writer()
        .unwrap()
        .commit(values.iter().map(|json| Step::new("x").output(Value::from_json(json).unwrap())))
        .unwrap();
    let nodes = fixture.nodes();
    (fixture, nodes)
}

#[test]
fn text_is_found_in_any_script_case_and_spelling() {
    let (fixture, nodes) = holding(&[
        r#""Привет, ΣΟΦΌΣ""#,
        r#"{"a": ["東京の天気"]}"#,
        r#""cafe\u0301""#,
        r#""{\"city\": \"Troms\\u00f8\", \"say\": \"a \\\"b\\\"\"}""#,
        r#"{"order_id": 48213}"#,
        r#""a.*b""#,
        r#"["ab", "cd"]"#,
        r#""{\"a\": \"https:\\/\\/x \\u003cb\\u003e\"}""#,
        "[38.0]",
    ]);
    let reader = fixture.log.reader().unwrap();
    for (needle, node) in [
        ("привет", 0),
        ("σοφός", 0),
        ("天気", 1),
        ("CAFÉ", 2),
        ("TROMSØ", 3),
        ("a \"b\"", 3),
        ("48213", 4),
        ("order_", 4),
        (".*", 5),
        ("https://x <b>", 7),
        ("38", 8),
    ] {
        assert_eq!(found(&reader, &text(needle)), [node], "{needle}");
    }
    // Only the stored form has these: a length, and a header.
    assert!(["b\u{a2}c", "main"].iter().all(|needle| found(&reader, &text(needle)).is_empty()));
    assert_eq!(Needle::new("привет", true).unwrap().find_in(&nodes[0]), None);
    assert_eq!(Needle::new("天", true).unwrap().find_in(&nodes[1]).unwrap().path.to_string(), "output.a[0]");
}

#[test]
fn conditions_compare_as_people_mean_them() {
    let (_, nodes) = holding(&[
        r#"{"n": 10, "big": 9007199254740993, "t": "Oslo", "digits": "9", "ok": true, "a.b": [{"c": null}], "json": "{\"x\": 1}"}"#,
    ]);
    let holds = |test: &str| test.parse::<stepseal::history::Condition>().unwrap().holds(&nodes[0]);
    for test in [
        "output.n>9",
        "output.n>.5",
        "output.n = 10.0",
        "output.n<=10",
        "output.big>9007199254740992",
        "output.t=Oslo",
        "output.t=\"Oslo\"",
        "output.t~OSL",
        "output.t!=5",
        "output.digits<10",
        "output.ok=true",
        "output.a.b[0].c=null",
        "output.json.x=1",
        "kind=x",
        "status!=error",
        "time>2020-01-01",
    ] {
        assert!(holds(test), "{test}");
    }
    for test in [
        "output.n<9",
        "output.n!=10",
        "output.t>5",
        "output.absent!=1",
        "input.n=10",
        "output.t=oslo",
        "name=x",
    ] {
        assert!(!holds(test), "{test}");
    }
    assert!(
        [
            "confidence<1",
            "meta.x",
            "output~",
            "meta.x<",
            "meta.x=<1",
            "meta.x<0,5",
            "meta.x<1 and kind=y",
            "status=failed"
        ]
        .iter()
        .all(|test| test.parse::<stepseal::history::Condition>().is_err())
    );
}
