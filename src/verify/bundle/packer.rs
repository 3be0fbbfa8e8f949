//! Encoding the parts of a bundle.

use std::collections::VecDeque;

use serde_bytes::Bytes;

use super::file::Hop;
use crate::{
    node::{Field, Node, NodeId},
    verify::disclosure::Disclosure,
};

/// An encoder of a bundle's nodes, oldest first, which refers to a parent among the recent nodes by its place.
pub(crate) struct Packer {
    /// The most nodes that are remembered.
    window: usize,
    recent: VecDeque<NodeId>,
    places: foldhash::HashMap<NodeId, u64>,
    count: u64,
    /// The index that follows the last node's.
    next: u64,
}

impl Packer {
    /// Returns an encoder whose first node's gap is counted from the index `start`.
    pub fn new(start: u64, window: usize) -> Self {
        Self { window, recent: VecDeque::new(), places: Default::default(), count: 0, next: start }
    }

    /// Appends a stored node to `out`, with only the payloads in `reveal`.
    pub fn push(&mut self, node: &Node, reveal: &[Field], out: &mut Vec<u8>) {
        let Disclosure { header, nonce, payloads, .. } =
            Disclosure::of(node, reveal).expect("a stored node has its seed");
        let mut inside = Vec::new();
        let mut outside = Vec::new();
        for parent in &node.parents {
            match self.places.get(parent) {
                Some(earlier) => inside.push(self.count - earlier),
                None => outside.extend(parent.0),
            }
        }
        inside.sort_unstable();
        let packed = (node.index.0 - self.next, header, inside, Bytes::new(&outside), nonce, payloads);
        rmp_serde::encode::write(out, &packed).expect("a vector takes any write");

        if self.recent.len() == self.window
            && let Some(oldest) = self.recent.pop_front()
        {
            self.places.remove(&oldest);
        }
        self.recent.push_back(node.id);
        self.places.insert(node.id, self.count);
        self.count += 1;
        self.next = node.index.0 + 1;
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
