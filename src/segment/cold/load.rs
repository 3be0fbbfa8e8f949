//! From a cold file's streams back to frames of nodes.

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    BODY_FRAME_BYTES, Cold,
    directory::{Boundary, Stream},
    pieces::{Pieces, Stretch, most_frames, most_steps},
};
use crate::segment::{Depth, Error, Frame, Head, Position, Result, fields::take_varint, frame::Sections};

impl Cold {
    /// The start and the end of the block that holds node `index`.
    fn boundaries(&self, index: u64) -> [Boundary; 2] {
        let all = &self.directory.boundaries;
        let next = all.partition_point(|boundary| self.identity().first + boundary.nodes <= index);
        [all[next - 1], all[next]]
    }

    /// The nodes of the block that holds node `index`.
    pub fn block_of(&self, index: u64) -> Range<u64> {
        let [start, end] = self.boundaries(index).map(|boundary| self.identity().first + boundary.nodes);
        start..end
    }

    pub fn blocks(&self) -> impl Iterator<Item = Range<u64>> + Send {
        let first = self.identity().first;
        self.directory
            .boundaries
            .array_windows()
            .map(move |[start, end]| first + start.nodes..first + end.nodes)
    }

    /// The size of that block once it is expanded.
    pub fn block_bytes(&self, index: u64) -> u64 {
        let [start, end] = self.boundaries(index);
        (end.heads - start.heads) + (end.expanded - start.expanded)
    }

    /// A frame with node `index`. No other node's body is expanded, since that could need other frames.
    pub fn frame_of(&self, index: u64, depth: Depth) -> Result<Frame> {
        self.load(if depth == Depth::Heads { self.block_of(index) } else { index..index + 1 }, depth)
    }

    /// Some or all of one block.
    pub fn load(&self, nodes: Range<u64>, depth: Depth) -> Result<Frame> {
        let ([start, end], first) = (self.boundaries(nodes.start), self.identity().first);
        let mut bytes = Vec::new();
        if self.is_evicted() && depth > Depth::Heads {
            self.read(Stream::Ids, 32 * (nodes.start - first)..32 * (nodes.end - first), &mut bytes)?;
        }
        let ids_end = bytes.len();
        self.read(Stream::Heads, start.heads..end.heads, &mut bytes)?;
        if nodes != self.block_of(nodes.start) {
            let wanted = heads_of(&bytes[ids_end..], first + start.nodes, &nodes).ok_or_else(|| {
                self.damage_at(Stream::Heads, start.heads, nodes.clone(), "a record is malformed")
            })?;
            bytes.truncate(ids_end + wanted.end);
            bytes.drain(ids_end..ids_end + wanted.start);
        }
        let heads_end = bytes.len();

        let (file, offset) = if depth == Depth::Whole || depth == Depth::Ids && !self.is_evicted() {
            self.expand_bodies(nodes.clone(), &mut bytes)?;
            self.place_of(Stream::Bodies, start.bodies)
        } else {
            self.place_of(Stream::Heads, start.heads)
        };
        let [start, end] =
            [nodes.start, nodes.end].map(|size| Position { size, ..Position::start_of(first) });
        let sections = Sections { bytes: bytes.into(), ids_end, heads_end };
        Ok(Frame { file, offset, start, end, sections, checksums: None })
    }

    fn expand_bodies(&self, nodes: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let ([start, end], first) = (self.boundaries(nodes.start), self.identity().first);
        let mut seeds = Vec::new();
        self.read(Stream::Seeds, 16 * (nodes.start - first)..16 * (nodes.end - first), &mut seeds)?;
        let (mut at, mut left) = (start.bodies, end.expanded - start.expanded);
        if nodes == self.block_of(nodes.start) {
            out.reserve(seeds.len() + left as usize);
        }

        let mut cursor = Cursor::new(self, out, at);
        for index in first + start.nodes..nodes.end {
            cursor.begin(index);
            let length = cursor.varint(&mut at)?;
            left =
                left.checked_sub(length).ok_or_else(|| cursor.refuse("a node is longer than its block"))?;
            at = match index.checked_sub(nodes.start) {
                None => cursor.pass(at, length)?,
                Some(n) => {
                    cursor.out.extend_from_slice(&seeds.as_chunks::<16>().0[n as usize]);
                    cursor.frames_allowed = most_frames(length);
                    cursor.expand(Stretch { at, skip: 0, length }, most_steps(length), true)?
                }
            };
        }
        if nodes.end == first + end.nodes && (at, left) != (end.bodies, 0) {
            return Err(cursor.refuse("a block does not end where the directory says"));
        }
        Ok(())
    }
}

