//! The header and the directory of a cold file, which identify the file and locate everything in it.
//!
//! Both are zstd's skippable frames, so that `zstd --test` accepts the whole file.

use std::ops::Range;

use super::limits::{BLOCK_BYTES, BLOCK_NODES, BODY_FRAME_BYTES, MAX_BODY_BYTES, OTHER_FRAME_BYTES};
use crate::{
    merkle::hash::Hash,
    node::Remains,
    segment::{
        cipher::SecretCheck,
        damage::Affected,
        error::Result,
        fields::{checked, put_sized, put_varint, take, take_sized, take_varint, with_checksum},
        log_id::LogId,
        name::SegmentName,
        objects::Object,
        outline::Outline,
        position::Position,
        remote::Remote,
    },
    verify::{Checkpoint, carried::Carried},
};

const SKIPPABLE: [u8; 4] = 0x184d_2a5c_u32.to_le_bytes();
/// The zstd skippable-frame magic number that starts a directory of format 2. That format also describes merged
/// segments, and summaries of erasure records.
const SKIPPABLE_2: [u8; 4] = 0x184d_2a5d_u32.to_le_bytes();
/// The bytes that start every cold file and every evicted segment's stub, in any format version.
pub(super) const HEADER_START: &[u8] = b"\x5c\x2a\x4d\x18\x10\0\0\0stepseal ";
pub(crate) const HEADER_BYTES: usize = 24;
/// The size of the directory's trailer, which holds the directory's whole length and its checksum.
pub(super) const TRAILER_BYTES: usize = 8;
/// An upper bound on the size of a head with the most parents and the longest header.
const MAX_HEAD_BYTES: u64 = 512 << 10;
/// An upper bound on zstd's output for a frame that does not compress, with room to spare.
const MAX_PACKED_BYTES: u64 = BODY_FRAME_BYTES + 4096;

/// One of the streams of bytes that a cold file holds. Each stream is cut into frames.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stream {
    Heads,
    Seeds,
    Bodies,
    /// The stream that lists the index and id of each parent in an earlier segment.
    Outside,
    /// The stream of node ids. Only a stub, the local file of an evicted segment, holds it.
    Ids,
    /// The stream of each node's nonce and payload commitments, which let ids be checked without the secret. Only an
    /// encrypted file holds it.
    Covers,
}

impl Stream {
    pub const ALL: [Self; 6] =
        [Self::Heads, Self::Seeds, Self::Bodies, Self::Outside, Self::Ids, Self::Covers];
    pub const OUTSIDE_ENTRY_BYTES: u64 = 40;

    /// Returns the number of the stream's uncompressed bytes in each frame but the last.
    pub fn frame_bytes(self) -> u64 {
        if self == Self::Bodies { BODY_FRAME_BYTES } else { OTHER_FRAME_BYTES }
    }

    /// Returns whether the stream is encrypted in an encrypted file.
    pub fn is_secret(self) -> bool {
        matches!(self, Self::Seeds | Self::Bodies)
    }

    /// Returns whether the stream stays on the local disk, in the stub, after eviction.
    pub fn is_in_stub(self) -> bool {
        matches!(self, Self::Heads | Self::Ids)
    }
}

/// The directory's entry for one zstd frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Packed {
    pub stream: Stream,
    pub bytes: u64,
    pub crc: u32,
}

/// A boundary between blocks, at which reading can start. Each field counts the nodes or bytes before the boundary.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Boundary {
    pub nodes: u64,
    pub heads: u64,
    pub bodies: u64,
    /// The length of the bodies before the boundary, once their copies are expanded.
    pub expanded: u64,
}

/// Which nodes a cold file holds, and what ties them to the signed tree.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Identity {
    pub log: LogId,
    pub first: u64,
    /// The roots of the complete subtrees over the nodes before `first`, largest first.
    pub frontier: Vec<Hash>,
    /// The checkpoint of the epoch that ended with the file's last node.
    pub checkpoint: Checkpoint,
    pub encryption: Option<SecretCheck>,
    /// The first index of each segment but the first, if the file holds merged segments. Epochs sign these.
    pub joins: Vec<u64>,
    /// The erasure records and summaries that account for the file's erased payloads.
    pub erasures: Vec<Carried>,
    /// The number of erasure records that have been carried out in the file, not counting summaries. It grows with each
    /// rewrite, is the same in every copy of the log, and is part of the file's name in an archive.
    pub generation: u64,
    /// The index below which every erasure record has been carried out, even if a summary is carried in its place.
    pub summed_to: u64,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Directory {
    pub identity: Identity,
    /// The size in bytes of the hot file that the cold file replaced.
    pub hot_bytes: u64,
    pub outside: u64,
    pub outline: Outline,
    /// The start of each block, and the end of the last.
    pub boundaries: Vec<Boundary>,
    /// The frames in the order of the cold file. In a stub, the frames of ids follow.
    pub frames: Vec<Packed>,
}

