//! Cutting a stream into chunks of whole records, so that the chunks can be parsed in parallel.
//!
//! This finds only where records end. Whether they are valid is for the parsers to say.

use std::{
    io::{self, Read},
    mem,
};

use super::chunk::Chunk;
use crate::node::{
    Token,
    invalid::Invalid,
    limits,
    value::token::{self, Unreadable},
};

/// The maximum length of one input record in bytes. JSON can take seven times a value's stored size, and every exported
/// node must be readable again.
pub const RECORD_BYTES: usize = 7 * limits::PAYLOAD_BYTES + (8 << 20);
/// The maximum nesting of a record: a payload's limit, plus the levels that a chat history wraps around a payload.
pub(crate) const RECORD_NESTING: usize = limits::NESTING + 8;

pub(crate) struct Splitter<R> {
    reader: R,
    chunk_bytes: usize,
    buffer: Vec<u8>,
    filled: usize,
    scanner: Option<Scanner>,
    progress: Progress,
    has_ended: bool,
}

#[derive(Default)]
struct Progress {
    /// The number of bytes of the buffer that were scanned. The first `whole` of them are complete records.
    scanned: usize,
    whole: usize,
    after_list_edges: Vec<usize>,
}

enum Scanner {
    Json(JsonScanner),
    MessagePack(MessagePackScanner),
}

impl<R: Read> Splitter<R> {
    pub fn new(reader: R, chunk_bytes: usize) -> Self {
        Self {
            reader,
            chunk_bytes,
            buffer: Vec::new(),
            filled: 0,
            scanner: None,
            progress: Progress::default(),
            has_ended: false,
        }
    }

    /// Makes the splitter treat every top-level JSON value as a record, even a list or a number.
    pub fn of_any_values(self) -> Self {
        let scanner =
            JsonScanner { unwraps_lists: Some(false), takes_scalars: true, ..JsonScanner::default() };
        Self { scanner: Some(Scanner::Json(scanner)), ..self }
    }

    /// Returns the input after the last chunk. No chunk may be taken afterwards.
    #[cfg(feature = "history")]
    pub fn take_rest(&mut self, replacement: R) -> impl Read + use<R> {
        self.buffer.truncate(mem::take(&mut self.filled));
        io::Cursor::new(mem::take(&mut self.buffer)).chain(mem::replace(&mut self.reader, replacement))
    }

    /// Returns the next chunk as soon as a read has completed any record, so that records from a slow pipe do not wait.
    pub fn next(&mut self) -> io::Result<Option<Chunk>> {
        let mut fault = None;
        while self.progress.whole == 0 && !self.has_ended {
            let count = self.read().inspect_err(|_| self.has_ended = true)?;
            let bytes = &mut self.buffer[..self.filled];
            let Some(first) = bytes.first().copied().or(self.scanner.as_ref().map(|_| b' ')) else {
                return Ok(None);
            };
            // No text starts with the first byte of a MessagePack map or list.
            let scanned = match self.scanner.get_or_insert_with(|| match first {
                0x80..=0x9f | 0xdc..=0xdf => Scanner::MessagePack(MessagePackScanner::default()),
                _ => Scanner::Json(JsonScanner::default()),
            }) {
                Scanner::Json(scanner) => scanner.scan(bytes, &mut self.progress, count == 0),
                Scanner::MessagePack(scanner) => scanner.scan(bytes, &mut self.progress, count == 0),
            };
            let too_long =
                || Invalid::Shape(format!("one record is longer than {} MiB; split it", RECORD_BYTES >> 20));
            fault =
                scanned.err().or_else(|| (self.filled - self.progress.whole == RECORD_BYTES).then(too_long));
            self.has_ended = count == 0 || fault.is_some();
        }
        let whole = mem::take(&mut self.progress.whole);
        if whole == 0 && fault.is_none() {
            return Ok(None);
        }
        // A huge record takes the buffer with it, and is not copied.
        let bytes = if whole > 2 * self.chunk_bytes {
            let rest = self.buffer[whole..self.filled].to_vec();
            self.buffer.truncate(whole);
            mem::replace(&mut self.buffer, rest)
        } else {
            let bytes = self.buffer[..whole].to_vec();
            self.buffer.copy_within(whole..self.filled, 0);
            bytes
        };
        self.filled -= whole;
        self.progress.scanned = self.progress.scanned.saturating_sub(whole);
        let is_msgpack = matches!(self.scanner, Some(Scanner::MessagePack(_)));
        let (after_list_edges, later): (_, Vec<_>) =
            self.progress.after_list_edges.iter().partition(|&&start| start < whole);
        self.progress.after_list_edges = later.into_iter().map(|start| start - whole).collect();
        Ok(Some(Chunk { bytes, is_msgpack, after_list_edges, fault }))
    }

