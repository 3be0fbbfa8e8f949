//! The frames of a hot segment. A frame is a few kilobytes of nodes with checksums, and a commit is one or more frames.

use bytes::{Buf, BufMut};

use crate::{
    node::{Content, NodeId, remains::Cover},
    segment::{
        body::encode_body,
        cipher::Cipher,
        fields::{checked, with_checksum},
        head::{Head, Source},
        log_id::LogId,
        position::Position,
    },
};

pub(super) const MAGIC: &[u8; 3] = b"frm";
pub(super) const HEADER_BYTES: usize = 44;
/// The size at which a frame takes no more nodes. Frames are kept small, since a frame is the unit of reading and of
/// damage.
const TARGET_BYTES: usize = 16 << 10;

/// What follows a frame in a hot segment: more of the same commit, a new commit, or a new segment.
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
    pub heads_crc: u32,
    pub bodies_crc: u32,
}

impl FrameHeader {
    /// Encodes the header. Its checksum also covers the log id and the offset, so a frame is valid only where it was
    /// written.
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

/// A node that is ready to be written, with its id and its parents' indexes settled.
#[derive(Clone, Copy)]
pub(crate) struct NewRecord<'a> {
    pub id: &'a NodeId,
    pub source: Source,
    /// The parents' indexes, in ascending order of the parents' ids.
    pub parents: &'a [u64],
    pub content: Content<'a>,
    /// The node's nonce and payload commitments, which an encrypted log stores in clear. `None` if the log is not
    /// encrypted.
    pub cover: Option<&'a Cover>,
}

/// Appends to `out` the frames of one commit that is to be written at `at`. Returns the position at which the commit
/// will end.
pub(crate) fn encode_commit<'a>(
    log: LogId,
    cipher: Option<&Cipher>,
    at: Position,
    records: impl Iterator<Item = NewRecord<'a>>,
    out: &mut Vec<u8>,
) -> Position {
    let mut records = records.peekable();
    let mut end = at;
    let mut framed = Vec::new();
    while records.peek().is_some() {
        let start = out.len();
        let mut bytes = 0;
        out.put_bytes(0, HEADER_BYTES);
        while bytes < TARGET_BYTES
            && let Some(record) = records.next()
        {
            let payloads = record.content.payloads.0.into_iter().flatten().map(<[u8]>::len).sum::<usize>();
            bytes += record.id.0.len() + record.parents.len() + record.content.header.len() + payloads;
            out.put_slice(&record.id.0);
            framed.push(record);
        }
        for (index, record) in (end.size..).zip(&framed) {
            Head::encode(index, record.source, record.parents, record.content.header, out);
        }
        let count = framed.len() as u32;
        let heads_bytes = out.len() - start - HEADER_BYTES;
        let covers_start = out.len();
        for cover in framed.iter().filter_map(|record| record.cover) {
            out.put_slice(cover);
        }
        let bodies_start = out.len();
        for record in framed.drain(..) {
            encode_body(&record.content, out);
        }
        cipher.inspect(|cipher| cipher.seal(out, bodies_start - covers_start, bodies_start));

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

/// Returns the encoded frame that closes a segment at `at`.
pub(crate) fn encode_closing(log: LogId, at: Position) -> Vec<u8> {
    let first = at.size;
    let synced = at.offset;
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
