//! The erasure records in a cold file, and reading from a stub whose archived object has been replaced.

use std::sync::Arc;

use super::{directory::Directory, file::Cold};
use crate::{
    node::erasure::{Erasure, Erasures},
    segment::error::{Error, Result},
    verify::{VerifierKey, error::VerifyError},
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
            let is_allowed =
                self.identity().is_extended() || all.records.iter().all(|record| !record.is_summary);
            (distinct.len() == all.records.len() && is_allowed).then(|| all.into())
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

    /// Returns the file from which this one's payloads are read. That is this one, unless it is a stub whose archived
    /// object has been replaced. It fails if the first node's body cannot be read.
    pub fn newest(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.is_evicted() {
            let first = self.identity().first;
            self.on_newest(&mut |cold| cold.read_bodies(first..first + 1, &self.secrecy, &mut Vec::new()))?;
        }
        let mut newest = self;
        while let Some(successor) = newest.evicted.as_ref().and_then(|evicted| evicted.successor.get()) {
            newest = successor;
        }
        Ok(newest.clone())
    }

    /// Calls `read` on this file or, if an erasure or a merge has replaced its archived object, on the replacement. That
    /// happens to the evicted segments of a backup, and of a reader that has been open for a long time.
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
        let mut listing = remote.listing()?;
        let directory = loop {
            let is_gone = !listing.sizes.contains_key(&own.object());
            let holder = listing.segments.holding(own.first).filter(|_| is_gone);
            let fetched = holder.map(|object| Directory::fetch(&remote, object, listing.sizes[&object]));
            if let Some(Ok(_) | Err(Error::Disk(_))) = fetched {
                break fetched.transpose()?;
            }
            // The replacement may have been replaced in turn, while it was listed or since.
            let again = remote.listing()?;
            if again.segments == listing.segments {
                return Ok(None);
            }
            listing = again;
        };
        let replaces_own = |Directory { identity, .. }: &Directory| {
            let nodes = identity.nodes();
            identity.log == own.log
                && own.nodes().end <= nodes.end
                && (nodes != own.nodes() || identity.generation > own.generation)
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
        Ok(directory.filter(replaces_own).map(lay_out))
    }
}
