//! A node for people to read.

use stepseal::{
    Field, Node,
    node::{Payload, Status},
};

use crate::{failure::Outcome, output::Output};

const PREVIEW_CHARS: usize = 60;

/// Every field, one after another.
pub fn print_whole(node: &Node, out: &mut Output) -> Outcome {
    out.field("id", node.id)?;
    out.field("index", node.index)?;
    for (name, text) in node.header.texts() {
        text.map_or(Ok(()), |text| out.field(name, text))?;
    }
    node.header.time.map_or(Ok(()), |time| out.field("time", time))?;
    out.field("status", node.header.status.name())?;
    node.parents.iter().try_for_each(|parent| out.field("parent", parent))?;
    Field::ALL.into_iter().try_for_each(|field| match &node.payloads[field] {
        Payload::Absent => Ok(()),
        Payload::Withheld => out.field(field.name(), "(withheld)"),
        Payload::Present(value) => {
            let json = format!("{value:#}");
            let names = [field.name()].into_iter().chain(std::iter::repeat(""));
            names.zip(json.lines()).try_for_each(|(name, line)| out.field(name, line))
        }
    })
}

/// What it is and the start of what it said, on one line.
pub fn print_line(node: &Node, out: &mut Output) -> Outcome {
    let header = &node.header;
    let what = [header.agent.as_deref(), Some(&header.kind), header.name.as_deref()];
    let failed = (header.status == Status::Error).then_some("(error)");
    let what = what.into_iter().chain([failed]).flatten().collect::<Vec<_>>().join(" ");
    let said = [node.output(), node.input()].into_iter().flatten().find(|value| !value.is_null());
    let mut said = said.map(ToString::to_string).unwrap_or_default();
    if let Some((end, _)) = said.char_indices().nth(PREVIEW_CHARS) {
        said.replace_range(end.., "…");
    }
    let time = header.time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
    out.line(format!("{:.12}  @{:<4} {time}{}  {what}  {said}", node.id, node.index, header.run).trim_end())
}
