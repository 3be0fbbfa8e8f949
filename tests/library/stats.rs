//! Totals of steps and of runs.

use serde_json::json;
use stepseal::{
    Service, Step,
    api::{Answers, GetStats, ListRuns},
    history::{self, GroupBy, Query, Reading, RunOutcome, Stats},
    log::Select,
    node::HeaderFilter,
};

use crate::support::{Fixture, lines};

fn stats(fixture: &Fixture, by: &[GroupBy]) -> Vec<Stats> {
    Service::open(&fixture.log).all(&GetStats { by: by.into(), ..GetStats::default() }).unwrap()
}

#[test]
fn each_figure_comes_from_its_key_and_a_malformed_one_counts_as_absent() {
    let fixture = Fixture::new();
    let at = |second: u32| format!("2026-03-01T23:59:{second}Z");
    let steps = [
        json!({"kind": "llm_call", "time": at(10), "meta": {"model": "a", "input_tokens": 10, "cached_tokens": 4, "output_tokens": 2.0, "cost": 0.1}}),
        json!({"kind": "llm_call", "time": "2026-03-02T00:00:00Z", "meta": {"model": "a", "input_tokens": "5", "cost": 0.2, "seconds": 1}}),
        json!({"kind": "tool_call", "time": at(20), "status": "error", "meta": {"end_time": at(23)}}),
        json!({"kind": "tool_call", "time": at(30), "meta": {"model": 7, "input_tokens": -1, "output_tokens": "many", "cost": [1], "end_time": at(29)}}),
    ];
    fixture.append(lines(&steps)).unwrap();
    Service::open(&fixture.log).history().tag("no step", "@0").unwrap();

    let expected = json!({
        "steps": 4, "tool_calls": 2, "failures": 1, "input_tokens": 15, "cached_tokens": 4, "output_tokens": 2, "cost": 0.3,
        "timed": 2, "total_seconds": 4.0, "mean_seconds": 2.0, "max_seconds": 3.0, "unmeasured": 0,
    });
    assert_eq!(json!(stats(&fixture, &[])), json!([expected]));
    let rows = stats(&fixture, &[GroupBy::Model, GroupBy::Day]);
    let rows: Vec<_> = rows
        .iter()
        .map(|row| (row.day.as_deref().unwrap(), row.model.as_deref(), row.totals.steps))
        .collect();
    assert_eq!(rows, [("2026-03-01", Some("a"), 1), ("2026-03-01", None, 2), ("2026-03-02", Some("a"), 1)]);
}

#[test]
fn totals_are_the_same_in_every_tier_and_runs_needs_no_archive() {
    let fixture = Fixture::with_segment_size(1 << 20);
    let step = |n: u64| {
        let run = if n % 1000 == 7 { "rare".into() } else { format!("run {}", n % 3) };
        json!({"run": run, "kind": "x", "name": format!("tool{}", n % 2), "output": "text ".repeat(60), "meta": {"input_tokens": n}})
    };
    for start in (0..12_000).step_by(3000) {
        fixture.append(lines(&(start..start + 3000).map(step).collect::<Vec<_>>())).unwrap();
    }
    let hot = stats(&fixture, &[GroupBy::Name]);
    let tokens: Vec<_> = hot.iter().map(|row| row.totals.input_tokens).collect();
    assert_eq!(tokens, [Some(6000 * 6000), Some(6000 * 5999)]);
    let runs = |last| Service::open(&fixture.log).all(&ListRuns { last, ..ListRuns::default() }).unwrap();
    let all = runs(None);
    assert_eq!((&*all[3].name, all[3].totals.input_tokens), ("rare", Some(66_000 + 12 * 7)));
    assert_eq!(runs(Some(1)), all[3..]);

    fixture.compact(Select::All);
    assert_eq!((stats(&fixture, &[GroupBy::Name]), runs(None)), (hot.clone(), all));
    fixture.evict();
    assert_eq!(stats(&fixture, &[GroupBy::Name]), hot);
    std::fs::remove_dir_all(fixture.archive_dir()).unwrap();
    for run in runs(None) {
        assert_eq!(
            (run.totals.steps, run.totals.unmeasured, run.totals.input_tokens),
            (run.nodes, run.nodes, None)
        );
    }
}

