//! Rendering one step's header and payloads.

use maud::{Markup, html};

use super::{
    plain,
    timeline::{duration_of, spelled},
    value::gist,
    when,
};
use crate::node::{Field, Header, Node, NodeId, Payload, Status, Value, abridged};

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

/// Renders a step on one line: its title, and the start of its output or else its input. A tool call shows both.
pub(crate) fn line(node: &Node) -> Markup {
    let [input, output] = [node.input(), node.output()].map(|value| value.filter(|value| !value.is_null()));
    let said = match (input, output) {
        (Some(input), Some(output)) if node.header.kind == "tool_call" => {
            Some(format!("{} → {}", abridged(&gist(input), 60), gist(output)))
        }
        _ => output.or(input).map(gist),
    };
    html! {
        (title(&node.header)) " "
        @if node.payloads.0.iter().any(|payload| payload.erased_by().is_some()) { span.chip.gone { "erased" } " " }
        @if let Some(said) = said { bdi.gist { (said) } }
    }
}

/// Renders a step's agent, time, model, token counts, key and id as the rows of a definition list.
pub(crate) fn facts(node: &Node) -> Markup {
    let meta = |name| node.meta().and_then(|meta| meta.get(name));
    let [model, asked, answered] = ["model", "input_tokens", "output_tokens"].map(meta);
    html! {
        @if let Some(agent) = &node.header.agent { dt { "Agent" } dd { (plain(agent)) } }
        @if let Some(id) = &node.header.writer { dt { "Writer" } dd { "token " code { (plain(id)) } } }
        @if let Some(time) = node.header.time {
            dt { "Time" }
            dd { (when(time)) @if let Some(took) = duration_of(node) { ", took " (spelled(took)) } }
        }
        @if let Some(model) = model { dt { "Model" } dd { (gist(&model)) } }
        @if let Some((asked, answered)) = asked.zip(answered) {
            dt { "Tokens" } dd { (gist(&asked)) " in, " (gist(&answered)) " out" }
        }
        @if let Some(key) = &node.header.key { dt { "Key" } dd { code { (plain(key)) } } }
        dt { "Id" } dd { code { (node.id) } }
    }
}

/// Renders each payload of a node that is present, erased or withheld. `draw` renders a value, and `record` renders the
/// id of an erasure record.
pub(crate) fn payloads(
    node: &Node,
    draw: &dyn Fn(Field, &Value<'_>) -> Markup,
    record: &dyn Fn(NodeId) -> Markup,
) -> Markup {
    html! {
        @for (field, payload) in Field::ALL.into_iter().zip(&node.payloads.0) {
            @if *payload != Payload::Absent {
                section.payload data-field=(field.name()) {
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
