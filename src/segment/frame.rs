//! Frames: a few kilobytes of nodes under checksums. A commit is one or more of them.

use std::{ops::Range, path::Path, sync::Arc};

use bytes::{Buf, BufMut, Bytes};

use super::{
    Affected, Damage, Head, LogId, Position, Record,
    fields::{checked, with_checksum},
};
use crate::node::{NodeId, hash::Content};

pub(super) const MAGIC: &[u8; 3] = b"frm";
pub(super) const HEADER_BYTES: usize = 44;
/// A frame is the unit of reading and of damage, so it takes no more nodes once it is this large.
const TARGET_BYTES: usize = 16 << 10;

/// What follows a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    SameCommit,
    NewCommit,
    /// The frame is empty, and its segment is closed.
    NewSegment,
}

#[derive(Clone, Copy)]
pub(super) struct FrameHeader {
    pub next: Next,
    pub count: u32,
    pub first: u64,
    /// Where the frame's commit starts. Everything before that was synced when the frame was written.
    pub synced: u64,
    pub heads_bytes: u32,
    pub bodies_bytes: u32,
    heads_crc: u32,
    bodies_crc: u32,
}

impl FrameHeader {
    /// The checksum also covers the log and the offset, so a frame is valid only where it was written.
    fn encode(&self, log: LogId, offset: u64) -> Vec<u8> {
        let mut out = Vec::with_capacity(HEADER_BYTES);
        out.put_slice(MAGIC);
        out.put_u8(self.next as u8);
        out.put_u32_le(self.count);
        out.put_u64_le(self.first);
        out.put_u64_le(self.synced);
        for field in [self.heads_bytes, self.bodies_bytes, self.heads_crc, self.bodies_crc] {
            out.put_u32_le(field);
        }
        with_checksum(&[&log.0, &offset.to_le_bytes()], out)
    }

    pub fn decode(bytes: &[u8], log: LogId, offset: u64) -> Option<Self> {
        let mut rest = checked(&[&log.0, &offset.to_le_bytes()], bytes, HEADER_BYTES)?.strip_prefix(MAGIC)?;
        let header = Self {
            next: *[Next::SameCommit, Next::NewCommit, Next::NewSegment].get(usize::from(rest.get_u8()))?,
            count: rest.get_u32_le(),
            first: rest.get_u64_le(),
            synced: rest.get_u64_le(),
            heads_bytes: rest.get_u32_le(),
            bodies_bytes: rest.get_u32_le(),
            heads_crc: rest.get_u32_le(),
            bodies_crc: rest.get_u32_le(),
        };
        let closes = header.next == Next::NewSegment;
        let is_empty =
            [header.heads_bytes, header.bodies_bytes, header.heads_crc, header.bodies_crc] == [0; 4];
        (closes == (header.count == 0) && closes == is_empty).then_some(header)
    }

    pub fn frame_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.heads_bytes) + u64::from(self.bodies_bytes)
    }
}

/// How much of a frame is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// Ids, parents and headers. No payload is read.
    Heads,
    Whole,
}

/// A frame whose header is intact. Its contents are trusted only after [`Frame::check`].
#[derive(Clone)]
pub(crate) struct Frame {
    pub(super) file: Arc<Path>,
    pub start: Position,
    pub(super) header: FrameHeader,
    /// The heads, and then the bodies if they were read.
    pub(super) sections: Bytes,
}

impl Frame {
    pub fn nodes(&self) -> Range<u64> {
        self.start.size..self.start.size + u64::from(self.header.count)
    }

    pub fn end(&self) -> Position {
        Position {
            offset: self.start.offset + self.header.frame_bytes(),
            size: self.nodes().end,
            ..self.start
        }
    }

    pub fn byte_count(&self) -> u64 {
        self.header.frame_bytes()
    }

    pub fn check(&self, depth: Depth) -> Result<(), Damage> {
        let (heads, bodies) = self.split();
        let intact = crc32fast::hash(heads) == self.header.heads_crc
            && (depth == Depth::Heads || crc32fast::hash(bodies) == self.header.bodies_crc);
        if intact {
            Ok(())
        } else {
            Err(self.damage(Affected::Among(self.nodes()), "the checksum does not match"))
        }
    }