#[test]
fn a_run_ends_as_its_latest_take_or_its_outermost_step_did() {
    let fixture = Fixture::new();
    let steps = [
        json!({"run": "recovered", "kind": "x", "status": "error", "time": "2026-03-01T00:00:00Z"}),
        json!({"run": "recovered", "kind": "x", "time": "2026-03-01T00:00:05Z", "meta": {"seconds": 2}}),
        json!({"run": "span", "kind": "x", "key": "root", "status": "error"}),
        json!({"run": "span", "kind": "x", "within": "root"}),
        json!({"run": "span", "kind": "record"}),
        json!({"run": "again", "kind": "run_end", "status": "error"}),
        json!({"run": "again", "kind": "run_start"}),
        json!({"run": "again", "kind": "x"}),
        json!({"run": "plain", "kind": "run_end"}),
    ];
    fixture.append(lines(&steps)).unwrap();
    let filter =
        HeaderFilter { status: Some(stepseal::node::Status::Error), ..HeaderFilter::default() }.into();
    let runs = Service::open(&fixture.log).all(&ListRuns { filter, ..ListRuns::default() }).unwrap();
    let outcomes: Vec<_> = runs.iter().map(|run| (run.totals.steps, run.outcome.unwrap())).collect();
    assert_eq!(outcomes, [(2, RunOutcome::Finished), (3, RunOutcome::Failed), (3, RunOutcome::Unfinished)]);
    assert_eq!(runs[0].seconds, Some(7.0));
}

#[test]
fn counts_that_an_earlier_release_repeated_are_not_added_up() {
    let fixture = Fixture::new();
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 900, "output_tokens": 12});
    let old = json!({"kind": "llm_call", "meta": {"input_tokens": 3, "output_tokens": 12, "message": {"usage": usage}}});
    fixture.append(lines(&[old.clone(), old])).unwrap();
    let totals = stats(&fixture, &[])[0].totals;
    assert_eq!((totals.output_tokens, totals.unmeasured), (None, 2));
}

#[test]
fn a_spans_cost_is_counted_once() {
    let fixture = Fixture::new();
    let run = |id: &str, parent: Option<&str>, cost: &str| {
        json!({"id": id, "trace_id": "a", "parent_run_id": parent, "name": id, "run_type": "llm", "total_cost": cost,
               "start_time": "2026-03-01T00:00:00", "inputs": {}})
    };
    fixture
        .import(
            "runs.jsonl",
            lines(&[run("a", None, "0.75"), run("b", Some("a"), "0.5"), run("c", Some("a"), "0.25")]),
        )
        .unwrap();
    assert_eq!(stats(&fixture, &[])[0].totals.cost, Some(0.75));
}

#[test]
fn damage_is_reported_with_the_totals_of_the_rest() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    for text in ["first", "spoilt", "last"] {
        writer.append(Step::new("x").output(text)).unwrap();
    }
    drop(writer);
    let file = &fixture.files("segments")[0];
    let mut bytes = std::fs::read(file).unwrap();
    let place = bytes.windows(6).position(|window| window == b"spoilt").unwrap();
    bytes[place] ^= 1;
    std::fs::write(file, bytes).unwrap();
    let counted =
        history::stats(&fixture.log.reader().unwrap(), &Query::default(), &[], Reading::All).unwrap();
    assert!(counted.rows[0].totals.steps == 2 && counted.damage.unwrap().is_damage());
}

#[test]
fn a_tools_row_has_its_time_and_its_models_row_the_tokens() {
    let fixture = Fixture::new();
    let line = |second: u32, kind: &str, payload| json!({"timestamp": format!("2026-03-01T00:00:{second}Z"), "type": kind, "payload": payload});
    let rollout = [
        line(10, "turn_context", json!({"model": "m"})),
        line(
            11,
            "response_item",
            json!({"type": "function_call", "name": "shell", "arguments": "{}", "call_id": "c"}),
        ),
        line(
            12,
            "event_msg",
            json!({"type": "token_count", "info": {"last_token_usage": {"input_tokens": 9, "cached_input_tokens": 0}}}),
        ),
        line(41, "response_item", json!({"type": "function_call_output", "output": "done", "call_id": "c"})),
    ];
    fixture.import("rollout.jsonl", lines(&rollout[..2])).unwrap();
    fixture.import("rollout.jsonl", lines(&rollout)).unwrap();
    assert_eq!(stats(&fixture, &[])[0].totals.tool_calls, 1);
    let rows = stats(&fixture, &[GroupBy::Name]);
    let rows: Vec<_> = rows
        .iter()
        .map(|row| (row.name.as_deref().unwrap(), row.totals.tokens(), row.totals.max_seconds))
        .collect();
    assert_eq!(rows[..2], [("m", 9, None), ("shell", 0, Some(30.0))]);
}
