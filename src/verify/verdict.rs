//! The result of verifying a piece of evidence, and its description in plain words.

use super::{
    bundle::{ProvenBundle, Shown, Whole, period::ProvenPeriod},
    checkpoint::VerifiedCheckpoint,
    citation::Citations,
    consistency::ProvenExtension,
    fork::ProvenFork,
    inclusion::ProvenNode,
    snapshot::{Entry, Sort},
    state::{ProvenState, Stated},
};
use crate::node::{Field, Node, counted};

/// What a piece of [`Evidence`](super::Evidence) has proven.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The node is in the log.
    Included(Box<ProvenNode>),
    /// The log only grew between the old checkpoint and the new one.
    Extended(ProvenExtension),
    /// The key signed the checkpoint.
    Signed(VerifiedCheckpoint),
    /// The key signed two checkpoints that cannot both be true.
    Forked(ProvenFork),
    /// The log's snapshot makes this statement about a run, tag or page.
    Stated(Box<ProvenState>),
    /// The nodes are in the log, and are what the bundle claims.
    Bundled(Box<ProvenBundle>),
    /// The bundles hold every node that the log sealed in a period.
    Period(Box<ProvenPeriod>),
}

impl Verdict {
    /// Returns the verified checkpoint on which the verdict rests. If there are two, this is the newer or larger one.
    pub fn checkpoint(&self) -> &VerifiedCheckpoint {
        match self {
            Self::Included(proven) => &proven.checkpoint,
            Self::Extended(proven) => &proven.new,
            Self::Signed(checkpoint) => checkpoint,
            Self::Forked(proven) => &proven.larger,
            Self::Stated(proven) => &proven.checkpoint,
            Self::Bundled(proven) => &proven.checkpoint,
            Self::Period(proven) => &proven.checkpoint,
        }
    }

    /// Returns the kind of evidence in one word, such as `inclusion` or `bundle`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Included(_) => "inclusion",
            Self::Extended(_) => "consistency",
            Self::Signed(_) => "checkpoint",
            Self::Forked(_) => "fork",
            Self::Stated(_) => "state",
            Self::Bundled(_) => "bundle",
            Self::Period(_) => "period",
        }
    }

    /// Returns a clause that says what was proven and how far that reaches, such as "this node is in the log".
    pub fn headline(&self) -> String {
        let claim = match self {
            Self::Included(_) => "this node is in the log".into(),
            Self::Extended(_) => "the log only grew; nothing under the old checkpoint changed".into(),
            Self::Signed(_) => "the key signed this checkpoint".into(),
            Self::Forked(_) => "this key signed two histories that cannot both be true".into(),
            Self::Stated(proven) => state_claim(&proven.stated),
            Self::Bundled(proven) => bundle_claim(proven),
            Self::Period(proven) => return period_claim(proven),
        };
        match (self.stated(), self.uncovered()) {
            (Some(stated), Some(later @ 1..)) => format!(
                "only for the log's first {}, and not for the {later} after them: {claim}",
                counted(stated.snapshot.size.0, "node")
            ),
            _ => claim,
        }
    }

    /// Returns how many nodes under the checkpoint the verdict does not speak of, although they might belong to its
    /// run, tag, page or period. It is `None` for a verdict that does not claim that nothing is left out.
    pub fn uncovered(&self) -> Option<u64> {
        match self {
            Self::Period(proven) => Some(proven.uncovered()),
            _ => self.stated().map(|stated| stated.uncovered(self.checkpoint().size())),
        }
    }

    /// Returns the number of nodes that the verdict is about, which [`Self::nodes`] may not all hold.
    pub fn count(&self) -> u64 {
        match self {
            Self::Bundled(proven) => proven.count,
            Self::Period(proven) => proven.tally.steps,
            _ => self.nodes().len() as u64,
        }
    }

    /// Returns how many of those nodes' inputs, outputs and metadata are revealed, withheld and erased.
    pub fn shown(&self) -> [Shown; 3] {
        match self {
            Self::Bundled(proven) => proven.shown,
            Self::Period(proven) => proven.tally.shown,
            _ => Field::ALL.map(|field| Shown::of(self.nodes(), field)),
        }
    }

    /// Returns the other logs' steps that the evidence's nodes cite, each checked under the key that its citation names.
    pub fn citations(&self) -> Citations {
        match self {
            Self::Bundled(proven) => proven.citations.clone(),
            Self::Period(proven) => proven.tally.citations.clone(),
            _ => Citations::among(self.nodes()),
        }
    }

    /// Returns the snapshot's statement on which the verdict rests, for a state proof or a bundle of a run.
    pub fn stated(&self) -> Option<&Stated> {
        match self {
            Self::Stated(proven) => Some(&proven.stated),
            Self::Bundled(proven) if let Whole::Run(stated) = &proven.whole => Some(stated),
            _ => None,
        }
    }

    /// Returns the nodes that the evidence shows, or those of them that were kept, oldest first.
    pub fn nodes(&self) -> &[Node] {
        match self {
            Self::Included(proven) => std::slice::from_ref(&proven.node),
            Self::Stated(proven) => proven.node.as_slice(),
            Self::Bundled(proven) => &proven.nodes,
            Self::Period(proven) => &proven.nodes,
            Self::Extended(_) | Self::Signed(_) | Self::Forked(_) => &[],
        }
    }
}

fn state_claim(Stated { subject, entry, .. }: &Stated) -> String {
    let claim = match entry {
        None if subject.sort == Sort::Run && subject.source.is_none() => {
            format!(
                "there was no {subject} among its own at that moment; runs adopted from other logs are not counted"
            )
        }
        None => format!("there was no {subject} at that moment"),
        Some(Entry::Node { id }) => format!("the {subject} was the node {id}"),
        Some(Entry::Run { nodes, root }) => {
            format!("the {subject} had {}, with the root {root}", counted(*nodes, "node"))
        }
    };
    format!("by the log's snapshot, {claim}")
}

fn bundle_claim(ProvenBundle { nodes, count, whole, .. }: &ProvenBundle) -> String {
    let first = nodes[0].index;
    let last = nodes[nodes.len() - 1].index;
    match whole {
        Whole::Run(stated) => {
            format!(
                "by the log's snapshot, the {} is exactly the {} here",
                stated.subject,
                counted(*count, "node")
            )
        }
        Whole::Causes => {
            format!("node @{last} is in the log, and had exactly the {} here", counted(count - 1, "cause"))
        }
        Whole::Descent { between } => {
            format!(
                "node @{first} led to node @{last}, through {} not shown",
                counted(*between as u64, "node")
            )
        }
    }
}

fn period_claim(period: &ProvenPeriod) -> String {
    let ProvenPeriod { indexes, from, to, filter, .. } = period;
    // A log's own records are nodes, but not steps.
    let noun = if period.tally.records > 0 { "node" } else { "step" };
    let steps = match period.tally.steps {
        0 => "no step".into(),
        1 => format!("exactly this 1 {noun}"),
        steps => format!("exactly these {steps} {noun}s"),
    };
    let with = if filter.is_empty() { String::new() } else { format!(" with {filter}") };
    let scope = match period.unproven_end {
        Some(end) if to < from => {
            return format!(
                "only that the log had {} by {to:.0}; nothing is shown from {from:.0} to {end:.0}",
                counted(indexes.end, "node")
            );
        }
        Some(end) => format!("from {from:.0} to only {to:.0}, and not up to {end:.0},"),
        None => format!("from {from:.0} to {to:.0}"),
    };
    format!("{scope} the log recorded {steps}{with}")
}
