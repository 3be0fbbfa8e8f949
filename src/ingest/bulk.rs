//! Bulk appends in Stepseal's own format. Several threads read, parse and hash, and the calling thread commits their
//! batches in order.

use std::{
    io::Read,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
};

use super::{
    chunk::{Chunk, Reading},
    error::{ImportError, InputPosition},
    input::{Input, WHOLE_FILE_BYTES, unreadable},
    split::Splitter,
    summary::{OnCommit, Summary},
};
use crate::{
    error::Error,
    log::{
        FolderWriter,
        folder::Folder,
        write::{
            batch::{Batch, BatchBuilder},
            sender::Sender,
            sequencer::{CommitOutcome, CommitRequest, OnRefusal},
        },
    },
    node::{Repairs, Step, Token, invalid::Invalid, parse::StepReader, value::token},
};

const CHUNK_BYTES: u64 = 256 << 10;
const COMMIT_BYTES: u64 = 4 << 20;
/// The number of chunks that may be queued, which is enough to keep the cores busy during a sync.
const QUEUE_CHUNKS: usize = 32;

/// The destination that batches of steps are built for: a local log or a server.
#[derive(Clone)]
pub(crate) enum BatchTarget {
    /// A local log, and who sent the steps if they came to a server.
    Of(Arc<Folder>, Option<Sender>),
    /// A server, to which steps are sent unchanged.
    #[cfg(feature = "net")]
    Remote(crate::log::Env),
}

impl BatchTarget {
    fn batch(&self, expected_bytes: usize) -> Result<BatchBuilder<'_>, Error> {
        match self {
            Self::Of(folder, sender) => {
                Ok(BatchBuilder::new(folder, expected_bytes)?.sent_by(sender.as_ref()))
            }
            #[cfg(feature = "net")]
            Self::Remote(env) => Ok(BatchBuilder::plain(env, expected_bytes)),
        }
    }

    fn commit_bytes(&self) -> u64 {
        match self {
            Self::Of(folder, _) => commit_bytes(folder),
            #[cfg(feature = "net")]
            Self::Remote(_) => COMMIT_BYTES,
        }
    }
}

/// Returns the target size of a commit in bytes. A commit is never split, so it must be small relative to a segment.
pub(crate) fn commit_bytes(folder: &Folder) -> u64 {
    COMMIT_BYTES.min(folder.config.segment_size / 8)
}

/// The results of parsing a chunk, other than its steps.
#[derive(Default)]
struct Notes {
    repairs: Repairs,
    /// Each step's line, from 0 at the chunk's start.
    lines: Vec<u64>,
    line_ends: u64,
    bytes: u64,
    is_msgpack: bool,
    /// The error that stopped parsing after the chunk's last good step, with its line.
    failure: Option<(u64, Error)>,
}

fn parse(chunk: Chunk, reader: &mut StepReader, target: &BatchTarget) -> Result<(Batch, Notes), Error> {
    let mut notes =
        Notes { bytes: chunk.bytes.len() as u64, is_msgpack: chunk.is_msgpack, ..Notes::default() };
    let mut batch = target.batch(chunk.bytes.len())?;
    let mut push = |step: &Step<'_>, line| batch.push(step).map(|()| notes.lines.push(line));
    let read = if chunk.is_msgpack {
        let mut rest = &chunk.bytes[..];
        let mut next = |rest: &mut &[u8]| {
            let mut after = *rest;
            // The nodes of a list follow its length as they would in a stream.
            if let Token::List(_) = token::next(&mut after)? {
                *rest = after;
                return Ok(());
            }
            push(&reader.msgpack(rest)?, 0)
        };
        let parsed: Result<(), Invalid> =
            std::iter::from_fn(|| (!rest.is_empty()).then(|| next(&mut rest))).collect();
        Reading { failure: parsed.err().or(chunk.fault), ..Reading::default() }
    } else {
        chunk.read_json(|parser, line| push(&reader.json(parser)?, line))
    };
    notes.repairs =
        Repairs { repeated_keys: reader.take_repeated_keys(), half_characters: read.half_characters };
    notes.failure = read.failure.map(|cause| (read.lines, cause.into()));
    notes.line_ends = read.lines;
    Ok((batch.finish(), notes))
}

/// An entry in the ordered queue of input chunks: a receiver for the chunk's parsed steps. `None` is a filler, which a
/// huge chunk adds to keep memory bounded.
type Slot = Option<Receiver<(Batch, Notes)>>;

struct Source<R> {
    name: String,
    splitter: Splitter<R>,
    slots: SyncSender<Slot>,
}

/// Reads and parses chunks until the input ends or the receiver is dropped.
fn work(source: &Mutex<Source<impl Read>>, target: &BatchTarget) -> Option<()> {
    let mut reader = StepReader::default();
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
        reply.send(chunk.and_then(|chunk| parse(chunk, &mut reader, target)).unwrap_or_else(unread)).ok()?;
    }
}

