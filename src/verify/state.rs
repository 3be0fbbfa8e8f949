//! Proof of what a run, tag or page was at a snapshot, or that there was none.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    disclosure::{Disclosure, decode_exactly, encode, hashes_in},
    error::VerifyError,
    inclusion::InclusionProof,
    key::{Trusted, VerifierKey},
    lines::Lines,
    snapshot::{Entry, Snapshot, Sort, Subject},
};
use crate::{
    merkle::{
        self,
        hash::Hash,
        sparse::{self, End},
    },
    node::{Index, Node, limits},
};

pub(super) const FIRST_LINE: &str = "stepseal state v1";

/// What a log's key signs in each epoch. It is how a verifier that has only the key learns the log's id.
pub(crate) fn epoch_message(log: &[u8; 16], digest: &[u8]) -> Vec<u8> {
    [b"\0stepseal 1 epoch", &log[..], digest].concat()
}

/// A subject's path in a snapshot's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    sort: u8,
    source: u64,
    name: String,
    value: Option<ByteBuf>,
    /// The other key and digest at which the path ends.
    other: Option<ByteArray<64>>,
    siblings: Vec<Option<ByteArray<32>>>,
    /// An epoch's digest and signature. Without it, a copy of another log's snapshot would pass for this log's.
    voucher: ByteArray<96>,
}

/// What a snapshot says of one subject. It is the key holder's claim, which only an audit of the log tests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stated {
    /// The run, tag or page.
    #[serde(flatten)]
    pub subject: Subject,
    /// What it was, unless there was none.
    pub entry: Option<Entry>,
    /// As of when.
    pub snapshot: Snapshot,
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

    /// `snapshot` is under a checkpoint by `signer`. With no signer, whose snapshot it is goes unchecked.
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

/// A claim about a snapshot's state. Nothing in it can be read until it is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateProof {
    claim: Claim,
    /// The entry's own node: its index, what is shown of it, and its path.
    node: Option<(u64, Disclosure, ByteBuf)>,
    snapshot: InclusionProof,
}

/// What a state proof has proven.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProvenState {
    /// What the snapshot says.
    pub stated: Stated,
    /// The tagged node or the page's version, if the proof shows it.
    pub node: Option<Node>,
    /// The checkpoint whose tree holds the snapshot.
    pub checkpoint: VerifiedCheckpoint,
}

impl StateProof {
    /// `node` is under the same checkpoint as `snapshot`.
    #[cfg(feature = "store")]
    pub(crate) fn new(claim: Claim, snapshot: InclusionProof, node: Option<InclusionProof>) -> Self {
        let parts =
            |proof: InclusionProof| (proof.index.0, proof.node, super::disclosure::joined(&proof.path));
        Self { claim, node: node.map(parts), snapshot }
    }

    /// The checkpoint that the proof carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.snapshot.checkpoint()
    }

    /// Checks that the snapshot is in the log and is that log's own, and follows the subject's path to its root.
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
        Ok(ProvenState { node: self.node.as_ref().map(check).transpose()?, stated, checkpoint })
    }
}

impl FromStr for StateProof {
    type Err = VerifyError;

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
