//! One stored node: a head, which is permanent, and a body with the seed and the payloads.

use super::{
    Affected, Damage, Frame,
    fields::{put_sized, put_varint, take, take_sized, take_varint},
};
use crate::node::{
    Field, NodeId, Payloads, Seed,
    hash::{Content, presence},
    header::Names,
};

/// Whose keys and run names a node uses. Each source has its own, so two logs' nodes can share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source(pub u64);

impl Source {
    /// The log's own writers.
    pub const LOCAL: Self = Self(0);
}

#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub index: u64,
    pub id: NodeId,
    pub source: Source,
    /// How far back each parent is, as varints, in ascending order of the parents' ids.
    distances: &'a [u8],
    pub header: &'a [u8],
    pub names: Names<'a>,
}

impl<'a> Head<'a> {
    pub(super) fn encode(index: u64, id: &NodeId, parents: &[u64], header: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&id.0);
        put_varint(out, Source::LOCAL.0);
        put_varint(out, parents.len() as u64);
        parents.iter().for_each(|parent| put_varint(out, index - parent));
        put_sized(out, header);
    }

    #[inline]
    pub(super) fn decode(index: u64, rest: &mut &'a [u8]) -> Option<Self> {
        let (id, source, parents) = (NodeId(*take(rest)?), Source(take_varint(rest)?), take_varint(rest)?);
        let start = *rest;
        for _ in 0..parents {
            take_varint(rest).filter(|distance| (1..=index).contains(distance))?;
        }
        let (distances, header) = (&start[..start.len() - rest.len()], take_sized(rest)?);
        Some(Self { index, id, source, distances, header, names: Names::of(header)? })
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
    frame: &'a Frame,
}

impl<'a> Record<'a> {
    pub(super) fn encode_body(content: &Content<'_>, out: &mut Vec<u8>) {
        out.push(presence(&content.payloads));
        out.extend_from_slice(&content.seed.0);
        content.payloads.0.iter().flatten().for_each(|payload| put_sized(out, payload));
    }

    #[inline]
    pub(super) fn decode(frame: &'a Frame, head: Head<'a>, rest: &mut &'a [u8]) -> Option<Self> {
        let (&[present], &seed) = (take(rest)?, take(rest)?);
        let mut payloads = Payloads::default();
        for field in Field::ALL.into_iter().filter(|&field| present >> field as u8 & 1 == 1) {
            payloads[field] = Some(take_sized(rest)?);
        }
        let content = Content { header: head.header, seed: Seed(seed), payloads };
        (present == presence(&payloads)).then_some(Self { head, content, frame })
    }

    pub fn damage(&self, cause: impl Into<String>) -> Damage {
        self.frame.damage(Affected::Among(self.head.index..self.head.index + 1), cause)
    }
}
