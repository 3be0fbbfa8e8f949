//! An input's JSON records, one at a time.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read},
    mem,
    path::Path,
    rc::Rc,
};

use super::part::Part;
use crate::{
    error::{Error, Result},
    ingest::{
        Input,
        chunk::Chunk,
        input::{has_extension, unreadable},
        split::{RECORD_BYTES, RECORD_NESTING, Splitter},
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
    pub value: Value<'static>,
    /// Whether the record is a line that is not JSON. Its value is then that line's text.
    pub is_damaged: bool,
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

/// Why parsing a chunk has stopped.
struct Stop {
    /// The offset of the last record that was begun, and whether the fault is within that record.
    start: usize,
    is_within: bool,
    cause: Invalid,
}

pub(super) struct Records {
    splitter: Splitter<Box<dyn Read>>,
    ready: VecDeque<Record>,
    /// The error to report after the records in `ready`.
    failure: Option<Error>,
    has_ended: bool,
    /// The input from the first line that is not JSON on, if each of its records stands on a line of its own.
    after_damage: Option<BufReader<Box<dyn Read>>>,
    /// The number of the next line there.
    next_line: u64,
    /// Whether such a line becomes a record, and not an error.
    pub keeps_damage: bool,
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
            after_damage: None,
            next_line: 0,
            keeps_damage: false,
            count: 0,
            list_start: None,
            is_lines: is_lines || has_extension(&*origin.file, &["jsonl"]),
            is_pipe,
            origin,
            bytes: 0,
            repairs: Repairs::default(),
            is_unfinished: false,
        }
    }

    /// Opens a file that belongs to a session, whose damaged lines are kept.
    pub fn of_session(path: &Path) -> Result<Self> {
        Ok(Self { keeps_damage: true, ..Self::new(Input::open(path)?.decompressed()?, false) })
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
        while self.ready.len() <= ahead && self.keeps_damage && self.after_damage.is_some() {
            self.failure = self.read_line().err();
            self.after_damage.take_if(|_| self.failure.is_some());
        }
        self.ready
            .get(ahead)
            .map_or_else(|| self.failure.clone().map_or(Ok(None), Err), |next| Ok(Some(next)))
    }

    /// Returns whether one of the next `count` records passes a test.
    pub fn has_one(&mut self, test: impl Fn(Part<'_>) -> bool, count: usize) -> bool {
        (0..count).any(|ahead| self.peek(ahead).ok().flatten().is_some_and(|record| test(record.part())))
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
        let first_line = self.origin.line;
        let Err(Stop { start, is_within, cause }) = self.parse(&chunk) else { return Ok(()) };
        self.has_ended = true;
        // A document that is cut short is an error. Only a line that stands alone can be finished later.
        let stands_alone =
            self.list_start.is_none_or(|(line, number)| line == self.origin.line && number > 0)
                && (self.count > 0 || self.is_lines);
        if !stands_alone || !matches!(cause, Invalid::Json { .. }) {
            return Err(cause.into());
        }
        let unread = io::Cursor::new(chunk.bytes[start..].to_vec());
        let mut rest = BufReader::new(unread.chain(self.splitter.take_rest(Box::new(io::empty()))));
        let line = next_line(&mut rest).map_err(unreadable(&self.origin.file))?;
        self.is_unfinished = !line.ends_with(b"\n") && line.len() < RECORD_BYTES;
        if self.is_unfinished {
            return Ok(());
        }
        let rest: Box<dyn Read> = Box::new(io::Cursor::new(line).chain(rest));
        self.after_damage = is_within.then(|| BufReader::new(rest));
        self.next_line = first_line + memchr::memchr_iter(b'\n', &chunk.bytes[..start]).count() as u64;
        Err(cause.into())
    }

    /// Reads one of the lines from the first damaged one on.
    fn read_line(&mut self) -> Result<()> {
        let Some(rest) = &mut self.after_damage else { return Ok(()) };
        let chunk =
            Chunk { bytes: next_line(rest).map_err(unreadable(&self.origin.file))?, ..Chunk::default() };
        let origin = Origin { file: self.origin.file.clone(), line: self.next_line };
        let (ready, number) = (self.ready.len(), self.count);
        self.origin = origin.clone();
        self.next_line += 1;
        let is_read =
            self.parse(&chunk).is_ok() && self.ready.range(ready..).all(|record| record.part().is_map());
        if !is_read {
            self.ready.truncate(ready);
            self.count = number;
        }
        if !chunk.bytes.ends_with(b"\n") && chunk.bytes.len() < RECORD_BYTES {
            self.after_damage = None;
            self.is_unfinished = !is_read;
            self.origin = origin;
        } else if !is_read {
            let line = chunk.bytes.trim_ascii_end();
            let value =
                str::from_utf8(line).map_or_else(|_| Value::bytes(line), |text| text.to_owned().into());
            self.ready.push_back(Record { value, is_damaged: true, origin, number, after_list_edge: false });
            self.count += 1;
        }
        Ok(())
    }

    /// Parses a chunk's records into `ready`.
    fn parse(&mut self, chunk: &Chunk) -> Result<(), Stop> {
        let mut start = 0;
        let mut is_within = false;
        let mut builder = Builder::with_capacity(chunk.bytes.len());
        let read = chunk.read_json(|parser, line| {
            start = parser.offset();
            is_within = true;
            let after_list_edge = chunk.after_list_edges.binary_search(&start).is_ok();
            let origin = Origin { file: self.origin.file.clone(), line: self.origin.line + line };
            if after_list_edge {
                self.list_start = Some((origin.line, self.count));
            }
            builder.clear();
            parser.value(&mut builder, RECORD_NESTING)?;
            self.repairs.repeated_keys += mem::take(&mut builder.repeated_keys);
            self.ready.push_back(Record {
                value: Value::built(builder.written()).into_owned(),
                is_damaged: false,
                origin,
                number: self.count,
                after_list_edge,
            });
            self.count += 1;
            is_within = false;
            Ok(())
        });
        self.origin.line += read.lines;
        self.repairs.half_characters += read.half_characters;
        read.failure.map_or(Ok(()), |cause| Err(Stop { start, is_within, cause }))
    }
}

fn next_line(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(RECORD_BYTES as u64).read_until(b'\n', &mut line).map(|_| line)
}