/// Parses the nodes in an HTTP request's body into batches, which together are to be one commit. Returns `None` as soon
/// as there are over `max_nodes`, and fails if a node is malformed.
#[cfg(feature = "net")]
pub(crate) fn read_batches(
    bytes: &[u8],
    target: &BatchTarget,
    max_nodes: usize,
) -> Result<Option<Vec<Batch>>, Error> {
    let mut splitter = Splitter::new(bytes, bytes.len().clamp(1, CHUNK_BYTES as usize));
    let mut reader = StepReader::default();
    let mut batches = Vec::new();
    let mut count = 0;
    while let Some(chunk) = splitter.next().map_err(unreadable("the request"))? {
        let (batch, notes) = parse(chunk, &mut reader, target)?;
        count += batch.len();
        let refusal = notes.failure.map(|(_, cause)| match cause {
            Error::Invalid(Invalid::Forbidden(why)) => crate::error::Refusal::Forbidden(why),
            cause => crate::error::Refusal::Malformed(cause.to_string()),
        });
        if let Some(refusal) = refusal {
            return Err(Error::Refused { position: count, refusal });
        }
        if count > max_nodes {
            return Ok(None);
        }
        batches.push(batch);
    }
    Ok(Some(batches))
}

/// Appends the nodes in JSON Lines, a JSON list or a MessagePack stream, skipping the first `skip` nodes. It calls
/// `on_commit` after each commit.
///
/// A file of up to [`WHOLE_FILE_BYTES`] is one commit. Any other input is committed as it arrives, and the nodes before
/// the first bad one are kept.
///
/// It fails if the input cannot be read, if a node is invalid or refused, or if the log cannot be written.
pub fn append_nodes(
    writer: &FolderWriter,
    input: Input,
    skip: u64,
    on_commit: OnCommit<'_>,
) -> Result<Summary, Box<ImportError>> {
    append_by(
        BatchTarget::Of(writer.folder.clone(), None),
        &|request| writer.commit_request(request),
        input,
        skip,
        on_commit,
    )
}

pub(crate) fn append_by(
    target: BatchTarget,
    submit: &dyn Fn(CommitRequest) -> CommitOutcome,
    input: Input,
    skip: u64,
    on_commit: OnCommit<'_>,
) -> Result<Summary, Box<ImportError>> {
    let unread = Input::bytes(input.name(), []);
    let input = input.decompressed().map_err(|cause| ImportError::unread(&unread, cause))?;
    let is_whole = input.size().is_some_and(|size| size <= WHOLE_FILE_BYTES);
    let commit_bytes = if is_whole { u64::MAX } else { target.commit_bytes() };
    let chunk_bytes = commit_bytes.clamp(1 << 10, CHUNK_BYTES);
    let chunks = input.size().map_or(usize::MAX, |size| (size / chunk_bytes) as usize + 1);
    let threads = chunks.min(crate::parallel::threads());

    let name = input.name().to_owned();
    let (slots, ordered) = mpsc::sync_channel(QUEUE_CHUNKS);
    let splitter = Splitter::new(input.decoded(), chunk_bytes as usize);
    let source = Arc::new(Mutex::new(Source { name: name.clone(), splitter, slots }));
    // After an error the workers are not joined, because one may be blocked on a pipe that stays open.
    let workers: Vec<_> = std::iter::repeat_n((source, target), threads)
        .map(|(source, target)| thread::spawn(move || work(&source, &target)))
        .collect();

    let on_refusal = if is_whole { OnRefusal::DropAll } else { OnRefusal::KeepEarlier };
    let mut committer = Committer { submit, on_refusal, skip, line: 1, summary: Summary::default() };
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
                subagent_file: None,
                place,
                cause,
                kept: committer.summary,
                named_by_input: false,
                is_recognised: true,
            }
            .into());
        }
    }
}

/// Waits for one parsed chunk, and returns it with the chunks that are already queued, up to about `max_bytes`. With
/// `wait`, it also waits for later chunks. It never stops between an adoption record and that record's nodes.
fn gather(ordered: &Receiver<Slot>, max_bytes: u64, wait: bool) -> Vec<(Batch, Notes)> {
    let mut parsed = Vec::new();
    let mut bytes = 0;
    let mut owed = 0;
    while let Some(slot) =
        if wait || owed > 0 || parsed.is_empty() { ordered.recv().ok() } else { ordered.try_recv().ok() }
    {
        let Some(slot) = slot else { continue };
        let (batch, notes) = slot.recv().expect("a parsing thread panicked");
        bytes += batch.stored_bytes();
        owed = batch.owed_after(owed);
        let is_last = notes.failure.is_some() || bytes >= max_bytes && owed == 0;
        parsed.push((batch, notes));
        if is_last {
            break;
        }
    }
    parsed
}

struct Committer<'a> {
    submit: &'a dyn Fn(CommitRequest) -> CommitOutcome,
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
    ) -> Result<(), (Option<InputPosition>, Error)> {
        let mut batches = Vec::new();
        let mut lines = Vec::new();
        let mut failure = None;
        let mut summary = self.summary;
        let mut is_msgpack = false;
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
            summary.repairs += notes.repairs;
        }
        let first_node = summary.skipped + summary.added + summary.duplicates + 1;
        let place = |position: usize, line| {
            Some(if is_msgpack {
                InputPosition::Node(first_node + position as u64)
            } else {
                InputPosition::Line(line)
            })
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

        let outcome = (self.submit)(CommitRequest::new(batches, self.on_refusal));
        summary.count(&outcome.receipts);
        self.summary = summary;
        on_commit(&outcome.receipts, &summary);
        match outcome.error {
            Some(cause @ Error::Refused { position, .. }) => {
                Err((lines.get(position).and_then(|&line| place(position, line)), cause))
            }
            Some(cause) => Err((None, cause)),
            None => failure.map_or(Ok(()), Err),
        }
    }
}
