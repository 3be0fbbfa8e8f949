//! One stored node: a head, which is permanent, and a body with the seed and the payloads.

use super::{
    Affected, Damage, Frame,
    fields::{put_sized, put_varint, take, take_sized, take_varint},
};
use crate::node::{
    Field, Header, Index, Invalid, Node, NodeId, Payload, Payloads, Seed, Value,
    hash::{Content, presence},
    header::Names,
    value::builder::Builder,
};

/// Whose keys and run names a node uses. Each source has its own, so two logs' nodes can share one.
///
/// For an adopted node it is one more than the index of its source's first record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source(pub u64);

impl Source {
    /// The log's own writers.
    pub const LOCAL: Self = Self(0);
}

#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub index: u64,
    pub source: Source,
    /// How far back each parent is, as varints, in ascending order of the parents' ids.
    distances: &'a [u8],
    pub header: &'a [u8],
    pub names: Names<'a>,
    /// All the above, as stored.
    pub(super) bytes: &'a [u8],
}

impl<'a> Head<'a> {
    pub(super) fn encode(index: u64, source: Source, parents: &[u64], header: &[u8], out: &mut Vec<u8>) {
        put_varint(out, source.0);
        put_varint(out, parents.len() as u64);
        parents.iter().for_each(|parent| put_varint(out, index - parent));
        put_sized(out, header);
    }

    #[inline]
    pub(super) fn decode(index: u64, rest: &mut &'a [u8]) -> Option<Self> {
        let (whole, source, parents) = (*rest, Source(take_varint(rest)?), take_varint(rest)?);
        let start = *rest;
        for _ in 0..parents {
            take_varint(rest).filter(|distance| (1..=index).contains(distance))?;
        }
        let (distances, header) = (&start[..start.len() - rest.len()], take_sized(rest)?);
        let bytes = &whole[..whole.len() - rest.len()];
        Some(Self { index, source, distances, header, names: Names::of(header)?, bytes })
    }

    /// The parents' indexes.
    #[inline]
    pub fn parents(&self) -> impl Iterator<Item = u64> + use<'a> {
        let (index, mut rest) = (self.index, self.distances);
        std::iter::from_fn(move || Some(index - take_varint(&mut rest)?))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub head: Head<'a>,
    pub content: Content<'a>,
    /// The body after the seed, as stored.
    pub payload_bytes: &'a [u8],
    frame: &'a Frame,
}

impl<'a> Record<'a> {
    pub(super) fn encode_body(content: &Content<'_>, out: &mut Vec<u8>) {
        out.extend_from_slice(&content.seed.0);
        out.push(presence(&content.payloads));
        content.payloads.0.iter().flatten().for_each(|payload| put_sized(out, payload));
    }

    #[inline]
    pub(super) fn decode(frame: &'a Frame, head: Head<'a>, rest: &mut &'a [u8]) -> Option<Self> {
        let (&seed, whole, &[present]) = (take(rest)?, *rest, take(rest)?);
        let mut payloads = Payloads::default();
        for field in Field::ALL.into_iter().filter(|&field| present >> field as u8 & 1 == 1) {
            payloads[field] = Some(take_sized(rest)?);
        }
        let content = Content { header: head.header, seed: Seed(seed), payloads };
        let payload_bytes = &whole[..whole.len() - rest.len()];
        (present == presence(&payloads)).then_some(Self { head, content, payload_bytes, frame })
    }

    /// The id that is stored with it, unless it came from a cold file.
    #[inline]
    pub fn stored_id(&self) -> Option<NodeId> {
        self.frame.ids().get((self.head.index - self.frame.start.size) as usize).copied().map(NodeId)
    }

    /// Checks that [`Self::to_node`] would succeed, without making the node.
    pub fn check_form(&self, scratch: &mut Builder) -> Result<(), Damage> {
        let mut payloads = self.content.payloads.0.into_iter().flatten();
        Header::decode(self.head.header)
            .and_then(|_| payloads.try_for_each(|bytes| Value::check_stored(bytes, scratch)))
            .map_err(|cause| self.damage(cause.to_string()))
    }

    pub fn to_node(self, id: NodeId, parents: Vec<NodeId>) -> Result<Node, Damage> {
        let malformed = |cause: Invalid| self.damage(cause.to_string());
        let [input, output, meta] = self.content.payloads.0.map(|bytes| match bytes {
            Some(bytes) => Value::from_stored(bytes).map(Payload::Present).map_err(malformed),
            None => Ok(Payload::Absent),
        });
        Ok(Node {
            index: Index(self.head.index),
            id,
            header: Header::decode(self.head.header).map_err(malformed)?.into_owned(),
            parents,
            payloads: Payloads([input?, output?, meta?]),
            seed: Some(self.content.seed),
            source: None,
        })
    }

    pub fn damage(&self, cause: impl Into<String>) -> Damage {
        self.frame.damage(Affected::Among(self.head.index..self.head.index + 1), cause)
    }
}
