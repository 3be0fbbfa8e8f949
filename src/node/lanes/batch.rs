//! Content hashes and ids for a batch of nodes.

use std::borrow::Borrow;

use super::{
    many::{Joined, hash_all},
    message::Message,
};
use crate::node::{
    content::Content,
    hash::{self, Digest, Salt, Salts},
    payloads::{Field, Payloads},
};
#[cfg(feature = "store")]
use crate::node::{
    id::NodeId,
    remains::{Cover, Remains},
};

/// The target number of nodes in one pass. It is small enough that their bytes stay in the processor's cache between
/// passes.
const NODES_AT_ONCE: usize = 384;

/// Returns the content hash of each node.
pub(crate) fn content_digests<'a>(nodes: &[impl Borrow<Content<'a>>]) -> Vec<Digest> {
    hash_contents(nodes, |_, _, _| {})
}

/// Returns each node's content hash and its [`Cover`], which is its nonce and payload commitments.
#[cfg(feature = "store")]
pub(crate) fn digests_and_covers(nodes: &[Content<'_>]) -> (Vec<Digest>, Vec<Cover>) {
    let mut covers = Vec::with_capacity(nodes.len());
    let digests =
        hash_contents(nodes, |node, nonce, own| covers.push(Remains::cover(nonce, own, node.erased())));
    (digests, covers)
}

/// Returns the content hash of each node, and calls `see` with each node's nonce and commitments.
fn hash_contents<'a>(
    nodes: &[impl Borrow<Content<'a>>],
    mut see: impl FnMut(&Content<'_>, &Salt, Payloads<Option<&Digest>>),
) -> Vec<Digest> {
    let mut digests = Vec::with_capacity(nodes.len());
    let mut messages = Vec::new();
    let mut joined = Joined::default();
    // Split the batch evenly, since a small remainder would leave most lanes empty.
    let shares = (nodes.len() / NODES_AT_ONCE).max(1);
    for nodes in nodes.chunks(nodes.len().div_ceil(shares).max(1)) {
        let nodes = nodes.iter().map(Borrow::borrow);
        messages.clear();
        messages.extend(
            nodes.clone().map(|node| Message { key: hash::key(hash::SALTS, &node.seed.0), bytes: &[] }),
        );
        let mut salts: Vec<Salts> = hash_all(&messages).into_iter().map(Salts).collect();

        messages.clear();
        for (node, salts) in nodes.clone().zip(&mut salts) {
            if let Some(remains) = node.remains() {
                *salts = remains.salts();
            }
            for field in Field::ALL {
                if let Some(bytes) = node.payloads[field] {
                    messages.push(Message { key: hash::key(hash::FIELD, salts.salt(field)), bytes });
                }
            }
        }
        let commitments = hash_all(&messages);

        let mut commitments = commitments.iter();
        for (node, salts) in nodes.zip(&salts) {
            let mut own = Payloads(node.payloads.0.map(|payload| payload.and_then(|_| commitments.next())));
            let remains = node.remains();
            if let Some(remains) = &remains {
                for (slot, remnant) in own.0.iter_mut().zip(&remains.fields.0) {
                    *slot = slot.or(remnant.commitment());
                }
            }
            see(node, salts.nonce(), own);
            hash::content_message(node.header, own, &mut joined.bytes);
            joined.end_message(hash::key(hash::CONTENT, salts.nonce()));
        }
        digests.extend(joined.hash_and_clear());
    }
    digests
}

/// Computes the id of each node from its content hash and its parents' ids.
#[cfg(feature = "store")]
pub(crate) fn ids<'a>(nodes: impl Iterator<Item = (&'a Digest, &'a [NodeId])>) -> Vec<NodeId> {
    let mut joined = Joined::default();
    for (content, parents) in nodes {
        joined.bytes.extend_from_slice(content);
        for parent in parents.iter() {
            joined.bytes.extend_from_slice(&parent.0);
        }
        joined.end_message(hash::ID_KEY);
    }
    joined.hash_and_clear().into_iter().map(NodeId).collect()
}

/// Returns the id that each node's contents and parents hash to, or `None` for a node that lacks what that takes.
#[cfg(feature = "history")]
pub(crate) fn computed_ids(nodes: &[crate::node::Node]) -> Vec<Option<NodeId>> {
    let seed_of = |node: &crate::node::Node| node.seed.filter(|_| node.remains.is_none());
    let seeded: Vec<_> =
        nodes.iter().filter_map(|node| Some((node, seed_of(node)?, node.header.encoded()))).collect();
    let contents: Vec<_> = seeded
        .iter()
        .map(|(node, seed, header)| Content {
            header,
            seed: *seed,
            payloads: node.stored_payloads(),
            remnants: &[],
        })
        .collect();
    let digests = content_digests(&contents);
    let mut ids =
        ids(digests.iter().zip(&seeded).map(|(digest, (node, ..))| (digest, &node.parents[..]))).into_iter();
    nodes.iter().map(|node| if seed_of(node).is_some() { ids.next() } else { node.computed_id() }).collect()
}

#[cfg(all(test, feature = "store"))]
mod tests {
    use super::*;
    use crate::node::Seed;

    #[test]
    fn a_batch_hashes_as_its_nodes_do_alone() {
        let bytes: Vec<u8> = (0..4000u32).map(|n| (n % 251) as u8).collect();
        for count in [0, 1, 3, 4, 17, 2 * NODES_AT_ONCE + 1] {
            let node = |n: usize| Content {
                header: &bytes[n..2 * n],
                seed: Seed([n as u8; 16]),
                remnants: &[],
                payloads: Payloads(
                    [0, 1, 2].map(|bit| (n >> bit & 1 == 1).then(|| &bytes[bit..bit + 5 * n])),
                ),
            };
            let nodes: Vec<_> = (0..count).map(node).collect();
            let digests = content_digests(&nodes);
            assert_eq!(digests, nodes.iter().map(Content::digest).collect::<Vec<_>>());

            let parents: Vec<_> = (0..40).map(|n| NodeId([n; 32])).collect();
            let pairs = || digests.iter().enumerate().map(|(n, digest)| (digest, &parents[..n % 40]));
            assert_eq!(
                ids(pairs()),
                pairs().map(|(digest, parents)| hash::id(digest, parents)).collect::<Vec<_>>()
            );
        }
    }
}