    pub fn heads(&self) -> impl Iterator<Item = Result<Head<'_>, Damage>> {
        let (mut heads, last) = (self.split().0, self.nodes().end - 1);
        self.nodes().map(move |index| {
            let head = Head::decode(index, &mut heads).filter(|_| index < last || heads.is_empty());
            head.ok_or_else(|| self.malformed(index))
        })
    }

    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, Damage>> {
        let (mut bodies, last) = (self.split().1, self.nodes().end - 1);
        self.heads().map(move |head| {
            let head = head?;
            let record =
                Record::decode(self, head, &mut bodies).filter(|_| head.index < last || bodies.is_empty());
            record.ok_or_else(|| self.malformed(head.index))
        })
    }

    /// The head of a node in this frame.
    pub fn head(&self, index: u64) -> Result<Head<'_>, Damage> {
        self.pick(self.heads(), index)
    }

    /// The record of a node in this frame.
    pub fn record(&self, index: u64) -> Result<Record<'_>, Damage> {
        self.pick(self.records(), index)
    }

    fn pick<T>(&self, mut items: impl Iterator<Item = Result<T, Damage>>, index: u64) -> Result<T, Damage> {
        for _ in self.start.size..index {
            items.next().transpose()?;
        }
        items.next().unwrap_or_else(|| Err(self.malformed(index)))
    }

    pub fn damage(&self, nodes: Affected, cause: impl Into<String>) -> Damage {
        Damage::new(&self.file, self.start.offset, nodes, cause)
    }

    fn malformed(&self, index: u64) -> Damage {
        self.damage(Affected::Among(index..self.nodes().end), "a record is malformed")
    }

    fn split(&self) -> (&[u8], &[u8]) {
        self.sections.split_at(self.header.heads_bytes as usize)
    }
}

/// A node whose place in the log is settled.
#[derive(Clone, Copy)]
pub(crate) struct NewRecord<'a> {
    pub id: &'a NodeId,
    /// Indexes, in ascending order of the parents' ids.
    pub parents: &'a [u64],
    pub content: Content<'a>,
}

/// Appends the frames of one commit, to be written at `at`, and returns where it will end.
pub(crate) fn encode_commit<'a>(
    log: LogId,
    at: Position,
    records: impl Iterator<Item = NewRecord<'a>>,
    out: &mut Vec<u8>,
) -> Position {
    let (mut records, mut end) = (records.peekable(), at);
    let mut contents = Vec::new();
    while records.peek().is_some() {
        let start = out.len();
        out.put_bytes(0, HEADER_BYTES);
        let mut payload_bytes = 0;
        while out.len() - start + payload_bytes < TARGET_BYTES
            && let Some(NewRecord { id, parents, content }) = records.next()
        {
            Head::encode(end.size + contents.len() as u64, id, parents, content.header, out);
            payload_bytes += content.payloads.0.iter().flatten().map(|payload| payload.len()).sum::<usize>();
            contents.push(content);
        }
        let (count, heads_bytes) = (contents.len() as u32, out.len() - start - HEADER_BYTES);
        contents.drain(..).for_each(|content| Record::encode_body(&content, out));

        let (slot, sections) = out[start..].split_at_mut(HEADER_BYTES);
        let (heads, bodies) = sections.split_at(heads_bytes);
        let header = FrameHeader {
            next: if records.peek().is_some() { Next::SameCommit } else { Next::NewCommit },
            count,
            first: end.size,
            synced: at.offset,
            heads_bytes: heads.len() as u32,
            bodies_bytes: bodies.len() as u32,
            heads_crc: crc32fast::hash(heads),
            bodies_crc: crc32fast::hash(bodies),
        };
        slot.copy_from_slice(&header.encode(log, end.offset));
        end.offset += header.frame_bytes();
        end.size += u64::from(count);
    }
    end
}

/// The frame that closes a segment at `at`.
pub(crate) fn encode_closing(log: LogId, at: Position) -> Vec<u8> {
    let (first, synced) = (at.size, at.offset);
    let next = Next::NewSegment;
    FrameHeader {
        next,
        count: 0,
        first,
        synced,
        heads_bytes: 0,
        bodies_bytes: 0,
        heads_crc: 0,
        bodies_crc: 0,
    }
    .encode(log, at.offset)
}
