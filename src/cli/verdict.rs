//! What a piece of evidence has proven, in plain words and as JSON.

use std::ops::Range;

use serde::Serialize;

use super::{failure::Outcome, hints::explain_caveat, node_text, output::Output};
use crate::{
    node::{HeaderFilter, NodeId, Time},
    report::{Basis, Dated, Findings, Keep, Proven},
    verify::{ProvenPeriod, Shown, Stated, Tally, Verdict, Whole},
};

/// The nodes of a bundle that are listed.
pub const LISTED: Keep = Keep::at_most(20);

pub fn print((findings, verdict): (Findings, Option<&Verdict>), out: &mut Output) -> Outcome {
    out.line(format_args!("{}: {}.", findings.word(), findings.headline))?;
    findings.facts.iter().try_for_each(|(name, fact)| out.field(name, fact))?;
    findings.caveats.iter().try_for_each(|&caveat| out.line(explain_caveat(caveat)))?;
    let Some(verdict) = verdict.filter(|verdict| !verdict.nodes().is_empty()) else { return Ok(()) };
    out.line("")?;
    let nodes = verdict.nodes();
    if verdict.count() == 1 {
        return node_text::print_whole(&nodes[0], out);
    }
    let listed = nodes.len().min(LISTED.of_bundle);
    let at_end = if let Verdict::Period(_) = verdict { 0 } else { listed / 2 };
    nodes[..listed - at_end].iter().try_for_each(|node| out.line(node_text::line(node)))?;
    if let left @ 1.. = verdict.count() - listed as u64 {
        out.line(format_args!("… and {left} more, which `stepseal export FILE` prints"))?;
    }
    nodes[nodes.len() - at_end..].iter().try_for_each(|node| out.line(node_text::line(node)))
}

/// A range of nodes that is not empty, in the JSON output.
#[derive(Serialize)]
pub struct Nodes {
    first_index: u64,
    last_index: u64,
}

impl From<&Range<u64>> for Nodes {
    fn from(nodes: &Range<u64>) -> Self {
        Self { first_index: nodes.start, last_index: nodes.end - 1 }
    }
}

/// The fields of the JSON output that depend on the kind of evidence.
#[derive(Serialize)]
#[serde(untagged)]
enum Details<'a> {
    Segment {
        #[serde(flatten)]
        nodes: Nodes,
        erased: u64,
        locked: bool,
    },
    State(&'a Stated),
    Bundle {
        #[serde(flatten)]
        whole: &'a Whole,
        nodes: u64,
        last: Option<NodeId>,
        outside_causes: usize,
        input: Shown,
        output: Shown,
        meta: Shown,
    },
    Period {
        from: Time,
        to: Time,
        created: Option<Time>,
        complete: bool,
        files: usize,
        nodes: u64,
        #[serde(flatten)]
        indexes: Option<Nodes>,
        filter: &'a HeaderFilter,
        #[serde(flatten)]
        tally: &'a Tally,
        input: Shown,
        output: Shown,
        meta: Shown,
    },
}

impl<'a> Details<'a> {
    fn of(proven: &'a Proven) -> Option<Self> {
        let [input, output, meta] = proven.verdict.shown();
        if let Some(segment) = &proven.segment {
            return Some(Self::Segment {
                nodes: (&segment.nodes).into(),
                erased: segment.erased,
                locked: segment.is_locked,
            });
        }
        match &proven.verdict {
            Verdict::Stated(state) => Some(Self::State(&state.stated)),
            Verdict::Bundled(bundle) => Some(Self::Bundle {
                whole: &bundle.whole,
                nodes: bundle.count,
                last: bundle.nodes.last().map(|last| last.id),
                outside_causes: bundle.outside_causes(),
                input,
                output,
                meta,
            }),
            Verdict::Period(period) => {
                let ProvenPeriod { indexes, filter, tally, .. } = &**period;
                Some(Self::Period {
                    from: period.from,
                    to: period.to,
                    created: period.created,
                    complete: period.unproven_end.is_none(),
                    files: period.files,
                    nodes: indexes.end - indexes.start,
                    indexes: (!indexes.is_empty()).then(|| indexes.into()),
                    filter,
                    tally,
                    input,
                    output,
                    meta,
                })
            }
            _ => None,
        }
    }
}

pub fn print_json(proven: &Proven, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        basis: &'a Basis,
        #[serde(skip_serializing_if = "Option::is_none")]
        uncovered: Option<u64>,
        times: &'a Dated,
        #[serde(flatten)]
        details: Option<Details<'a>>,
    }
    let Proven { basis, verdict, dated, .. } = proven;
    let report = Report { basis, uncovered: verdict.uncovered(), times: dated, details: Details::of(proven) };
    match (verdict, verdict.nodes()) {
        (Verdict::Included(_) | Verdict::Stated(_), [node]) => {
            out.json_with(&report, "node", &node.to_json())
        }
        _ => out.json(&report),
    }
}
