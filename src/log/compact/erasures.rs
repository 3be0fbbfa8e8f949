//! Removing the bytes that erasure records cover.

use std::ops::Range;

use super::closed::{ClosedSegments, Select, ToCarry};
use crate::{
    disk::{absent_as_none, interface::Access},
    error::{Result, top::unless_damaged},
    log::{
        epoch::extent::Extent,
        layout::{SEGMENTS, SET_ASIDE},
        lock::WriteLock,
    },
    node::erasure::{Erasure, ErasureSet, Erasures},
    segment::{Tier, cold::Cold},
    verify::carried::Carried,
};

/// The number of erasure records that a cold file may carry before the next erasure replaces them with a summary.
const MAX_UNSUMMED: usize = 32;

/// A test of whether some bytes may contain a text that is to be erased.
pub(crate) type HasText<'a> = &'a dyn Fn(&[u8]) -> bool;

/// A closed segment with nodes that some erasure record covers.
pub(crate) struct Touched {
    pub nodes: Range<u64>,
    /// Whether the segment's file may still hold payloads that should be erased.
    pub is_stale: bool,
    /// Whether the segment is evicted, so that its local file is only a stub.
    pub is_evicted: bool,
}

impl ClosedSegments {
    /// Returns the sealed erasure records that cover any of a segment's `nodes` and are not among the `carried`
    /// records, which its file already holds.
    fn records_due(&self, nodes: &Range<u64>, carried: &Erasures) -> Result<Vec<Erasure>> {
        let sealed = self.reader()?.latest_epoch().checkpoint.size();
        let mut due = self.reader()?.with_view(|view| view.erasures_due(nodes, carried))?;
        due.retain(|record| record.index.0 < sealed.0);
        Ok(due)
    }

    pub fn is_stale(&self, cold: &Cold) -> Result<bool> {
        Ok(!self.records_due(&cold.nodes(), cold.erasures()?)?.is_empty())
    }

    /// Returns the erasure records to store in a segment's next cold file: those that it holds now (`carried`),
    /// followed by newer ones that cover its nodes. Records before the newest group of summaries are left out.
    pub(super) fn records_for(&self, nodes: &Range<u64>, carried: Vec<Carried>) -> Result<ToCarry> {
        let done = carried.iter().map(|one| Ok(one.read()?.0)).collect::<Result<Erasures>>()?;
        let due = self.records_due(nodes, &done)?;
        let carried = done.records.into_iter().zip(carried.into_iter().map(Some));
        let mut records: Vec<_> = carried.chain(due.into_iter().map(|record| (record, None))).collect();
        records.sort_by_key(|(record, _)| record.index);
        let starts_group = |&place: &usize| records[place].0.is_summary && !records[place - 1].0.is_summary;
        let dropped = (1..records.len()).rfind(starts_group).unwrap_or(0);

        let mut next = ToCarry { erasures: Vec::new(), erased: Erasures::default(), dropped: dropped as u64 };
        for (record, carried) in records.into_iter().skip(dropped) {
            next.erasures.push(carried.map_or_else(|| self.carry(&record), Ok)?);
            next.erased.add(record);
        }
        Ok(next)
    }

    /// Proves a record under the first epoch that covers it, so that every copy of the log writes the same bytes.
    fn carry(&self, record: &Erasure) -> Result<Carried> {
        let reader = self.reader()?;
        let (at, voucher) = reader.with_view(|view| {
            let epoch = view.epochs().get(view.epochs().first_reaching(record.index.0 + 1)?)?;
            Ok((epoch.checkpoint(), view.epochs().voucher_of(&epoch)?))
        })?;
        reader.carry(record.index, &at, voucher)
    }

    /// Finds the segments that `to_erase` touches and whose cold files carry too many erasure records. For each,
    /// returns every payload that will then be erased in it, for the caller to restate in a summary. Summaries keep the
    /// cost of an erasure from growing with the number of earlier erasures.
    pub fn to_sum_up(&self, to_erase: &ErasureSet) -> Result<Vec<ErasureSet>> {
        let mut sums = Vec::new();
        for (nodes, listed) in self.select(Select::Closed)?.into_iter().zip(self.segments().listed()) {
            if listed.has(Tier::Hot) || !to_erase.touches(&nodes) {
                continue;
            }
            let read = || Ok(self.open_cold(&nodes)?.erasures()?.clone());
            let Some(carried) = unless_damaged(read())? else { continue };
            let summaries = carried.records.iter().filter(|record| record.is_summary).count();
            if carried.records.len() >= MAX_UNSUMMED + summaries + summaries / 2 {
                let due = self.reader()?.with_view(|view| view.erasures_due(&nodes, &carried))?;
                let mut erased = Erasures::clone(&carried);
                for record in due {
                    erased.add(record);
                }
                sums.push(erased.among(nodes, to_erase));
            }
        }
        Ok(sums)
    }

    /// Returns the closed segments that have a node in `only` or, if that is `None`, a node that any erasure record
    /// covers.
    pub fn touched(&self, only: Option<&ErasureSet>) -> Result<Vec<Touched>> {
        let reader = self.reader()?;
        let mut touched = Vec::new();
        for (nodes, listed) in self.select(Select::Closed)?.into_iter().zip(self.segments().listed()) {
            let is_touched = match only {
                Some(only) => only.touches(&nodes),
                None => reader.erasures()?.touch(&nodes),
            };
            if is_touched {
                let is_stale = match listed.has(Tier::Hot) {
                    // A record in the same segment as its nodes describes copied nodes that arrived already erased.
                    true => !reader.with_view(|view| view.erasure_records(&nodes, nodes.end))?.is_empty(),
                    // A damaged segment counts as stale, so that rewriting it reports the damage.
                    false => unless_damaged(self.open_cold(&nodes).and_then(|cold| self.is_stale(&cold)))?
                        .unwrap_or(true),
                };
                touched.push(Touched { nodes, is_stale, is_evicted: listed.tier() == Tier::Evicted });
            }
        }
        Ok(touched)
    }

