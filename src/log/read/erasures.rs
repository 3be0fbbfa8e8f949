//! The erasure records that a log has, which every reader obeys.

use std::{
    ops::Range,
    sync::{Arc, MutexGuard},
};

use super::{
    reader::FolderReader,
    view::{KnownErasures, View},
};
use crate::{
    error::{Result, top::unless_damaged},
    log::index::entry::{Block, Name, Subject},
    node::{
        Header, Index, NodeId, Payloads,
        erasure::{Erasure, Erasures},
    },
    parallel::locked,
    segment::{Depth, Source, cold::Cold},
    verify::VerifierKey,
};

/// The number of neighbouring nodes whose erasure records are looked up together.
const NEIGHBOURS: u64 = 64;

impl View {
    /// Returns all the log's erasure records. A damaged record is skipped, so that other nodes stay readable, and an
    /// audit reports it.
    pub fn erasures(&self) -> Result<Arc<Erasures>> {
        self.load_all(&mut *self.current_erasures()?)
    }

    /// Returns all the log's erasure records, if that takes no reading.
    pub(super) fn erasures_if_loaded(&self) -> Result<Option<Arc<Erasures>>> {
        let known = self.current_erasures()?;
        Ok((known.all_below == known.size).then(|| known.all.clone()))
    }

    /// Returns at least the erasure records that touch node `index`. The cost does not grow with the number of other
    /// records, unless so many nodes are asked about that reading them all is cheaper.
    pub fn erasures_of(&self, index: u64) -> Result<Arc<Erasures>> {
        let mut known = self.current_erasures()?;
        if known.spent >= known.count || known.all_below == known.size {
            return self.load_all(&mut known);
        }
        if !known.nearby.0.contains(&index) {
            let start = index - index % NEIGHBOURS;
            let nodes = start..start + NEIGHBOURS;
            let records = self.records_touching(&nodes, 0, &[false])?;
            known.spent += 1 + records.len() as u64;
            known.nearby = (nodes, Arc::new(records.into_iter().collect()));
        }
        Ok(known.nearby.1.clone())
    }

    /// Returns the erasure records and summaries that touch `nodes` and have an index from `from` on, oldest first.
    pub fn erasure_records(&self, nodes: &Range<u64>, from: u64) -> Result<Vec<Erasure>> {
        match self.current_erasures()?.count {
            1.. if !nodes.is_empty() => self.records_touching(nodes, from, &[false, true]),
            _ => Ok(Vec::new()),
        }
    }

    /// Returns the erasure records that cover any of a cold file's nodes, and have not yet been carried out in it.
    pub fn erasures_due(&self, cold: &Cold) -> Result<Vec<Erasure>> {
        let done: foldhash::HashSet<_> = cold.erasures()?.records.iter().map(|record| record.id).collect();
        let mut due = self.erasure_records(&cold.nodes(), cold.identity().summed_to)?;
        due.retain(|record| !record.is_summary && !done.contains(&record.id));
        Ok(due)
    }

    /// Returns the number of the log's erasure records and summaries.
    pub fn erasure_count(&self) -> Result<u64> {
        Ok(self.current_erasures()?.count)
    }

    /// Returns the erasure records among the log's newest `count` records and summaries.
    pub fn newest_erasures(&self, count: u64) -> Result<Erasures> {
        let run = self.folder.erasure_run();
        let Some(first) = self.find_name(Name::run(Source::LOCAL, run.as_bytes()))? else {
            return Ok(Erasures::default());
        };
        let records = self.read_erasures(self.members(first)?.iter().rev().take(count as usize))?;
        Ok(records.into_iter().filter(|record| !record.is_summary).collect())
    }

    /// Checks that each summary in a cold file says of its nodes only what the log's erasure records say. A summary beyond
    /// a copy's end cannot be checked.
    pub fn check_summaries(&self, cold: &Cold) -> Result<()> {
        let records = &cold.erasures()?.records;
        for summary in records.iter().filter(|record| record.is_summary && record.index.0 < self.size()) {
            if !self.erasures()?.cover(summary, &cold.nodes()) {
                let cause = format!("its summary @{} claims an erasure that no record made", summary.index);
                return Err(cold.damage(cause).into());
            }
        }
        Ok(())
    }

