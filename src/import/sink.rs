//! The destination of an importer's steps, which commits them in order and recognises those already in the log.

use std::mem;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    labels::{MOVED_AGENT, MOVED_NAME, has_content, move_content},
    part::Part,
    records::{Origin, Record, Records},
    sameness::{Leaves, Likeness, is_erased, likeness},
};
use crate::{
    error::{Error, Refusal, Result},
    ingest::{OnCommit, Summary, WHOLE_FILE_BYTES, bulk::commit_bytes},
    log::{
        FolderReader, FolderWriter, Receipt,
        write::{
            batch::BatchBuilder,
            sequencer::{CommitOutcome, CommitRequest, OnRefusal},
        },
    },
    masking::apply::Masks,
    node::{Field, Header, Node, Precondition, Step, Time, Value, is_identifier},
    parallel::Task,
};

/// The kind of node for any record in a file that is not an agent's step.
pub(super) const RECORD: &str = "record";
/// The meta field that is ignored when copies of a step from several files are compared.
const SESSION_FIELD: &str = "sessionId";

/// The most steps with one id that are checked for being an earlier release's form of a new step.
const MAX_REMAPPED: usize = 8;

pub(super) struct Sink<'a> {
    pub writer: &'a FolderWriter,
    /// A reader of the log as it was before this file's import, in which already stored steps are looked up.
    pub reader: &'a FolderReader,
    on_commit: OnCommit<'a>,
    batch: BatchBuilder<'a>,
    /// The file and line of each step in the batch.
    origins: Vec<Origin>,
    /// The commit that is under way, and the file and line of each of its steps.
    committing: Option<(Task<CommitOutcome>, Vec<Origin>)>,
    is_whole: bool,
    commit_bytes: u64,
    /// Whether duplicate steps are detected by their headers alone, because the caller may not read payloads.
    pub is_blind: bool,
    /// For each id, the steps that have that id, indexed by the hash of their content.
    versions: HashMap<String, Versions>,
    /// The file and line that are being processed, and at which an error is reported.
    pub origin: Origin,
    pub summary: Summary,
    pub gaps: Vec<Gap>,
    pub damaged: Vec<Unfinished>,
    /// Why each invalid span or log record was left out, or `None` if such a one fails the import.
    pub rejected: Option<Vec<Error>>,
    pub unfinished: Vec<Unfinished>,
}

/// The key and run under which a step is stored in the log.
#[derive(Clone)]
pub(super) struct Placed {
    pub key: String,
    pub run: String,
}

#[derive(Default)]
struct Versions {
    whole: HashMap<blake3::Hash, Placed>,
    /// The stored steps with this id that cannot be compared in full. One moves to `whole` once an imported step matches the
    /// rest of it.
    partial: Vec<PartialVersion>,
}

/// A stored step whose payloads are erased or masked, or may not be read by the caller.
struct PartialVersion {
    left_out: [bool; 3],
    /// The hash of all that is not left out.
    rest: blake3::Hash,
    time: Option<Time>,
    placed: Placed,
}

impl Versions {
    fn len(&self) -> usize {
        self.whole.len() + self.partial.len()
    }
}

impl<'a> Sink<'a> {
    pub fn new(
        writer: &'a FolderWriter,
        reader: &'a FolderReader,
        origin: Origin,
        size: Option<u64>,
        on_commit: OnCommit<'a>,
    ) -> Result<Self> {
        Ok(Self {
            writer,
            reader,
            on_commit,
            batch: writer.batch(0)?,
            origins: Vec::new(),
            committing: None,
            is_whole: size.is_some_and(|size| size <= WHOLE_FILE_BYTES),
            commit_bytes: commit_bytes(&writer.folder),
            is_blind: false,
            versions: HashMap::default(),
            origin,
            summary: Summary::default(),
            gaps: Vec::new(),
            damaged: Vec::new(),
            rejected: None,
            unfinished: Vec::new(),
        })
    }