    /// Deletes the temporary files and set-aside damaged copies of these segments, which could still hold erased
    /// payloads. Returns how many set-aside files were deleted. If any of the segments still needs rewriting, every
    /// set-aside file is deleted, since an interrupted commit was most likely sent again.
    pub fn remove_leftovers(&self, touched: &[Touched]) -> Result<u64> {
        let files = &self.folder.files;
        let any_is_stale = touched.iter().any(|one| one.is_stale);
        let mut removed = 0;
        let is_of_touched = |name: &str| {
            let first = name.split('.').next().and_then(|digits| digits.parse().ok());
            first.is_some_and(|first| touched.binary_search_by_key(&first, |one| one.nodes.start).is_ok())
        };
        for part in [SET_ASIDE, SEGMENTS].into_iter().filter(|_| !touched.is_empty()) {
            let dir = self.folder.path(part);
            let Some(names) = absent_as_none(files.list(&dir))? else { continue };
            let goes = |name: &&String| match part {
                SET_ASIDE => any_is_stale || is_of_touched(name),
                _ => name.ends_with(".tmp") && is_of_touched(name),
            };
            for name in names.iter().filter(goes) {
                files.remove(&dir.join(name))?;
                removed += u64::from(part == SET_ASIDE);
            }
            self.settle(part)?;
        }
        Ok(removed)
    }

    /// Deletes every file in the `set-aside` folder that may contain the text to erase, and returns how many were
    /// deleted. The text of an interrupted commit may be in such a file without being in any node.
    pub fn remove_set_aside(&self, has_text: HasText<'_>) -> Result<u64> {
        let files = &self.folder.files;
        let dir = self.folder.path(SET_ASIDE);
        let mut removed = 0;
        for name in absent_as_none(files.list(&dir))?.unwrap_or_default() {
            let bytes = files.open(&dir.join(&name), Access::Read)?.read_all()?;
            if self.folder.secrecy.is_encrypted() || name.contains(".cold") || has_text(&bytes) {
                files.remove(&dir.join(name))?;
                removed += 1;
            }
        }
        // `remove_leftovers` syncs this folder only if some node is erased.
        if removed > 0 { self.settle(SET_ASIDE).map(|()| removed) } else { Ok(0) }
    }

    /// Syncs a subfolder to make removals durable, including those of a process that was killed before it synced.
    fn settle(&self, part: &str) -> Result<()> {
        Ok(absent_as_none(self.folder.files.sync_dir(&self.folder.path(part))).map(drop)?)
    }

    /// Resumes any interrupted erasure, by rewriting the local segments that still hold erased payloads. If no archive
    /// can hold other copies, that finishes the erasure.
    pub fn resume_erasing(&mut self) -> Result<()> {
        if self.folder.erasing()?.is_empty() {
            return Ok(());
        }
        let begun = self.begun()?;
        let touched = self.touched(None)?;
        self.remove_leftovers(&touched)?;
        for one in touched.iter().filter(|one| one.is_stale && !one.is_evicted) {
            self.rewrite(one.nodes.clone())?;
        }
        let has_archive = self.folder.current_config()?.archive.is_some();
        if touched.iter().all(|one| !has_archive && !one.is_evicted) {
            self.end_erasing(&begun)?;
        }
        self.refresh()
    }

    /// Lists the markers of the erasures that may be unfinished, and then refreshes this handle. Returns the markers
    /// with the log's size.
    pub fn begun(&mut self) -> Result<Begun> {
        let folder = self.folder.clone();
        let markers = self.folder.erasing()?;
        let reach = match folder.config.replica {
            Some(_) => 0,
            // No reader sees a killed writer's last commit until another writer has recovered the log.
            None => {
                WriteLock::open(&folder.files, &folder.dir)?
                    .take()
                    .and_then(|_held| Extent::for_writing(&folder))?
                    .end
                    .size
            }
        };
        self.refresh().map(|()| Begun { markers, reach })
    }

    /// Marks the `begun` erasures as finished by removing their marker files. It does nothing if some of their records
    /// may not be sealed in this folder yet.
    pub fn end_erasing(&self, begun: &Begun) -> Result<()> {
        // A hot file that came back after a power cut would go unnoticed.
        self.settle(SEGMENTS)?;
        let reader = self.reader()?;
        let sealed = reader.latest_epoch().checkpoint.size().0;
        if reader.size().0 < begun.reach
            || reader.head(&self.folder.erasure_run())?.is_some_and(|newest| newest.0 >= sealed)
        {
            return Ok(());
        }
        begun
            .markers
            .iter()
            .filter(|&&size| size <= sealed)
            .try_for_each(|&size| self.folder.end_erasing(size))
    }
}

/// The markers of the erasures that may be unfinished, and the log's size when the markers were listed.
pub(crate) struct Begun {
    markers: Vec<u64>,
    /// The number of nodes that the log's files held when the markers were listed, or 0 in a replica.
    reach: u64,
}
