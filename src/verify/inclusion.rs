//! Proof that a node is in a log: c2sp.org/tlog-proof, with the node in its `extra` line.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint, write_hashes_and_checkpoint},
    disclosure::{Disclosure, VERSION, decode_exactly, encode},
    error::VerifyError,
    key::Trusted,
    lines::{Lines, decimal},
};
use crate::{
    merkle::{self, hash::Hash},
    node::{Field, Index, Node},
};

pub(super) const FIRST_LINE: &str = "c2sp.org/tlog-proof@v1";

/// An unverified claim that a node is in a log. The node cannot be read until the proof is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    pub(super) node: Disclosure,
    pub(super) index: Index,
    pub(super) path: Vec<Hash>,
    checkpoint: Checkpoint,
}

/// The result of verifying an [`InclusionProof`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenNode {
    /// The node, with its id recomputed and the payloads that were revealed.
    pub node: Node,
    /// The checkpoint whose tree holds the node.
    pub checkpoint: VerifiedCheckpoint,
}

impl InclusionProof {
    /// Assembles a proof that reveals only the payloads in `reveal`. Returns `None` if the node is itself from a proof,
    /// and so lacks its salts.
    pub fn new(node: &Node, reveal: &[Field], path: Vec<Hash>, checkpoint: Checkpoint) -> Option<Self> {
        Some(Self { node: Disclosure::of(node, reveal)?, index: node.index, path, checkpoint })
    }

    /// Returns the checkpoint that the proof carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Returns the Merkle path, from the leaf's sibling upwards.
    pub fn path(&self) -> &[Hash] {
        &self.path
    }

    /// Verifies the proof by recomputing the node's id and following the path up to the signed root. It fails if no
    /// trusted key signed the checkpoint, if the node is malformed, or if the path does not lead to the root.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenNode, VerifyError> {
        let checkpoint = self.checkpoint.verify(keys)?;
        Ok(ProvenNode { node: self.included()?, checkpoint })
    }

    /// Returns the node after checking its path against the proof's checkpoint. The checkpoint's signature is not
    /// checked, so anyone may have made it.
    pub(super) fn included(&self) -> Result<Node, VerifyError> {
        let node = self.node.recompute(self.index)?;
        merkle::check_inclusion(&self.path, Hash::leaf(&node.id.0), self.index, self.checkpoint.tree())
            .map_err(VerifyError::NotIncluded)?;
        Ok(node)
    }

    pub(super) fn read(mut lines: Lines<'_>) -> Result<Self, VerifyError> {
        if lines.next() != Some(FIRST_LINE) {
            return Err(VerifyError::Malformed("the first line is not c2sp.org/tlog-proof@v1"));
        }
        let extra = lines.after("extra ").and_then(|extra| BASE64_STANDARD.decode(extra).ok());
        let extra = extra.ok_or(VerifyError::Malformed("the extra line is missing or not base64"))?;
        if !matches!(extra[..], [_, VERSION, ..]) {
            return Err(VerifyError::Malformed(
                "the extra line is from a newer Stepseal, or not from Stepseal",
            ));
        }
        let node =
            decode_exactly(&extra).ok_or(VerifyError::Malformed("the extra line does not hold a node"))?;
        let index = lines.after("index ").and_then(decimal);
        let index = Index(index.ok_or(VerifyError::Malformed("the index line is missing or not a number"))?);
        let (path, checkpoint) = lines.hashes_and_checkpoint()?;
        Ok(Self { node, index, path, checkpoint })
    }
}

impl FromStr for InclusionProof {
    type Err = VerifyError;

    /// Parses an inclusion proof without verifying it. It fails if the text is too large, malformed, or in a newer
    /// format.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        Self::read(Lines::new(text)?)
    }
}

impl fmt::Display for InclusionProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{FIRST_LINE}\nextra {}\nindex {}",
            BASE64_STANDARD.encode(encode(&self.node)),
            self.index
        )?;
        write_hashes_and_checkpoint(&self.path, &self.checkpoint, f)
    }
}