    fn read(&mut self) -> io::Result<usize> {
        // The buffer starts with the current record, which is refused if it has not ended by the limit.
        let end = (self.filled + self.chunk_bytes).min(RECORD_BYTES);
        self.buffer.resize(self.buffer.len().max(end), 0);
        loop {
            match self.reader.read(&mut self.buffer[self.filled..end]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => return count.inspect(|count| self.filled += count),
            }
        }
    }
}

#[derive(Default)]
struct MessagePackScanner {
    /// The number of values that the current record still needs.
    pending: u64,
    /// The number of records still to come in the enclosing MessagePack list.
    promised: u64,
}

impl MessagePackScanner {
    fn scan(&mut self, bytes: &[u8], at: &mut Progress, is_end: bool) -> Result<(), Invalid> {
        let mut rest = &bytes[at.scanned..];
        loop {
            match token::next(&mut rest) {
                Ok(Token::List(records)) if self.pending == 0 && self.promised == 0 => {
                    self.promised = records.into()
                }
                Ok(token) if self.pending == 0 && !matches!(token, Token::Map(_)) => {
                    return Err(Invalid::Shape("a node must be a MessagePack map".into()));
                }
                Ok(token) => {
                    self.promised = self.promised.saturating_sub(u64::from(self.pending == 0));
                    self.pending = self.pending.saturating_sub(1) + token.children();
                }
                Err(Unreadable::Truncated) if !is_end || at.whole == bytes.len() && self.promised == 0 => {
                    return Ok(());
                }
                Err(cause) => return Err(cause.into()),
            }
            // Every value takes at least a byte.
            if self.pending > 2 * limits::PAYLOAD_BYTES as u64 {
                return Err(Invalid::TooLarge);
            }
            at.scanned = bytes.len() - rest.len();
            if self.pending == 0 {
                at.whole = at.scanned;
            }
        }
    }
}

#[derive(Default)]
struct JsonScanner {
    /// Whether the input's first value was a list, in which case top-level lists hold records.
    unwraps_lists: Option<bool>,
    list: List,
    passed_list_edge: bool,
    depth: usize,
    in_string: bool,
    takes_scalars: bool,
    /// Whether the scanner is inside a top-level scalar, which extends to the end of its line.
    in_scalar: bool,
}

/// The token that a list of records may have next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum List {
    #[default]
    NotOpen,
    RecordOrEnd,
    CommaOrEnd,
    Record,
}

impl JsonScanner {
    fn scan(&mut self, bytes: &mut [u8], at: &mut Progress, is_end: bool) -> Result<(), Invalid> {
        while at.scanned < bytes.len() && self.unwraps_lists.is_none() {
            self.between_records(bytes, at)?;
        }
        if self.unwraps_lists == Some(false)
            && let Some(start) = last_certain_start(bytes, at.scanned)
        {
            (at.scanned, at.whole, self.depth, self.in_string) = (start, start, 0, false);
            self.in_scalar = false;
        }
        while at.scanned < bytes.len() {
            match (self.depth, self.in_string) {
                _ if self.in_scalar => {
                    self.in_scalar = bytes[at.scanned] != b'\n';
                    at.scanned += usize::from(self.in_scalar);
                }
                (0, _) => self.between_records(bytes, at)?,
                (_, true) => self.in_string(bytes, at)?,
                (_, false) => self.in_record(bytes, at)?,
            }
        }
        if is_end && self.in_scalar {
            at.whole = bytes.len();
        }
        if is_end && (at.whole < bytes.len() || self.list != List::NotOpen) {
            return leave_to_parser("the input ends inside a list", bytes, at);
        }
        Ok(())
    }

