//! Citations: nodes that hold another log's proof of one of its steps. `spec/proofs.md` has their form.

use serde::Serialize;
use serde_bytes::ByteBuf;

use super::{disclosure::ShownNode, inclusion::InclusionProof, key::VerifierKey};
use crate::{
    merkle::size::TreeSize,
    node::{Field, Header, Index, Node, NodeId, Value},
};

/// The kind of a node that cites another log's step.
pub(crate) const KIND: &str = "citation";
pub(crate) const KEY: &str = "key";
pub(crate) const PROOF: &str = "proof";
pub(crate) const SALTS: &str = "salts";
/// The most citations that are checked in one piece of evidence.
const MAX_CHECKED: usize = 1000;

/// Another log's step, as a citation proves it under that log's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Citation {
    /// The index of the citing node, in the log that the evidence is of.
    pub index: Index,
    /// The key that signed the cited step. The citing log named it, so it counts only if the verifier trusts it too.
    pub key: VerifierKey,
    /// The size of the other log's checkpoint.
    pub size: TreeSize,
    /// The cited step's id.
    pub id: NodeId,
    /// The cited step, with those of its payloads that the evidence proves.
    #[serde(skip)]
    pub node: Node,
    /// The names of those payloads.
    pub revealed: Vec<Field>,
}

/// The citations among the nodes of a piece of evidence.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Citations {
    /// The citations whose proofs hold.
    pub proven: Vec<Citation>,
    /// The indexes of the nodes that have the form of a citation, and whose proofs do not hold.
    pub false_ones: Vec<Index>,
    /// The number of nodes of that kind that were not checked, because they are erased or there are over a thousand.
    pub unchecked: u64,
}

impl Citations {
    /// Checks a node of a bundle, if it is a citation.
    pub(crate) fn add_shown(&mut self, index: Index, header: &Header<'_>, shown: &ShownNode<'_>) {
        if header.kind == KIND {
            let value = |field: Field| Some(Value::built(shown.payloads[field as usize]?.1?));
            self.add(index, value(Field::Meta), value(Field::Output));
        }
    }

    /// Checks those of `nodes` that are citations.
    pub fn among(nodes: &[Node]) -> Self {
        let mut found = Self::default();
        for node in nodes.iter().filter(|node| node.header.kind == KIND) {
            found.add(node.index, node.meta().map(Value::borrowed), node.output().map(Value::borrowed));
        }
        found
    }

    fn add(&mut self, index: Index, meta: Option<Value<'_>>, output: Option<Value<'_>>) {
        let Some(meta) = meta.filter(|_| self.proven.len() + self.false_ones.len() < MAX_CHECKED) else {
            self.unchecked += 1;
            return;
        };
        let Some((key, proof)) = parse(&meta) else { return };
        let Ok(bare) = proof.verify(&key) else { return self.false_ones.push(index) };
        let node = output
            .and_then(|output| reveal(&proof, &output)?.verify(&key).ok())
            .map_or(bare.node, |full| full.node);
        let revealed =
            Field::ALL.into_iter().filter(|&field| node.payloads[field].value().is_some()).collect();
        self.proven.push(Citation { index, key, size: bare.checkpoint.size(), id: node.id, node, revealed });
    }
}

/// Returns the key and the proof in a citation's `meta`, or `None` if that holds anything else or the proof shows a payload.
/// Such a `meta` has nothing but a header and hashes, so bundles always reveal it.
pub(crate) fn parse(meta: &Value<'_>) -> Option<(VerifierKey, InclusionProof)> {
    let [key, proof] = [KEY, PROOF].map(|name| meta.get(name));
    let text = proof.as_ref()?.as_str()?;
    let proof: InclusionProof = text.parse().ok()?;
    let is_bare = proof.node.payloads.iter().flatten().all(|(_, value)| value.is_none());
    let is_exact = meta.entries()?.count() == 2 && proof.to_string() == text;
    Some((key?.as_str()?.parse().ok()?, proof)).filter(|_| is_bare && is_exact)
}

/// Returns `proof` with the payloads whose values and salts are in a citation's `output`.
fn reveal(proof: &InclusionProof, output: &Value<'_>) -> Option<InclusionProof> {
    let mut full = proof.clone();
    let salts = output.get(SALTS)?;
    for field in Field::ALL {
        if let Some(value) = output.get(field.name()) {
            let digits = salts.get(field.name())?;
            let salt = hex::decode(digits.as_str()?)
                .ok()
                .filter(|salt| digits.as_str() == Some(&hex::encode(salt)))?;
            full.node.payloads[field as usize] = Some((salt.into(), Some(ByteBuf::from(value.as_msgpack()))));
        }
    }
    Some(full)
}

#[cfg(feature = "history")]
impl InclusionProof {
    /// Splits a verified proof into one that withholds every payload, and the salt of each payload that it revealed.
    pub(crate) fn without_payloads(&self) -> (Self, Vec<(Field, String)>) {
        let mut bare = self.clone();
        let mut salts = Vec::new();
        for (field, shown) in Field::ALL.into_iter().zip(&mut bare.node.payloads) {
            if let Some((salt, Some(value))) = shown
                && let Ok(salt) = <[u8; 16]>::try_from(&salt[..])
            {
                salts.push((field, hex::encode(salt)));
                *shown = Some((ByteBuf::from(crate::node::hash::commitment(&salt, value)), None));
            }
        }
        (bare, salts)
    }
}
