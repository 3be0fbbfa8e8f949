//! Making the records that a log writes about itself.

use serde::Serialize;

use super::{
    batch::BatchBuilder,
    sequencer::{CommitRequest, OnRefusal},
};
use crate::{
    error::Result,
    log::folder::Folder,
    node::{
        Precondition, Step, Value,
        erasure::{self, ErasureSet},
    },
};

/// The reason for an erasure, which is stored as the erasure record's `meta`.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct ErasureReason<'a> {
    /// The operation that erased the payloads: `erase`, `prune` or `copy`.
    pub verb: &'a str,
    pub reason: &'a str,
    /// Whether some of the payloads were younger than the log's retention period.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub despite_retention: bool,
    #[serde(skip)]
    pub by: Option<&'a str>,
}

impl Folder {
    /// Builds one of the log's own records, which says who acted, when and why. It has a time even in a reproducible
    /// log.
    pub(crate) fn record(
        &self,
        kind: &'static str,
        run: String,
        by: Option<&str>,
        meta: &impl Serialize,
    ) -> Result<Step<'static>> {
        Ok(self.bare_record(kind, run, by).meta(Value::encode(meta)?))
    }

    /// Builds one of the log's own records, with no payload.
    pub(crate) fn bare_record(&self, kind: &'static str, run: String, by: Option<&str>) -> Step<'static> {
        let mut step = Step::new(kind).run(run).no_parents();
        step.header.agent = by.map(|by| by.to_owned().into());
        step.at(Some((self.env.clock)())).on(Precondition::Own)
    }

    pub fn erasure_records(
        &self,
        to_erase: &ErasureSet,
        why: ErasureReason<'_>,
    ) -> Result<Vec<Step<'static>>> {
        let record = self.record(erasure::KIND, self.erasure_run(), why.by, &why)?;
        Ok(to_erase
            .spelled()
            .into_iter()
            .map(|(fields, nodes)| record.clone().name(fields).within(nodes))
            .collect())
    }

    /// Builds the summaries that restate `erased`, which is what several erasure records cover.
    pub fn erasure_summaries(&self, erased: &ErasureSet) -> Vec<Step<'static>> {
        let summary = self.bare_record(erasure::SUMMARY, self.erasure_run(), None);
        erased
            .spelled()
            .into_iter()
            .map(|(fields, nodes)| summary.clone().name(fields).within(nodes))
            .collect()
    }

    /// Builds the erasure records for copied nodes that arrive with erased payloads. The records go in the same commit
    /// as those nodes.
    pub(crate) fn explain_copies(&self, erased: &ErasureSet) -> Result<CommitRequest> {
        let mut batch = BatchBuilder::new(self, 0)?;
        let why = ErasureReason {
            verb: "copy",
            reason: "these were erased in the log that they were copied from",
            despite_retention: false,
            by: None,
        };
        self.erasure_records(erased, why)?.iter().try_for_each(|record| batch.push(record))?;
        Ok(CommitRequest::new(vec![batch.finish()], OnRefusal::DropAll))
    }
}