pub(super) fn header(is_stub: bool, format: u32) -> Vec<u8> {
    [HEADER_START, format!("{} {format}\n", if is_stub { "stub" } else { "cold" }).as_bytes()].concat()
}

impl Identity {
    pub fn name(&self) -> SegmentName {
        SegmentName { first: self.first, end: (!self.joins.is_empty()).then(|| self.nodes().end) }
    }

    /// Returns the object that the cold file is in an archive.
    pub fn object(&self) -> Object {
        Object::Segment { name: self.name(), generation: self.generation }
    }

    /// Returns whether the file needs the directory of format 2.
    pub fn is_extended(&self) -> bool {
        !self.joins.is_empty() || self.summed_to > 0 || self.generation != self.erasures.len() as u64
    }

    /// Returns the nodes of the original segment that holds node `index`, which must be in the file.
    pub fn segment_of(&self, index: u64) -> Range<u64> {
        let (before, after) = self.joins.split_at(self.joins.partition_point(|&join| join <= index));
        *before.last().unwrap_or(&self.first)..*after.first().unwrap_or(&self.nodes().end)
    }

    pub fn nodes(&self) -> Range<u64> {
        self.first..self.checkpoint.size().0
    }
}

impl Directory {
    /// Returns the header of the cold file or of its stub, which declares the oldest format that can describe it.
    pub fn header(&self, is_stub: bool) -> Vec<u8> {
        header(is_stub, if self.identity.is_extended() || self.outline.has_writers { 2 } else { 1 })
    }

    /// Returns the nodes that cannot be read without these bytes of a stream. Later nodes may also repeat bytes of bodies.
    pub fn nodes_in(&self, stream: Stream, bytes: Range<u64>) -> Affected {
        let count = self.boundaries.last().map_or(0, |end| end.nodes);
        let blocks = |offset: fn(&Boundary) -> u64| {
            let nodes_before =
                |place: usize| self.boundaries.get(place).map_or(count, |boundary| boundary.nodes);
            let first = self.boundaries.partition_point(|boundary| offset(boundary) <= bytes.start) - 1;
            nodes_before(first)
                ..nodes_before(self.boundaries.partition_point(|boundary| offset(boundary) < bytes.end))
        };
        let nodes = match stream {
            Stream::Heads => blocks(|boundary| boundary.heads),
            Stream::Bodies => blocks(|boundary| boundary.bodies),
            Stream::Outside => return Affected::None,
            Stream::Seeds | Stream::Ids | Stream::Covers => {
                let each = (self.stream_bytes(stream) / count).max(1);
                bytes.start / each..bytes.end.div_ceil(each).min(count)
            }
        };
        Affected::Among(self.identity.first + nodes.start..self.identity.first + nodes.end)
    }

    /// Fetches the directory of a cold file of `size` bytes in an archive. It fails if the object is missing or its
    /// directory is damaged, or if the store cannot be read.
    pub fn fetch(remote: &Remote, object: Object, size: u64) -> Result<Self> {
        let name = object.to_string();
        let nodes = Affected::From(object.known_nodes().start);
        let last = |length: u64| remote.read(&name, size.saturating_sub(length)..size, &nodes);
        let length =
            last(TRAILER_BYTES as u64)?.first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
        let fits = |found: &Self| found.identity.object() == object;
        let found = Self::decode(&last(length.into())?, false).filter(fits);
        Ok(found.ok_or_else(|| remote.damage(&name, nodes.clone(), "its directory is damaged"))?)
    }

    pub fn stream_bytes(&self, stream: Stream) -> u64 {
        let end = self.boundaries.last().copied().unwrap_or_default();
        match stream {
            Stream::Heads => end.heads,
            Stream::Seeds => 16 * end.nodes,
            Stream::Bodies => end.bodies,
            Stream::Outside => Stream::OUTSIDE_ENTRY_BYTES * self.outside,
            Stream::Ids => 32 * end.nodes,
            Stream::Covers => self.identity.encryption.map_or(0, |_| Remains::COVER_BYTES as u64 * end.nodes),
        }
    }

