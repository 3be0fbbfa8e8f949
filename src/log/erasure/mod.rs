//! Erasure as far as the log's own folder goes: the records, holds, and rewriting segments.
//!
//! A record takes effect for readers as soon as it is in the log. Removing the bytes follows, and can be stopped at any
//! point: a segment is stale for as long as it does not carry every record that touches it.

mod holds;
mod rewrite;

use std::sync::{Arc, PoisonError};

use serde::Serialize;

pub use self::holds::Hold;
pub(crate) use self::{
    holds::{HOLD, RELEASE},
    rewrite::{HasText, Touched},
};
use super::{
    Age, Reader, Result,
    batch::BatchBuilder,
    folder::Folder,
    salvage::unless_damaged,
    sequencer::{OnRefusal, Request},
    view::View,
};
use crate::{
    disk::absent_as_none,
    node::{
        Header, Index, NodeId, Step, Terms, Value,
        erasure::{self, Doomed, Erasure, Erasures},
    },
    segment::{Damage, Depth, Frame, Source},
    verify::{Checkpoint, VerifierKey, carried::Carried},
};

/// Holds an empty file for each erasure that may be unfinished, named for a size at which the log has its record.
const ERASING: &str = "erasing";
/// In that folder, says which copies the last attempt could not remove.
const LEFT: &str = "left";
const MOST_LEFT_BYTES: usize = 64 << 10;

/// Why payloads go. It is the record's `meta`.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Why<'a> {
    /// `erase`, `prune` or `copy`.
    pub verb: &'a str,
    pub reason: &'a str,
    #[serde(skip)]
    pub by: Option<&'a str>,
}

impl Folder {
    pub fn erasure_run(&self) -> String {
        format!("{}{}", self.own_run, erasure::RUN_SUFFIX)
    }

