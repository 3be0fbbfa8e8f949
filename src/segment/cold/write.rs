//! Writing a cold file. Without encryption, the same nodes always give the same bytes.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use bytes::Bytes;
use zstd::{bulk::Compressor, zstd_safe::CParameter};

use super::{
    dedup::Deduplicator,
    directory::{Boundary, Directory, HEADER_BYTES, Identity, Packed, Stream},
    limits::{BLOCK_BYTES, BLOCK_NODES},
};
use crate::{
    disk::File,
    node::{NodeId, Remains, erasure::Erasures, header::HeaderView, lanes},
    parallel::try_each_in_order,
    segment::{
        cipher::Secrecy,
        error::{Error, Result},
        frame::{Depth, Frame},
        outline::Outline,
    },
};

/// Writes the nodes in `frames` to `file`, without the payloads that `erasures` cover. `id_of` returns the id of a parent
/// before the first node. It fails if a frame is unreadable or damaged, or if `id_of` or a write fails.
pub(super) fn write<E: From<Error> + Send>(
    file: &File,
    mut frames: impl Iterator<Item = Result<Frame>> + Send,
    hot_bytes: u64,
    (identity, erasures): (Identity, &Erasures),
    secrecy: &Secrecy,
    id_of: impl Fn(u64) -> Result<NodeId, E> + Sync,
) -> Result<(), E> {
    let mut splitter = Splitter::new(identity.first, hot_bytes, erasures, secrecy.is_encrypted());
    let mut is_done = false;
    let mut step = |splitter: &mut Splitter<'_>| match frames.next() {
        Some(frame) => splitter.add(&frame?, &id_of).map(|()| false),
        None => {
            splitter.finish();
            Ok(true)
        }
    };
    // One thread finds repeats while the others compress.
    let chunks = std::iter::from_fn(|| {
        while splitter.full.is_empty() && !is_done {
            let stepped = step(&mut splitter);
            is_done = !matches!(stepped, Ok(false));
            if let Err(error) = stepped {
                return Some(Err(error));
            }
        }
        splitter.full.pop_front().map(Ok)
    });
    // The format depends on the nodes, so the header is filled in last.
    let mut out = Output::new(file, &[0; HEADER_BYTES])?;
    try_each_in_order(
        chunks,
        |chunk: Result<Chunk, E>| chunk.map(|chunk| (chunk.stream, pack(&chunk.bytes, chunk.level))),
        |(stream, mut packed)| {
            for cipher in secrecy.cipher.iter().filter(|_| stream.is_secret()) {
                cipher.seal(&mut packed, 0, 0);
            }
            Ok(out.put(stream, &packed)?)
        },
    )?;
    let outside = splitter.outside.len() as u64;
    let Splitter { outline, boundaries, .. } = splitter;
    let directory = Directory { identity, hot_bytes, outside, outline, boundaries, frames: out.frames };
    file.write(0, &directory.header(false)).map_err(Error::from)?;
    Ok(file.write(out.written, &directory.encode()).map_err(Error::from)?)
}

/// The zstd level for seeds, ids and other streams of random bytes, which do not compress.
pub(super) const RANDOM_LEVEL: i32 = 1;

/// Returns the zstd level for data that deduplication has shrunk by the factor `shrunk`. The time saved by having less
/// data is spent on compressing the rest harder.
fn level(shrunk: u64) -> i32 {
    match shrunk {
        0..4 => 3,
        4..16 => 6,
        16.. => 15,
    }
}

pub(super) fn pack(bytes: &[u8], level: i32) -> Vec<u8> {
    let pack = |mut compressor: Compressor<'_>| {
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        compressor.compress(bytes)
    };
    Compressor::new(level).and_then(pack).expect("zstd takes any bytes at these settings")
}

/// The contents of one frame, not yet compressed.
struct Chunk {
    stream: Stream,
    bytes: Vec<u8>,
    level: i32,
}

/// A builder that splits nodes into a cold file's streams (heads, seeds, bodies and so on), and cuts each stream into
/// chunks to compress.
struct Splitter<'a> {
    first: u64,
    erasures: &'a Erasures,
    is_encrypted: bool,
    sharer: Deduplicator,
    outside: BTreeMap<u64, NodeId>,
    outline: Outline,
    boundaries: Vec<Boundary>,
    end: Boundary,
    /// Each stream's unfinished chunk.
    open: [Vec<u8>; 6],
    full: VecDeque<Chunk>,
}

