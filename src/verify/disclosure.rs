//! A node as proofs and bundles show it.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::{ByteArray, ByteBuf};

use super::error::VerifyError;
use crate::{
    merkle::hash::Hash,
    node::{
        Field, Header, Index, Node, NodeId, Payload, Payloads, Value, hash, invalid::Invalid, limits,
        remains::Remnant,
    },
};

pub(super) const VERSION: u8 = 1;

/// For each payload that the node has: its commitment alone if it is withheld, or its salt and value if it is revealed.
pub(super) type Shown = [Option<(ByteBuf, Option<ByteBuf>)>; 3];

/// The parts of a node that a proof shows: its header, parents and nonce, and each payload or only its commitment. They
/// are enough to recompute the node's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Disclosure {
    pub version: u8,
    pub header: ByteBuf,
    /// The parents' ids, concatenated.
    pub parents: ByteBuf,
    pub nonce: ByteArray<16>,
    pub payloads: Shown,
}

impl Disclosure {
    /// Creates the disclosure of `node`, revealing only the payloads in `reveal`. Returns `None` if the node is itself
    /// from a proof, and so lacks its salts.
    pub fn of(node: &Node, reveal: &[Field]) -> Option<Self> {
        let remains = node.opened()?;
        let stored = node.stored_payloads();
        let disclose = |field| match (remains.fields[field], stored[field]) {
            (Remnant::Salt(salt), Some(value)) if reveal.contains(&field) => {
                Some((ByteBuf::from(salt), Some(ByteBuf::from(value))))
            }
            (_, value) => remains.commitment(field, value).map(|bare| (ByteBuf::from(bare), None)),
        };
        Some(Self {
            version: VERSION,
            header: node.header.encoded().into(),
            parents: node.parents.iter().flat_map(|parent| parent.0).collect::<Vec<_>>().into(),
            nonce: remains.nonce.into(),
            payloads: Field::ALL.map(disclose),
        })
    }

    /// Rebuilds the node and computes its id. It fails if the disclosure is of another version, is too large, or is
    /// malformed.
    pub fn recompute(&self, index: Index) -> Result<Node, VerifyError> {
        if self.version != VERSION {
            return Err(VerifyError::Malformed("the node is from a newer Stepseal"));
        }
        let parents = parents_in(&self.parents)?;
        let revealed = self.payloads.iter().flatten().filter_map(|(_, value)| value.as_ref());
        if revealed.map(|value| value.len()).sum::<usize>() > limits::PAYLOAD_BYTES {
            return Err(Invalid::TooLarge.into());
        }
        let wrong_size = |_| VerifyError::Malformed("a salt or commitment has the wrong size");
        let mut payloads = Payloads::default();
        let mut commitments = [None; 3];
        for ((field, disclosed), commitment) in
            Field::ALL.into_iter().zip(&self.payloads).zip(&mut commitments)
        {
            (payloads[field], *commitment) = match disclosed {
                None => (Payload::Absent, None),
                Some((bare, None)) => (Payload::Withheld, Some(bare[..].try_into().map_err(wrong_size)?)),
                Some((salt, Some(value))) => {
                    let salt = salt[..].try_into().map_err(wrong_size)?;
                    (Payload::Present(Value::from_stored(value)?), Some(hash::commitment(salt, value)))
                }
            };
        }
        let content =
            hash::content(&self.header, &self.nonce, Payloads(commitments.each_ref().map(Option::as_ref)));
        let header = Header::decode(&self.header)?.into_owned();
        Ok(Node {
            index,
            id: hash::id(&content, &parents),
            header,
            parents,
            payloads,
            seed: None,
            remains: None,
            source: None,
        })
    }
}

pub(super) fn encode(parts: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(parts).expect("a vector takes any write")
}

/// Decodes `bytes` only if encoding the result gives the same bytes. That rules out trailing bytes and other encodings.
pub(super) fn decode_exactly<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok().filter(|parts| encode(parts) == bytes)
}

pub(super) fn parents_in(bytes: &[u8]) -> Result<Vec<NodeId>, VerifyError> {
    let (parents, ragged) = bytes.as_chunks();
    if !ragged.is_empty() || parents.len() > limits::PARENTS || !parents.is_sorted_by(|a, b| a < b) {
        return Err(VerifyError::Malformed("the parents are not a set of ids in ascending order"));
    }
    Ok(parents.iter().copied().map(NodeId).collect())
}

pub(super) fn hashes_in(bytes: &[u8]) -> Result<Vec<Hash>, VerifyError> {
    match bytes.as_chunks() {
        (hashes, []) => Ok(hashes.iter().copied().map(Hash).collect()),
        _ => Err(VerifyError::Malformed("a hash is cut short")),
    }
}

#[cfg(feature = "store")]
pub(super) fn joined(hashes: &[Hash]) -> ByteBuf {
    hashes.iter().flat_map(|hash| hash.0).collect::<Vec<_>>().into()
}
