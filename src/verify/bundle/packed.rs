//! A node as every kind of bundle holds it.

use serde::Serialize;

use super::values::CHANGED;
use crate::{
    node::{
        Field, Node, NodeId, Payload, limits,
        value::{
            stored,
            token::{self, Token},
        },
    },
    verify::{disclosure::ShownNode, error::VerifyError},
};

/// A node in a bundle, borrowed from the file.
pub(super) struct Packed<'a> {
    /// The number of the log's nodes between this node and the bundle's previous node.
    pub gap: u64,
    pub shown: ShownNode<'a>,
    /// The encoded list that has, for each parent in the bundle, the number of places by which it precedes this node.
    inside: &'a [u8],
    /// The ids of the other parents.
    pub outside: &'a [[u8; 32]],
}

impl<'a> Packed<'a> {
    /// Decodes a node, which must be in its one encoding.
    #[inline]
    pub fn decode(value: &'a [u8]) -> Result<Self, VerifyError> {
        stored::check(value).ok().and_then(|()| Self::parts(value)).ok_or(CHANGED)
    }

    #[inline]
    fn parts(mut value: &'a [u8]) -> Option<Self> {
        let rest = &mut value;
        let (Ok(Token::List(6)), Ok(Token::Unsigned(gap))) = (token::next(rest), token::next(rest)) else {
            return None;
        };
        let header = bytes(rest)??;
        let inside = token::value(rest).ok()?;
        let (outside, []) = bytes(rest)??.as_chunks() else { return None };
        let nonce = bytes(rest)??.try_into().ok()?;
        token::next(rest).ok().filter(|&list| list == Token::List(3))?;
        let mut payloads = [None; 3];
        for payload in &mut payloads {
            *payload = match token::next(rest).ok()? {
                Token::Null => None,
                Token::List(2) => Some((bytes(rest)??, bytes(rest)?)),
                _ => return None,
            };
        }
        Some(Self { gap, shown: ShownNode { header, nonce, payloads }, inside, outside })
    }

    /// Replaces `parents` with the node's parents, in ascending order. `earlier` returns the id of the node that is so
    /// many places before this one, or `None` if there is none.
    #[inline]
    pub fn parents(
        &self,
        mut earlier: impl FnMut(usize) -> Option<NodeId>,
        parents: &mut Vec<NodeId>,
    ) -> Result<(), VerifyError> {
        const MISPLACED: VerifyError =
            VerifyError::Malformed("a node's parents are not a set of earlier nodes");
        let rest = &mut &*self.inside;
        let Ok(Token::List(count)) = token::next(rest) else { return Err(CHANGED) };
        if count as usize + self.outside.len() > limits::PARENTS || !self.outside.is_sorted_by(|a, b| a < b) {
            return Err(MISPLACED);
        }
        parents.clear();
        let mut previous = 0;
        for _ in 0..count {
            let Ok(Token::Unsigned(back)) = token::next(rest) else { return Err(CHANGED) };
            let id = usize::try_from(back).ok().filter(|_| back > previous).and_then(&mut earlier);
            parents.push(id.ok_or(MISPLACED)?);
            previous = back;
        }
        parents.extend(self.outside.iter().copied().map(NodeId));
        parents.sort_unstable();
        if parents.is_sorted_by(|a, b| a < b) { Ok(()) } else { Err(MISPLACED) }
    }
}

/// Reads bytes or nil. It returns `None` for any other value.
#[inline]
fn bytes<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match token::next(rest).ok()? {
        Token::Bytes(bytes) => Some(Some(bytes)),
        Token::Null => Some(None),
        _ => None,
    }
}

/// The counts of revealed, withheld and erased payloads in one field (`input`, `output` or `meta`) of a set of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Shown {
    /// The number of payloads whose content is included.
    pub revealed: u64,
    /// The number of payloads of which only the hash is included.
    pub withheld: u64,
    /// The number of payloads that an erasure record has removed.
    pub erased: u64,
}

impl Shown {
    /// Counts the revealed, withheld and erased payloads in one field of `nodes`.
    pub fn of(nodes: &[Node], field: Field) -> Self {
        let mut shown = Self::default();
        for node in nodes {
            match node.payloads[field] {
                Payload::Absent => {}
                Payload::Withheld => shown.withheld += 1,
                Payload::Erased(_) => shown.erased += 1,
                Payload::Present(_) => shown.revealed += 1,
            }
        }
        shown
    }
}
