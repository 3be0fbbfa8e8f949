//! Editing a log's files as a forger would, by `spec/storage.md` and with the checksums mended.

use std::{fs, ops::Range, path::Path};

pub const SEGMENT_HEADER: usize = 44;
pub const FRAME_HEADER: usize = 44;
pub const EPOCH_RECORD: usize = 236;
const INDEX_FOOTER: usize = 156;

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    // A new file, since a reader may have the old one mapped.
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn find(bytes: &[u8], needle: &[u8]) -> usize {
    bytes.windows(needle.len()).position(|window| window == needle).expect("the bytes are there")
}

fn u32_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

fn put_crc(bytes: &mut [u8], at: usize, context: &[u8], covered: Range<usize>) {
    let crc = crc32fast::hash(&[context, &bytes[covered]].concat());
    bytes[at..at + 4].copy_from_slice(&crc.to_le_bytes());
}

/// Where a frame starts, where its bodies do, and where it ends.
#[derive(Clone, Copy)]
pub struct FrameAt(pub usize, pub usize, pub usize);

pub fn frames(segment: &[u8]) -> Vec<FrameAt> {
    let frame = |start: usize| {
        segment.get(start..start + FRAME_HEADER)?.strip_prefix(b"frm")?;
        let bodies = start + FRAME_HEADER + u32_at(segment, start + 24);
        Some(FrameAt(start, bodies, bodies + u32_at(segment, start + 28)))
            .filter(|frame| frame.2 <= segment.len())
    };
    std::iter::successors(frame(SEGMENT_HEADER), |last| frame(last.2)).collect()
}

/// Makes all the checksums right again, for the frames as they were before the edit.
pub fn mend_segment(segment: &mut [u8], log: [u8; 16], frames: &[FrameAt]) {
    put_crc(segment, 40, &[], 0..40);
    for &FrameAt(start, bodies, end) in frames {
        put_crc(segment, start + 32, &[], start + FRAME_HEADER..bodies);
        put_crc(segment, start + 36, &[], bodies..end);
        put_crc(segment, start + 40, &[&log[..], &(start as u64).to_le_bytes()].concat(), start..start + 40);
    }
}

/// For a record that ends in the checksum of the log's id and itself.
pub fn mend_record(record: &mut [u8], log: [u8; 16]) {
    put_crc(record, record.len() - 4, &log, 0..record.len() - 4);
}

pub fn mend_epochs(epochs: &mut [u8], log: [u8; 16]) {
    epochs.chunks_mut(EPOCH_RECORD).for_each(|record| mend_record(record, log));
}

pub fn mend_index(index: &mut [u8], log: [u8; 16]) {
    let (length, footer) = (index.len(), index.len() - INDEX_FOOTER);
    let pages = footer.div_ceil(4096 + 4);
    let pages_end = footer - 4 * pages;
    for page in 0..pages {
        put_crc(index, pages_end + 4 * page, &[], page * 4096..pages_end.min((page + 1) * 4096));
    }
    put_crc(index, length - 4, &log, footer..length - 4);
}

/// A cold file or a stub, taken apart by `spec/cold.md`.
pub struct ColdParts {
    pub header: Vec<u8>,
    /// The directory's fields before its list of frames.
    pub fields: Vec<u8>,
    /// Where among them the outline starts.
    pub outline: usize,
    /// Each frame's stream, and its contents unless a stub lacks them. Then it has the directory's entry.
    pub frames: Vec<(u8, Contents)>,
}

type Contents = Result<Vec<u8>, Vec<u8>>;

pub fn take_varint(rest: &mut &[u8]) -> usize {
    let length = rest.iter().position(|&byte| byte < 0x80).unwrap() + 1;
    rest.split_off(..length)
        .unwrap()
        .iter()
        .rev()
        .fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f))
}

pub fn varint(value: usize) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

/// A directory's fields before its list of frames, where among them the outline starts, and that list.
fn split_directory(file: &[u8]) -> (&[u8], usize, &[u8]) {
    let directory = &file[file.len() - u32_at(file, file.len() - 8) + 8..file.len() - 8];
    let rest = &mut &directory[16..];
    let [generation, first, _, _] = [(); 4].map(|()| take_varint(rest));
    *rest = &rest[32 * first.count_ones() as usize..];
    let length = take_varint(rest);
    let checkpoint = str::from_utf8(rest.split_off(..length).unwrap()).unwrap();
    let outline = directory.len() - rest.len();
    *rest = &rest[273..];
    for voucher in [0].into_iter().chain(vec![96; generation]) {
        let length = take_varint(rest);
        *rest = &rest[length + voucher..];
    }
    let mut nodes = checkpoint.lines().nth(1).unwrap().parse::<usize>().unwrap() - first;
    while nodes > 0 {
        nodes -= [(); 4].map(|()| take_varint(rest))[0];
    }
    (&directory[..directory.len() - rest.len()], outline, rest)
}

/// Each frame's stream, and its stored bytes or, where a stub lacks those, its entry in the directory.
pub fn stored_frames(file: &[u8]) -> Vec<(u8, Contents)> {
    let (rest, mut packed) = (&mut split_directory(file).2, &file[24..]);
    let next = || {
        let (&stream, length, crc) = (rest.split_off_first()?, take_varint(rest), rest.split_off(..4)?);
        match &file[17..21] == b"stub" && ![0, 4].contains(&stream) {
            true => Some((stream, Err([&varint(length), crc].concat()))),
            false => Some((stream, Ok(packed.split_off(..length)?.to_vec()))),
        }
    };
    std::iter::from_fn(next).collect()
}

impl ColdParts {
    pub fn of(file: &[u8]) -> Self {
        let (fields, outline, _) = split_directory(file);
        let unpack = |(stream, stored): (u8, Contents)| {
            (stream, stored.map(|packed| zstd::decode_all(&packed[..]).unwrap()))
        };
        Self {
            header: file[..24].to_vec(),
            fields: fields.into(),
            outline,
            frames: stored_frames(file).into_iter().map(unpack).collect(),
        }
    }

    /// The first frame of a stream.
    pub fn frame(&mut self, stream: u8) -> &mut Vec<u8> {
        self.frames.iter_mut().find(|frame| frame.0 == stream).unwrap().1.as_mut().unwrap()
    }

    /// The file again, with every checksum right.
    pub fn join(&self) -> Vec<u8> {
        let (mut file, mut fields) = (self.header.clone(), self.fields.clone());
        for (stream, contents) in &self.frames {
            fields.push(*stream);
            match contents.as_ref().map(|contents| zstd::bulk::compress(contents, 1).unwrap()) {
                Ok(packed) => {
                    fields.extend(
                        [&varint(packed.len()), &crc32fast::hash(&packed).to_le_bytes()[..]].concat(),
                    );
                    file.extend(packed);
                }
                Err(entry) => fields.extend(entry),
            }
        }
        let length = |more: u32| (fields.len() as u32 + more).to_le_bytes();
        let directory = [&self.header[..4], &length(8), &fields, &length(16)].concat();
        [&file, &directory, &crc32fast::hash(&directory).to_le_bytes()[..]].concat()
    }
}