    fn current_erasures(&self) -> Result<MutexGuard<'_, KnownErasures>> {
        let mut known = locked(&self.known_erasures);
        if known.size != self.size() {
            if known.size > self.size() {
                *known = KnownErasures::default();
            }
            let run = self.folder.erasure_run();
            let first = unless_damaged(self.find_name(Name::run(Source::LOCAL, run.as_bytes())))?.flatten();
            let count = first.map_or(Ok(0), |first| self.members(first).map(|members| members.count()))?;
            if count != known.count {
                (known.nearby, known.spent) = Default::default();
            }
            (known.size, known.count) = (self.size(), count);
        }
        Ok(known)
    }

    fn load_all(&self, known: &mut KnownErasures) -> Result<Arc<Erasures>> {
        if known.all_below != known.size {
            let run = self.folder.erasure_run();
            let members = unless_damaged(self.members_of(Source::LOCAL, &run))?.unwrap_or_default();
            let records =
                self.read_erasures(members.into_iter().filter(|&index| index >= known.all_below))?;
            for record in records.into_iter().filter(|record| !record.is_summary) {
                Arc::make_mut(&mut known.all).add(record);
            }
            known.all_below = known.size;
        }
        Ok(known.all.clone())
    }

    fn records_touching(
        &self,
        nodes: &Range<u64>,
        from: u64,
        summary_or_not: &[bool],
    ) -> Result<Vec<Erasure>> {
        let mut candidates = Vec::new();
        for block in Block::overlapping(nodes) {
            for &is_summary in summary_or_not {
                let about = self.about(Subject::Erased { block, is_summary })?;
                candidates.extend(about.iter().rev().take_while(|&index| index >= from));
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        let mut records = self.read_erasures(candidates)?;
        records.retain(|record| record.touches(nodes) && summary_or_not.contains(&record.is_summary));
        Ok(records)
    }

    /// Returns those of the nodes at `indexes` that are intact erasure records or summaries of this log.
    fn read_erasures(&self, indexes: impl IntoIterator<Item = u64>) -> Result<Vec<Erasure>> {
        let run = self.folder.erasure_run();
        let mut records = Vec::new();
        for index in indexes {
            let read = || {
                let frame = self.frame(index, Depth::Heads)?;
                let head = frame.head(index)?;
                let record =
                    Erasure::read(Index(index), self.id(index)?, &Header::decode(head.header)?, &run);
                Ok(record.filter(|_| head.source == Source::LOCAL))
            };
            records.extend(unless_damaged(read())?.flatten());
        }
        Ok(records)
    }
}

impl FolderReader {
    pub(crate) fn erasures(&self) -> Result<Arc<Erasures>> {
        self.with_view(View::erasures)
    }

    /// Returns, for each payload of a node, the id of the record that erases it.
    pub(crate) fn erasers_of(&self, index: Index) -> Result<Payloads<Option<NodeId>>> {
        Ok(self.find(|view| Ok(Some(view.erasures_of(index.0)?.of(index.0))))?.unwrap_or_default())
    }

    /// Returns the keys whose erasure records are accepted, including the `given` keys that the caller trusts.
    pub(crate) fn erasers(&self, given: &[VerifierKey]) -> Result<Vec<VerifierKey>> {
        self.with_view(|view| view.erasers(given))
    }
}

impl View {
    /// Returns the keys whose erasure records are accepted: the log's own, the `given` ones, and those that a replica
    /// follows. A copy may get a rewritten file before it has the epoch that introduces the signing key.
    pub(crate) fn erasers(&self, given: &[VerifierKey]) -> Result<Vec<VerifierKey>> {
        let followed = self.folder.config.replica.as_ref().map_or(&[][..], |replica| &replica.keys);
        Ok([&self.epochs().keys()?, given, followed].concat())
    }
}
