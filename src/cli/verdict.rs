//! What a piece of evidence has proven, in plain words and as JSON.

use std::collections::HashSet;

use crate::{
    Field, Node, NodeId,
    node::Payload,
    verify::{ProvenBundle, Snapshot, Stated, Verdict, Whole},
};
use serde::Serialize;

use super::{
    failure::Outcome,
    node_text,
    output::{Output, counted},
};

/// A bundle's first and last nodes are listed, so many of each.
const LISTED: usize = 10;

/// The one node that is no bundle's.
fn node(verdict: &Verdict) -> Option<&Node> {
    verdict.nodes().first().filter(|_| !matches!(verdict, Verdict::Bundled(_)))
}

/// What follows the checkpoint and the key.
pub fn print_details(verdict: &Verdict, out: &mut Output) -> Outcome {
    if let Some(Stated { snapshot: Snapshot { index, name, time, size, .. }, .. }) = verdict.stated() {
        let name = name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
        let time = time.map(|time| format!(", taken at {time:.0} by the log's clock")).unwrap_or_default();
        out.field(
            "snapshot",
            format_args!("@{index}{name}, of the first {}{time}", counted(size.0, "node")),
        )?;
    }
    if let Verdict::Bundled(proven) = verdict {
        for (field, Shown { revealed, withheld, erased }) in
            Field::ALL.map(|field| (field, Shown::of(proven, field)))
        {
            let erased = if erased > 0 { format!(", {erased} erased") } else { String::new() };
            out.field(field.name(), format_args!("{revealed} revealed, {withheld} withheld{erased}"))?;
        }
    }
    if let Verdict::Bundled(proven) = verdict
        && let (Whole::Run(_), outside @ 1..) = (&proven.whole, outside_causes(proven))
    {
        out.field(
            "not here",
            format_args!(
                "{} in other runs, and all that led to those",
                counted(outside as u64, "direct cause")
            ),
        )?;
    }
    if verdict.stated().is_some() {
        out.line("A snapshot is the key holder's signed claim, and says nothing of later nodes. An audit of the log tests it.")?;
    }
    if let Verdict::Bundled(proven) = verdict {
        out.line("")?;
        let left = proven.nodes.len().saturating_sub(2 * LISTED);
        for (place, node) in proven.nodes.iter().enumerate() {
            match place.checked_sub(LISTED).filter(|&past| past < left) {
                None => out.line(node_text::line(node))?,
                Some(0) => {
                    out.line(format_args!("… and {left} more, which `stepseal export FILE` prints"))?
                }
                Some(_) => {}
            }
        }
    }
    node(verdict).map_or(Ok(()), |node| out.line("").and_then(|()| node_text::print_whole(node, out)))
}

/// What a run inherited, merged or got from a subagent.
fn outside_causes(proven: &ProvenBundle) -> usize {
    let mut causes: HashSet<_> = proven.nodes.iter().flat_map(|node| &node.parents).collect();
    proven.nodes.iter().for_each(|node| _ = causes.remove(&node.id));
    causes.len()
}

/// How many nodes' payloads of one name are shown, and are not.
#[derive(Serialize)]
struct Shown {
    revealed: usize,
    withheld: usize,
    erased: usize,
}

impl Shown {
    fn of(proven: &ProvenBundle, field: Field) -> Self {
        let payloads = || proven.nodes.iter().map(|node| &node.payloads[field]);
        let withheld = payloads().filter(|&payload| *payload == Payload::Withheld).count();
        Self {
            revealed: payloads().filter_map(Payload::value).count(),
            withheld,
            erased: payloads().filter_map(Payload::erased_by).count(),
        }
    }
}

pub fn print_json(basis: &impl Serialize, verdict: &Verdict, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Bundled<'a> {
        #[serde(flatten)]
        whole: &'a Whole,
        nodes: usize,
        last: Option<NodeId>,
        outside_causes: usize,
        input: Shown,
        output: Shown,
        meta: Shown,
    }

    #[derive(Serialize)]
    struct Report<'a, B> {
        #[serde(flatten)]
        basis: B,
        #[serde(flatten)]
        stated: Option<&'a Stated>,
        #[serde(flatten)]
        bundled: Option<Bundled<'a>>,
    }

    let bundled = if let Verdict::Bundled(proven) = verdict { Some(proven) } else { None };
    let bundled = bundled.map(|proven| {
        let [input, output, meta] = Field::ALL.map(|field| Shown::of(proven, field));
        Bundled {
            whole: &proven.whole,
            nodes: proven.nodes.len(),
            last: proven.nodes.last().map(|last| last.id),
            outside_causes: outside_causes(proven),
            input,
            output,
            meta,
        }
    });
    let report = Report { basis, stated: verdict.stated().filter(|_| bundled.is_none()), bundled };
    match node(verdict) {
        Some(node) => out.json_with(&report, "node", &node.to_json()),
        None => out.json(&report),
    }
}
