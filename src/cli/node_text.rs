//! Formatting a node for people to read.

use std::fmt::Write;

use super::{failure::Outcome, output::Output};
use crate::node::{Field, Node, Payload, printable};

const PREVIEW_CHARS: usize = 60;
const USUAL_LINE_BYTES: usize = 256;

/// Prints every field and payload of a node, one after another.
pub fn print_whole(node: &Node, out: &mut Output) -> Outcome {
    out.field("id", node.id)?;
    out.field("index", node.index)?;
    for (name, text) in node.header.texts() {
        text.map_or(Ok(()), |text| out.field(name, text))?;
    }
    node.header.writer.iter().try_for_each(|id| out.field("writer", format_args!("token {id}")))?;
    node.source.iter().try_for_each(|source| out.field("source", source))?;
    node.header.time.map_or(Ok(()), |time| out.field("time", time))?;
    out.field("status", node.header.status.name())?;
    node.parents.iter().try_for_each(|parent| out.field("parent", parent))?;
    Field::ALL.into_iter().try_for_each(|field| print_payload(node, field, out))
}

pub fn print_payload(node: &Node, field: Field, out: &mut Output) -> Outcome {
    match &node.payloads[field] {
        Payload::Absent => Ok(()),
        Payload::Withheld => out.field(field.name(), "(withheld)"),
        Payload::Erased(record) => out.field(field.name(), format_args!("(erased by {record})")),
        Payload::Present(value) => {
            let json = format!("{value:#}");
            let names = [field.name()].into_iter().chain(std::iter::repeat(""));
            names.zip(json.lines()).try_for_each(|(name, line)| out.field(name, line))
        }
    }
}

/// Returns a node's short id, index, time, run and title, on one line.
pub fn heading(node: &Node) -> String {
    let header = &node.header;
    let time = header.time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
    let run = if header.is_record() { "-".into() } else { node.run() };
    let mut heading = String::with_capacity(USUAL_LINE_BYTES);
    let _ = write!(heading, "{:.12}  @{:<4} {time}{run}  {}", node.id, node.index, header.title());
    heading
}

/// Returns a node's [`heading`], followed by a short preview of its content.
pub fn line(node: &Node) -> String {
    let mut line = heading(node) + "  " + &node.preview(PREVIEW_CHARS);
    line.truncate(line.trim_end().len());
    line
}

/// Appends a node's line in a list: its JSON, or its [`line`] with anything that could act on a terminal escaped.
pub fn write_listed(node: &Node, as_json: bool, out: &mut Vec<u8>) {
    match as_json {
        true => node.write_json(false, out),
        false => out.extend_from_slice(printable(&line(node)).as_bytes()),
    }
    out.push(b'\n');
}
