//! The result of verifying a piece of evidence, and its description in plain words.

use super::{
    bundle::{ProvenBundle, Whole},
    checkpoint::VerifiedCheckpoint,
    consistency::ProvenExtension,
    fork::ProvenFork,
    inclusion::ProvenNode,
    snapshot::Entry,
    state::{ProvenState, Stated},
};
use crate::node::{Node, counted};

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
        }
    }

    /// Returns a clause that says what was proven, such as "this node is in the log".
    pub fn headline(&self) -> String {
        match self {
            Self::Included(_) => "this node is in the log".into(),
            Self::Extended(_) => "the log only grew; nothing under the old checkpoint changed".into(),
            Self::Signed(_) => "the key signed this checkpoint".into(),
            Self::Forked(_) => {
                "the log has FORKED; this key signed two histories that cannot both be true".into()
            }
            Self::Stated(proven) => match (&proven.stated.subject, proven.stated.entry) {
                (subject, None) => format!("by the log's snapshot, there was no {subject} at that moment"),
                (subject, Some(Entry::Node { id })) => {
                    format!("by the log's snapshot, the {subject} was the node {id}")
                }
                (subject, Some(Entry::Run { nodes, root })) => {
                    format!(
                        "by the log's snapshot, the {subject} had {}, with the root {root}",
                        counted(nodes, "node")
                    )
                }
            },
            Self::Bundled(proven) => match (&proven.whole, counted(proven.nodes.len() as u64, "node")) {
                (Whole::Run(stated), nodes) => {
                    format!("by the log's snapshot, the {} is exactly the {nodes} here", stated.subject)
                }
                (Whole::Causes, _) => {
                    let last = proven.nodes.len() - 1;
                    let causes = counted(proven.nodes.len() as u64 - 1, "cause");
                    format!(
                        "node @{} is in the log, and had exactly the {causes} here",
                        proven.nodes[last].index
                    )
                }
                (Whole::Descent { between }, _) => format!(
                    "node @{} led to node @{}, through {} not shown",
                    proven.nodes[0].index,
                    proven.nodes[1].index,
                    counted(*between as u64, "node")
                ),
            },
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

    /// Returns the nodes that the evidence shows, oldest first.
    pub fn nodes(&self) -> &[Node] {
        match self {
            Self::Included(proven) => std::slice::from_ref(&proven.node),
            Self::Stated(proven) => proven.node.as_slice(),
            Self::Bundled(proven) => &proven.nodes,
            Self::Extended(_) | Self::Signed(_) | Self::Forked(_) => &[],
        }
    }
}