impl<'a> Splitter<'a> {
    fn new(first: u64, hot_bytes: u64, erasures: &'a Erasures, is_encrypted: bool) -> Self {
        let (outside, outline, end, open, full) = Default::default();
        Self {
            first,
            erasures,
            is_encrypted,
            sharer: Deduplicator::new(hot_bytes),
            outside,
            outline,
            boundaries: vec![end],
            end,
            open,
            full,
        }
    }

    fn add<E: From<Error>>(
        &mut self,
        frame: &Frame,
        id_of: impl Fn(u64) -> Result<NodeId, E>,
    ) -> Result<(), E> {
        frame.check(Depth::Whole).map_err(Error::from)?;
        let (owner, _) = frame.bodies_in().map_err(Error::from)?;
        let records = frame.records().collect::<Result<Vec<_>, _>>().map_err(Error::from)?;
        let contents = || records.iter().map(|record| record.content).collect::<Vec<_>>();
        let mut covers =
            if self.is_encrypted { lanes::digests_and_covers(&contents()).1 } else { Vec::new() }.into_iter();
        for record in &records {
            for parent in record.head.parents().filter(|&parent| parent < self.first) {
                if let Entry::Vacant(slot) = self.outside.entry(parent) {
                    slot.insert(id_of(parent)?);
                }
            }
            for header in HeaderView::of(record.head.header).iter() {
                self.outline.add(header);
            }
            let to_erase = self.erasures.fields_of(record.head.index);
            let rewritten = (to_erase != 0 && to_erase & record.content.kept() != 0)
                .then(|| Bytes::from(record.body_without(to_erase)));
            let (owner, (seed, tail)) = match &rewritten {
                Some(body) => (body, body.split_at(16)),
                None => (owner, (&record.content.seed.0[..], record.payload_bytes)),
            };
            self.open[Stream::Covers as usize]
                .extend(covers.next().into_iter().flat_map(|cover| Remains::cover_without(cover, to_erase)));
            let pieces = self.sharer.add(owner, tail);
            self.end.nodes += 1;
            self.end.heads += record.head.bytes.len() as u64;
            self.end.bodies += pieces.len() as u64;
            self.end.expanded += tail.len() as u64;
            self.open[Stream::Bodies as usize].extend_from_slice(pieces);
            self.open[Stream::Heads as usize].extend_from_slice(record.head.bytes);
            self.open[Stream::Seeds as usize].extend_from_slice(seed);

            let start = self.boundaries[self.boundaries.len() - 1];
            let end = self.end;
            let bytes = (end.heads - start.heads).max(end.expanded - start.expanded);
            if end.nodes - start.nodes == BLOCK_NODES || bytes >= BLOCK_BYTES {
                self.boundaries.push(end);
            }
        }
        self.cut(Stream::frame_bytes);
        Ok(())
    }

    fn finish(&mut self) {
        if self.boundaries.last() != Some(&self.end) {
            self.boundaries.push(self.end);
        }
        let entries = self.outside.iter().flat_map(|(index, id)| index.to_le_bytes().into_iter().chain(id.0));
        self.open[Stream::Outside as usize].extend(entries);
        self.cut(|_| 1);
    }

    /// Moves every chunk that has at least `least(stream)` bytes from its stream to the queue of full chunks.
    fn cut(&mut self, least: impl Fn(Stream) -> u64) {
        for (stream, open) in Stream::ALL.into_iter().zip(&mut self.open) {
            let chunks = open.chunks(stream.frame_bytes() as usize);
            let mut taken = 0;
            for bytes in chunks.filter(|bytes| bytes.len() as u64 >= least(stream)) {
                let shrunk = (self.end.heads + self.end.expanded) / (self.end.heads + self.end.bodies);
                let level = if matches!(stream, Stream::Heads | Stream::Bodies) {
                    level(shrunk)
                } else {
                    RANDOM_LEVEL
                };
                self.full.push_back(Chunk { stream, bytes: bytes.to_vec(), level });
                taken += bytes.len();
            }
            open.drain(..taken);
        }
    }
}

/// A cold file or a stub to which frames are being added.
pub(super) struct Output<'a> {
    file: &'a File,
    pub written: u64,
    pub frames: Vec<Packed>,
}

impl<'a> Output<'a> {
    pub fn new(file: &'a File, header: &[u8]) -> Result<Self, Error> {
        file.write(0, header)?;
        Ok(Self { file, written: header.len() as u64, frames: Vec::new() })
    }

    pub fn put(&mut self, stream: Stream, packed: &[u8]) -> Result<(), Error> {
        self.file.write(self.written, packed)?;
        self.written += packed.len() as u64;
        self.frames.push(Packed { stream, bytes: packed.len() as u64, crc: crc32fast::hash(packed) });
        Ok(())
    }
}
