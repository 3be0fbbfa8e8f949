//! Which erasure records a cold file carries, and the summaries that keep them few.
//!
//! Each carried record costs over a kilobyte, and a nightly `prune` makes thousands. So every 32nd record is followed by a
//! summary of the last 32, every 1,024th by one of the last 1,024, and so on. A file carries a summary in place of the
//! records that it restates.

use std::ops::Range;

use crate::{
    error::Result,
    log::read::reader::FolderReader,
    node::{
        Step,
        erasure::{Erasure, ErasureSet, Erasures},
    },
    segment::cold::ToCarry,
    verify::carried::Carried,
};

/// The number of records that the smallest summary restates, and that a file carries before it uses summaries.
const FAN_IN: u64 = 32;

/// Returns the summaries that are to follow the next `new_records` erasure records, which cover `to_erase`.
pub(crate) fn summaries_due(
    reader: &FolderReader,
    to_erase: &ErasureSet,
    new_records: u64,
) -> Result<Vec<Step<'static>>> {
    let before = reader.with_view(|view| view.erasure_count())?;
    let mut summaries = Vec::new();
    let mut span = FAN_IN;
    while (before + new_records + summaries.len() as u64) / span > before / span {
        let restated = reader.with_view(|view| view.newest_erasures(before % span))?;
        let wider = reader.folder.erasure_summaries(&restated.together_with(to_erase));
        if 2 * wider.len() as u64 <= restated.records.len() as u64 + new_records {
            summaries = wider;
        }
        span *= FAN_IN;
    }
    Ok(summaries)
}

/// Adds the log's sealed erasure records to those that a cold file of `nodes` is to carry. If they are many, summaries take
/// the place of those that they restate.
pub(super) fn bring_up_to_date(
    reader: &FolderReader,
    to_carry: &mut ToCarry,
    nodes: &Range<u64>,
) -> Result<()> {
    let sealed = reader.latest_epoch().checkpoint.size().0;
    let carried: foldhash::HashSet<_> = to_carry.records.iter().map(|(record, _)| record.id).collect();
    let mut more = reader.with_view(|view| view.erasure_records(nodes, to_carry.summed_to))?;
    more.retain(|record| record.index.0 < sealed && !carried.contains(&record.id));
    let due = more.iter().filter(|record| !record.is_summary).count() as u64;
    if carried.len() as u64 + due <= FAN_IN {
        more.retain(|record| !record.is_summary);
    }
    to_carry.generation += due;

    let mut all: Vec<_> = to_carry.records.drain(..).map(|(record, proof)| (record, Some(proof))).collect();
    all.extend(more.into_iter().map(|record| (record, None)));
    all.sort_by_key(|(record, _)| record.index);
    let mut summaries = Erasures::default();
    for (record, proof) in all.into_iter().rev() {
        // A copy would count a record beyond its end a second time, once it had caught up.
        if record.index.0 < sealed && summaries.cover(&record, nodes) {
            continue;
        }
        if record.is_summary {
            to_carry.summed_to = to_carry.summed_to.max(record.index.0.min(sealed));
            summaries.add(record.clone());
        }
        let proof = proof.map_or_else(|| prove(reader, &record), Ok)?;
        to_carry.records.push((record, proof));
    }
    to_carry.records.reverse();
    Ok(())
}

/// Proves a record under the first epoch that covers it, so that every copy of the log writes the same bytes.
fn prove(reader: &FolderReader, record: &Erasure) -> Result<Carried> {
    let (at, voucher) = reader.with_view(|view| {
        let epoch = view.epochs().get(view.epochs().first_reaching(record.index.0 + 1)?)?;
        Ok((epoch.checkpoint(), view.epochs().voucher_of(&epoch)?))
    })?;
    reader.carry(record.index, &at, voucher)
}
