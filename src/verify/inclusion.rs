//! Proof that a node is in a log: c2sp.org/tlog-proof, with the node in its `extra` line.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    carried::{Carried, epoch_message},
    checkpoint::{Checkpoint, VerifiedCheckpoint, write_hashes_and_checkpoint},
    disclosure::{Disclosure, VERSION, WITH_WRITER, decode_exactly, encode},
    error::VerifyError,
    key::{Trusted, VerifierKey},
    lines::{Lines, decimal},
};
use crate::{
    merkle::{self, hash::Hash},
    node::{
        Field, Index, Node, Payload,
        erasure::{Erasure, Erasures, RUN_SUFFIX},
        header::OWN_PREFIX,
    },
};

pub(super) const FIRST_LINE: &str = "c2sp.org/tlog-proof@v1";
/// The format version of a proof's `extra` line when the line holds erasure records as well as the node.
const WITH_ERASURES: u8 = 2;

/// An unverified claim that a node is in a log. The node cannot be read until the proof is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    pub(super) node: Disclosure,
    pub(super) index: Index,
    pub(super) path: Vec<Hash>,
    /// The records that erased the node's payloads, at most one for each.
    pub(super) erasures: Vec<Carried>,
    checkpoint: Checkpoint,
}

/// The result of verifying an [`InclusionProof`]: a node, and the signed checkpoint whose tree holds it.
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
        Some(Self {
            node: Disclosure::of(node, reveal)?,
            index: node.index,
            path,
            erasures: Vec::new(),
            checkpoint,
        })
    }

    #[cfg(feature = "store")]
    pub(crate) fn carrying(self, erasures: Vec<Carried>) -> Self {
        Self { erasures, ..self }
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
        let mut node = self.included()?;
        mark_erased(&mut node, &erasures_in(&self.erasures, Some(checkpoint.key()), checkpoint.origin())?);
        Ok(ProvenNode { node, checkpoint })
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
        let decoded = match extra[..] {
            [_, VERSION | WITH_WRITER, ..] => decode_exactly(&extra).map(|node| (node, Vec::new())),
            [_, WITH_ERASURES, ..] => decode_exactly::<(u8, Disclosure, Vec<Carried>)>(&extra)
                .map(|(_, node, erasures)| (node, erasures))
                .filter(|(_, erasures)| (1..=Field::ALL.len()).contains(&erasures.len())),
            [0x90..=0x9f, 4..0x80, ..] => return Err(VerifyError::NewerFormat),
            _ => None,
        };
        let (node, erasures) =
            decoded.ok_or(VerifyError::Malformed("the extra line does not hold a node"))?;
        let index = lines.after("index ").and_then(decimal);
        let index = Index(index.ok_or(VerifyError::Malformed("the index line is missing or not a number"))?);
        let (path, checkpoint) = lines.hashes_and_checkpoint()?;
        Ok(Self { node, index, path, erasures, checkpoint })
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
        let extra = match self.erasures[..] {
            [] => encode(&self.node),
            _ => encode(&(WITH_ERASURES, &self.node, &self.erasures)),
        };
        writeln!(f, "{FIRST_LINE}\nextra {}\nindex {}", BASE64_STANDARD.encode(extra), self.index)?;
        write_hashes_and_checkpoint(&self.path, &self.checkpoint, f)
    }
}

impl Carried {
    /// Returns the erasure record and the id of the log that it acts on, without checking who signed it. It fails
    /// unless `proof` is a valid inclusion proof, in canonical form, of an erasure record.
    pub fn read(&self) -> Result<(Erasure, [u8; 16]), VerifyError> {
        let proof: InclusionProof = self.proof.parse()?;
        let node = proof.included()?;
        let read = || {
            let digits = node.header.run.strip_prefix(OWN_PREFIX)?.strip_suffix(RUN_SUFFIX)?;
            let log: [u8; 16] =
                hex::FromHex::from_hex(digits).ok().filter(|log| hex::encode(log) == digits)?;
            Some((Erasure::read(node.index, node.id, &node.header, &node.header.run)?, log))
        };
        let is_exact =
            proof.to_string() == self.proof && proof.erasures.is_empty() && node.parents.is_empty();
        read()
            .filter(|_| is_exact)
            .ok_or(VerifyError::Malformed("something is carried that is no erasure record with its proof"))
    }

    /// Checks that a trusted key signed the record for its own log. It fails if the record is malformed, if no trusted
    /// key signed it, or if it does not belong to the log named `origin`.
    pub fn check(&self, keys: impl Trusted, origin: &str) -> Result<(), VerifyError> {
        let signed = self.proof.parse::<InclusionProof>()?.checkpoint().verify(keys);
        let signed = signed.map_err(|error| {
            if error == VerifyError::Unsigned { VerifyError::UnknownEraser } else { error }
        })?;
        let (digest, signature) = self.voucher.split_at(32);
        match signed.origin() == origin
            && signed.key().signed(&epoch_message(&self.read()?.1, digest), signature)
        {
            true => Ok(()),
            false => Err(VerifyError::Malformed("an erasure record is not shown to be this log's own")),
        }
    }
}

/// Reads the erasure records that a proof or a bundle carries. If a `signer` is given, it fails unless that key signed
/// each record for the log named `origin`.
pub(super) fn erasures_in(
    carried: &[Carried],
    signer: Option<&VerifierKey>,
    origin: &str,
) -> Result<Erasures, VerifyError> {
    let mut erasures = Erasures::default();
    for one in carried {
        signer.map_or(Ok(()), |key| one.check(key, origin))?;
        match one.read()?.0 {
            Erasure { is_summary: true, .. } => {
                return Err(VerifyError::Malformed("a summary stands for an erasure record"));
            }
            record => erasures.add(record),
        };
    }
    Ok(erasures)
}

/// Marks as erased each withheld payload of `node` that one of `erasures` covers.
pub(super) fn mark_erased(node: &mut Node, erasures: &Erasures) {
    for (payload, record) in node.payloads.0.iter_mut().zip(erasures.of(node.index.0).0) {
        if let (Payload::Withheld, Some(record)) = (&payload, record) {
            *payload = Payload::Erased(record);
        }
    }
}
