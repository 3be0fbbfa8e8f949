//! Adopting from a known peer, and finding the adopted payloads that it has erased since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    adopt::{AdoptOptions, Adopted, adopt},
    ids::{Indexes, each_id},
    last_look::LastLook,
    peer::Peer,
    peers::KnownPeer,
};
use crate::{
    erasure::{self, Selection},
    error::{Error, ExchangeError, LookupError, Result},
    log::{FolderReader, FolderWriter, Location, Progress},
    node::{
        Field, Index,
        erasure::{Erasure, Fields, RUN_SUFFIX, bit, each},
        header::own_run_of,
    },
};

/// The result of synchronising with one peer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Synced {
    /// The nodes that were adopted.
    #[serde(flatten)]
    pub adopted: Adopted,
    /// The adopted nodes that still have payloads here which the peer has erased, in this round or earlier.
    pub erased_there: Vec<ErasedThere>,
}

/// An adopted node, and those of its payloads that its source has erased and this log has not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErasedThere {
    /// The node's index in this log.
    pub index: Index,
    /// The payloads that are erased only there.
    pub fields: Vec<Field>,
}

/// How many of a peer's erasure records have been looked at, and what they cover that is still here.
#[derive(Default, Serialize, Deserialize)]
struct Outstanding {
    records: usize,
    payloads: Vec<(Index, Fields)>,
}

/// Adopts all that `peer` has and this log lacks, under the name of `known` unless it was adopted under another before.
/// Nothing is erased here because the peer has erased it; [`erase_as_source_did`] does that.
///
/// It fails as [`adopt`] does.
pub fn sync(writer: &FolderWriter, known: &KnownPeer, peer: &Peer, progress: Progress<'_>) -> Result<Synced> {
    let options = AdoptOptions { keys: &known.keys, run: None, name: Some(&known.name), progress };
    let adopted = match adopt(writer, peer, &options) {
        Err(Error::Exchange(ExchangeError::AdoptedAs(_))) => {
            adopt(writer, peer, &AdoptOptions { name: None, ..options })
        }
        adopted => adopted,
    }?;
    let payloads = writer.with_reader(|reader| erased_there(reader, known, peer, &adopted))?;
    let listed = |(index, fields)| ErasedThere { index, fields: each(fields).collect() };
    Ok(Synced { adopted, erased_there: payloads.into_iter().map(listed).collect() })
}

fn erased_there(
    reader: &FolderReader,
    known: &KnownPeer,
    peer: &Peer,
    adopted: &Adopted,
) -> Result<Vec<(Index, Fields)>> {
    let run = format!("{}{RUN_SUFFIX}", own_run_of(&adopted.log.0));
    let records = erasure_records(reader, &run)?;
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let note = format!("{}.erased", adopted.log);
    let (before, mut checkpoint) =
        LastLook::<Outstanding>::read(reader, &note)?.map(|(look, seen)| (look.found, seen)).unzip();
    let before = before.unwrap_or_default();
    let mut covered = BTreeMap::from_iter(before.payloads.iter().copied());
    if records.len() > before.records {
        let theirs = peer.checkpoint(&known.keys)?;
        let tree = peer.tree(&theirs)?;
        for link in reader.links_at(&records[before.records..])? {
            // A record names its nodes by their indexes in the other log, which all come before the record's own there.
            let record = Erasure::read(Index(theirs.size().0), link.id, &link.header, &run);
            let Some(record) = record.filter(|record| !record.is_summary) else { continue };
            each_id(&tree, &Indexes(record.nodes), |_, id| {
                if let Some(index) = reader.find_id(&id)? {
                    *covered.entry(index).or_default() |= record.fields;
                }
                Ok(())
            })?;
        }
        checkpoint = Some((*theirs).clone());
    }

    let mut payloads = Vec::new();
    for node in reader.nodes_at(covered.keys().copied()) {
        let node = node?;
        let present = each(covered[&node.index]).filter(|&field| node.payloads[field].value().is_some());
        let fields = present.fold(0, |all, field| all | bit(field));
        // The peer may have erased its copy of a step that is this log's own.
        if fields != 0 && node.source.is_some() {
            payloads.push((node.index, fields));
        }
    }
    if let Some(checkpoint) =
        checkpoint.filter(|_| records.len() > before.records || payloads != before.payloads)
    {
        let outstanding = Outstanding { records: records.len(), payloads: payloads.clone() };
        LastLook::write(reader, &note, reader.size(), &checkpoint, outstanding)?;
    }
    Ok(payloads)
}

/// Returns the adopted nodes of another log's run of erasure records, whichever source they came through, oldest first.
fn erasure_records(reader: &FolderReader, run: &str) -> Result<Vec<Index>> {
    let mut records = Vec::new();
    for source in reader.with_view(|view| Ok(view.sources()?.names()))? {
        match reader.run(&format!("{source}:{run}")) {
            Err(Error::Lookup(LookupError::NoRun(_))) => {}
            found => records.append(&mut found?),
        }
    }
    records.sort();
    Ok(records)
}

/// Erases in this log the payloads that a [`sync`] found its source to have erased, and returns the number of their nodes.
///
/// It fails as [`erasure::erase`] does, for example if one of the nodes is under a legal hold here.
pub fn erase_as_source_did(log: &Location, synced: &Synced, by: Option<&str>) -> Result<u64> {
    let mut by_fields = BTreeMap::<Fields, Selection>::new();
    for ErasedThere { index, fields } in &synced.erased_there {
        let same = by_fields.entry(fields.iter().fold(0, |all, &field| all | bit(field))).or_default();
        same.fields.clone_from(fields);
        same.nodes.push(format!("@{index}"));
    }
    let reason = format!("erased in {}, from which it was adopted", synced.adopted.source);
    by_fields.values().map(|selection| Ok(erasure::erase(log, selection, &reason, by)?.nodes)).sum()
}