    /// Takes the next record. Pending steps are committed before waiting on a pipe.
    pub fn next(&mut self, records: &mut Records) -> Result<Option<Record>> {
        if records.is_pipe && records.must_read() {
            self.commit()?;
        }
        let record = records.next();
        self.origin = record.iter().flatten().next().map_or(&records.origin, |next| &next.origin).clone();
        if record.iter().flatten().any(|record| record.is_damaged) {
            self.damaged.push(Unfinished { file: (*self.origin.file).into(), line: self.origin.line });
        }
        self.summary.bytes += mem::take(&mut records.bytes);
        self.summary.repairs += mem::take(&mut records.repairs);
        if mem::take(&mut records.is_unfinished) {
            self.unfinished
                .push(Unfinished { file: (*records.origin.file).into(), line: records.origin.line });
        }
        record
    }

    pub fn all(&mut self, records: &mut Records) -> Result<Vec<Record>> {
        std::iter::from_fn(|| self.next(records).transpose()).collect()
    }

    /// Adds a step to the current batch, and commits a full batch unless the input goes in as one commit. If the step's
    /// key is its position in the file, a different step under that key means a different file.
    pub fn push(&mut self, step: Step<'_>) -> Result<()> {
        let stored = step.header.key.as_ref().map_or(Ok(None), |key| self.stored(key))?;
        if stored.is_some_and(|node| node.header.run == step.header.run && self.counts_as(&node, &step)) {
            return Ok(());
        }
        self.push_new(step)
    }

    /// Returns the node that the log had under a key before this import, if the caller may read it.
    pub fn stored(&self, key: &str) -> Result<Option<Node>> {
        self.reader.find_key(key)?.filter(|_| !self.is_blind).map(|index| self.reader.node(index)).transpose()
    }

    pub fn masks(&self) -> &Masks {
        &self.batch.masks
    }

    /// Returns whether a stored node is this step, by this or an earlier mapping, and then counts a duplicate.
    fn counts_as(&mut self, node: &Node, step: &Step<'_>) -> bool {
        let likeness = likeness(self.masks(), node, step);
        self.summary.duplicates += u64::from(likeness != Likeness::Different);
        self.summary.assumed += u64::from(likeness == Likeness::Assumed);
        likeness != Likeness::Different
    }

    /// Returns whether all of a record is in the one node under `key`, and then counts a duplicate. An earlier release may have
    /// stored a record in one piece that is taken apart today.
    pub fn has_whole(&mut self, key: &str, record: Part<'_>) -> Result<bool> {
        let is_it =
            |node: Node| Leaves::of_node(self.masks(), &node) == Leaves::of_record(self.masks(), record);
        let has_it = self.stored(key)?.is_some_and(is_it);
        self.summary.duplicates += u64::from(has_it);
        Ok(has_it)
    }

    fn push_new(&mut self, mut step: Step<'_>) -> Result<()> {
        if has_content(&step.header) && !self.is_stored_with_content(&step)? {
            step.payloads[Field::Meta] = move_content(&mut step.header, step.payloads[Field::Meta].as_ref());
        }
        step.payloads.0.iter().flatten().try_for_each(Value::check_nesting)?;
        self.batch.push(&step)?;
        self.origins.push(self.origin.clone());
        let is_full = self.batch.bytes() >= self.commit_bytes;
        if is_full && !self.is_whole { self.commit_aside() } else { Ok(()) }
    }

    /// Returns whether the log has a node with this step's key whose `name` or `agent` is not an identifier, as format
    /// 1 allowed. If so, the step's header must stay unchanged for it to be recognised as a duplicate.
    fn is_stored_with_content(&self, step: &Step<'_>) -> Result<bool> {
        let found = step.header.key.as_ref().map_or(Ok(None), |key| self.reader.find_key(key))?;
        found.map_or(Ok(false), |index| Ok(has_content(&self.reader.link(index)?.header)))
    }

    /// Returns the key of a step that has this id, after `before` other steps have had it.
    pub fn versioned_key(id: &str, before: usize) -> String {
        if before == 0 { id.into() } else { format!("{id}/{}", before + 1) }
    }

    /// Returns the result of adding a span or a log record, or `None` if it is invalid and may be left out.
    pub fn unless_rejected<T>(&mut self, added: Result<T>) -> Result<Option<T>> {
        match (added, &mut self.rejected) {
            (Err(error @ Error::Invalid(_)), Some(rejected)) => {
                rejected.push(error);
                Ok(None)
            }
            (added, _) => added.map(Some),
        }
    }

