//! LangSmith's runs, from its SDK, its API or its CLI.

use foldhash::HashMap;

use super::{Reader, span::ForeignSpan};
use crate::{
    history::ModelUsage,
    import::{
        part::{Part, map},
        records::Record,
    },
    node::Value,
};

pub(in crate::import) const LANGSMITH: Reader = Reader { is_entry, read, join };

const KNOWN: &str = "
    run_type dotted_order extra serialized events operation error app_path feedback_stats in_dataset custom_metadata token_usage
    costs total_cost prompt_cost completion_cost prompt_token_details completion_token_details prompt_cost_details
    completion_cost_details execution_order inputs_preview outputs_preview trace_tier trace_upgrade ttl_seconds session_name";

fn is_entry(run: Part<'_>) -> bool {
    let has = |name| run.get(name).is_there();
    run.any(&["id", "run_id"]).text().is_some()
        && (has("run_type")
            || has("dotted_order")
            || ["name", "start_time", "inputs", "outputs"].into_iter().all(has))
}

/// Joins each `patch` to the `post` that began its run.
fn join(records: Vec<Record>) -> Vec<Record> {
    let mut joined = Vec::<Record>::new();
    let mut places = HashMap::<String, usize>::default();
    for record in records {
        let run = record.part();
        let id = run.get("id").text().unwrap_or_default();
        match places.get(id).filter(|_| run.get("operation").is("patch")) {
            Some(&place) => {
                let changes = run.entries().filter(|(_, value)| !value.is_empty());
                joined[place].value = map(joined[place].part().entries().chain(changes));
            }
            None => {
                places.insert(id.into(), joined.len());
                joined.push(record);
            }
        }
    }
    joined
}

fn read(run: Part<'_>) -> Vec<Value<'static>> {
    let mut spans = Vec::new();
    let mut unread = vec![(run, None, None)];
    while let Some((given, trace, parent)) = unread.pop() {
        let outputs = given.get("outputs");
        let mut span = ForeignSpan {
            trace: given.get("trace_id").text().or(trace),
            id: given.any(&["id", "run_id"]).text(),
            parent: given.get("parent_run_id").name().or(parent),
            name: given.get("name"),
            start: given.get("start_time").time(),
            end: given.get("end_time").time(),
            error: (!given.get("error").is_empty() || given.get("status").is("error"))
                .then(|| given.get("error")),
            ..ForeignSpan::default()
        };
        unread.extend(given.get("child_runs").items().map(|child| (child, span.trace, span.id)));
        span.set("openinference.span.kind", given.get("run_type"));
        span.set("input.value", given.get("inputs"));
        span.set("output.value", outputs);
        span.set("tool_call.id", given.get("extra").get("tool_call_id"));
        if given.get("run_type").is("llm") || outputs.get("generations").is_list() {
            let settings = given.get("extra").get("metadata").or(given.get("custom_metadata"));
            span.set(
                "llm.model_name",
                settings.get("ls_model_name").or(outputs.get("llm_output").get("model_name")),
            );
        }
        span.set_tokens(&tokens(given));
        spans.push(span.into_otlp(
            given,
            |name| ["name", "inputs", "outputs", "child_runs"].contains(&name),
            KNOWN,
        ));
    }
    spans
}

fn tokens(run: Part<'_>) -> ModelUsage {
    let outputs = run.get("outputs");
    let answer =
        outputs.get("generations").items().flat_map(Part::items).next().unwrap_or_default().get("message");
    let places = [
        run,
        run.get("token_usage"),
        answer.get("kwargs").or(answer).get("usage_metadata"),
        outputs.get("llm_output").get("token_usage"),
        outputs.any(&["usage_metadata", "usage"]),
    ];
    let mut found = places.into_iter().filter_map(Part::value).map(|counts| ModelUsage::of_counts(&counts));
    let usage = found.find(|usage| usage.input_tokens > Some(0)).unwrap_or_default();
    ModelUsage { cost: run.get("total_cost").number().or(usage.cost), ..usage }
}
