//! What a span's attributes say, by the GenAI and OpenInference conventions and those of common SDKs.

use std::sync::LazyLock;

use super::attributes::unflattened;
use crate::{
    import::{
        content::is_bookkeeping,
        part::{Part, list, map},
    },
    node::{Field, Value},
};

/// The attribute names that may hold a span's input, in order of preference. A name that ends in a dot is the prefix of
/// flattened keys, here and in `OUTPUTS`.
const INPUTS: [&str; 16] = [
    "gen_ai.input.messages",
    "gen_ai.tool.call.arguments",
    "llm.input_messages.",
    "gen_ai.prompt.",
    "gen_ai.prompt",
    "input.value",
    "traceloop.entity.input",
    "gcp.vertex.agent.tool_call_args",
    "gcp.vertex.agent.llm_request",
    "ai.toolCall.args",
    "ai.prompt.messages",
    "ai.prompt",
    "tool_arguments",
    "events",
    "langfuse.observation.input",
    "mlflow.spanInputs",
];

const OUTPUTS: [&str; 18] = [
    "gen_ai.output.messages",
    "gen_ai.tool.call.result",
    "llm.output_messages.",
    "gen_ai.completion.",
    "gen_ai.completion",
    "output.value",
    "retrieval.documents.",
    "traceloop.entity.output",
    "gcp.vertex.agent.tool_response",
    "gcp.vertex.agent.llm_response",
    "ai.toolCall.result",
    "ai.response.text",
    "ai.response.object",
    "ai.response.toolCalls",
    "tool_response",
    "final_result",
    "langfuse.observation.output",
    "mlflow.spanOutputs",
];

pub(super) const MODEL: [&str; 5] = [
    "gen_ai.response.model",
    "gen_ai.request.model",
    "llm.model_name",
    "embedding.model_name",
    "ai.model.id",
];

pub(super) const TOOL: [&str; 3] = ["gen_ai.tool.name", "tool.name", "ai.toolCall.name"];
pub(super) const AGENT: [&str; 2] = ["gen_ai.agent.name", "agent.name"];
pub(super) const CONVERSATION: [&str; 2] = ["gen_ai.conversation.id", "session.id"];
pub(super) const CALL_ID: [&str; 3] = ["gen_ai.tool.call.id", "tool_call.id", "ai.toolCall.id"];
pub(super) const INPUT_TOKENS: [&str; 5] = [
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
];

pub(super) const OUTPUT_TOKENS: [&str; 5] = [
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
];

pub(super) const CACHED_TOKENS: [&str; 5] = [
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
];

pub(super) const COST: [&str; 3] = ["gen_ai.usage.cost", "llm.cost.total", "operation.cost"];

/// The starts of the names of attributes that describe a call, or where it ran, and are not what it was given or gave.
const BOOKKEEPING: &str = "
    http. url. server. client. network. net. user_agent. asgi. rpc. messaging. code. thread. process. host. os. service.
    telemetry. otel. session. user. enduser. span. internal. error exception. app. deployment. peer. metadata tag. graph.
    db.system db.name db.operation db.collection operation. resource. openinference. openai. logfire. traceloop.
    input.mime_type output.mime_type agent. tool. tool_call. embedding.model_name embedding.invocation_parameters
    gen_ai.usage. gen_ai.request. gen_ai.response. gen_ai.operation. gen_ai.provider. gen_ai.agent. gen_ai.tool.
    gen_ai.openai. gen_ai.output.type llm.token_count. llm.usage. llm.request. llm.response. llm.model_name llm.provider
    llm.system llm.invocation_parameters llm.headers llm.tools. llm.cost. llm.finish_reason ai.usage. ai.model. ai.settings.
    ai.request. ai.response. ai.telemetry. ai.prompt. ai.toolCall. langfuse. mlflow. model_request_parameters";

