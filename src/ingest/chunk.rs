//! A piece of an input that holds whole records, and reading them with their lines.

use std::mem;

use crate::node::{
    invalid::Invalid,
    value::json_in::{Parser, mend_half_characters},
};

/// Whole records, one after another. The brackets and commas of a list around them have become spaces.
#[derive(Default)]
pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    pub is_msgpack: bool,
    /// Where the records start that are the first since such a list began or ended.
    pub after_list_edges: Vec<usize>,
    /// What is wrong at the chunk's end, in case its parser finds nothing earlier. No chunk follows.
    pub fault: Option<Invalid>,
}

/// What came of reading a chunk.
#[derive(Default)]
pub(crate) struct Reading {
    /// How many line ends it has, or else how many come before the failure.
    pub lines: u64,
    pub half_characters: u64,
    pub failure: Option<Invalid>,
}

impl Chunk {
    /// Has `read` take each record from a parser that stands at it. It is told the line, from 0.
    #[inline]
    pub fn read_json(&self, mut read: impl FnMut(&mut Parser<'_>, u64) -> Result<(), Invalid>) -> Reading {
        let (text, mended) = mend_half_characters(&self.bytes);
        let (mut parser, mut reading, mut counted) = (Parser::new(&text), Reading::default(), 0);
        let line_ends = |from: usize, to: usize| memchr::memchr_iter(b'\n', &text[from..to]).count() as u64;
        while parser.has_more() {
            let start = parser.offset();
            reading.lines += line_ends(mem::replace(&mut counted, start), start);
            if let Err(error) = read(&mut parser, reading.lines) {
                if let Invalid::Json { offset, .. } = error {
                    reading.lines += line_ends(start, place_of_fault(&text, offset).max(start));
                }
                return Reading { failure: Some(error), ..reading };
            }
            reading.half_characters = mended.partition_point(|&at| at < parser.offset()) as u64;
        }
        Reading {
            lines: reading.lines + line_ends(counted, text.len()),
            failure: self.fault.clone(),
            ..reading
        }
    }
}

/// A parser that stopped on a later line's first byte was looking for the end of the line before.
fn place_of_fault(text: &[u8], stop: usize) -> usize {
    let read = &text[..stop];
    let is_cut_short = stop == text.len() || read.ends_with(b"\n") && text[stop] == b'{';
    if is_cut_short { read.trim_ascii_end().len() } else { stop }
}