    /// A record of the log's own that says who, when and why, even in a reproducible log.
    fn record(
        &self,
        kind: &'static str,
        run: String,
        by: Option<&str>,
        meta: &impl Serialize,
    ) -> Result<Step<'static>> {
        let mut step = Step::new(kind).run(run).no_parents().meta(Value::encode(meta)?);
        step.header.agent = by.map(|by| by.to_owned().into());
        Ok(step.at(Some((self.env.clock)())).on(Terms::Own))
    }

    pub fn erasure_records(&self, doomed: &Doomed, why: Why<'_>) -> Result<Vec<Step<'static>>> {
        let record = self.record(erasure::KIND, self.erasure_run(), why.by, &why)?;
        Ok(doomed
            .spelled()
            .into_iter()
            .map(|(fields, nodes)| record.clone().name(fields).within(nodes))
            .collect())
    }

    /// The records that go in one commit with copies that arrive without some payloads.
    pub(super) fn explain_copies(&self, erased: &Doomed) -> Result<Request> {
        let mut batch = BatchBuilder::new(self, 0)?;
        let why =
            Why { verb: "copy", reason: "these were erased in the log that they were copied from", by: None };
        self.erasure_records(erased, why)?.iter().try_for_each(|record| batch.push(record))?;
        Ok(Request::new(vec![batch.finish()], OnRefusal::DropAll))
    }

    /// Has the erasures among the first `size` nodes looked at again, even after a crash.
    pub fn begin_erasing(&self, size: u64) -> Result<()> {
        self.files.create_dirs(&self.path(ERASING))?;
        Ok(self.files.replace(&self.path(ERASING).join(size.to_string()), &[])?)
    }

    /// The sizes that were given to that.
    pub fn erasing(&self) -> Result<Vec<u64>> {
        let names = absent_as_none(self.files.list(&self.path(ERASING)))?.unwrap_or_default();
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// What the last attempt to finish them had to leave.
    pub fn unerased(&self) -> Result<Option<String>> {
        let text = absent_as_none(self.files.read(&self.path(ERASING).join(LEFT), MOST_LEFT_BYTES))?;
        Ok(text.map(|text| String::from_utf8_lossy(&text).into()))
    }

    pub fn note_unerased(&self, left: Option<&str>) -> Result<()> {
        let file = self.path(ERASING).join(LEFT);
        let Some(left) = left else { return Ok(self.files.remove(&file)?) };
        self.files.create_dirs(&self.path(ERASING))?;
        Ok(self.files.replace(&file, left.as_bytes())?)
    }

    fn end_erasing(&self, size: u64) -> Result<()> {
        Ok(self.files.remove(&self.path(ERASING).join(size.to_string()))?)
    }
}

/// The log's erasures, as of so many nodes.
#[derive(Default)]
pub(super) struct KnownErasures(u64, Arc<Erasures>);

impl View {
    /// A damaged record is passed over, so that other nodes stay readable. An audit reports it.
    pub fn erasures(&self) -> Result<Arc<Erasures>> {
        let mut known = self.known_erasures.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 != self.size() {
            if known.0 > self.size() {
                *known = KnownErasures::default();
            }
            let (run, mut all) = (self.folder.erasure_run(), known.1.clone());
            let records = unless_damaged(self.members_of(Source::LOCAL, &run))?.unwrap_or_default();
            for index in records.into_iter().filter(|&index| index >= known.0) {
                let read = || {
                    Ok(Erasure::read(
                        Index(index),
                        self.id(index)?,
                        &Header::decode(self.frame(index, Depth::Heads)?.head(index)?.header)?,
                        &run,
                    ))
                };
                unless_damaged(read())?
                    .flatten()
                    .into_iter()
                    .for_each(|record| Arc::make_mut(&mut all).add(record));
            }
            *known = KnownErasures(self.size(), all);
        }
        Ok(known.1.clone())
    }
}

impl Reader {
    pub(crate) fn erasures(&self) -> Result<Arc<Erasures>> {
        self.with_view(View::erasures)
    }

    /// Why an erasure is not finished, if one is not.
    pub fn unerased(&self) -> Result<Option<String>> {
        let is_stopped = !self.folder.erasing()?.is_empty();
        Ok(self.folder.unerased()?.or_else(|| is_stopped.then(|| "- it is under way, or was stopped".into())))
    }

    /// The keys whose erasure records count, with some that the caller trusts.
    pub(crate) fn erasers(&self, given: &[VerifierKey]) -> Result<Vec<VerifierKey>> {
        self.with_view(|view| view.erasers(given))
    }

    /// A record with its proof under a checkpoint.
    pub(crate) fn carry(&self, record: Index, at: &Checkpoint, voucher: [u8; 96]) -> Result<Carried> {
        Ok(Carried { proof: self.prove(record, &[], at)?.to_string(), voucher: voucher.into() })
    }

    /// Those of these records that a checkpoint covers, each with its proof.
    pub(crate) fn carry_all(
        &self,
        records: impl IntoIterator<Item = NodeId>,
        at: &Checkpoint,
    ) -> Result<Vec<Carried>> {
        let found = records.into_iter().filter_map(|record| self.find_id(&record).transpose());
        let covered = found.filter(|index| index.as_ref().map_or(true, |index| index.0 < at.size().0));
        covered
            .map(|index| self.carry(index?, at, self.with_view(|view| view.epochs().voucher(at))?))
            .collect()
    }

    /// How many nodes were sealed at least this long ago.
    pub(crate) fn sealed_longer_than(&self, age: Age) -> Result<u64> {
        let now = (self.folder.env.clock)();
        self.with_view(|view| {
            // The clock may have gone back, so this is no search.
            let mut size = 0;
            for number in 1..view.epochs().count() {
                let epoch = view.epochs().get(number)?;
                if !age.has_passed(epoch.time, now) {
                    break;
                }
                size = epoch.end.size;
            }
            Ok(size)
        })
    }

    /// Shows `look` each of the first nodes: its index, whether it is one of the log's own records, and its stored header.
    pub(crate) fn each_header(&self, size: u64, mut look: impl FnMut(u64, bool, &[u8])) -> Result<()> {
        let mut next = 0;
        while next < size {
            let frame = self.with_view(|view| view.frame(next, Depth::Heads))?;
            frame.check(Depth::Heads)?;
            for head in frame.heads().take((size - frame.start.size) as usize) {
                let head = head?;
                look(head.index, head.names.run.starts_with(self.folder.own_run.as_bytes()), head.header);
            }
            next = frame.end.size;
        }
        Ok(())
    }
}

/// Checks hot frames that come from elsewhere. In those a payload is gone only if it arrived so, and then the same
/// commit has a record of that.
#[derive(Default)]
pub(super) struct Arrivals {
    waiting: Vec<(u64, erasure::Fields, Damage)>,
    records: Erasures,
}

impl Arrivals {
    pub fn take(&mut self, frame: &Frame, run: &str) -> Result<()> {
        for record in frame.records() {
            let record = record?;
            let (index, erased) = (record.head.index, record.content.erased());
            self.waiting.extend((erased != 0).then(|| (index, erased, record.unexplained())));
            if let Some(id) = record.stored_id().filter(|_| record.head.names.run == run.as_bytes()) {
                let read = Erasure::read(Index(index), id, &Header::decode(record.head.header)?, run);
                read.into_iter().for_each(|erasure| self.records.add(erasure));
                self.waiting.retain(|&(index, erased, _)| erased & !self.records.fields_of(index) != 0);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.waiting.into_iter().next().map_or(Ok(()), |(.., damage)| Err(damage.into()))
    }
}
