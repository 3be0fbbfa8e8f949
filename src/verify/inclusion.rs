//! Proof that a node is in a log: c2sp.org/tlog-proof, with the node in its `extra` line.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use super::{
    Checkpoint, Trusted, VerifiedCheckpoint, VerifyError,
    lines::{Lines, decimal, write_hashes_and_checkpoint},
};
use crate::{
    merkle::{self, Hash},
    node::{
        Field, Header, Index, Invalid, Node, NodeId, Payload, Payloads, Value,
        hash::{self, Salts},
        limits,
    },
};

pub(super) const FIRST_LINE: &str = "c2sp.org/tlog-proof@v1";
const VERSION: u8 = 1;

/// A claim that a node is in a log. Nothing in it can be read until it is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    node: Disclosure,
    index: Index,
    path: Vec<Hash>,
    checkpoint: Checkpoint,
}

/// What an inclusion proof has proven.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProvenNode {
    /// The node, with its id recomputed and the payloads that were revealed.
    pub node: Node,
    /// The checkpoint whose tree holds it.
    pub checkpoint: VerifiedCheckpoint,
}

/// As much of a node as a proof shows. It is enough to recompute the id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Disclosure {
    version: u8,
    header: ByteBuf,
    /// The ids, end to end.
    parents: ByteBuf,
    nonce: ByteArray<16>,
    /// For each payload that the node has: its commitment and nothing, or its salt and its value.
    payloads: [Option<(ByteBuf, Option<ByteBuf>)>; 3],
}

impl InclusionProof {
    /// Puts a proof together, showing only the payloads in `reveal`.
    /// `None` if the node is itself from a proof, and so lacks its salts.
    pub fn new(node: &Node, reveal: &[Field], path: Vec<Hash>, checkpoint: Checkpoint) -> Option<Self> {
        let salts = Salts::of(&node.seed?);
        let disclose = |field| {
            let (salt, value) = (salts.salt(field), node.payloads[field].value()?.as_msgpack());
            Some(match reveal.contains(&field) {
                true => (ByteBuf::from(*salt), Some(ByteBuf::from(value))),
                false => (ByteBuf::from(hash::commitment(salt, value)), None),
            })
        };
        let disclosure = Disclosure {
            version: VERSION,
            header: node.header.encoded().into(),
            parents: node.parents.iter().flat_map(|parent| parent.0).collect::<Vec<_>>().into(),
            nonce: (*salts.nonce()).into(),
            payloads: Field::ALL.map(disclose),
        };
        Some(Self { node: disclosure, index: node.index, path, checkpoint })
    }

    /// The checkpoint that the proof carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// The Merkle path, from the leaf's sibling upwards.
    pub fn path(&self) -> &[Hash] {
        &self.path
    }

    /// Checks the signature, recomputes the node's id and follows it up to the signed root.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenNode, VerifyError> {
        let checkpoint = self.checkpoint.verify(keys)?;
        let node = self.node.recompute(self.index)?;
        merkle::check_inclusion(&self.path, Hash::leaf(&node.id.0), self.index, checkpoint.tree())
            .map_err(VerifyError::NotIncluded)?;
        Ok(ProvenNode { node, checkpoint })
    }
}

impl Disclosure {
    fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("a vector takes any write")
    }

    fn decode(bytes: &[u8]) -> Result<Self, VerifyError> {
        if !matches!(bytes, [_, VERSION, ..]) {
            return Err(VerifyError::Malformed(
                "the extra line is from a newer Stepseal, or not from Stepseal",
            ));
        }
        // Encoding it again rules out trailing bytes and other spellings.
        let decoded = rmp_serde::from_slice(bytes).ok().filter(|node: &Self| node.encode() == bytes);
        decoded.ok_or(VerifyError::Malformed("the extra line does not hold a node"))
    }

    fn recompute(&self, index: Index) -> Result<Node, VerifyError> {
        let (parents, ragged) = self.parents.as_chunks();
        if !ragged.is_empty() || parents.len() > limits::PARENTS || !parents.is_sorted_by(|a, b| a < b) {
            return Err(VerifyError::Malformed("the parents are not a set of ids in ascending order"));
        }
        let parents: Vec<_> = parents.iter().copied().map(NodeId).collect();

        let revealed = self.payloads.iter().flatten().filter_map(|(_, value)| value.as_ref());
        if revealed.map(|value| value.len()).sum::<usize>() > limits::PAYLOAD_BYTES {
            return Err(Invalid::TooLarge.into());
        }
        let wrong_size = |_| VerifyError::Malformed("a salt or commitment has the wrong size");
        let (mut payloads, mut commitments) = (Payloads::default(), [None; 3]);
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
            source: None,
        })
    }
}

impl FromStr for InclusionProof {
    type Err = VerifyError;

    fn from_str(text: &str) -> Result<Self, VerifyError> {
        let mut lines = Lines::new(text)?;
        if lines.next() != Some(FIRST_LINE) {
            return Err(VerifyError::Malformed("the first line is not c2sp.org/tlog-proof@v1"));
        }
        let extra = lines.after("extra ").and_then(|extra| BASE64_STANDARD.decode(extra).ok());
        let node = Disclosure::decode(
            &extra.ok_or(VerifyError::Malformed("the extra line is missing or not base64"))?,
        )?;
        let index = lines.after("index ").and_then(decimal);
        let index = Index(index.ok_or(VerifyError::Malformed("the index line is missing or not a number"))?);
        let (path, checkpoint) = lines.hashes_and_checkpoint()?;
        Ok(Self { node, index, path, checkpoint })
    }
}

impl fmt::Display for InclusionProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{FIRST_LINE}\nextra {}\nindex {}",
            BASE64_STANDARD.encode(self.node.encode()),
            self.index
        )?;
        write_hashes_and_checkpoint(&self.path, &self.checkpoint, f)
    }
}
