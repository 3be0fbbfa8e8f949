//! A node's causal story, in Markdown.

use std::{collections::BTreeSet, fmt::Write};

use foldhash::{HashMap, HashSet};

use super::{
    calls::with_late_content,
    kinds::{FORK, INTENT, MERGE, RUN_END, RUN_START},
    marks::annotations,
    messages::{answer_in, last_asked},
    walk::trace,
};
use crate::{
    error::Result,
    log::{FolderReader, Link},
    node::{Field, Index, Node, NodeId, Status, Value, abridged, printable},
};

/// The number of earliest steps that an abridged explanation keeps, besides the `NEAREST_STEPS` nearest the node.
const FIRST_STEPS: usize = 5;
const NEAREST_STEPS: usize = 45;
const QUOTED_CHARS: usize = 600;

/// Returns an account, in Markdown, of the steps that led to a node. Unless `is_whole` is set, long histories and long
/// values are abridged. It fails if there is no such node, or if a step cannot be read.
///
/// Stored text appears only as code, so it can neither link nor format.
pub fn explain(reader: &FolderReader, index: Index, is_whole: bool) -> Result<String> {
    let mut told = trace(reader, index, None)?;
    let links = reader.links_at(&Vec::from_iter(told.iter().map(|reached| reached.index)))?;
    let stand_ins = stand_ins(&links);
    let is_passed_over: HashSet<_> =
        links.iter().filter(|link| stand_ins.contains_key(&link.id)).map(|link| link.index).collect();
    told.retain(|reached| !is_passed_over.contains(&reached.index));
    let causes = told.len() - 1;
    if !is_whole && told.len() > FIRST_STEPS + NEAREST_STEPS {
        told[FIRST_STEPS..].sort_by_key(|reached| (reached.depth, std::cmp::Reverse(reached.index)));
        told.truncate(FIRST_STEPS + NEAREST_STEPS);
        told.sort_by_key(|reached| reached.index);
    }
    let nodes = reader
        .nodes_at(told.iter().map(|reached| reached.index))
        .map(|node| {
            let mut node = with_late_content(reader, node?)?.with_erasures_as_text();
            let told_as = |parent: &NodeId| stand_ins.get(parent).cloned().unwrap_or_else(|| vec![*parent]);
            node.parents = BTreeSet::from_iter(node.parents.iter().flat_map(told_as)).into_iter().collect();
            Ok(node)
        })
        .collect::<Result<Vec<_>>>()?;
    let numbers: HashMap<NodeId, usize> =
        nodes.iter().zip(1..).map(|(node, number)| (node.id, number)).collect();
    let chars = if is_whole { usize::MAX } else { QUOTED_CHARS };

    let mut story = opening(&nodes, causes);
    for (node, number) in nodes.iter().zip(1..) {
        let failed = if node.header.status == Status::Error { ", which failed" } else { "" };
        let _ = write!(story, "\n## {number}. {}{failed}\n\n{}\n", deed(node), circumstances(node, &numbers));
        for (label, field) in [("Given", Field::Input), ("Result", Field::Output)] {
            if let Some(value) = node.payloads[field].value().filter(|value| !value.is_null()) {
                // The start of a request or a response is mostly settings and ids.
                let gist = match field {
                    _ if is_whole || node.header.kind != "llm_call" => None,
                    Field::Input => last_asked(value),
                    _ => answer_in(value),
                };
                story += &quote(label, gist.as_ref().unwrap_or(value), chars);
            }
        }
        story.extend(
            node.meta().and_then(|meta| meta.get("error")).map(|error| quote("Error", &error, chars)),
        );
        for note in annotations(reader, node.index)? {
            story.extend(note.with_erasures_as_text().output().map(|text| quote("Note", text, chars)));
        }
    }
    Ok(story)
}

/// Returns the causes to tell in place of each intent that a later step follows from, which says all that the intent does.
fn stand_ins(causes: &[Link]) -> HashMap<NodeId, Vec<NodeId>> {
    let id_at = |index: &Index| Some(causes[causes.binary_search_by_key(index, |link| link.index).ok()?].id);
    let intents = causes[..causes.len() - 1].iter().filter(|link| link.header.kind == INTENT);
    intents.map(|intent| (intent.id, intent.parents.iter().filter_map(id_at).collect())).collect()
}