    /// Returns the directory without the frames of ids, which turns a stub's directory into that of its cold file.
    pub fn without_ids(&self) -> Self {
        let frames = self.frames.iter().filter(|frame| frame.stream != Stream::Ids).copied().collect();
        Self { frames, ..self.clone() }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Identity { log, first, frontier, checkpoint, encryption, joins, erasures, generation, summed_to } =
            &self.identity;
        let mut fields = log.0.to_vec();
        for number in [*generation, *first, self.hot_bytes, self.outside] {
            put_varint(&mut fields, number);
        }
        if self.identity.is_extended() {
            for number in [erasures.len() as u64, *summed_to, joins.len() as u64] {
                put_varint(&mut fields, number);
            }
            for (start, join) in [first].into_iter().chain(joins).zip(joins) {
                put_varint(&mut fields, join - start);
            }
        }
        fields.extend(frontier.iter().flat_map(|hash| hash.0));
        put_sized(&mut fields, checkpoint.to_string().as_bytes());
        self.outline.encode(&mut fields);
        put_sized(&mut fields, encryption.as_ref().map_or(&[], |check| &check.0));
        for Carried { proof, voucher } in erasures {
            put_sized(&mut fields, proof.as_bytes());
            fields.extend(**voucher);
        }
        for [start, end] in self.boundaries.array_windows() {
            let nodes = end.nodes - start.nodes;
            let heads = end.heads - start.heads;
            for number in [nodes, heads, end.bodies - start.bodies, end.expanded - start.expanded] {
                put_varint(&mut fields, number);
            }
        }
        for frame in &self.frames {
            fields.push(frame.stream as u8);
            put_varint(&mut fields, frame.bytes);
            fields.extend(frame.crc.to_le_bytes());
        }
        let contents = (fields.len() + TRAILER_BYTES) as u32;
        let magic = if self.identity.is_extended() { SKIPPABLE_2 } else { SKIPPABLE };
        with_checksum(
            &[],
            [&magic[..], &contents.to_le_bytes(), &fields, &(contents + 8).to_le_bytes()].concat(),
        )
    }

    /// Decodes a directory. Returns `None` unless the bytes are exactly what [`Self::encode`] writes, and each stream
    /// has the frames that its length needs.
    pub fn decode(bytes: &[u8], is_stub: bool) -> Option<Self> {
        let rest = &mut checked(&[], bytes, bytes.len())?.get(8..bytes.len().checked_sub(TRAILER_BYTES)?)?;
        let log = LogId(*take(rest)?);
        let mut number = || take_varint(rest);
        let generation = number()?;
        let first = number()?;
        let hot_bytes = number()?;
        let outside = number()?;
        let [carried_count, summed_to, join_count] = if bytes.starts_with(&SKIPPABLE_2) {
            [number()?, number()?, number()?]
        } else {
            [generation, 0, 0]
        };
        let mut last_start = first;
        let mut joins = Vec::new();
        for _ in 0..join_count {
            last_start = last_start.checked_add(number().filter(|&nodes| nodes > 0)?)?;
            joins.push(last_start);
        }
        let frontier =
            (0..first.count_ones()).map(|_| take(rest).copied().map(Hash)).collect::<Option<_>>()?;
        let checkpoint: Checkpoint = str::from_utf8(take_sized(rest)?).ok()?.parse().ok()?;
        let size = Some(checkpoint.size().0)
            .filter(|&size| outside <= first && last_start < size && size < Position::LIMIT)?;

        let outline = Outline::decode(rest)?;
        let encryption = take_sized(rest)?.try_into().ok().map(SecretCheck);
        let carried = |_| {
            Some(Carried {
                proof: str::from_utf8(take_sized(rest)?).ok()?.into(),
                voucher: (*take(rest)?).into(),
            })
        };
        let erasures = (0..carried_count).map(carried).collect::<Option<_>>()?;

        let mut end = Boundary::default();
        let mut boundaries = vec![Boundary::default()];
        while end.nodes < size - first {
            let mut up_to = |limit| take_varint(rest).filter(|number| (1..=limit).contains(number));
            end.nodes += up_to(BLOCK_NODES.min(size - first - end.nodes))?;
            end.heads += up_to(BLOCK_BYTES + MAX_HEAD_BYTES)?;
            end.bodies += up_to(2 * (BLOCK_BYTES + MAX_BODY_BYTES))?;
            end.expanded += up_to(BLOCK_BYTES + MAX_BODY_BYTES)?;
            boundaries.push(end);
        }
        let mut frames = Vec::new();
        while let Some(&stream) = rest.split_off_first() {
            frames.push(Packed {
                stream: *Stream::ALL.get(usize::from(stream))?,
                bytes: take_varint(rest).filter(|&bytes| bytes <= MAX_PACKED_BYTES)?,
                crc: u32::from_le_bytes(*take(rest)?),
            });
        }

        let identity =
            Identity { log, first, frontier, checkpoint, encryption, joins, erasures, generation, summed_to };
        let directory = Self { identity, hot_bytes, outside, outline, boundaries, frames };
        let is_complete = Stream::ALL.into_iter().all(|stream| {
            let bytes = if stream == Stream::Ids && !is_stub { 0 } else { directory.stream_bytes(stream) };
            directory.frames.iter().filter(|frame| frame.stream == stream).count() as u64
                == bytes.div_ceil(stream.frame_bytes())
        });
        (is_complete && directory.encode() == bytes).then_some(directory)
    }
}
