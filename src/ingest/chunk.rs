//! Chunks of an input that hold whole records, and parsing them while counting lines.

use std::mem;

use crate::node::{
    invalid::Invalid,
    value::json_in::{Parser, mend_half_characters},
};

/// A piece of an input that holds only whole records, so that it can be parsed alone. The brackets and commas of a JSON
/// list around the records are replaced with spaces.
#[derive(Default)]
pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    pub is_msgpack: bool,
    /// The offset of each record that is the first after the opening or closing bracket of a top-level list.
    pub after_list_edges: Vec<usize>,
    /// The error at the chunk's end, which is reported if the parser finds no earlier one. No chunk follows an error.
    pub fault: Option<Invalid>,
}

/// The result of parsing a chunk's records: the number of lines and of replaced surrogates, and the error that stopped
/// it, if any.
#[derive(Default)]
pub(crate) struct Reading {
    /// The number of line ends in the chunk or, after a failure, before the failure.
    pub lines: u64,
    pub half_characters: u64,
    pub failure: Option<Invalid>,
}

impl Chunk {
    /// Calls `read` for each JSON record, with a parser positioned at the record and the record's line, counted from 0.
    #[inline]
    pub fn read_json(&self, mut read: impl FnMut(&mut Parser<'_>, u64) -> Result<(), Invalid>) -> Reading {
        let (text, mended) = mend_half_characters(&self.bytes);
        let mut parser = Parser::new(&text);
        let mut reading = Reading::default();
        let mut counted = 0;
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

/// Returns the offset at which to report a syntax error. If the parser stopped on the first byte of a later record, the
/// fault is at the end of the line before.
fn place_of_fault(text: &[u8], stop: usize) -> usize {
    let read = &text[..stop];
    let is_cut_short = stop == text.len() || read.ends_with(b"\n") && text[stop] == b'{';
    if is_cut_short { read.trim_ascii_end().len() } else { stop }
}