    /// Adds a step under an id from its format, unless the step is already in the log, from any file and in any run.
    /// Different steps with the same id get the keys `ID/2`, `ID/3` and so on.
    pub fn place(&mut self, id: &str, step: Step<'_>) -> Result<Placed> {
        let key_of = |before| Self::versioned_key(id, before);
        let versions = self.versions.entry(id.into()).or_default();
        let masks = &*self.batch.masks;
        while let Some(index) = self.reader.find_key(&key_of(versions.len()))? {
            let node = if self.is_blind {
                self.reader.without_payloads(self.reader.link(index)?)?
            } else {
                self.reader.node(index)?
            };
            let placed = Placed { key: key_of(versions.len()), run: node.header.run.to_string() };
            let is_masked = masks.lack_a_rule_of(node.meta());
            let mut content = digest(
                masks,
                &node.header,
                Field::ALL.map(|field| node.payloads[field].value().filter(|_| !is_masked)),
            );
            let left_out =
                node.payloads.0.map(|payload| is_masked || self.is_blind || payload.erased_by().is_some());
            if left_out.contains(&true) {
                let time = node.header.time;
                versions.partial.push(PartialVersion { left_out, rest: content, time, placed });
                continue;
            }
            while versions.whole.contains_key(&content) {
                content = blake3::hash(content.as_bytes());
            }
            versions.whole.insert(content, placed);
        }
        let without = |left_out: [bool; 3]| {
            digest(
                masks,
                &step.header,
                Field::ALL.map(|field| step.payloads[field].as_ref().filter(|_| !left_out[field as usize])),
            )
        };
        let content = without([false; 3]);
        let is_match = |stored: &PartialVersion| {
            let is_later = self.is_blind && step.header.time.is_some() && step.header.time != stored.time;
            !is_later && without(stored.left_out) == stored.rest
        };
        if !versions.whole.contains_key(&content)
            && let Some(place) = versions.partial.iter().position(is_match)
        {
            versions.whole.insert(content, versions.partial.remove(place).placed);
            self.summary.assumed += 1;
        }
        if let Some(placed) = versions.whole.get(&content) {
            self.summary.duplicates += 1;
            return Ok(placed.clone());
        }
        let count = versions.len();
        for key in (0..count.min(MAX_REMAPPED)).map(key_of) {
            if let Some(node) = self.stored(&key)?.filter(|node| count == 1 || !is_erased(node))
                && self.counts_as(&node, &step)
            {
                return Ok(Placed { key, run: node.header.run.to_string() });
            }
        }
        let placed = Placed { key: key_of(count), run: step.header.run.to_string() };
        self.push_new(step.key(&placed.key).on(Precondition::InferredParents))?;
        self.versions.entry(id.into()).or_default().whole.insert(content, placed.clone());
        Ok(placed)
    }

    /// Stores an input record that is not an agent's step as the `meta` of a `record` node in the run `name`.
    pub fn keep(&mut self, name: &str, place: impl std::fmt::Display, record: Part<'_>) -> Result<()> {
        let mut step = Step::new(RECORD).run(name).no_parents();
        step.payloads[Field::Meta] = record.value();
        self.place(&format!("{name}/{place}"), step).map(drop)
    }

    /// Checks that `run` is new or was imported from this same file. `is_own` is called with the run's keys in order,
    /// and its first `Some` says whether the run is this file's.
    pub fn claim(&self, run: &str, is_own: impl Fn(&str) -> Option<bool>) -> Result<()> {
        for index in if self.reader.head(run)?.is_some() { self.reader.run(run)? } else { Vec::new() } {
            let key = self.reader.link(index)?.header.key.unwrap_or_else(|| format!("@{index}").into());
            match is_own(&key) {
                Some(true) => break,
                Some(false) => {
                    let refusal = Refusal::KeyTaken { key: key.into(), differs: "source".into() };
                    return Err(Error::Refused { position: 0, refusal });
                }
                None => {}
            }
        }
        Ok(())
    }

    pub fn report_gap(&mut self, node: &str, missing: &str) {
        self.gaps.push(Gap { node: node.into(), missing: crate::node::shortened(missing) });
    }

