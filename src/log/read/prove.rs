//! Making proofs. Each is checked before it is handed out.

use std::collections::BTreeSet;

use super::{reader::FolderReader, view::View};
use crate::{
    error::{Error, LookupError, ProofError, Result},
    merkle::{self, hash::Hash, size::TreeSize, subtrees::Subtrees},
    node::{Field, Index, Node, NodeId, Payload},
    verify::{Checkpoint, ConsistencyProof, InclusionProof, VerifierKey, carried::Carried},
};

impl FolderReader {
    /// Returns the tree's root as of when the log had `size` nodes. It fails if the log has fewer nodes, or is damaged
    /// or unreadable.
    pub fn root(&self, size: TreeSize) -> Result<Hash> {
        self.with_view(|view| view.root(reached(view, size)?.0))
    }

    /// Returns the bare Merkle path from node `index` to the root of the tree of `size` nodes. It fails if that tree
    /// does not include the node, or if the log has fewer than `size` nodes or is damaged or unreadable.
    pub fn inclusion_path(&self, index: Index, size: TreeSize) -> Result<Vec<Hash>> {
        if index.0 >= size.0 {
            return Err(ProofError::NotCovered { index, size }.into());
        }
        self.with_view(|view| merkle::prove_inclusion(view, index, reached(view, size)?))
    }

    /// Returns the bare Merkle proof that the tree of `new` nodes extends the tree of `old` nodes. It fails if `old`
    /// exceeds `new`, or if the log has fewer than `new` nodes or is damaged or unreadable.
    pub fn consistency_path(&self, old: TreeSize, new: TreeSize) -> Result<Vec<Hash>> {
        if old > new {
            return Err(ProofError::Backwards { old, new }.into());
        }
        self.with_view(|view| merkle::prove_consistency(view, old, reached(view, new)?))
    }

    /// Proves that a node is included in the checkpoint `at`, showing only the payloads in `reveal`. If a payload is
    /// erased, the proof also carries the erasure record, provided that `at` covers that.
    ///
    /// It fails if `at` is not a checkpoint of this log or does not cover the node, if the node is damaged or cannot be
    /// read, or if `reveal` is not empty and an encrypted log's secret is missing.
    pub fn prove(&self, index: Index, reveal: &[Field], at: &Checkpoint) -> Result<InclusionProof> {
        let (proof, node) = self.prove_node(index, reveal, at)?;
        let records: BTreeSet<_> = node.payloads.0.iter().filter_map(Payload::erased_by).collect();
        Ok(proof.carrying(self.carry_all(records, at)?))
    }

    /// Returns the smallest checkpoint size that covers both node `index` and the records that erased its payloads.
    pub(crate) fn size_to_prove(&self, index: Index) -> Result<TreeSize> {
        let mut last = index;
        for record in self.erasers_of(index)?.0.iter().flatten() {
            last = last.max(self.find_id(record)?.unwrap_or(index));
        }
        Ok(TreeSize(last.0.saturating_add(1)))
    }

    /// Returns an erasure record with its inclusion proof under the checkpoint `at`.
    pub(crate) fn carry(&self, record: Index, at: &Checkpoint, voucher: [u8; 96]) -> Result<Carried> {
        Ok(Carried {
            proof: self.prove_node(record, &[], &at.without_times())?.0.to_string(),
            voucher: voucher.into(),
        })
    }

    /// Returns each of these erasure records that the checkpoint `at` covers, with its inclusion proof.
    pub(crate) fn carry_all(
        &self,
        records: impl IntoIterator<Item = NodeId>,
        at: &Checkpoint,
    ) -> Result<Vec<Carried>> {
        let found = records.into_iter().filter_map(|record| self.find_id(&record).transpose());
        let covered = found.filter(|index| index.as_ref().map_or(true, |index| index.0 < at.size().0));
        covered
            .map(|index| self.carry(index?, at, self.with_view(|view| view.epochs().voucher(at))?))
            .collect()
    }

    /// Returns a node's inclusion proof without any erasure records, and the node.
    fn prove_node(&self, index: Index, reveal: &[Field], at: &Checkpoint) -> Result<(InclusionProof, Node)> {
        self.check_own(at)?;
        let node = if reveal.is_empty() { self.node_to_prove(index) } else { self.node(index) };
        let node = node?;
        let path = self.inclusion_path(index, at.size())?;
        if merkle::check_inclusion(&path, Hash::leaf(&node.id.0), index, at.tree()).is_err() {
            return self.with_view(|view| Ok(view.wrong_tree(index.0))).and_then(Err);
        }
        let proof = InclusionProof::new(&node, reveal, path, at.clone()).expect("a stored node has its seed");
        Ok((proof, node))
    }

    /// Proves that the checkpoint `at` extends the checkpoint `old`. It fails if either is not a checkpoint of this
    /// log, if `old` is the larger, or if the log is damaged or unreadable.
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
        // The checkpoint may have been signed since this reader was last refreshed.
        if checkpoint.size() > self.latest_epoch().checkpoint.size() {
            self.refresh()?;
        }
        self.signer_of(checkpoint)?;
        self.with_view(|view| view.check_extends(checkpoint.tree()))
    }

    /// Returns the key of this log that signed a checkpoint. It fails if none of the log's keys did.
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
