//! Rendering one step's header and payloads.

use maud::{Markup, html};

use super::{
    gist::gist,
    number, plain,
    text::{isolated, parts_of_line},
    when,
};
use crate::{
    node::{Field, Header, Measures, Node, NodeId, Payload, Status, Value, abridged},
    report::figures::{self, duration},
};

/// Renders a step's title: its kind, its name or else its agent, and whether it failed.
pub(crate) fn title(header: &Header<'_>) -> Markup {
    let sort = match &*header.kind {
        "llm_call" => "model",
        "tool_call" | "observation" | "retrieval" => "tool",
        "reasoning" | "reflection" => "thought",
        "fork" | "merge" => "branch",
        _ => "other",
    };
    html! {
        span class={ "kind " (sort) } { (plain(&header.kind)) }
        @if let Some(name) = header.name.as_ref().or(header.agent.as_ref()) { " " bdi.name[header.name.is_some()].who[header.name.is_none()] { (plain(name)) } }
        @if header.status == Status::Error { " " span.chip.bad { "failed" } }
    }
}

/// Renders a step for an element of the class `line`: its title, and the start of its output or else its input. A tool call shows both.
pub(crate) fn line(node: &Node) -> Markup {
    let [input, output] = [node.input(), node.output()].map(|value| value.filter(|value| !value.is_null()));
    let said = match (input, output) {
        (Some(input), Some(output)) if node.header.kind == "tool_call" => {
            [gist(input, 60), vec![" → ".into()], gist(output, 160)].concat()
        }
        _ => output.or(input).map(|said| gist(said, 160)).unwrap_or_default(),
    };
    let is_erased = node.payloads.0.iter().any(|payload| payload.erased_by().is_some());
    html! {
        span.title { (title(&node.header)) " " @if is_erased { span.chip.gone { "erased" } " " } }
        (parts_of_line(&said))
    }
}

/// Renders a step's agent, time, model, token counts, cost, key and id as the rows of a definition list.
pub(crate) fn facts(node: &Node) -> Markup {
    let Measures { model, input_tokens, output_tokens, cached_tokens, cost, seconds, .. } = node.measures();
    html! {
        @if let Some(agent) = &node.header.agent { dt { "Agent" } dd { (isolated(agent)) } }
        @if let Some(id) = &node.header.writer { dt { "Writer" } dd { "token " code { (plain(id)) } } }
        @if let Some(time) = node.header.time { dt { "Time" } dd { (when(time)) } }
        @if let Some(seconds) = seconds { dt { "Took" } dd { (duration(seconds)) } }
        @if let Some(model) = model { dt { "Model" } dd { (isolated(&abridged(model, 160))) } }
        @if let Some(tokens) = tokens(input_tokens, cached_tokens, output_tokens) { dt { "Tokens" } dd { (tokens) } }
        @if let Some(cost) = cost { dt { "Cost" } dd { (figures::cost(cost)) } }
        @if let Some(key) = &node.header.key { dt { "Key" } dd { code { (isolated(key)) } } }
        dt { "Id" } dd { code { (node.id) } }
    }
}

/// Returns token counts in words, as in `1,200 in (900 cached), 80 out`, or `None` if there are none.
pub(crate) fn tokens(input: Option<u64>, cached: Option<u64>, output: Option<u64>) -> Option<String> {
    let cached = cached.filter(|&count| count > 0).map(|count| format!(" ({} cached)", number(count)));
    let input = input.map(|count| format!("{} in{}", number(count), cached.unwrap_or_default()));
    let output = output.map(|count| format!("{} out", number(count)));
    input.into_iter().chain(output).reduce(|input, output| format!("{input}, {output}"))
}

/// Renders each payload of a node that is present, erased or withheld. `draw` renders a value, and `record` renders the
/// id of an erasure record.
pub(crate) fn payloads(
    node: &Node,
    draw: &dyn Fn(Field, &Value<'_>) -> Markup,
    record: &dyn Fn(NodeId) -> Markup,
) -> Markup {
    let is_tool = matches!(&*node.header.kind, "tool_call" | "observation");
    html! {
        @for (field, payload) in Field::ALL.into_iter().zip(&node.payloads.0) {
            @if *payload != Payload::Absent {
                section.payload.terminal[is_tool && field != Field::Meta] data-field=(field.name()) {
                    h4 { (field.name()) }
                    @match payload {
                        Payload::Present(value) => { (draw(field, value)) }
                        Payload::Erased(id) => { span.chip.gone { "erased" } " by the record " (record(*id)) }
                        _ => { span.chip.gone { "withheld" } }
                    }
                }
            }
        }
    }
}
