//! Proof of what a run, tag or page was at a snapshot, or that it did not exist.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use super::{
    carried::epoch_message,
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    disclosure::{Disclosure, decode_exactly, encode, hashes_in},
    error::VerifyError,
    inclusion::{InclusionProof, erasures_in, mark_erased},
    key::{Trusted, VerifierKey},
    lines::Lines,
    snapshot::{Entry, Snapshot, Sort, Subject},
};
use crate::{
    merkle::{
        self,
        hash::Hash,
        size::TreeSize,
        sparse::{self, End},
    },
    node::{Index, Node, limits},
};

pub(super) const FIRST_LINE: &str = "stepseal state v1";

/// The Merkle path of one run, tag or page in a snapshot's sparse tree, which proves its entry or its absence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    sort: u8,
    source: u64,
    name: String,
    value: Option<ByteBuf>,
    /// Another subject's key and value digest, if the path ends at that subject's entry. This shows that the claimed
    /// subject is absent.
    other: Option<ByteArray<64>>,
    siblings: Vec<Option<ByteArray<32>>>,
    /// An epoch's digest and signature. Without them, a copy of another log's snapshot would pass for this log's.
    voucher: ByteArray<96>,
}

/// A snapshot's statement about one run, tag or page. It is the key holder's claim, and only an audit of the log tests
/// whether it is true.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stated {
    /// The run, tag or page that the statement is about.
    #[serde(flatten)]
    pub subject: Subject,
    /// The subject's entry in the snapshot, or `None` if the subject did not exist.
    pub entry: Option<Entry>,
    /// The snapshot that makes the statement.
    pub snapshot: Snapshot,
}

impl Stated {
    /// Returns how many of the nodes under a checkpoint of `size` came too late for the snapshot, which therefore says
    /// nothing of them. The snapshot's own node is not counted.
    pub fn uncovered(&self, size: TreeSize) -> u64 {
        size.0.saturating_sub(self.snapshot.size.0 + 1)
    }
}

impl Claim {
    #[cfg(feature = "store")]
    pub(crate) fn new(subject: &Subject, end: End, siblings: &[Hash], voucher: [u8; 96]) -> Self {
        let (value, other) = match end {
            End::Value(value) => (Some(value.into()), None),
            End::Empty => (None, None),
            End::Other(key, digest) => {
                (None, [key, digest].as_flattened().try_into().ok().map(ByteArray::new))
            }
        };
        Self {
            sort: subject.sort as u8,
            source: subject.source_number(),
            name: subject.name.clone(),
            value,
            other,
            siblings: siblings.iter().map(|&hash| (hash != sparse::EMPTY).then_some(hash.0.into())).collect(),
            voucher: voucher.into(),
        }
    }

    /// Verifies that the claim's path leads to the state root in the node `snapshot`, and returns what the snapshot
    /// states. If `signer` is given, it also checks that the snapshot belongs to that key's log, and the node must be
    /// covered by a checkpoint that `signer` signed.
    pub(super) fn check(&self, snapshot: &Node, signer: Option<&VerifierKey>) -> Result<Stated, VerifyError> {
        let refuse = VerifyError::NotStated;
        let (snapshot, log) = Snapshot::read(snapshot.index, snapshot.id, &snapshot.header)
            .ok_or(refuse("its node is no snapshot"))?;
        let (digest, signature) = self.voucher.split_at(32);
        if signer.is_some_and(|key| !key.signed(&epoch_message(&log, digest), signature)) {
            return Err(refuse("the snapshot is not shown to be this log's own"));
        }
        let (subject, entry, end) =
            self.parts().ok_or(VerifyError::Malformed("the claim is not in its form"))?;
        let siblings: Vec<_> =
            self.siblings.iter().map(|hash| hash.map_or(sparse::EMPTY, |hash| Hash(*hash))).collect();
        if sparse::root_of_path(&subject.key(&log), &end, &siblings) != Some(snapshot.state) {
            return Err(refuse("its hashes do not lead to the snapshot's root"));
        }
        Ok(Stated { subject, entry, snapshot })
    }