/// Returns the payload in which an attribute belongs that is not a span's main input or output, or `None` for bookkeeping.
pub(super) fn place_of(name: &str, value: Part<'_>) -> Option<Field> {
    static STARTS: LazyLock<Vec<&str>> = LazyLock::new(|| BOOKKEEPING.split_whitespace().collect());
    // A span's input or output is often given in a second form too.
    let is_other_form = !name.starts_with("retrieval.")
        && INPUTS.iter().chain(&OUTPUTS).any(|known| under(name, known).is_some());
    let is_known = name == "gen_ai.system" || STARTS.iter().any(|start| name.starts_with(start));
    let last_word = name.rsplit('.').next().unwrap_or(name);
    let is_produced = ["output", "result", "response", "documents"].iter().any(|word| name.contains(word));
    let field = if is_produced { Field::Output } else { Field::Input };
    (!is_other_form && !is_known && !is_bookkeeping(last_word, value)).then_some(field)
}

pub(super) fn kind(attributes: Part<'_>) -> &'static str {
    let stated = [
        "openinference.span.kind",
        "gen_ai.operation.name",
        "traceloop.span.kind",
        "llm.request.type",
        "ai.operationId",
    ];
    match &*attributes.any(&stated).text().unwrap_or_default().to_lowercase() {
        "llm" | "chat" | "completion" | "text_completion" | "generate_content" => "llm_call",
        "tool" | "execute_tool" | "ai.toolcall" => "tool_call",
        "agent" | "invoke_agent" | "create_agent" => "agent",
        "retriever" | "retrieval" => "retrieval",
        "embedding" | "embeddings" => "embedding",
        "chain" | "workflow" | "invoke_workflow" | "task" => "chain",
        "reranker" => "reranker",
        "guardrail" => "guardrail",
        "evaluator" => "evaluator",
        name if name.ends_with(".dogenerate") || name.ends_with(".dostream") => "llm_call",
        "" if attributes.any(&TOOL).is_given() => "tool_call",
        "" if attributes.any(&MODEL).is_given() => "llm_call",
        _ => "span",
    }
}

/// Returns a span's input, its output, and the remaining attributes.
pub(super) fn payloads(attributes: Part<'_>, events: Part<'_>) -> [Option<Value<'static>>; 3] {
    let [(input, input_name), (output, output_name)] =
        [&INPUTS[..], &OUTPUTS].map(|names| find(attributes, names).unzip());
    let is_taken =
        |key: &str| [input_name, output_name].into_iter().flatten().any(|name| under(key, name).is_some());
    let rest = attributes.is_map().then(|| map(attributes.entries().filter(|(key, _)| !is_taken(key))));

    // Older conventions put the content in events, which stay as they are.
    let in_events = |names| events.items().find_map(|event| Some(find(event.get("attributes"), names)?.0));
    [
        input
            .or_else(|| in_events(&INPUTS[..]))
            .or_else(|| messages(events, |name| name.strip_suffix(".message"))),
        output
            .or_else(|| in_events(&OUTPUTS))
            .or_else(|| messages(events, |name| (name == "choice").then_some("assistant"))),
        rest.or(attributes.value().map(Value::into_owned)),
    ]
}

fn find(attributes: Part<'_>, names: &[&'static str]) -> Option<(Value<'static>, &'static str)> {
    names.iter().find_map(|&name| {
        let entries: Vec<_> =
            attributes.entries().filter_map(|(key, value)| Some((under(key, name)?, value))).collect();
        Some((unflattened(&entries, 0).filter(|value| value.as_str() != Some(""))?, name))
    })
}

/// Returns the rest of the attribute key `key` after `name`, or `None` if it does not match. A `name` that ends in a
/// dot must be followed by a list position, and any other must match exactly.
fn under<'a>(key: &'a str, name: &str) -> Option<&'a str> {
    let is_flattened = name.ends_with('.');
    key.strip_prefix(name).filter(|rest| {
        if is_flattened { rest.starts_with(|c: char| c.is_ascii_digit()) } else { rest.is_empty() }
    })
}

/// Converts the span events whose names give a chat role into a list of messages, or returns `None` if there are none.
fn messages(events: Part<'_>, role_of: fn(&str) -> Option<&str>) -> Option<Value<'static>> {
    let message = |event: Part<'_>| {
        let role = Value::from(role_of(event.get("name").text()?.strip_prefix("gen_ai.")?)?);
        Some(map([("role", Part::from(&role))].into_iter().chain(event.get("attributes").entries())))
    };
    let messages: Vec<_> = events.items().filter_map(message).collect();
    (!messages.is_empty()).then(|| list(messages.iter().map(Part::from)))
}
