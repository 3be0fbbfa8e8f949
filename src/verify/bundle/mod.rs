//! Bundles: many nodes in one file, with a proof that they form a whole run, a node's causes, or a descent.

#[cfg(feature = "store")]
mod packer;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use super::{
    carried::Carried,
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    disclosure::{Disclosure, Shown, VERSION, decode_exactly, encode, hashes_in, parents_in},
    error::VerifyError,
    inclusion::mark_erased,
    key::{Trusted, VerifierKey},
    snapshot::Entry,
    state::{Claim, Stated},
};
use crate::{
    merkle::{self, Tree, hash::Hash},
    node::{Index, Node, NodeId, hash},
};

#[cfg(feature = "history")]
pub(crate) use packer::Packer;

const MAGIC: &[u8] = b"stepseal bundle 1\n";
/// The maximum size of a bundle in bytes. There is a limit because a bundle is held in memory.
pub const MAX_BUNDLE_BYTES: usize = 1 << 30;

/// An unverified claim that some nodes are in a log, and that they are a whole run, a node with all its causes, or an
/// ancestor and its descendant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    checkpoint: Checkpoint,
    contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Contents {
    checkpoint: String,
    /// In a bundle of a run, the proof of the run's entry in a snapshot. The bundle's last node is then that snapshot.
    claim: Option<Claim>,
    /// In a bundle that proves ancestry, the nodes on the path between the ancestor and the descendant.
    hops: Option<Vec<Hop>>,
    nodes: Vec<Packed>,
    hashes: ByteBuf,
    /// The erasure records that account for the nodes' erased payloads.
    erasures: Vec<Carried>,
}

/// A node on the path from an ancestor to a descendant, reduced to its content hash and its parents that are off the
/// path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hop(ByteArray<32>, ByteBuf);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Packed {
    /// The number of the log's nodes between this node and the bundle's previous node.
    gap: u64,
    header: ByteBuf,
    /// For each parent that is in the bundle, the number of places by which it precedes this node.
    inside: Vec<u32>,
    /// The ids of the parents that are not in the bundle, concatenated.
    outside: ByteBuf,
    nonce: ByteArray<16>,
    payloads: Shown,
}

/// The relation that a bundle proves among its nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "bundle", rename_all = "lowercase")]
pub enum Whole {
    /// The nodes are a whole run, according to the log's snapshot.
    Run(Box<Stated>),
    /// The nodes are the last node and all its causes.
    Causes,
    /// The bundle has two nodes, and the first is an ancestor of the second.
    Descent {
        /// The number of nodes on the path between the ancestor and the descendant.
        between: usize,
    },
}

/// The result of verifying a [`Bundle`]: its nodes, the relation proven among them, and the checkpoint that covers
/// them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenBundle {
    /// The nodes, oldest first, with the payloads that were revealed.
    pub nodes: Vec<Node>,
    /// The proven relation among the nodes.
    pub whole: Whole,
    /// The checkpoint whose tree holds the nodes.
    pub checkpoint: VerifiedCheckpoint,
}

impl ProvenBundle {
    /// Returns the number of distinct parents that are not in the bundle, such as nodes that a run inherited or merged.
    pub fn outside_causes(&self) -> usize {
        let mut causes: HashSet<_> = self.nodes.iter().flat_map(|node| &node.parents).collect();
        for node in self.nodes.iter() {
            _ = causes.remove(&node.id);
        }
        causes.len()
    }
}

