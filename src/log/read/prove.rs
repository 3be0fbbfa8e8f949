//! Making proofs. Each is checked before it is handed out.

use super::{reader::FolderReader, view::View};
use crate::{
    error::{Error, LookupError, ProofError, Result},
    merkle::{self, hash::Hash, size::TreeSize, subtrees::Subtrees},
    node::{Field, Index},
    verify::{Checkpoint, ConsistencyProof, InclusionProof, VerifierKey},
};

impl FolderReader {
    /// The tree's root when the log had `size` nodes.
    pub fn root(&self, size: TreeSize) -> Result<Hash> {
        self.with_view(|view| view.root(reached(view, size)?.0))
    }

    /// The bare Merkle path from a node to the root at any size that includes it.
    pub fn inclusion_path(&self, index: Index, size: TreeSize) -> Result<Vec<Hash>> {
        if index.0 >= size.0 {
            return Err(ProofError::NotCovered { index, size }.into());
        }
        self.with_view(|view| merkle::prove_inclusion(view, index, reached(view, size)?))
    }

    /// The bare Merkle proof that the log at size `new` extends itself at size `old`.
    pub fn consistency_path(&self, old: TreeSize, new: TreeSize) -> Result<Vec<Hash>> {
        if old > new {
            return Err(ProofError::Backwards { old, new }.into());
        }
        self.with_view(|view| merkle::prove_consistency(view, old, reached(view, new)?))
    }

    /// Proves that a node is under one of this log's checkpoints, showing only the payloads in `reveal`.
    pub fn prove(&self, index: Index, reveal: &[Field], at: &Checkpoint) -> Result<InclusionProof> {
        self.check_own(at)?;
        let node = if reveal.is_empty() { self.node_to_prove(index) } else { self.node(index) };
        let (node, path) = (node?, self.inclusion_path(index, at.size())?);
        if merkle::check_inclusion(&path, Hash::leaf(&node.id.0), index, at.tree()).is_err() {
            return self.with_view(|view| Ok(view.wrong_tree(index.0))).and_then(Err);
        }
        Ok(InclusionProof::new(&node, reveal, path, at.clone()).expect("a stored node has its seed"))
    }

    /// Proves that one of this log's checkpoints extends an older one.
    pub fn prove_since(&self, old: &Checkpoint, at: &Checkpoint) -> Result<ConsistencyProof> {
        self.check_own(old)?;
        self.check_own(at)?;
        let hashes = self.consistency_path(old.size(), at.size())?;
        if merkle::check_consistency(&hashes, old.tree(), at.tree()).is_err() {
            return self.with_view(|view| Ok(view.wrong_tree(old.size().0))).and_then(Err);
        }
        Ok(ConsistencyProof { old_size: old.size(), hashes, checkpoint: at.clone() })
    }

    /// Checks that a checkpoint is signed by one of the log's keys and is a state of this history.
    pub(crate) fn check_own(&self, checkpoint: &Checkpoint) -> Result<()> {
        // It may have been signed since this reader last looked.
        if checkpoint.size() > self.latest_epoch().checkpoint.size() {
            self.refresh()?;
        }
        self.signer_of(checkpoint)?;
        self.with_view(|view| view.check_extends(checkpoint.tree()))
    }

    /// Which of the log's keys signed a checkpoint.
    pub(crate) fn signer_of(&self, checkpoint: &Checkpoint) -> Result<VerifierKey> {
        Ok(checkpoint
            .verify(self.key())
            .or_else(|_| Ok::<_, Error>(checkpoint.verify(&self.keys()?)?))?
            .key()
            .clone())
    }
}

impl Subtrees for FolderReader {
    type Error = Error;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash> {
        let end = position.saturating_add(1).saturating_mul(1u64.checked_shl(level).unwrap_or(u64::MAX));
        self.with_view(|view| reached(view, TreeSize(end)).and_then(|_| view.subtree(level, position)))
    }
}

pub(crate) fn reached(view: &View, size: TreeSize) -> Result<TreeSize> {
    if size.0 <= view.size() {
        Ok(size)
    } else {
        Err(LookupError::BeyondEnd { asked: size, size: TreeSize(view.size()) }.into())
    }
}