    fn parts(&self) -> Option<(Subject, Option<Entry>, End)> {
        let sort = *[Sort::Run, Sort::Tag, Sort::Page].get(usize::from(self.sort))?;
        let (entry, end) = match (&self.value, &self.other) {
            (Some(value), None) => (Some(Entry::decode(sort, value)?), End::Value(value.to_vec())),
            (None, Some(other)) => (None, End::Other(*other.first_chunk()?, *other.last_chunk()?)),
            (None, None) => (None, End::Empty),
            (Some(_), Some(_)) => return None,
        };
        let subject =
            Subject { sort, name: self.name.clone(), source: self.source.checked_sub(1).map(Index) };
        let is_in_form =
            self.name.len() <= limits::HEADER_TEXT_BYTES && (sort == Sort::Run || self.source == 0);
        is_in_form.then_some((subject, entry, end))
    }
}

/// An unverified claim about a snapshot's state. The claim cannot be read until the proof is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateProof {
    claim: Claim,
    /// The node that the entry names, if the proof shows it: the node's index, its disclosure and its Merkle path.
    node: Option<(u64, Disclosure, ByteBuf)>,
    snapshot: InclusionProof,
}

/// The result of verifying a [`StateProof`]: what a run, tag or page was at a snapshot, or that it did not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenState {
    /// The snapshot's statement about the subject.
    pub stated: Stated,
    /// The tagged node or the page's version, if the proof shows it.
    pub node: Option<Node>,
    /// The checkpoint whose tree holds the snapshot.
    pub checkpoint: VerifiedCheckpoint,
}

impl StateProof {
    /// Assembles a state proof. `node` must be proven against the same checkpoint as `snapshot`.
    #[cfg(feature = "store")]
    pub(crate) fn new(claim: Claim, snapshot: InclusionProof, node: Option<InclusionProof>) -> Self {
        // The shown node has no `extra` line of its own, so the snapshot's carries its erasure records.
        let snapshot = snapshot.carrying(node.as_ref().map(|node| node.erasures.clone()).unwrap_or_default());
        let parts =
            |proof: InclusionProof| (proof.index.0, proof.node, super::disclosure::joined(&proof.path));
        Self { claim, node: node.map(parts), snapshot }
    }

    /// Returns the checkpoint that the proof carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.snapshot.checkpoint()
    }

    /// Verifies the proof. It fails if no trusted key signed the checkpoint, if the snapshot is not in the log or not
    /// that log's own, if the subject's path does not lead to the snapshot's root, or if a node that is shown is not in
    /// the log or not the entry's node.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenState, VerifyError> {
        let super::inclusion::ProvenNode { node: snapshot, checkpoint } = self.snapshot.verify(keys)?;
        let stated = self.claim.check(&snapshot, Some(checkpoint.key()))?;
        let check = |(index, shown, path): &(u64, Disclosure, ByteBuf)| {
            let node = shown.recompute(Index(*index))?;
            merkle::check_inclusion(&hashes_in(path)?, Hash::leaf(&node.id.0), node.index, checkpoint.tree())
                .map_err(VerifyError::NotIncluded)?;
            let is_meant = stated.entry == Some(Entry::Node { id: node.id });
            if is_meant { Ok(node) } else { Err(VerifyError::NotStated("the node that it shows is another")) }
        };
        let mut node = self.node.as_ref().map(check).transpose()?;
        let erasures = erasures_in(&self.snapshot.erasures, Some(checkpoint.key()), checkpoint.origin())?;
        if let Some(node) = &mut node {
            mark_erased(node, &erasures);
        }
        Ok(ProvenState { node, stated, checkpoint })
    }
}

impl FromStr for StateProof {
    type Err = VerifyError;

    /// Parses a state proof without verifying it. It fails if the text is too large or malformed.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        let mut lines = Lines::new(text)?;
        let encoded = lines.next().filter(|&first| first == FIRST_LINE).and_then(|_| lines.after("claim "));
        let parts = encoded.and_then(|encoded| decode_exactly(&BASE64_STANDARD.decode(encoded).ok()?));
        let (claim, node) = parts.ok_or(VerifyError::Malformed("the second line does not hold a claim"))?;
        Ok(Self { claim, node, snapshot: InclusionProof::read(lines)? })
    }
}

impl fmt::Display for StateProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let claim = BASE64_STANDARD.encode(encode(&(&self.claim, &self.node)));
        write!(f, "{FIRST_LINE}\nclaim {claim}\n{}", self.snapshot)
    }
}