    fn between_records(&mut self, bytes: &mut [u8], at: &mut Progress) -> Result<(), Invalid> {
        let byte = bytes[at.scanned];
        // The last three are a byte-order mark.
        if !matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | 0xef | 0xbb | 0xbf) {
            let unwraps_lists = *self.unwraps_lists.get_or_insert(byte == b'[');
            let next = match (byte, self.list) {
                (b'[', List::NotOpen) if unwraps_lists => List::RecordOrEnd,
                (b',', List::CommaOrEnd) => List::Record,
                (b']', List::RecordOrEnd | List::CommaOrEnd) => List::NotOpen,
                (b']', List::Record) => return Err(not_json("trailing comma")),
                (b'{' | b'[', List::CommaOrEnd) => return Err(not_json("expected `,` or `]`")),
                (b'{' | b'[', _) => {
                    at.after_list_edges.extend(mem::take(&mut self.passed_list_edge).then_some(at.scanned));
                    return self.in_record(bytes, at);
                }
                _ if self.takes_scalars => {
                    self.in_scalar = true;
                    return Ok(());
                }
                _ => return leave_to_parser("expected an object", bytes, at),
            };
            self.passed_list_edge |= byte != b',';
            (self.list, bytes[at.scanned]) = (next, b' ');
        }
        at.scanned += 1;
        if !matches!(byte, 0xef | 0xbb) {
            at.whole = at.scanned;
        }
        Ok(())
    }

    fn in_record(&mut self, bytes: &[u8], at: &mut Progress) -> Result<(), Invalid> {
        match bytes[at.scanned] {
            b'"' => self.in_string = true,
            b'{' | b'[' if self.depth > RECORD_NESTING => {
                return leave_to_parser("it is nested too deeply", bytes, at);
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        at.scanned += 1;
        if self.depth == 0 {
            at.whole = at.scanned;
            if self.list != List::NotOpen {
                self.list = List::CommaOrEnd;
            }
        }
        Ok(())
    }

    fn in_string(&mut self, bytes: &[u8], at: &mut Progress) -> Result<(), Invalid> {
        let rest = &bytes[at.scanned..];
        at.scanned += match memchr::memchr3(b'"', b'\\', b'\n', rest) {
            None => rest.len(),
            Some(found) if rest[found] == b'\n' => {
                return leave_to_parser("the line ends inside a string", bytes, at);
            }
            // This may point past what has been read, at the escaped byte's successor.
            Some(found) if rest[found] == b'\\' => found + 2,
            Some(found) => {
                self.in_string = false;
                found + 1
            }
        };
        Ok(())
    }
}

/// Returns the offset of the last `{` after `from` that starts a line and follows a `}`. In valid JSON that is the
/// start of a top-level value, since a string cannot span lines. So JSON Lines need not be scanned at all.
fn last_certain_start(bytes: &[u8], from: usize) -> Option<usize> {
    let starts = memchr::memmem::rfind_iter(bytes.get(from..)?, b"\n{").map(|found| from + found + 1);
    starts.into_iter().find(|&start| bytes[..start].trim_ascii_end().ends_with(b"}"))
}

fn not_json(cause: &str) -> Invalid {
    Invalid::Json { cause: cause.into(), offset: usize::MAX }
}

/// Stops splitting at a syntax error, and puts everything read so far in the last chunk, so that the parser can say
/// exactly what is wrong. Returns `otherwise` as the error to report if the parser finds none.
fn leave_to_parser(otherwise: &str, bytes: &[u8], at: &mut Progress) -> Result<(), Invalid> {
    at.whole = bytes.len();
    Err(not_json(otherwise))
}
