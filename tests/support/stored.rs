//! Editing a log's files as a forger would, by `spec/storage.md` and with the checksums mended.

use std::{fs, ops::Range, path::Path};

pub const SEGMENT_HEADER: usize = 44;
pub const FRAME_HEADER: usize = 44;
pub const EPOCH_RECORD: usize = 208;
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
        segment[start..].starts_with(b"frm").then(|| {
            let bodies = start + FRAME_HEADER + u32_at(segment, start + 24);
            FrameAt(start, bodies, bodies + u32_at(segment, start + 28))
        })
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

pub fn mend_epochs(epochs: &mut [u8], log: [u8; 16]) {
    epochs
        .chunks_mut(EPOCH_RECORD)
        .for_each(|record| put_crc(record, EPOCH_RECORD - 4, &log, 0..EPOCH_RECORD - 4));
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
