//! One stored node: a head, which is permanent, and a body with the seed and the payloads.

use std::borrow::Borrow;

use super::{
    body::{HAS_REMNANTS, encode_remains, take_payloads},
    damage::{Affected, Damage},
    fields::take,
    frame::Frame,
    head::Head,
};
use crate::node::{
    Content, Field, Header, Index, Node, NodeId, Payload, Payloads, Remains, Seed, Value,
    erasure::{self, Erasures, Fields},
    hash::presence,
    invalid::Invalid,
    remains::Remnant,
    value::stored,
};

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub head: Head<'a>,
    pub content: Content<'a>,
    /// The node's stored body without its seed: a flags byte, the payloads, and any salts and commitments that replace
    /// the seed.
    pub payload_bytes: &'a [u8],
    frame: &'a Frame,
}

impl<'a> Borrow<Content<'a>> for Record<'a> {
    fn borrow(&self) -> &Content<'a> {
        &self.content
    }
}

impl<'a> Record<'a> {
    /// Encodes the node's body with the payloads in `fields` erased, and with its nonce, salts and commitments in place
    /// of the seed.
    pub(super) fn body_without(&self, fields: Fields) -> Vec<u8> {
        let mut payloads = self.content.payloads;
        let mut body = Vec::new();
        for field in erasure::each(fields) {
            payloads[field] = None;
        }
        encode_remains(&self.content.remains_without(fields), payloads, &mut body);
        body
    }

    #[inline(always)]
    pub(super) fn decode(frame: &'a Frame, head: Head<'a>, rest: &mut &'a [u8]) -> Option<Self> {
        let &seed = take(rest)?;
        let whole = *rest;
        let (present, payloads) = take_payloads(rest)?;
        let after_payloads = *rest;
        if present & HAS_REMNANTS != 0 {
            Remains::decode_fields(seed, rest)
                .filter(|remains| frame.secrecy.is_locked() || remains.is_erasure_of(&payloads))?;
        }
        let remnants = &after_payloads[..after_payloads.len() - rest.len()];
        let content = Content { header: head.header, seed: Seed(seed), payloads, remnants };
        let payload_bytes = &whole[..whole.len() - rest.len()];
        (present & !HAS_REMNANTS == presence(&payloads)).then_some(Self {
            head,
            content,
            payload_bytes,
            frame,
        })
    }

    /// Returns the id that is stored with the node, or `None` if the frame has no ids, as when it came from a cold
    /// file.
    #[inline]
    pub fn stored_id(&self) -> Option<NodeId> {
        self.frame.ids().get((self.head.index - self.frame.start.size) as usize).copied().map(NodeId)
    }

    /// Checks the record's format. It fails if the header or a payload is not in stored form, or if a cold file's
    /// missing payloads are not exactly those that its erasure records cover.
    pub fn check_form(&self) -> Result<(), Damage> {
        let mut payloads = self.content.payloads.0.into_iter().flatten();
        Header::check_stored(self.head.header)
            .and_then(|()| payloads.try_for_each(stored::check))
            .map_err(|cause| self.damage(cause.to_string()))?;
        match self.frame.carried.as_ref().map(|carried| carried.fields_of(self.head.index)) {
            Some(covered) if self.content.erased() & !covered != 0 => Err(self.unexplained()),
            Some(covered @ 1..) if self.content.kept() & covered != 0 => {
                Err(self.damage("it still has a payload that its file says is erased"))
            }
            _ => Ok(()),
        }
    }

    /// Returns, for each payload, the id of the record that erases it. It fails if a payload is missing and no erasure
    /// record accounts for it.
    #[inline]
    pub fn erasers(&self, known: &Erasures) -> Result<Payloads<Option<NodeId>>, Damage> {
        let mut by = known.of(self.head.index);
        for field in erasure::each(self.content.erased()) {
            // A copy of the log may have a rewritten file before it has the record.
            let carried = || self.frame.carried.as_ref()?.by(self.head.index, field);
            by[field] = Some(by[field].or_else(carried).ok_or_else(|| self.unexplained())?);
        }
        Ok(by)
    }

    pub fn unexplained(&self) -> Damage {
        self.damage("a payload is missing, and no erasure record accounts for it")
    }

    /// Decodes the record into a node. Payloads that `known` erases are left out, even if they are still stored. It
    /// fails if the header or a payload is malformed, or if no erasure record accounts for a missing payload.
    pub fn to_node(self, id: NodeId, parents: Vec<NodeId>, known: &Erasures) -> Result<Node, Damage> {
        let malformed = |cause: Invalid| self.damage(cause.to_string());
        let by = self.erasers(known)?;
        let remains = match presence(&by) {
            to_erase @ 1.. if to_erase & self.content.kept() != 0 => {
                Some(self.content.remains_without(to_erase))
            }
            _ => self.content.remains(),
        };
        let [input, output, meta] = Field::ALL.map(|field| {
            match (remains.map(|own| own.fields[field]), by[field], self.content.payloads[field]) {
                (Some(Remnant::Erased(_)), Some(record), _) => Ok(Payload::Erased(record)),
                (Some(Remnant::Locked(_)), ..) => Ok(Payload::Withheld),
                (.., Some(bytes)) => Value::from_stored(bytes).map(Payload::Present).map_err(malformed),
                (.., None) => Ok(Payload::Absent),
            }
        });
        Ok(Node {
            index: Index(self.head.index),
            id,
            header: Header::decode(self.head.header).map_err(malformed)?.into_owned(),
            parents,
            payloads: Payloads([input?, output?, meta?]),
            seed: remains.is_none().then_some(self.content.seed),
            remains,
            source: None,
        })
    }

    pub fn damage(&self, cause: impl Into<String>) -> Damage {
        self.frame.damage(Affected::Among(self.head.index..self.head.index + 1), cause)
    }
}

impl Frame {
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, Damage>> {
        let mut bodies = self.bodies();
        let last = self.end.size - 1;
        self.heads().map(move |head| {
            let head = head?;
            let bodies = bodies.as_mut().map_err(|damage| damage.clone())?;
            let record =
                Record::decode(self, head, bodies).filter(|_| head.index < last || bodies.is_empty());
            record.ok_or_else(|| self.malformed(head.index))
        })
    }

    /// Appends all the frame's records to `records`, which is faster than [`Self::records`]. It fails as that does, after
    /// appending the records before the fault.
    pub fn append_records<'a>(&'a self, records: &mut Vec<Record<'a>>) -> Result<(), Damage> {
        let before = records.len();
        if self.append_well_formed(records).is_none() {
            records.truncate(before);
            for record in self.records() {
                records.push(record?);
            }
        }
        Ok(())
    }

    fn append_well_formed<'a>(&'a self, records: &mut Vec<Record<'a>>) -> Option<()> {
        let mut heads = self.head_bytes();
        let mut bodies = self.bodies().ok()?;
        for index in self.nodes() {
            records.push(Record::decode(self, Head::decode(index, &mut heads)?, &mut bodies)?);
        }
        (heads.is_empty() && bodies.is_empty()).then_some(())
    }

    /// Returns the record of node `index`, which must be in this frame. It fails if the bodies do not decrypt, or if
    /// that record or an earlier one in the frame is malformed.
    pub fn record(&self, index: u64) -> Result<Record<'_>, Damage> {
        self.pick(self.records(), index)
    }
}
