//! The result of a verification as one self-contained HTML page, which loads nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use maud::{Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::{STYLE, document, graph::Graph, plain, prose, step, value::Drawing, when};
use crate::{
    audit::{Findings, Shown},
    error::Fault,
    node::{Field, Index, Node, NodeId, Time},
};

/// The result of a verification, to be rendered as an HTML page for an auditor's records.
pub struct Report<'a> {
    /// The file or folder that was checked.
    pub subject: &'a str,
    /// The command line that repeats the check.
    pub command: &'a str,
    /// The time of the check.
    pub time: Time,
    /// The findings and the nodes that were proven or, if the check failed or could not be made, the kind of fault and
    /// the error message.
    pub outcome: Result<(Findings, &'a [Node]), (Fault, &'a str)>,
}

impl Report<'_> {
    /// Renders the report as a self-contained HTML document.
    pub fn to_html(&self) -> String {
        let (verdict, is_good, headline) = match &self.outcome {
            Ok((findings, _)) if findings.convicts => ("Fork proven", false, &*findings.headline),
            Ok((findings, _)) => ("Verified", true, &*findings.headline),
            Err((Fault::Check, why)) => ("Check failed", false, *why),
            Err((_, why)) => ("Could not be checked", false, *why),
        };
        let style = BASE64_STANDARD.encode(Sha256::digest(STYLE));
        let head = html! {
            meta http-equiv="Content-Security-Policy"
                content={ "default-src 'none'; style-src 'sha256-" (style) "'; base-uri 'none'; form-action 'none'" };
            style { (PreEscaped(STYLE)) }
        };
        let body = html! {
            main.report {
                header.verdict.good[is_good].bad[!is_good] {
                    h1 { (verdict) }
                    p.headline { (plain(headline)) }
                    @if self.outcome.is_err() { p { "Nothing in it is proven, so nothing of it is shown." } }
                }
                p.muted {
                    "Stepseal " (env!("CARGO_PKG_VERSION")) " checked " code { (plain(self.subject)) } " at " (when(self.time)) "."
                }
                @if let Ok((findings, nodes)) = &self.outcome { (proven(findings, nodes)) }
                h2 { "To check it again" }
                p { "This page is a record, and proves nothing by itself. Keep what was checked with it, and run:" }
                pre.command { (plain(self.command)) }
            }
        };
        document(&format!("{verdict}: {}", self.subject), head, body)
    }
}

fn proven(findings: &Findings, nodes: &[Node]) -> Markup {
    let is_shown_below = |name: &str| !nodes.is_empty() && name.parse::<Field>().is_ok();
    let indexes = nodes.iter().map(|node| (node.id, node.index)).collect();
    let graph = Graph {
        steps: nodes,
        selected: None,
        address: &|node| format!("#step{}", node.index),
        marks: &|_| html! {},
    };
    html! {
        h2 { "What it rests on" }
        dl.facts {
            @for (name, fact) in findings.facts.iter().filter(|(name, _)| !is_shown_below(name)) {
                dt { (name) } dd { (plain(fact)) }
            }
            @if findings.facts.iter().all(|&(name, _)| name != "witness") { dt { "witnesses" } dd { "none were checked" } }
        }
        ul.caveats {
            @for caveat in &findings.caveats { li { (prose(&caveat.to_string())) } }
            li { "A log shows what its key's holder recorded. It does not show that a step, or its time, is true." }
        }
        @if !nodes.is_empty() {
            h2 { "What is withheld or erased" }
            table.counts {
                tr { th { "Payload" } th { "Revealed" } th { "Withheld" } th { "Erased" } }
                @for field in Field::ALL {
                    @let Shown { revealed, withheld, erased } = Shown::of(nodes, field);
                    tr { td { (field.name()) } td { (revealed) } td { (withheld) } td { (erased) } }
                }
            }
            h2 { "Graph" }
            (graph.draw())
            h2 { "Steps" }
            @for node in nodes { (whole_step(node, &indexes)) }
        }
    }
}

fn whole_step(node: &Node, indexes: &HashMap<NodeId, Index>) -> Markup {
    html! {
        article.card id={ "step" (node.index) } {
            h3 { span.index { "@" (node.index) } " " (step::title(&node.header)) }
            dl.facts {
                dt { "Run" } dd { (plain(&node.header.run)) }
                (step::facts(node))
                @if let Some(key) = &node.header.within { dt { "Within" } dd { code { (plain(key)) } } }
                @for parent in &node.parents {
                    dt { "Cause" }
                    dd {
                        @match indexes.get(parent) {
                            Some(index) => { a href={ "#step" (index) } { "@" (index) } }
                            None => { code { (parent) } ", not in this file" }
                        }
                    }
                }
            }
            (step::payloads(node, &|_, value| Drawing::of(value, None), &|record| html! { code { (record) } }))
        }
    }
}
