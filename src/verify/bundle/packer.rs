//! Putting a bundle together.

use serde_bytes::ByteBuf;

use super::{Bundle, Contents, Hop, Packed};
use crate::{
    merkle::hash::Hash,
    node::{Field, Index, Node, NodeId, Payload},
    verify::{
        carried::Carried,
        checkpoint::Checkpoint,
        disclosure::{Disclosure, joined},
        state::Claim,
    },
};

/// A builder that collects a bundle's nodes, oldest first.
#[derive(Default)]
pub(crate) struct Packer {
    nodes: Vec<Packed>,
    places: foldhash::HashMap<NodeId, u32>,
    pub leaves: Vec<(Index, Hash)>,
    pub bytes: usize,
    /// The ids of the records that erased any of the nodes' payloads.
    pub erasers: std::collections::BTreeSet<NodeId>,
}

impl Packer {
    pub fn push(&mut self, node: &Node, reveal: &[Field]) {
        let Disclosure { header, nonce, payloads, .. } =
            Disclosure::of(node, reveal).expect("a stored node has its seed");
        let place = self.nodes.len() as u32;
        let mut inside = Vec::new();
        let mut outside = ByteBuf::new();
        for parent in &node.parents {
            match self.places.get(parent) {
                Some(earlier) => inside.push(place - earlier),
                None => outside.extend(parent.0),
            }
        }
        inside.sort_unstable();
        let gap = node.index.0 - self.leaves.last().map_or(0, |(last, _)| last.0 + 1);
        let shown = payloads
            .iter()
            .flatten()
            .map(|(key, value)| key.len() + value.as_ref().map_or(0, |value| value.len()));
        self.bytes += header.len() + inside.len() + outside.len() + nonce.len() + shown.sum::<usize>();
        self.nodes.push(Packed { gap, header, inside, outside, nonce, payloads });
        self.places.insert(node.id, place);
        self.erasers.extend(node.payloads.0.iter().filter_map(Payload::erased_by));
        self.leaves.push((node.index, Hash::leaf(&node.id.0)));
    }

    pub fn finish(
        self,
        claim: Option<Claim>,
        hops: Option<Vec<Hop>>,
        hashes: &[Hash],
        erasures: Vec<Carried>,
        checkpoint: Checkpoint,
    ) -> Bundle {
        let contents = Contents {
            checkpoint: checkpoint.to_string(),
            claim,
            hops,
            nodes: self.nodes,
            hashes: joined(hashes),
            erasures,
        };
        Bundle { checkpoint, contents }
    }
}

impl Hop {
    /// Reduces `node` to its content hash and its parents other than `from`, which is the previous node on the path.
    pub(crate) fn new(node: &Node, from: NodeId) -> Self {
        let others = node.parents.iter().filter(|&&parent| parent != from).flat_map(|parent| parent.0);
        Self(
            node.content_hash().expect("a stored node has its seed").into(),
            others.collect::<Vec<_>>().into(),
        )
    }
}
