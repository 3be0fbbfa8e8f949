//! Writing the bundle of a period, in memory that does not grow with its nodes.

use std::{io::Write, ops::Range};

use serde_bytes::Bytes;

use super::{
    output::{Output, Reveal},
    period_bounds::PeriodEpochs,
};
use crate::{
    anchors::{self, with_times},
    error::{ProofError, Result},
    log::FolderReader,
    merkle::size::TreeSize,
    node::{Index, token_record},
    segment::Source,
    verify::{
        Anchor, Checkpoint,
        bundle::{
            Magic,
            packer::Packer,
            period::format::{Head, ProvenRecord, WINDOW},
        },
        disclosure::{Disclosure, joined},
        time::epoch::SIGNED_BYTES,
    },
};

/// Writes a bundle of every node in a period, proven against the checkpoint `at`. It has all their headers, their times of
/// sealing and outside times, and the records of the tokens and erasures that bear on them.
///
/// It fails if `at` is not this log's or does not cover the period and the epoch that closes it, if a node cannot be read,
/// or if `out` cannot be written.
pub fn bundle_period(
    reader: &FolderReader,
    period: &PeriodEpochs,
    reveal: &Reveal,
    at: &Checkpoint,
    out: &mut dyn Write,
) -> Result<()> {
    let size_at = |number| reader.epoch(number).map(|epoch| epoch.checkpoint.size().0);
    let signed_bytes = |number| reader.with_view(|view| view.epochs().signed_bytes(number));
    let nodes = size_at(period.before)?..size_at(period.last)?;
    let final_epoch = period.last + u64::from(period.is_closed);
    if size_at(final_epoch)? > at.size().0 {
        return Err(
            ProofError::NotCovered { index: Index(size_at(final_epoch)? - 1), size: at.size() }.into()
        );
    }

    let mut bundle =
        Output::new(reader, Magic::Period, Packer::new(nodes.start, WINDOW), reveal, u64::MAX, out)?;
    bundle.value(&head(reader, period, &nodes, at)?)?;
    for record in reader.nodes_to_prove(records_for(reader, &nodes, at)?) {
        let record = record?;
        let shown = Disclosure::of(&record, &[]).expect("a stored node has its seed");
        bundle.value(&ProvenRecord(
            record.index.0,
            shown,
            joined(&reader.inclusion_path(record.index, at.size())?),
        ))?;
    }
    let mut anchors = [anchors_in(reader, &nodes, false)?, anchors_in(reader, &nodes, true)?];
    let mut stored = reader.nodes_to_prove(nodes.clone().map(Index));
    let mut size = nodes.start;
    for number in period.before + 1..=final_epoch {
        // A verifier has the previous record already, all but its checksum.
        bundle.value(&Bytes::new(&signed_bytes(number)?[SIGNED_BYTES..]))?;
        for node in stored.by_ref().take((size_at(number)? - size) as usize) {
            for sort in &mut anchors {
                sort.announce(size, &mut bundle)?;
            }
            bundle.node(&node?)?;
            size += 1;
        }
    }
    bundle.value(&())?;
    bundle.finish()
}

fn head(reader: &FolderReader, period: &PeriodEpochs, nodes: &Range<u64>, at: &Checkpoint) -> Result<Head> {
    let checkpoint = with_times(reader, at.clone(), TreeSize(nodes.end))?.to_string();
    let hashes = joined(&reader.consistency_path(TreeSize(nodes.end), at.size())?);
    let log = reader.folder.config.fixed_settings();
    reader.with_view(|view| {
        let signed = view.epochs().signed_bytes(period.before)?;
        let (earlier, before) = signed.split_at(if period.before == 0 { 0 } else { SIGNED_BYTES });
        Ok(Head {
            checkpoint: checkpoint.clone(),
            log: log.id.0.into(),
            voucher: view.epochs().voucher(at)?.into(),
            from: period.from.map(|time| time.0),
            to: period.to.map(|time| time.0),
            settings: log.signed_bytes().into(),
            earlier: earlier.to_vec().into(),
            before: before.to_vec().into(),
            frontier: joined(&view.frontier(nodes.start)?),
            end: nodes.end,
            hashes: hashes.clone(),
        })
    })
}

/// Returns the token records from before `nodes`, and the records under `at` that erased any of their payloads.
fn records_for(reader: &FolderReader, nodes: &Range<u64>, at: &Checkpoint) -> Result<Vec<Index>> {
    let run = format!("{}{}", reader.folder.own_run, token_record::RUN_SUFFIX);
    reader.with_view(|view| {
        let tokens =
            view.members_of(Source::LOCAL, &run)?.into_iter().filter(|&index| index < nodes.start).map(Index);
        let erasures = view.erasure_records(nodes, 0)?.into_iter().filter(|record| !record.is_summary);
        Ok(tokens.chain(erasures.map(|record| record.index)).filter(|index| index.0 < at.size().0).collect())
    })
}

/// The cosigned anchors or the timestamps that end inside a period, each of which goes before the nodes that it dates.
struct Anchors<I> {
    rest: I,
    /// The size of the last anchor that was written.
    announced: u64,
}

fn anchors_in<'a>(
    reader: &'a FolderReader,
    nodes: &Range<u64>,
    are_timestamps: bool,
) -> Result<Anchors<impl Iterator<Item = Result<Anchor>> + use<'a>>> {
    let end = nodes.end;
    // The checkpoint carries the anchors that cover the whole period.
    let inside = anchors::list(reader, TreeSize(nodes.start + 1))?
        .take_while(move |anchor| anchor.as_ref().map_or(true, |anchor| anchor.checkpoint.size().0 < end));
    let wanted = inside.filter_map(move |anchor| match anchor {
        Ok(anchor) if anchor.timestamp.is_some() != are_timestamps => None,
        Ok(anchor) => anchors::is_of(reader, &anchor).map(|is_own| is_own.then_some(anchor)).transpose(),
        Err(error) => (!error.is_damage()).then_some(Err(error)),
    });
    Ok(Anchors { rest: wanted, announced: 0 })
}

impl<I: Iterator<Item = Result<Anchor>>> Anchors<I> {
    /// Writes the next anchor, unless the last one covers the node at `index`.
    fn announce(&mut self, index: u64, bundle: &mut Output<'_>) -> Result<()> {
        if self.announced <= index {
            self.announced = u64::MAX;
            if let Some(anchor) = self.rest.next().transpose()? {
                self.announced = anchor.checkpoint.size().0;
                bundle.value(&anchor)?;
            }
        }
        Ok(())
    }
}
