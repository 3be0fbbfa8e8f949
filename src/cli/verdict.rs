//! What a piece of evidence has proven, in plain words and as JSON.

use serde::Serialize;

use super::{failure::Outcome, hints::explain_caveat, node_text, output::Output};
use crate::{
    audit::{Findings, Shown},
    node::{Field, Node, NodeId},
    verify::{Stated, Verdict, Whole},
};

/// How many nodes are listed from each end of a bundle.
const LISTED: usize = 10;

pub fn print((findings, nodes): (Findings, &[Node]), out: &mut Output) -> Outcome {
    out.line(format_args!("Verified: {}.", findings.headline))?;
    findings.facts.iter().try_for_each(|(name, fact)| out.field(name, fact))?;
    findings.caveats.iter().try_for_each(|&caveat| out.line(explain_caveat(caveat)))?;
    if !nodes.is_empty() {
        out.line("")?;
    }
    if let [node] = nodes {
        return node_text::print_whole(node, out);
    }
    let left = nodes.len().saturating_sub(2 * LISTED);
    for (place, node) in nodes.iter().enumerate() {
        match place.checked_sub(LISTED).filter(|&past| past < left) {
            None => out.line(node_text::line(node))?,
            Some(0) => out.line(format_args!("… and {left} more, which `stepseal export FILE` prints"))?,
            Some(_) => {}
        }
    }
    Ok(())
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
        let [input, output, meta] = Field::ALL.map(|field| Shown::of(&proven.nodes, field));
        Bundled {
            whole: &proven.whole,
            nodes: proven.nodes.len(),
            last: proven.nodes.last().map(|last| last.id),
            outside_causes: proven.outside_causes(),
            input,
            output,
            meta,
        }
    });
    let node = verdict.nodes().first().filter(|_| bundled.is_none());
    let report = Report { basis, stated: verdict.stated().filter(|_| bundled.is_none()), bundled };
    match node {
        Some(node) => out.json_with(&report, "node", &node.to_json()),
        None => out.json(&report),
    }
}
