//! The erasure records that a log has, which every reader obeys.

use std::sync::{Arc, PoisonError};

use super::{
    reader::FolderReader,
    view::{KnownErasures, View},
};
use crate::{
    error::{Result, top::unless_damaged},
    node::{
        Header, Index, NodeId,
        erasure::{Erasure, Erasures},
    },
    segment::{Depth, Source},
    verify::{Checkpoint, VerifierKey, carried::Carried},
};

impl View {
    /// Returns the log's erasure records. A damaged record is skipped, so that other nodes stay readable, and an audit
    /// reports it.
    pub fn erasures(&self) -> Result<Arc<Erasures>> {
        let mut known = self.known_erasures.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 != self.size() {
            if known.0 > self.size() {
                *known = KnownErasures::default();
            }
            let run = self.folder.erasure_run();
            let mut all = known.1.clone();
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
                if let Some(record) = unless_damaged(read())?.flatten() {
                    Arc::make_mut(&mut all).add(record);
                }
            }
            *known = KnownErasures(self.size(), all);
        }
        Ok(known.1.clone())
    }
}

impl FolderReader {
    pub(crate) fn erasures(&self) -> Result<Arc<Erasures>> {
        self.with_view(View::erasures)
    }

    /// Returns the keys whose erasure records are accepted, including the `given` keys that the caller trusts.
    pub(crate) fn erasers(&self, given: &[VerifierKey]) -> Result<Vec<VerifierKey>> {
        self.with_view(|view| view.erasers(given))
    }

    /// Returns an erasure record with its inclusion proof under the checkpoint `at`.
    pub(crate) fn carry(&self, record: Index, at: &Checkpoint, voucher: [u8; 96]) -> Result<Carried> {
        Ok(Carried { proof: self.prove(record, &[], at)?.to_string(), voucher: voucher.into() })
    }

    /// Returns each of these erasure records that the checkpoint `at` covers, with its inclusion proof.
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
}

impl View {
    /// Returns the keys whose erasure records are accepted: the log's own, the `given` ones, and those that a replica
    /// follows. A copy may get a rewritten file before it has the epoch that introduces the signing key.
    pub(crate) fn erasers(&self, given: &[VerifierKey]) -> Result<Vec<VerifierKey>> {
        let followed = self.folder.config.replica.as_ref().map_or(&[][..], |replica| &replica.keys);
        Ok([&self.epochs().keys()?, given, followed].concat())
    }
}