fn opening(nodes: &[Node], causes: usize) -> String {
    let last = &nodes[nodes.len() - 1];
    let left_out = causes + 1 - nodes.len();
    let mut text =
        format!("# Why @{} happened\n\n{}, in the run {}. ", last.index, deed(last), code(&last.run()));
    text += &match causes {
        0 => "Nothing in the log caused it.".to_owned(),
        1 => "One step led to it.".to_owned(),
        _ => format!("{causes} steps led to it."),
    };
    if left_out > 0 {
        let _ = write!(text, " The first and the nearest are told here, and {left_out} are left out.");
    }
    let failures: Vec<_> = nodes
        .iter()
        .zip(1..)
        .filter(|(node, _)| node.header.status == Status::Error)
        .map(|(_, number)| number)
        .collect();
    if !failures.is_empty() {
        let _ = write!(text, " **Something failed in {}.**", steps(&failures));
    }
    text + "\n"
}

fn deed(node: &Node) -> String {
    let header = &node.header;
    let who = header.agent.as_deref().map_or("The agent".into(), code);
    let name = header.name.as_deref().map(code);
    match (&*header.kind, name) {
        ("message", _) => format!("{who} wrote"),
        ("llm_call", Some(model)) => format!("{who} answered, with {model}"),
        ("llm_call", None) => format!("{who} answered"),
        ("reasoning", _) => format!("{who} reasoned"),
        ("reflection", _) => format!("{who} reflected"),
        ("tool_call", tool) => format!("{who} called {}", tool.unwrap_or("a tool".into())),
        ("observation", tool) => format!("{} returned", tool.unwrap_or("A tool".into())),
        ("memory_read", _) => format!("{who} read from memory"),
        ("memory_write", _) => format!("{who} wrote to memory"),
        (RUN_START, _) => "The program started".into(),
        (RUN_END, _) => "The program ended".into(),
        (FORK, _) => format!("The run {} branched off", code(&header.run)),
        (MERGE, _) => format!("The run {} took in another", code(&header.run)),
        (kind, Some(name)) => format!("{who} recorded {} {name}", code(kind)),
        (kind, None) => format!("{who} recorded {}", code(kind)),
    }
}

fn circumstances(node: &Node, numbers: &HashMap<NodeId, usize>) -> String {
    let mut told: Vec<_> = node.parents.iter().filter_map(|parent| numbers.get(parent).copied()).collect();
    told.sort_unstable();
    let because = match (told.len(), node.parents.len() - told.len()) {
        (0, 0) => String::new(),
        (_, 0) => format!(" Because of {}.", steps(&told)),
        (0, _) => " Because of steps that are left out.".into(),
        _ => format!(" Because of {}, and of steps that are left out.", steps(&told)),
    };
    let time = node.header.time.map(|time| format!(", at {time:.0}")).unwrap_or_default();
    format!("Node @{} (`{:.12}`) in {}{time}.{because}", node.index, node.id, code(&node.run()))
}

/// Formats step numbers, as in `step 1` or `steps 1, 2 and 3`.
fn steps(numbers: &[usize]) -> String {
    match &numbers.iter().map(usize::to_string).collect::<Vec<_>>()[..] {
        [others @ .., last] if !others.is_empty() => format!("steps {} and {last}", others.join(", ")),
        one => format!("step {}", one.concat()),
    }
}

/// Returns a fence of at least `least` backticks that is longer than any row of backticks in `text`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(least))
}

fn code(text: &str) -> String {
    let (text, fence) = (printable(text), fence(text, 1));
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

fn quote(label: &str, value: &Value<'_>, chars: usize) -> String {
    let (language, text) =
        value.as_str().map_or_else(|| ("json", format!("{value:#}")), |text| ("text", text.trim().into()));
    let text = abridged(&text, chars);
    let fence = fence(&text, 3);
    let lines = text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned() + "\n");
    format!("\n{label}:\n\n{fence}{language}\n{}{fence}\n", lines.collect::<String>())
}