/// Where the heads of `nodes` are among those of a block that starts with node `first`.
fn heads_of(heads: &[u8], first: u64, nodes: &Range<u64>) -> Option<Range<usize>> {
    let mut rest = heads;
    let mut pass = |mut nodes: Range<u64>| {
        nodes.try_for_each(|index| Head::decode(index, &mut rest).map(drop))?;
        Some(heads.len() - rest.len())
    };
    Some(pass(first..nodes.start)?..pass(nodes.clone())?)
}

/// Reads the bodies' stream, and holds each node to its bound on frames.
struct Cursor<'a> {
    cold: &'a Cold,
    out: &'a mut Vec<u8>,
    /// Where the block starts, and the node in hand.
    block: u64,
    index: u64,
    /// The frame in hand, and where it starts.
    frame: (u64, Bytes),
    /// The other frames that this node has needed, by their starts.
    others: HashMap<u64, Bytes>,
    frames_allowed: usize,
}

impl<'a> Cursor<'a> {
    fn new(cold: &'a Cold, out: &'a mut Vec<u8>, block: u64) -> Self {
        let (frame, others) = Default::default();
        Self { cold, out, block, index: 0, frame, others, frames_allowed: 0 }
    }

    fn begin(&mut self, index: u64) {
        (self.index, self.frames_allowed) = (index, most_frames(u64::MAX));
        self.others.clear();
    }

    /// One or more bytes from `at` on.
    #[inline]
    fn rest(&mut self, at: u64) -> Result<&[u8]> {
        if at.wrapping_sub(self.frame.0) >= self.frame.1.len() as u64 {
            self.turn_to(at)?;
        }
        Ok(&self.frame.1[(at - self.frame.0) as usize..])
    }

    fn turn_to(&mut self, at: u64) -> Result<()> {
        if at >= self.end() {
            return Err(self.refuse("a node lies beyond the frames"));
        }
        let start = at - at % BODY_FRAME_BYTES;
        let frame = match self.others.remove(&start) {
            Some(frame) => frame,
            // The frame that was in hand when the node began may be none of its own.
            None if self.others.len() >= self.frames_allowed => {
                return Err(self.refuse("a node is in too many frames"));
            }
            None => self.cold.frame(Stream::Bodies, at / BODY_FRAME_BYTES)?,
        };
        if let (start, last) = std::mem::replace(&mut self.frame, (start, frame))
            && !last.is_empty()
        {
            self.others.insert(start, last);
        }
        Ok(())
    }
}

impl Pieces for Cursor<'_> {
    type Error = Error;

    #[inline]
    fn end(&self) -> u64 {
        self.cold.directory.stream_bytes(Stream::Bodies)
    }

    #[inline]
    fn varint(&mut self, at: &mut u64) -> Result<u64> {
        // A varint may straddle two frames.
        let mut bytes = [0; 9];
        for slot in &mut bytes {
            *slot = self.rest(*at)?[0];
            *at += 1;
            if *slot < 0x80 {
                break;
            }
        }
        take_varint(&mut &bytes[..]).ok_or_else(|| self.refuse("a number is malformed"))
    }

    #[inline]
    fn output(&mut self, mut bytes: Range<u64>) -> Result<()> {
        while !bytes.is_empty() {
            let length = self.rest(bytes.start)?.len().min((bytes.end - bytes.start) as usize);
            self.out.extend_from_slice(&self.frame.1[(bytes.start - self.frame.0) as usize..][..length]);
            bytes.start += length as u64;
        }
        Ok(())
    }

    fn refuse(&self, cause: &'static str) -> Error {
        self.cold.damage_at(Stream::Bodies, self.block, self.index..self.index + 1, cause)
    }
}
