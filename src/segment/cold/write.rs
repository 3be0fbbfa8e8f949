//! Writing a cold file from a hot one, and a stub from a cold one. The same nodes give the same bytes.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use zstd::{bulk::Compressor, zstd_safe::CParameter};

use super::{
    BLOCK_BYTES, BLOCK_NODES, Checked, Identity,
    directory::{Boundary, COLD_HEADER, Directory, Packed, STUB_HEADER, Stream},
    share::Sharer,
};
use crate::{
    disk::File,
    node::{NodeId, header::Glance},
    parallel::try_each_in_order,
    segment::{Affected, Damage, Depth, Error, Frame, Hot, Outline, Position},
};

/// Writes the nodes of a closed hot segment to `file`. `id_of` gives the id of a parent in an earlier segment.
pub(crate) fn write<E: From<Error> + Send>(
    file: &File,
    hot: &Hot,
    identity: Identity,
    id_of: impl Fn(u64) -> Result<NodeId, E> + Sync,
) -> Result<(), E> {
    hot.check_header().map_err(Error::from)?;
    let hot_bytes = hot.size()?;
    let mut splitter = Splitter::new(identity.first, hot_bytes);
    let mut frames = hot.frames(Position::start_of(identity.first), None);
    let (mut is_done, end) = (false, identity.nodes().end);
    let mut step = |splitter: &mut Splitter| match frames.next() {
        Some(frame) => splitter.add(&frame?, &id_of).map(|()| false),
        None if frames.at.size == end => {
            frames.check_end_of_file()?;
            splitter.finish();
            Ok(true)
        }
        None => {
            let cause = "it does not end where the next segment starts";
            Err(Error::from(Damage::new(hot.path(), frames.at.offset, Affected::From(frames.at.size), cause))
                .into())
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
    let mut out = Output::new(file, COLD_HEADER)?;
    try_each_in_order(
        chunks,
        |chunk: Result<Chunk, E>| chunk.map(|chunk| (chunk.stream, pack(&chunk.bytes, chunk.level))),
        |(stream, packed)| Ok(out.put(stream, &packed)?),
    )?;
    let (outside, Splitter { outline, boundaries, .. }) = (splitter.outside.len() as u64, splitter);
    let directory = Directory { identity, hot_bytes, outside, outline, boundaries, frames: out.frames };
    Ok(file.write(out.written, &directory.encode()).map_err(Error::from)?)
}

impl Checked {
    /// Writes what must stay on the disk for lookups, appends and the tree to do without the cold file.
    pub fn write_stub(&self, file: &File) -> Result<(), Error> {
        let mut out = Output::new(file, STUB_HEADER)?;
        for number in 0..self.cold.streams[Stream::Heads as usize].len() as u64 {
            out.put(Stream::Heads, &self.cold.packed(Stream::Heads, number)?)?;
        }
        out.frames.clone_from(&self.cold.directory.frames);
        for ids in self.ids.chunks(Stream::Ids.frame_bytes() as usize / 32) {
            out.put(Stream::Ids, &pack(&ids.iter().flat_map(|id| id.0).collect::<Vec<_>>(), RANDOM_LEVEL))?;
        }
        let directory = Directory { frames: out.frames, ..self.cold.directory.clone() };
        Ok(file.write(out.written, &directory.encode())?)
    }
}

/// For seeds and ids, which do not compress.
const RANDOM_LEVEL: i32 = 1;

/// The zstd level for a stream that sharing has shrunk this many times. The time saved is spent on the rest.
fn level(shrunk: u64) -> i32 {
    match shrunk {
        0..4 => 3,
        4..16 => 6,
        16.. => 15,
    }
}

fn pack(bytes: &[u8], level: i32) -> Vec<u8> {
    let pack = |mut compressor: Compressor<'_>| {
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        compressor.compress(bytes)
    };
    Compressor::new(level).and_then(pack).expect("zstd takes any bytes at these settings")
}

/// One frame's share of a stream, not yet compressed.
struct Chunk {
    stream: Stream,
    bytes: Vec<u8>,
    level: i32,
}

/// Deals nodes out to the streams, and cuts those into chunks.
struct Splitter {
    first: u64,
    sharer: Sharer,
    outside: BTreeMap<u64, NodeId>,
    outline: Outline,
    boundaries: Vec<Boundary>,
    end: Boundary,
    /// Each stream's unfinished chunk.
    open: [Vec<u8>; 5],
    full: VecDeque<Chunk>,
}

impl Splitter {
    fn new(first: u64, hot_bytes: u64) -> Self {
        let (outside, outline, end, open, full) = Default::default();
        Self {
            first,
            sharer: Sharer::new(hot_bytes),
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
        for record in frame.records() {
            let record = record.map_err(Error::from)?;
            for parent in record.head.parents().filter(|&parent| parent < self.first) {
                if let Entry::Vacant(slot) = self.outside.entry(parent) {
                    slot.insert(id_of(parent)?);
                }
            }
            Glance::of(record.head.header).iter().for_each(|header| self.outline.add(header));
            let pieces = self.sharer.add(&frame.sections.bytes, record.payload_bytes);
            self.end.nodes += 1;
            self.end.heads += record.head.bytes.len() as u64;
            self.end.bodies += pieces.len() as u64;
            self.end.expanded += record.payload_bytes.len() as u64;
            self.open[Stream::Bodies as usize].extend_from_slice(pieces);
            self.open[Stream::Heads as usize].extend_from_slice(record.head.bytes);
            self.open[Stream::Seeds as usize].extend_from_slice(&record.content.seed.0);

            let (start, end) = (self.boundaries[self.boundaries.len() - 1], self.end);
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

    /// Takes every chunk off the streams that has at least so many bytes.
    fn cut(&mut self, least: impl Fn(Stream) -> u64) {
        for (stream, open) in Stream::ALL.into_iter().zip(&mut self.open) {
            let (chunks, mut taken) = (open.chunks(stream.frame_bytes() as usize), 0);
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

struct Output<'a> {
    file: &'a File,
    written: u64,
    frames: Vec<Packed>,
}

impl<'a> Output<'a> {
    fn new(file: &'a File, header: &[u8]) -> Result<Self, Error> {
        file.write(0, header)?;
        Ok(Self { file, written: header.len() as u64, frames: Vec::new() })
    }

    fn put(&mut self, stream: Stream, packed: &[u8]) -> Result<(), Error> {
        self.file.write(self.written, packed)?;
        self.written += packed.len() as u64;
        self.frames.push(Packed { stream, bytes: packed.len() as u64, crc: crc32fast::hash(packed) });
        Ok(())
    }
}
