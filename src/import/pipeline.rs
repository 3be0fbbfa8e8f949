//! From chunks to commits: several threads read, parse and hash, and the caller's commits their work in order.

use std::{
    io::Read,
    mem,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
};

use super::{
    ImportError, Input, OnCommit, Place, Summary, WHOLE_FILE_BYTES,
    input::unreadable,
    split::{Chunk, Splitter},
};
use crate::{
    log::{
        Error, Writer,
        batch::{Batch, BatchBuilder},
        folder::Folder,
        sequencer::{OnRefusal, Request},
    },
    node::{
        Invalid, Repairs, Step,
        value::json_in::{Parser, mend_half_characters},
    },
};

const CHUNK_BYTES: u64 = 256 << 10;
const COMMIT_BYTES: u64 = 4 << 20;
/// How many chunks may wait: enough to keep the cores busy during a sync.
const QUEUE_CHUNKS: usize = 64;

/// Turns one format's records into steps.
pub(super) trait Format: Clone + Send + 'static {
    /// Whether keys are made from the input's name and positions. Chunks must then be read in order.
    const NAMED_BY_INPUT: bool;

    /// Reads the JSON record at which the parser stands.
    /// `after_list_edge` says that a top-level list began or ended since the record before.
    fn json(
        &mut self,
        parser: &mut Parser<'_>,
        after_list_edge: bool,
        out: &mut Steps<'_>,
    ) -> Result<(), Invalid>;

    /// Reads the MessagePack record at the front of `rest`.
    fn msgpack(&mut self, rest: &mut &[u8], out: &mut Steps<'_>) -> Result<(), Invalid>;
}

/// Where a [`Format`] puts what it reads.
pub(super) struct Steps<'a> {
    batch: BatchBuilder<'a>,
    /// The line of the record in hand, from 0 at the chunk's start.
    line: u64,
    pub notes: Notes,
}

impl Steps<'_> {
    pub fn push(&mut self, step: &Step<'_>) -> Result<(), Invalid> {
        self.batch.push(step).map(|()| self.notes.lines.push(self.line))
    }
}

/// All that is known of a chunk besides its steps.
#[derive(Default)]
pub(super) struct Notes {
    pub repairs: Repairs,
    pub conversations: u64,
    /// Each step's line.
    lines: Vec<u64>,
    line_ends: u64,
    bytes: u64,
    is_msgpack: bool,
    /// What stopped the reading after these steps, and on which line.
    failure: Option<(u64, Error)>,
}

fn parse(chunk: Chunk, format: &mut impl Format, folder: &Folder) -> (Batch, Notes) {
    let notes = Notes { bytes: chunk.bytes.len() as u64, is_msgpack: chunk.is_msgpack, ..Notes::default() };
    let mut steps = Steps { batch: BatchBuilder::new(folder, chunk.bytes.len()), line: 0, notes };
    let parsed = if chunk.is_msgpack {
        let mut rest = &chunk.bytes[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| format.msgpack(&mut rest, &mut steps))).collect()
    } else {
        parse_json(&chunk, format, &mut steps)
    };
    steps.notes.failure = parsed.err().or(chunk.fault).map(|cause| (steps.line, cause.into()));
    steps.notes.line_ends = steps.line;
    (steps.batch.finish(), steps.notes)
}

fn parse_json(chunk: &Chunk, format: &mut impl Format, steps: &mut Steps<'_>) -> Result<(), Invalid> {
    let (text, mended) = mend_half_characters(&chunk.bytes);
    let mut parser = Parser::new(&text);
    let line_ends = |from: usize, to: usize| memchr::memchr_iter(b'\n', &text[from..to]).count() as u64;
    let mut counted = 0;
    while parser.has_more() {
        let start = parser.offset();
        steps.line += line_ends(mem::replace(&mut counted, start), start);
        let after_list_edge = chunk.after_list_edges.binary_search(&start).is_ok();
        format.json(&mut parser, after_list_edge, steps).inspect_err(|error| {
            // A parser that stopped on a later line's first byte was looking for the end of the line before.
            if let Invalid::Json { offset, .. } = error {
                let read = &text[..*offset];
                let is_cut_short = *offset == text.len() || read.ends_with(b"\n") && text[*offset] == b'{';
                steps.line += line_ends(
                    start,
                    if is_cut_short { read.trim_ascii_end().len() } else { *offset }.max(start),
                );
            }
        })?;
        steps.notes.repairs.half_characters = mended.partition_point(|&at| at < parser.offset()) as u64;
    }
    steps.line += line_ends(counted, text.len());
    Ok(())
}

/// A place in the order of chunks. `None` is ballast, which a huge chunk adds to keep memory bounded.
type Slot = Option<Receiver<(Batch, Notes)>>;

struct Source<R> {
    name: String,
    splitter: Splitter<R>,
    slots: SyncSender<Slot>,
}

/// Takes chunks until the input ends or nobody wants them.
fn work(source: &Mutex<Source<impl Read>>, mut format: impl Format, folder: &Folder) -> Option<()> {
    loop {
        let (reply, slot) = mpsc::sync_channel(1);
        let chunk = {
            let source = &mut *source.lock().ok()?;
            let chunk = source.splitter.next().transpose()?.map_err(unreadable(&source.name));
            source.slots.send(Some(slot)).ok()?;
            let ballast = chunk.as_ref().map_or(0, |chunk| chunk.bytes.len() as u64 / (2 * CHUNK_BYTES));
            (0..ballast.min(QUEUE_CHUNKS as u64)).try_for_each(|_| source.slots.send(None)).ok()?;
            chunk
        };
        let unread = |error| (Batch::default(), Notes { failure: Some((0, error)), ..Notes::default() });
        reply.send(chunk.map_or_else(unread, |chunk| parse(chunk, &mut format, folder))).ok()?;
    }
}

