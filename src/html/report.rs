//! The result of a verification as one self-contained HTML page, which loads nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use maud::{Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::{
    STYLE, document, graph::Graph, many, number, plain, prose, step, text::isolated, value::Drawing, when,
};
use crate::{
    node::{Field, Index, Node, NodeId, Time},
    report::{Findings, Keep, findings::WARNING},
    verify::{Shown, Verdict, Whole},
};

/// The result of a verification, to be rendered as an HTML page for an auditor's records.
pub struct Report<'a> {
    /// The files or the folder that were checked.
    pub subject: &'a str,
    /// The command line that repeats the check.
    pub command: &'a str,
    /// The time of the check.
    pub time: Time,
    /// What came of the check.
    pub outcome: ReportOutcome<'a>,
}

/// What came of the check that a [`Report`] is of.
pub enum ReportOutcome<'a> {
    /// The check passed. Each file has its findings and, unless it is a log, its verdict.
    Passed(Vec<(Findings, Option<&'a Verdict>)>),
    /// The check failed, with this message.
    Failed(&'a str),
    /// The check could not be made, for this reason.
    Inconclusive(&'a str),
}

impl Report<'_> {
    /// The steps that a report shows: all of a run's, and the first of a period's.
    pub const STEPS: Keep = Keep { of_bundle: usize::MAX, of_period: 1000 };

    /// Returns whether a file that starts with these bytes, of which 64 KiB are enough, is a report.
    pub fn is_start(bytes: &[u8]) -> bool {
        String::from_utf8_lossy(bytes).contains(r#" · Stepseal</title></head><body><main class="report">"#)
    }

    /// Renders the report as a self-contained HTML document.
    pub fn to_html(&self) -> String {
        let (passed, verdict, failure) = match &self.outcome {
            ReportOutcome::Passed(all) if all.iter().any(|(findings, _)| findings.convicts) => {
                (&all[..], "Fork proven", None)
            }
            ReportOutcome::Passed(all) => (&all[..], "Verified", None),
            ReportOutcome::Failed(why) => (&[][..], "Check failed", Some(why)),
            ReportOutcome::Inconclusive(why) => (&[][..], "Could not be checked", Some(why)),
        };
        let is_good = verdict == "Verified";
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
                    @for (findings, _) in passed { p.headline { (plain(&findings.headline)) } }
                    @if let Some(why) = failure {
                        p.headline { (plain(why)) }
                        p { "Nothing in it is proven, so nothing of it is shown." }
                    }
                }
                @for (name, fact) in passed.iter().flat_map(|(findings, _)| &findings.facts) {
                    @if *name == WARNING { p.notice.warm { strong { "Warning: " } (plain(fact)) } }
                }
                p.muted {
                    "Stepseal " (env!("CARGO_PKG_VERSION")) " checked " code { (plain(self.subject)) } " at " (when(self.time)) "."
                }
                @for (findings, verdict) in passed {
                    @if passed.len() > 1 { h2 { (findings.word()) ": " (plain(&findings.headline)) } }
                    (proven(findings, *verdict))
                }
                h2 { "To check it again" }
                p { "This page is a record, and proves nothing by itself. Keep what was checked with it, and run:" }
                pre.command { (plain(self.command)) }
            }
        };
        document(&format!("{verdict}: {}", self.subject), head, body)
    }
}

fn proven(findings: &Findings, verdict: Option<&Verdict>) -> Markup {
    let nodes = verdict.map_or(&[][..], Verdict::nodes);
    let is_shown_below = |name: &str| !nodes.is_empty() && name.parse::<Field>().is_ok();
    let indexes = nodes.iter().map(|node| (node.id, node.index)).collect();
    let is_of_run =
        matches!(verdict, Some(Verdict::Bundled(bundle)) if matches!(bundle.whole, Whole::Run(_)));
    let run = nodes.last().filter(|_| is_of_run).map(Node::run);
    let graph = Graph {
        steps: nodes,
        run: run.as_deref(),
        relations: &[],
        address: &|node| format!("#step{}", node.index),
        marks: &|_| html! {},
    };
    html! {
        h2 { "What it rests on" }
        dl.facts {
            @for (name, fact) in findings.facts.iter().filter(|(name, _)| *name != WARNING && !is_shown_below(name)) {
                dt { (name) } dd { (plain(fact)) }
            }
            @if findings.facts.iter().all(|&(name, _)| name != "witness") { dt { "witnesses" } dd { "none were checked" } }
        }
        ul.caveats {
            @for caveat in &findings.caveats { li { (prose(&caveat.to_string())) } }
            li { "A log shows what its key's holder recorded. It does not show that a step, or its time, is true." }
        }
        @if let Some(verdict) = verdict.filter(|_| !nodes.is_empty()) {
            h2 { "What is withheld or erased" }
            table.counts {
                tr { th { "Payload" } th { "Revealed" } th { "Withheld" } th { "Erased" } }
                @for (field, Shown { revealed, withheld, erased }) in Field::ALL.into_iter().zip(verdict.shown()) {
                    tr { td { (field.name()) } td { (revealed) } td { (withheld) } td { (erased) } }
                }
            }
            @if verdict.count() > nodes.len() as u64 {
                p.notice { "Only " (number(nodes.len() as u64)) " of the " (many(verdict.count(), "step")) " are shown here. An export has them all." }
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
                dt { "Run" } dd { (isolated(&node.header.run)) }
                (step::facts(node))
                @if let Some(source) = &node.source { dt { "Adopted from" } dd { (plain(source)) } }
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
            (step::payloads(node, &|_, value| Drawing::new(None, None).value(value), &|record| html! { code { (record) } }))
        }
    }
}
