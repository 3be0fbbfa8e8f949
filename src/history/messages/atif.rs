//! A run as a trajectory in the Agent Trajectory Interchange Format.

use serde::Serialize;

use super::{
    Chat, field,
    forms::{Entries, as_content, as_text},
    has_role, nodes_of,
};
use crate::{
    error::Result,
    log::FolderReader,
    node::{Node, Time, Value, measures::TOKEN_FIELDS},
};

#[derive(Serialize)]
struct Trajectory<'a> {
    schema_version: &'static str,
    session_id: &'a str,
    agent: Agent<'a>,
    steps: Vec<AtifStep>,
    final_metrics: Totals,
}

/// The tokens of all the run's own steps, of which the conversation may not show every one.
#[derive(Serialize)]
struct Totals {
    total_prompt_tokens: u64,
    total_completion_tokens: u64,
    total_cached_tokens: u64,
}

#[derive(Serialize)]
struct Agent<'a> {
    name: &'a str,
    version: &'static str,
}

#[derive(Default, Serialize)]
struct AtifStep {
    step_id: usize,
    source: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_name: Option<String>,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    observation: Option<Observation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<Metrics>,
}

#[derive(Serialize)]
struct ToolCall {
    tool_call_id: String,
    function_name: String,
    arguments: Value<'static>,
}

#[derive(Default, Serialize)]
struct Observation {
    results: Vec<ToolResult>,
}

#[derive(Serialize)]
struct ToolResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    source_call_id: Option<String>,
    content: String,
}

#[derive(Default, Serialize)]
struct Metrics {
    prompt_tokens: u64,
    completion_tokens: u64,
    cached_tokens: u64,
}

/// Returns a run as an ATIF trajectory: the conversation that [`messages`](super::messages) gives, with times, models, reasoning
/// and tokens. Content that is not text is given as its JSON.
///
/// It fails if there is no such run, or if a node cannot be read.
pub fn trajectory(reader: &FolderReader, run: &str) -> Result<Value<'static>> {
    let mut chat = Chat::default();
    // For each message, what its nodes say besides its content. What comes before an answer waits for it in `next`.
    let mut details = Vec::<AtifStep>::new();
    let mut next = AtifStep::default();
    let mut agent = None;
    for node in nodes_of(reader, run)? {
        let node = node?;
        let before = chat.messages.len();
        chat.add(&node)?;
        details.resize_with(chat.messages.len(), AtifStep::default);
        note_details(&node, &mut next);
        agent = agent.or(node.header.agent.clone().filter(|_| node.header.kind == "llm_call"));
        let answer = chat.messages.iter().rposition(|(fields, _)| has_role(fields, "assistant"));
        if let Some(last) = details.last_mut().filter(|_| chat.messages.len() != before) {
            last.timestamp = node.header.time;
        }
        if let Some(answer) =
            answer.filter(|_| !["reasoning", "message", "observation"].contains(&&*node.header.kind))
        {
            details[answer].take_details(&mut next);
        }
    }
    let mut steps = Vec::<AtifStep>::new();
    for ((fields, calls), details) in chat.messages.iter().zip(details) {
        if has_role(fields, "tool") && !steps.is_empty() {
            add_result(&mut steps, fields);
            continue;
        }
        let mut step = AtifStep { step_id: steps.len() + 1, message: content_of(fields), ..details };
        if has_role(fields, "assistant") {
            let listed = field(fields, "tool_calls").and_then(Value::items).into_iter().flatten();
            step.source = "agent";
            step.tool_calls = listed
                .chain(calls.iter().map(Value::borrowed))
                .map(|call| tool_call(&call))
                .collect::<Result<_>>()?;
        } else {
            let source =
                if has_role(fields, "system") || has_role(fields, "developer") { "system" } else { "user" };
            step = AtifStep {
                source,
                step_id: step.step_id,
                timestamp: step.timestamp,
                message: step.message,
                ..AtifStep::default()
            };
        }
        steps.push(step);
    }
    let agent = Agent { name: agent.as_deref().unwrap_or("unknown"), version: "unknown" };
    let final_metrics = totals(reader, run)?;
    Ok(Value::encode(&Trajectory {
        schema_version: "ATIF-v1.7",
        session_id: run,
        agent,
        steps,
        final_metrics,
    })?)
}

