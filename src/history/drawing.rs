//! Drawing part of the causal graph, as text for Mermaid or Graphviz.

use super::walk::Reached;
use crate::{
    error::Result,
    log::FolderReader,
    node::{Status, abridged, printable},
};

/// A text format in which to draw a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Drawing {
    /// A Mermaid flowchart.
    Mermaid,
    /// A Graphviz DOT graph.
    Dot,
}

/// Returns the lines of a drawing of `nodes`, which must be oldest first, and of the links among them. No payload is
/// read. An item is an error if a node's header cannot be read.
pub fn draw<'a>(
    reader: &'a FolderReader,
    nodes: &'a [Reached],
    drawing: Drawing,
) -> impl Iterator<Item = Result<String>> + 'a {
    let (start, end) = match drawing {
        Drawing::Mermaid => ("flowchart TD\n  classDef failed stroke:#c00,stroke-width:2px\n", ""),
        Drawing::Dot => ("digraph {\n  node [shape=box]\n", "}\n"),
    };
    let body = nodes.iter().map(move |&Reached { index, .. }| {
        let link = reader.link(index)?;
        let label = printable(&format!("@{index} {}", abridged(&link.header.title(), 60))).into_owned();
        let (mut lines, arrow) = match (drawing, link.header.status == Status::Error) {
            (Drawing::Mermaid, failed) => (
                format!("  n{index}[\"{}\"]{}\n", for_mermaid(&label), if failed { ":::failed" } else { "" }),
                "-->",
            ),
            (Drawing::Dot, failed) => (
                format!(
                    "  n{index} [label=\"{}\"{}]\n",
                    for_dot(&label),
                    if failed { " color=red" } else { "" }
                ),
                "->",
            ),
        };
        let drawn = link
            .parents
            .iter()
            .filter(|&parent| nodes.binary_search_by_key(parent, |node| node.index).is_ok());
        lines.extend(drawn.map(|parent| format!("  n{parent} {arrow} n{index}\n")));
        Ok(lines)
    });
    [Ok(start.into())].into_iter().chain(body).chain([Ok(end.into())])
}

/// Escapes a label for Mermaid, which interprets HTML, Markdown and directives. All ASCII characters except letters,
/// digits and a few safe marks become entities.
fn for_mermaid(label: &str) -> String {
    let is_safe = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || " @_-./()".contains(c);
    label.chars().map(|c| if is_safe(c) { c.into() } else { format!("#{};", c as u32) }).collect()
}

fn for_dot(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
}