impl Bundle {
    /// Returns whether `bytes` start like a bundle file of any version.
    pub fn is_start(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC[..MAGIC.len() - 2])
    }

    /// Parses a bundle without verifying it. It fails if the bytes are too large, malformed, or in a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, VerifyError> {
        let malformed = VerifyError::Malformed;
        if bytes.len() > MAX_BUNDLE_BYTES {
            return Err(malformed("it is larger than any bundle can be"));
        }
        let rest = bytes
            .strip_prefix(MAGIC)
            .ok_or(malformed("the bundle is from a newer Stepseal, or was changed as text"))?;
        let contents: Contents =
            decode_exactly(rest).ok_or(malformed("the bundle is cut short or changed"))?;
        let checkpoint = contents.checkpoint.parse::<Checkpoint>()?;
        if checkpoint.to_string() != contents.checkpoint {
            return Err(malformed("the bundle's checkpoint is not in its exact form"));
        }
        Ok(Self { checkpoint, contents })
    }

    /// Returns the bundle encoded as the contents of a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        [MAGIC, &encode(&self.contents)].concat()
    }

    /// Returns the checkpoint that the bundle carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Verifies the bundle. It fails if no trusted key signed the checkpoint, if a node is malformed or not in the log,
    /// if an erasure record does not verify, or if the nodes together are not what the bundle claims.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenBundle, VerifyError> {
        let checkpoint = self.checkpoint.verify(keys)?;
        let (nodes, whole) = self.check(Some(checkpoint.key()))?;
        Ok(ProvenBundle { nodes, whole, checkpoint })
    }

    /// Returns the bundle's nodes without checking any signature, so anyone may have made them. It fails if the bundle
    /// is malformed, or if the nodes do not match the bundle's checkpoint or its claim.
    pub fn unverified_nodes(&self) -> Result<Vec<Node>, VerifyError> {
        self.check(None).map(|(nodes, _)| nodes)
    }

    fn check(&self, signer: Option<&VerifierKey>) -> Result<(Vec<Node>, Whole), VerifyError> {
        let contents = &self.contents;
        let mut nodes = Vec::new();
        for packed in &contents.nodes {
            nodes.push(packed.unpack(&nodes)?);
        }
        let leaves: Vec<_> = nodes.iter().map(|node| (node.index, Hash::leaf(&node.id.0))).collect();
        merkle::check_many(&hashes_in(&contents.hashes)?, &leaves, self.checkpoint.tree())
            .map_err(VerifyError::NotIncluded)?;
        mark_erased(&mut nodes, &contents.erasures, signer, self.checkpoint.origin())?;
        let whole = match (&contents.claim, &contents.hops) {
            (Some(claim), None) => {
                let snapshot = nodes.pop().expect("no proof holds for no leaves");
                check_run(claim.check(&snapshot, signer)?, &nodes)
            }
            (None, None) => check_causes(&contents.nodes),
            (None, Some(hops)) => check_descent(hops, &nodes),
            (Some(_), Some(_)) => Err(VerifyError::Malformed("the bundle makes two claims")),
        }?;
        Ok((nodes, whole))
    }
}

impl Packed {
    fn unpack(&self, earlier: &[Node]) -> Result<Node, VerifyError> {
        let malformed = VerifyError::Malformed("a node's place or parent is outside the bundle");
        let inside =
            self.inside.iter().map(|&back| Some(earlier.get(earlier.len().checked_sub(back as usize)?)?.id));
        let inside = inside.collect::<Option<Vec<_>>>().filter(|_| self.inside.is_sorted_by(|a, b| a < b));
        let mut parents = [inside.ok_or(malformed.clone())?, parents_in(&self.outside)?].concat();
        parents.sort_unstable();
        let index =
            earlier.last().map_or(Some(self.gap), |last| last.index.0.checked_add(self.gap)?.checked_add(1));
        let disclosure = Disclosure {
            version: VERSION,
            header: self.header.clone(),
            parents: parents.iter().flat_map(|parent| parent.0).collect::<Vec<_>>().into(),
            nonce: self.nonce,
            payloads: self.payloads.clone(),
        };
        disclosure.recompute(Index(index.ok_or(malformed)?))
    }
}

fn check_run(stated: Stated, nodes: &[Node]) -> Result<Whole, VerifyError> {
    let mut tree = Tree::default();
    for node in nodes.iter() {
        tree.push(Hash::leaf(&node.id.0), drop);
    }
    let belongs =
        |node: &Node| node.header.run == stated.subject.name && node.index.0 < stated.snapshot.size.0;
    match stated.entry == Some(Entry::Run { nodes: tree.size().0, root: tree.root() })
        && nodes.iter().all(belongs)
    {
        true => Ok(Whole::Run(stated.into())),
        false => Err(VerifyError::NotWhole("they are not those that the snapshot has for the run")),
    }
}

fn check_causes(nodes: &[Packed]) -> Result<Whole, VerifyError> {
    let mut is_cause = vec![false; nodes.len() - 1];
    for (place, node) in nodes.iter().enumerate() {
        for &back in node.inside.iter() {
            is_cause[place - back as usize] = true;
        }
    }
    if nodes.iter().any(|node| !node.outside.is_empty()) {
        return Err(VerifyError::NotWhole("a cause is missing"));
    }
    if is_cause.contains(&false) {
        Err(VerifyError::NotWhole("one is no cause of the last"))
    } else {
        Ok(Whole::Causes)
    }
}

fn check_descent(hops: &[Hop], nodes: &[Node]) -> Result<Whole, VerifyError> {
    let [ancestor, descendant] = nodes else { return Err(VerifyError::NotWhole("a descent has two ends")) };
    let reached = hops.iter().try_fold(ancestor.id, |id, Hop(content, others)| {
        let mut parents: Vec<NodeId> = parents_in(others)?;
        parents.insert(parents.partition_point(|other| *other < id), id);
        Ok::<_, VerifyError>(hash::id(content, &parents))
    })?;
    match descendant.parents.contains(&reached) {
        true => Ok(Whole::Descent { between: hops.len() }),
        false => Err(VerifyError::NotWhole("the way from the first does not lead to the second")),
    }
}
