//! The permanent part of a stored node: its source, its parents and its header.

use super::fields::{put_sized, put_varint, take_sized, take_varint};
use crate::node::header::Names;

/// The log from which a node came, which is the namespace of its key and run name. Each source has its own namespace,
/// so nodes from two logs can use the same name.
///
/// For an adopted node, the number is one more than the index of its source's first adoption record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source(pub u64);

impl Source {
    /// The source of the nodes that the log's own writers appended.
    pub const LOCAL: Self = Self(0);
}

#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub index: u64,
    pub source: Source,
    /// The distance back to each parent, as varints, in ascending order of the parents' ids.
    distances: &'a [u8],
    pub header: &'a [u8],
    pub names: Names<'a>,
    /// The encoded source, parents and header, exactly as they are stored.
    pub(super) bytes: &'a [u8],
}

impl<'a> Head<'a> {
    pub(super) fn encode(index: u64, source: Source, parents: &[u64], header: &[u8], out: &mut Vec<u8>) {
        put_varint(out, source.0);
        put_varint(out, parents.len() as u64);
        for parent in parents.iter() {
            put_varint(out, index - parent);
        }
        put_sized(out, header);
    }

    #[inline(always)]
    pub(super) fn decode(index: u64, rest: &mut &'a [u8]) -> Option<Self> {
        let whole = *rest;
        let source = Source(take_varint(rest)?);
        let parents = take_varint(rest)?;
        let start = *rest;
        for _ in 0..parents {
            take_varint(rest).filter(|distance| (1..=index).contains(distance))?;
        }
        let distances = &start[..start.len() - rest.len()];
        let header = take_sized(rest)?;
        let bytes = &whole[..whole.len() - rest.len()];
        Some(Self { index, source, distances, header, names: Names::of(header)?, bytes })
    }

    /// Returns the parents' indexes, in ascending order of the parents' ids.
    #[inline]
    pub fn parents(&self) -> impl Iterator<Item = u64> + use<'a> {
        let index = self.index;
        let mut rest = self.distances;
        std::iter::from_fn(move || Some(index - take_varint(&mut rest)?))
    }
}