pub(super) fn run<F: Format>(
    writer: &Writer,
    input: Input,
    format: F,
    skip: u64,
    on_commit: OnCommit<'_>,
) -> Result<Summary, Box<ImportError>> {
    let is_whole = input.size().is_some_and(|size| size <= WHOLE_FILE_BYTES);
    // A commit is never split, so it must be small beside a segment.
    let commit_bytes =
        if is_whole { u64::MAX } else { COMMIT_BYTES.min(writer.folder.config.segment_size / 8) };
    let chunk_bytes = commit_bytes.clamp(1 << 10, CHUNK_BYTES);
    let chunks = input.size().map_or(usize::MAX, |size| (size / chunk_bytes) as usize + 1);
    let threads = if F::NAMED_BY_INPUT { 1 } else { chunks.min(crate::parallel::threads()) };

    let (name, (slots, ordered)) = (input.name().to_owned(), mpsc::sync_channel(QUEUE_CHUNKS));
    let splitter = Splitter::new(input.decoded(), chunk_bytes as usize);
    let source = Arc::new(Mutex::new(Source { name: name.clone(), splitter, slots }));
    // After an error they are not joined: one may be waiting on a pipe that stays open.
    let workers: Vec<_> = std::iter::repeat_n((source, format, writer.folder.clone()), threads)
        .map(|(source, format, folder)| thread::spawn(move || work(&source, format, &folder)))
        .collect();

    let on_refusal = if is_whole { OnRefusal::DropAll } else { OnRefusal::KeepEarlier };
    let mut committer = Committer { writer, on_refusal, skip, line: 1, summary: Summary::default() };
    loop {
        let parsed = gather(&ordered, commit_bytes, is_whole);
        if parsed.is_empty() {
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().map(drop))
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            return Ok(committer.summary);
        }
        if let Err((place, cause)) = committer.commit(parsed, on_commit) {
            return Err(ImportError {
                input: name,
                place,
                cause,
                kept: committer.summary,
                named_by_input: F::NAMED_BY_INPUT,
            }
            .into());
        }
    }
}

/// Waits for one chunk, and takes with it those that have been read already, or all if `wait`.
fn gather(ordered: &Receiver<Slot>, most_bytes: u64, wait: bool) -> Vec<(Batch, Notes)> {
    let (mut parsed, mut bytes) = (Vec::new(), 0);
    while let Some(slot) =
        if wait || parsed.is_empty() { ordered.recv().ok() } else { ordered.try_recv().ok() }
    {
        let Some(slot) = slot else { continue };
        let (batch, notes) = slot.recv().expect("a parsing thread panicked");
        bytes += batch.stored_bytes();
        let is_last = notes.failure.is_some() || bytes >= most_bytes;
        parsed.push((batch, notes));
        if is_last {
            break;
        }
    }
    parsed
}

struct Committer<'a> {
    writer: &'a Writer,
    on_refusal: OnRefusal,
    skip: u64,
    /// The line on which the next chunk starts.
    line: u64,
    summary: Summary,
}

impl Committer<'_> {
    fn commit(
        &mut self,
        parsed: Vec<(Batch, Notes)>,
        on_commit: OnCommit<'_>,
    ) -> Result<(), (Option<Place>, Error)> {
        let (mut batches, mut lines, mut failure) = (Vec::new(), Vec::new(), None);
        let (mut summary, mut is_msgpack) = (self.summary, false);
        for (mut batch, notes) in parsed {
            let skipped = (self.skip - summary.skipped).min(batch.len() as u64);
            batch.skip(skipped as usize);
            batches.push(batch);
            lines.extend(notes.lines[skipped as usize..].iter().map(|line| self.line + line));
            failure = notes.failure.map(|(line, cause)| (self.line + line, cause));
            self.line += notes.line_ends;
            is_msgpack |= notes.is_msgpack;
            summary.skipped += skipped;
            summary.bytes += notes.bytes;
            summary.conversations += notes.conversations;
            summary.repairs += notes.repairs;
        }
        let first_node = summary.skipped + summary.added + summary.duplicates + 1;
        let place = |position: usize, line| {
            Some(if is_msgpack { Place::Node(first_node + position as u64) } else { Place::Line(line) })
        };
        let failure = failure.map(|(line, cause)| {
            (place(lines.len(), line).filter(|_| matches!(cause, Error::Invalid(_))), cause)
        });
        if self.on_refusal == OnRefusal::DropAll
            && let Some(failure) = failure
        {
            self.summary.skipped = summary.skipped;
            return Err(failure);
        }

        let outcome = self.writer.submit(Request::new(batches, self.on_refusal));
        let duplicates = outcome.receipts.iter().filter(|receipt| receipt.duplicate).count() as u64;
        summary.duplicates += duplicates;
        summary.added += outcome.receipts.len() as u64 - duplicates;
        self.summary = summary;
        on_commit(&outcome.receipts, &summary);
        match outcome.error {
            Some(cause @ Error::Refused { position, .. }) => Err((place(position, lines[position]), cause)),
            Some(cause) => Err((None, cause)),
            None => failure.map_or(Ok(()), Err),
        }
    }
}
