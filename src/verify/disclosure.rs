//! A node as proofs and bundles show it.

use crate::node::lanes::{Joined, Message, hash_all};
use crate::node::{header::has_writer, value::stored};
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
/// The version of the disclosure of a node that has a writer, which a verifier of format 1 refuses by this number.
pub(super) const WITH_WRITER: u8 = 3;

/// For each payload that the node has: its commitment alone if it is withheld, or its salt and value if it is revealed.
type Disclosed = [Option<(ByteBuf, Option<ByteBuf>)>; 3];

/// The parts of a node that a proof shows: its header, parents and nonce, and each payload or only its commitment. They
/// are enough to recompute the node's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Disclosure {
    pub version: u8,
    pub header: ByteBuf,
    /// The parents' ids, concatenated.
    pub parents: ByteBuf,
    pub nonce: ByteArray<16>,
    pub payloads: Disclosed,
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
            version: if node.header.writer.is_some() { WITH_WRITER } else { VERSION },
            header: node.header.encoded().into(),
            parents: node.parents.iter().flat_map(|parent| parent.0).collect::<Vec<_>>().into(),
            nonce: remains.nonce.into(),
            payloads: Field::ALL.map(disclose),
        })
    }

    /// Rebuilds the node and computes its id. It fails if the disclosure is of another version, is too large, or is
    /// malformed.
    pub fn recompute(&self, index: Index) -> Result<Node, VerifyError> {
        if self.version != if has_writer(&self.header) { WITH_WRITER } else { VERSION } {
            return Err(VerifyError::Malformed("the node's version is not that of its header"));
        }
        let parents = parents_in(&self.parents)?;
        let payloads = self.payloads.each_ref().map(|shown| {
            shown.as_ref().map(|(first, value)| (&first[..], value.as_ref().map(|value| &value[..])))
        });
        let node = ShownNode { header: &self.header, nonce: &self.nonce, payloads };
        node.to_node(index, node.id(&parents)?, &parents)
    }
}

/// A node's header, nonce and payloads as a proof or a bundle shows them, borrowed from the file.
#[derive(Clone, Copy)]
pub(crate) struct ShownNode<'a> {
    pub header: &'a [u8],
    pub nonce: &'a [u8; 16],
    pub payloads: [Option<ShownPayload<'a>>; 3],
}

/// A payload as evidence shows it: its commitment alone, or its salt and its value.
type ShownPayload<'a> = (&'a [u8], Option<&'a [u8]>);

impl ShownNode<'_> {
    /// Computes the node's id, given its parents in ascending order. It fails if a payload is too large or malformed.
    /// The header is not checked.
    pub fn id(&self, parents: &[NodeId]) -> Result<NodeId, VerifyError> {
        Ok(hash::id(&Self::contents(std::slice::from_ref(self))?[0], parents))
    }

    /// Computes the content hash of each node, many at once. It fails as [`Self::id`] does.
    pub fn contents(nodes: &[Self]) -> Result<Vec<hash::Digest>, VerifyError> {
        let wrong_size = |_| VerifyError::Malformed("a salt or commitment has the wrong size");
        let mut revealed = Vec::new();
        for node in nodes {
            let mut size = 0;
            for &(salt, value) in node.payloads.iter().flatten() {
                let Some(bytes) = value else { continue };
                size += bytes.len();
                if size > limits::PAYLOAD_BYTES {
                    return Err(Invalid::TooLarge.into());
                }
                stored::check(bytes)?;
                revealed.push(Message {
                    key: hash::key(hash::FIELD, salt.try_into().map_err(wrong_size)?),
                    bytes,
                });
            }
        }
        let computed = hash_all(&revealed);
        let mut computed = computed.iter();
        let mut contents = Joined::default();
        for node in nodes {
            let mut commitments = [None; 3];
            for (shown, commitment) in node.payloads.into_iter().zip(&mut commitments) {
                *commitment = match shown {
                    None => None,
                    Some((bare, None)) => Some(bare.try_into().map_err(wrong_size)?),
                    Some(_) => computed.next(),
                };
            }
            hash::content_message(node.header, Payloads(commitments), &mut contents.bytes);
            contents.end_message(hash::key(hash::CONTENT, node.nonce));
        }
        Ok(contents.hash_and_clear())
    }

    /// Builds the node, once [`Self::id`] has checked it. It fails if the header is malformed.
    pub fn to_node(self, index: Index, id: NodeId, parents: &[NodeId]) -> Result<Node, VerifyError> {
        let payloads = self.payloads.map(|shown| match shown {
            None => Payload::Absent,
            Some((_, None)) => Payload::Withheld,
            Some((_, Some(value))) => Payload::Present(Value::built(value).into_owned()),
        });
        Ok(Node {
            index,
            id,
            header: Header::decode(self.header)?.into_owned(),
            parents: parents.into(),
            payloads: Payloads(payloads),
            seed: None,
            remains: None,
            source: None,
        })
    }
}

pub(crate) fn encode(parts: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(parts).expect("a vector takes any write")
}

/// Decodes `bytes` only if encoding the result gives the same bytes. That rules out trailing bytes and other encodings.
pub(crate) fn decode_exactly<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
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
pub(crate) fn joined(hashes: &[Hash]) -> ByteBuf {
    hashes.iter().flat_map(|hash| hash.0).collect::<Vec<_>>().into()
}
