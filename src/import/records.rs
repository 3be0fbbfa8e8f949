//! An input's JSON records, one at a time.

use std::{collections::VecDeque, io::Read, rc::Rc};

use super::part::Part;
use crate::{
    error::{Error, Result},
    ingest::{
        Input,
        chunk::Chunk,
        input::unreadable,
        split::{RECORD_NESTING, Splitter},
    },
    node::{Repairs, Value, invalid::Invalid, value::builder::Builder},
};

const CHUNK_BYTES: usize = 256 << 10;

/// The position of a record in the input: a file name, and a line number counted from 1.
#[derive(Clone)]
pub(super) struct Origin {
    pub file: Rc<str>,
    pub line: u64,
}

pub(super) struct Record {
    value: Value<'static>,
    pub origin: Origin,
    /// The number of records before this one. Unlike the line, it does not depend on how the file is laid out.
    pub number: u64,
    /// Whether a top-level list began or ended since the previous record.
    pub after_list_edge: bool,
}

impl Record {
    pub fn part(&self) -> Part<'_> {
        Part::from(&self.value)
    }
}

pub(super) struct Records {
    splitter: Splitter<Box<dyn Read>>,
    ready: VecDeque<Record>,
    /// The error to report after the records in `ready`.
    failure: Option<Error>,
    has_ended: bool,
    count: u64,
    /// The line and number of the first record in the latest top-level list.
    list_start: Option<(u64, u64)>,
    /// Whether the input is known in advance to have one record on each line.
    is_lines: bool,
    pub is_pipe: bool,
    /// The file and line that reading has reached.
    pub origin: Origin,
    pub bytes: u64,
    pub repairs: Repairs,
    /// Whether the last line is left for later, since its writer may not have finished it.
    pub is_unfinished: bool,
}

impl Records {
    /// Creates a reader of the input's objects, which may be in top-level lists. With `is_lines`, every top-level value
    /// is a record, even a list.
    pub fn new(input: Input, is_lines: bool) -> Self {
        let origin = Origin { file: input.name().into(), line: 1 };
        let is_pipe = input.size().is_none();
        let splitter = Splitter::new(Box::new(input.decoded()) as Box<dyn Read>, CHUNK_BYTES);
        Self {
            splitter: if is_lines { splitter.of_any_values() } else { splitter },
            ready: VecDeque::new(),
            failure: None,
            has_ended: false,
            count: 0,
            list_start: None,
            is_lines: is_lines || origin.file.ends_with(".jsonl"),
            is_pipe,
            origin,
            bytes: 0,
            repairs: Repairs::default(),
            is_unfinished: false,
        }
    }

    /// Returns whether taking the next record requires a read, which may block.
    pub fn must_read(&self) -> bool {
        self.ready.is_empty()
    }

    /// Returns the record that is `ahead` places after the next one, without consuming any.
    pub fn peek(&mut self, ahead: usize) -> Result<Option<&Record>> {
        while self.ready.len() <= ahead && !self.has_ended {
            self.failure = self.read_chunk().err();
            self.has_ended |= self.failure.is_some();
        }
        self.ready
            .get(ahead)
            .map_or_else(|| self.failure.clone().map_or(Ok(None), Err), |next| Ok(Some(next)))
    }

    pub fn next(&mut self) -> Result<Option<Record>> {
        self.peek(0)?;
        Ok(self.ready.pop_front())
    }

    fn read_chunk(&mut self) -> Result<()> {
        let Some(chunk) = self.splitter.next().map_err(unreadable(&self.origin.file))? else {
            self.has_ended = true;
            return Ok(());
        };
        if chunk.is_msgpack {
            return Err(Invalid::NotJson.into());
        }
        self.bytes += chunk.bytes.len() as u64;
        let Err((start, cause)) = self.parse(&chunk) else { return Ok(()) };
        // A document that is cut short is an error. Only a line that stands alone can be finished later.
        let stands_alone =
            self.list_start.is_none_or(|(line, number)| line == self.origin.line && number > 0)
                && (self.count > 0 || self.is_lines);
        self.is_unfinished = stands_alone
            && matches!(cause, Invalid::Json { .. })
            && !chunk.bytes[start..].contains(&b'\n')
            && !self.splitter.has_line_end().map_err(unreadable(&self.origin.file))?;
        self.has_ended = true;
        if self.is_unfinished { Ok(()) } else { Err(cause.into()) }
    }

    /// Parses a chunk's records into `ready`. An error comes with the offset of the last record that was begun.
    fn parse(&mut self, chunk: &Chunk) -> Result<(), (usize, Invalid)> {
        let mut start = 0;
        let read = chunk.read_json(|parser, line| {
            start = parser.offset();
            let after_list_edge = chunk.after_list_edges.binary_search(&start).is_ok();
            let origin = Origin { file: self.origin.file.clone(), line: self.origin.line + line };
            if after_list_edge {
                self.list_start = Some((origin.line, self.count));
            }
            let mut builder = Builder::default();
            parser.value(&mut builder, RECORD_NESTING)?;
            self.repairs.repeated_keys += builder.repeated_keys;
            self.ready.push_back(Record {
                value: builder.finish(),
                origin,
                number: self.count,
                after_list_edge,
            });
            self.count += 1;
            Ok(())
        });
        self.origin.line += read.lines;
        self.repairs.half_characters += read.half_characters;
        read.failure.map_or(Ok(()), |cause| Err((start, cause)))
    }
}
