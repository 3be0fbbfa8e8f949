//! The erasure records in a cold file, and reading from a stub whose archived object an erasure has replaced.

use std::sync::Arc;

use super::{
    directory::{Directory, TRAILER_BYTES},
    file::Cold,
};
use crate::{
    node::erasure::{Erasure, Erasures},
    segment::{
        damage::Affected,
        error::{Error, Result},
    },
    verify::{VerifierKey, carried::Carried, error::VerifyError},
};

impl Cold {
    /// Returns the erasure records that the file carries. It fails if a record is malformed or repeated, or is not for
    /// this file's nodes. [`Self::check_erasers`] checks who signed the records.
    pub fn erasures(&self) -> Result<&Arc<Erasures>> {
        let read = || {
            let mut all = Erasures::default();
            for carried in &self.identity().erasures {
                let fits = |(record, log): &(Erasure, _)| {
                    *log == self.identity().log.0 && record.touches(&self.nodes())
                };
                all.add(carried.read().ok().filter(fits)?.0);
            }
            let distinct: foldhash::HashSet<_> = all.records.iter().map(|record| record.id).collect();
            let summaries = all.records.iter().take_while(|record| record.is_summary).count();
            let is_in_order = match self.identity().superseded {
                0 => summaries == 0,
                _ => summaries > 0 && all.records.is_sorted_by_key(|record| record.index),
            };
            let has_late_summary = all.records[summaries..].iter().any(|record| record.is_summary);
            (distinct.len() == all.records.len() && is_in_order && !has_late_summary).then(|| all.into())
        };
        let read = self.erasures.get_or_init(read).as_ref();
        Ok(read.ok_or_else(|| self.damage("it carries something that is no erasure record for its nodes"))?)
    }

    /// Checks the signatures of the carried erasure records. It fails unless one of `keys` signed each record as a
    /// record of this log.
    pub fn check_erasers(&self, keys: &[VerifierKey]) -> Result<(), VerifyError> {
        self.identity()
            .erasures
            .iter()
            .try_for_each(|carried| carried.check(keys, self.identity().checkpoint.origin()))
    }

    /// Returns the erasure records that account for the file's erased payloads, and the number of earlier records that
    /// summaries have superseded. For an evicted segment, they come from the newest generation in the archive. It fails
    /// if the first node's body cannot be read.
    pub fn carried(&self) -> Result<(Vec<Carried>, u64)> {
        let first = self.identity().first;
        self.on_newest(&mut |cold| {
            cold.read_bodies(first..first + 1, &self.secrecy, &mut Vec::new())
                .map(|()| (cold.identity().erasures.clone(), cold.identity().superseded))
        })
    }

    /// Calls `read` on this file or, if an erasure has replaced its archived object, on the object's newer generation.
    /// That happens to the evicted segments of a backup, and of a reader that has been open for a long time.
    pub(super) fn on_newest<T>(&self, read: &mut dyn FnMut(&Self) -> Result<T>) -> Result<T> {
        let Some(evicted) = &self.evicted else { return read(self) };
        if evicted.successor.get().is_none() {
            match read(self) {
                Err(damage @ Error::Damaged(_)) => {
                    _ = evicted.successor.set(self.find_successor()?.ok_or(damage)?)
                }
                other => return other,
            }
        }
        evicted.successor.wait().on_newest(read)
    }

    fn find_successor(&self) -> Result<Option<Arc<Self>>> {
        let Some(connect) = self.evicted.as_ref().map(|evicted| evicted.connect.clone()) else {
            return Ok(None);
        };
        let remote = connect()?;
        let own = self.identity();
        let nodes = Affected::Among(self.nodes());
        if remote.size(&self.name_in_archive())?.is_some() {
            return Ok(None);
        }
        let generation = |name: &str| {
            let later = name.split('.').nth(1)?.parse().ok().filter(|&later| later > own.generation());
            later.filter(|&later| name == Self::object_name(own.first, later))
        };
        let newest = remote
            .list(&|name| generation(name).is_some())?
            .into_iter()
            .max_by_key(|(name, _)| generation(name));
        let Some((name, size)) = newest.filter(|&(_, size)| size >= TRAILER_BYTES as u64) else {
            return Ok(None);
        };
        let trailer = remote.read(&name, size - TRAILER_BYTES as u64..size, &nodes)?;
        let length = trailer.first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
        let directory =
            Directory::decode(&remote.read(&name, size.saturating_sub(length.into())..size, &nodes)?, false);
        let fits = |Directory { identity, .. }: &Directory| {
            (identity.log, identity.nodes(), Some(identity.generation()))
                == (own.log, own.nodes(), generation(&name))
        };
        let lay_out = |directory| {
            Self::laid_out(
                self.file.clone(),
                directory,
                self.secrecy.clone(),
                Some(connect),
                self.cache.clone(),
            )
        };
        Ok(directory.filter(fits).map(lay_out))
    }
}
