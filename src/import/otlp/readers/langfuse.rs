//! Langfuse's traces and observations, from its viewer, its API, its SDK or its exports. Names may be in camel or snake case.

use super::{Reader, span::ForeignSpan};
use crate::{
    history::ModelUsage,
    import::part::Part,
    node::{Time, Value},
};

pub(in crate::import) const LANGFUSE: Reader = Reader { is_entry, read, join: |records| records };

const KNOWN: &str = "
    metadata public bookmarked scores htmlPath html_path unit statusMessage status_message modelParameters model_parameters
    usageDetails usage_details costDetails cost_details providedUsageDetails providedCostDetails inputUsage outputUsage totalUsage
    inputPrice outputPrice totalPrice input_price output_price total_price inputCost outputCost totalCost total_cost
    calculatedInputCost calculatedOutputCost calculatedTotalCost calculated_input_cost calculated_output_cost
    calculated_total_cost timeToFirstToken time_to_first_token promptName promptVersion prompt_name prompt_version
    internalModel provided_model_name trace_name usagePricingTierName usage_pricing_tier_name";

fn is_observation(entry: Part<'_>) -> bool {
    let is_upper_case = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase());
    entry.get("type").text().is_some_and(is_upper_case)
        && [&["id"][..], &["traceId", "trace_id"], &["startTime", "start_time"]]
            .iter()
            .all(|names| entry.any(names).is_given())
}

fn is_entry(entry: Part<'_>) -> bool {
    let trace = entry.get("trace").or(entry);
    let has_own_fields =
        trace.get("id").is_given() && trace.any(&["htmlPath", "html_path", "projectId"]).is_given();
    let observations = entry.get("observations").or(trace.get("observations"));
    is_observation(entry)
        || observations.is_list()
            && observations
                .items()
                .next()
                .filter(|first| first.is_map())
                .map_or(has_own_fields, is_observation)
}

fn read(entry: Part<'_>) -> Vec<Value<'static>> {
    if is_observation(entry) {
        return vec![read_span(entry, None, None)];
    }
    let trace = entry.get("trace").or(entry);
    let observations =
        || entry.get("observations").or(trace.get("observations")).items().filter(|item| item.is_map());
    let id = trace.get("id").text();
    // The trace has an input and an output of its own, so it becomes the span around the others.
    let end = observations().filter_map(|span| span.any(&["endTime", "end_time"]).time()).max();
    observations().map(|span| read_span(span, id, None)).chain([read_span(trace, None, end)]).collect()
}

/// Reads an observation, which is within `root` if it has no parent, or a trace that lasted until `end`.
fn read_span<'a>(given: Part<'a>, root: Option<&'a str>, end: Option<Time>) -> Value<'static> {
    let mut span = ForeignSpan {
        trace: given.any(&["traceId", "trace_id", "id"]).text(),
        id: given.get("id").text(),
        parent: given
            .any(&["parentObservationId", "parent_observation_id"])
            .name()
            .or(root)
            .filter(|&id| !given.get("id").is(id)),
        name: given.get("name"),
        start: given.any(&["startTime", "start_time", "timestamp"]).time(),
        end: given.any(&["endTime", "end_time"]).time().or(end),
        error: given.get("level").is("ERROR").then(|| given.any(&["statusMessage", "status_message"])),
        ..ForeignSpan::default()
    };
    let kind =
        given.get("type").text().map_or("TRACE", |kind| if kind == "GENERATION" { "LLM" } else { kind });
    let kind = if given.get("name").text().is_some_and(|name| name.starts_with("execute_tool ")) {
        "TOOL"
    } else {
        kind
    };
    span.attributes.push(("openinference.span.kind".into(), kind.into()));
    span.set("llm.model_name", given.any(&["model", "provided_model_name"]));
    for (field, name) in [("input", "input.value"), ("output", "output.value")] {
        // The viewer's download has the values as JSON in a string.
        match given.get(field).value().and_then(|value| value.opened()) {
            Some(opened) => span.attributes.push((name.into(), opened)),
            None => span.set(name, given.get(field)),
        }
    }
    span.set_tokens(&tokens(given));
    span.into_otlp(given, |name| ["name", "input", "output", "observations"].contains(&name), KNOWN)
}

/// Returns an observation's tokens. Langfuse counts cached and reasoning tokens apart, under names that start as the main ones do.
fn tokens(given: Part<'_>) -> ModelUsage {
    let details = given.any(&["usageDetails", "usage_details"]);
    let counts = if details.is_empty() { given.get("usage") } else { details };
    let sum = |is_counted: &dyn Fn(&str) -> bool| {
        let counted = counts.entries().filter(|(name, _)| is_counted(name));
        counted.filter_map(|(_, count)| u64::try_from(count.integer()?).ok()).reduce(u64::saturating_add)
    };
    let [input, output] = ["input", "output"].map(|word| sum(&|name| name.contains(word)));
    // Some SDKs report the details as parts of the main counts, and then they add up to more than the total.
    let are_parts = sum(&|name| name == "total")
        .is_some_and(|total| input.unwrap_or(0).saturating_add(output.unwrap_or(0)) > total);
    ModelUsage {
        model: None,
        input_tokens: if are_parts { sum(&|name| name == "input") } else { input },
        output_tokens: if are_parts { sum(&|name| name == "output") } else { output },
        cached_tokens: sum(&|name| name.contains("cache_read") || name.contains("cached")),
        cost: (given.any(&["costDetails", "cost_details"]).get("total"))
            .or(given.any(&["calculatedTotalCost", "calculated_total_cost", "totalCost", "total_cost"]))
            .number(),
    }
}