fn totals(reader: &FolderReader, run: &str) -> Result<Totals> {
    let mut sum = AtifStep::default();
    for node in reader.nodes_at(reader.run(run)?) {
        sum.add_tokens(tokens_of(&node?).map(Option::unwrap_or_default));
    }
    let sum = sum.metrics.unwrap_or_default();
    Ok(Totals {
        total_prompt_tokens: sum.prompt_tokens,
        total_completion_tokens: sum.completion_tokens,
        total_cached_tokens: sum.cached_tokens,
    })
}

fn tokens_of(node: &Node) -> [Option<u64>; 3] {
    TOKEN_FIELDS.map(|name| node.meta()?.get(name)?.decode().ok())
}

fn note_details(node: &Node, details: &mut AtifStep) {
    let meta = |name| node.meta()?.get(name);
    if let Some(reasoning) = node.output().filter(|_| node.header.kind == "reasoning") {
        details.reasoning_content.extend((!details.reasoning_content.is_empty()).then_some("\n"));
        details.reasoning_content += &text_of(Some(as_content(reasoning)));
    }
    details.model_name = meta("model").and_then(|model| model.decode().ok()).or(details.model_name.take());
    let counts = tokens_of(node);
    if counts.iter().any(Option::is_some) {
        details.add_tokens(counts.map(Option::unwrap_or_default));
    }
}

impl AtifStep {
    fn add_tokens(&mut self, [input, output, cached]: [u64; 3]) {
        let metrics = self.metrics.get_or_insert_default();
        metrics.prompt_tokens = metrics.prompt_tokens.saturating_add(input);
        metrics.completion_tokens = metrics.completion_tokens.saturating_add(output);
        metrics.cached_tokens = metrics.cached_tokens.saturating_add(cached);
    }

    fn take_details(&mut self, other: &mut Self) {
        let other = std::mem::take(other);
        self.reasoning_content += &other.reasoning_content;
        self.model_name = other.model_name.or(self.model_name.take());
        if let Some(more) = other.metrics {
            self.add_tokens([more.prompt_tokens, more.completion_tokens, more.cached_tokens]);
        }
    }
}

/// Adds a tool's message to the step that has its call or, if none has, to the last step.
fn add_result(steps: &mut [AtifStep], message: &Entries) {
    let id = text_of(field(message, "tool_call_id").cloned());
    let caller = steps.iter().rposition(|step| step.tool_calls.iter().any(|call| call.tool_call_id == id));
    let result = ToolResult { source_call_id: caller.map(|_| id), content: content_of(message) };
    steps[caller.unwrap_or(steps.len() - 1)].observation.get_or_insert_default().results.push(result);
}

fn tool_call(call: &Value<'_>) -> Result<ToolCall> {
    let function = call.get("function").or_else(|| call.get("custom")).unwrap_or_else(|| call.borrowed());
    let given = function.get("arguments").or_else(|| function.get("input"));
    let arguments =
        match given.as_ref().map(|given| given.opened().unwrap_or_else(|| given.clone().into_owned())) {
            Some(object) if object.entries().is_some() => object,
            other => Value::map(other.map(|input| ("input", input)))?,
        };
    Ok(ToolCall {
        tool_call_id: text_of(call.get("id")),
        function_name: text_of(function.get("name")),
        arguments,
    })
}

fn content_of(message: &Entries) -> String {
    text_of(field(message, "content").map(as_content))
}

fn text_of(value: Option<Value<'_>>) -> String {
    value
        .filter(|value| !value.is_null())
        .and_then(|value| as_text(&value).as_str().map(Into::into))
        .unwrap_or_default()
}