    pub fn count(&mut self, receipts: &[Receipt]) {
        self.summary.count(receipts);
        (self.on_commit)(receipts, &self.summary);
    }

    /// Commits the current batch, and waits until all steps so far are on the disk.
    pub fn commit(&mut self) -> Result<()> {
        self.await_commit()?;
        let Some((request, origins)) = self.take_batch(0)? else { return Ok(()) };
        self.settle(self.writer.commit_request(request()), &origins)
    }

    /// Starts to commit the current batch on another thread, once the one before is on the disk.
    fn commit_aside(&mut self) -> Result<()> {
        self.await_commit()?;
        let batch = self.take_batch(self.commit_bytes as usize)?;
        self.committing = batch.map(|(request, origins)| (self.writer.commit_aside(request), origins));
        Ok(())
    }

    /// Waits for the commit that is under way, if any. If it fails, the steps that were to follow it are dropped.
    fn await_commit(&mut self) -> Result<()> {
        let Some((task, origins)) = self.committing.take() else { return Ok(()) };
        self.settle(task.join(), &origins).inspect_err(|_| self.origins.clear())
    }

    /// Starts a new batch. Returns a function that makes the request for the old one, and its steps' origins, unless it is empty.
    fn take_batch(
        &mut self,
        expected_bytes: usize,
    ) -> Result<Option<(impl FnOnce() -> CommitRequest + Send + use<>, Vec<Origin>)>> {
        if self.origins.is_empty() {
            return Ok(None);
        }
        let hash = mem::replace(&mut self.batch, self.writer.batch(expected_bytes)?).seeded();
        let on_refusal = if self.is_whole { OnRefusal::DropAll } else { OnRefusal::KeepEarlier };
        let is_blind = self.is_blind;
        let request = move || CommitRequest { is_blind, ..CommitRequest::new(vec![hash()], on_refusal) };
        Ok(Some((request, mem::take(&mut self.origins))))
    }

    fn settle(&mut self, outcome: CommitOutcome, origins: &[Origin]) -> Result<()> {
        self.count(&outcome.receipts);
        if let Some(Error::Refused { position, .. }) = outcome.error {
            self.origin = origins[position].clone();
        }
        outcome.error.map_or(Ok(()), Err)
    }

    /// Commits the remaining steps. After a failure, they are committed only if the input may be imported in part.
    pub fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        let committed = if outcome.is_ok() || !self.is_whole { self.commit() } else { Ok(()) };
        let outcome = committed.and(outcome);
        if outcome.is_err() && self.is_whole {
            self.summary.duplicates = 0;
        }
        outcome.and_then(|()| if self.summary.duplicates > 0 { self.writer.confirm_all() } else { Ok(()) })
    }
}

/// Hashes a step's kind, name, status and payloads, to detect duplicates. The time is left out, because a step that has
/// none is given the time of its import. A name that is not an identifier is left out too, because it may be stored in
/// either the header or `meta`.
fn digest(masks: &Masks, header: &Header<'_>, payloads: [Option<&Value<'_>>; 3]) -> blake3::Hash {
    let [input, output, meta] = Field::ALL.map(|field| masks.comparable(field, payloads[field as usize]));
    let meta = meta.as_ref().map(Part::from).unwrap_or_default();
    let name = header.name.as_ref().filter(|name| is_identifier(name)).map(|name| masks.text(name));
    let mut hasher = blake3::Hasher::new();
    let meta =
        if meta.is_map() { meta.without(&[SESSION_FIELD, MOVED_NAME, MOVED_AGENT]) } else { meta.value() };
    hasher.update(format!("{:?}", (&header.kind, name, header.status)).as_bytes());
    for payload in [&input, &output, &meta] {
        hasher.update(&payload.as_ref().map(Value::digest).unwrap_or_default());
    }
    hasher.finalize()
}

/// A step that names a parent, a call or a value that is neither in its file nor in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The key of the step, which was imported despite the gap.
    pub node: String,
    /// The id that the step names and that could not be found.
    pub missing: String,
}

/// A line of an input that is not JSON, because it is damaged or is still being written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// The input's name.
    pub file: String,
    /// The line number, counted from 1.
    pub line: u64,
}
