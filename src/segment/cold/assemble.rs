//! Making one cold file of whole segments that are in other files.
//!
//! Compacting and erasing take one file, merging takes several, and a copy whose files end elsewhere takes part of one.

use std::{iter, ops::Range};

use super::{directory::Identity, file::Cold, segment::Segment, write::write};
use crate::{
    disk::File,
    merkle::hash::Hash,
    node::{NodeId, erasure::Erasure},
    segment::{
        cipher::Secrecy,
        damage::{Affected, Damage},
        error::{Error, Result},
        frame::{Depth, Frame},
        log_id::LogId,
        name::SegmentName,
        position::Position,
    },
    verify::{Checkpoint, carried::Carried},
};

const WRONG_END: &str = "it does not end where the next segment starts";

/// A function that opens the file with these nodes. It is called for one part at a time, so few files are open at once.
pub(crate) type Open<'a> = &'a (dyn Fn(&Range<u64>) -> Result<Segment> + Sync);

/// The erasure records and summaries that a cold file is to carry.
#[derive(Default)]
pub(crate) struct ToCarry {
    pub records: Vec<(Erasure, Carried)>,
    /// The file's [`Identity::generation`].
    pub generation: u64,
    /// The file's [`Identity::summed_to`].
    pub summed_to: u64,
}

impl ToCarry {
    /// Returns what a cold file carries now. It fails if a record is malformed.
    pub fn of(cold: &Cold) -> Result<Self> {
        let &Identity { ref erasures, generation, summed_to, .. } = cold.identity();
        let records = cold.erasures()?.records.iter().cloned().zip(erasures.iter().cloned()).collect();
        Ok(Self { records, generation, summed_to })
    }

    /// Adds the records of another file, and keeps those that touch `nodes`. What summaries stood for is no longer known,
    /// so the next erasure counts the records anew.
    pub fn join(&mut self, other: Self, nodes: &Range<u64>) {
        self.records.extend(other.records.into_iter().filter(|(record, _)| record.touches(nodes)));
        self.records.sort_by_key(|(record, _)| record.index);
        self.records.dedup_by_key(|(record, _)| record.id);
        self.generation = self.records.iter().filter(|(record, _)| !record.is_summary).count() as u64;
        self.summed_to = 0;
    }
}

/// What ties a new cold file to its log's signed tree.
pub(crate) struct TreePlace {
    pub log: LogId,
    /// The roots of the complete subtrees over the nodes before the file, largest first.
    pub frontier: Vec<Hash>,
    /// The checkpoint that ends with the file's last node.
    pub checkpoint: Checkpoint,
}

/// A cold file that is yet to be written, and the files that its nodes come from.
pub(crate) struct Assembly<'a> {
    parts: Vec<Range<u64>>,
    open: Open<'a>,
    joins: Vec<u64>,
    hot_bytes: u64,
    last_checkpoint: Option<Checkpoint>,
    /// The records to carry, which at first are those of the parts' files. The payloads that they cover are left out.
    pub to_carry: ToCarry,
}

impl<'a> Assembly<'a> {
    /// Plans a file of one or more consecutive `parts`, each of which is whole segments in one file. It fails if a file
    /// cannot be read or lacks its part.
    pub fn of(parts: Vec<Range<u64>>, open: Open<'a>) -> Result<Self> {
        let mut assembly = Self {
            parts,
            open,
            joins: Vec::new(),
            hot_bytes: 0,
            last_checkpoint: None,
            to_carry: ToCarry::default(),
        };
        let nodes = assembly.nodes();
        for part in &assembly.parts {
            assembly.joins.extend((part.start > nodes.start).then_some(part.start));
            let cold = match open(part)? {
                Segment::Hot(hot) => {
                    assembly.hot_bytes += hot.size()?;
                    continue;
                }
                Segment::Cold(cold) => cold,
            };
            let file = cold.identity();
            if file.segment_of(part.start).start != part.start
                || file.segment_of(part.end - 1).end != part.end
            {
                return Err(cold.damage(WRONG_END).into());
            }
            assembly.joins.extend(file.joins.iter().filter(|&&join| part.start < join && join < part.end));
            if cold.nodes().end == nodes.end {
                assembly.last_checkpoint = Some(file.checkpoint.clone());
            }
            let share = (part.end - part.start) as f64 / cold.nodes().count() as f64;
            assembly.hot_bytes += (cold.hot_bytes() as f64 * share) as u64;
            let newest = cold.newest()?;
            if newest.nodes() == nodes {
                assembly.to_carry = ToCarry::of(&newest)?;
            } else {
                assembly.to_carry.join(ToCarry::of(&newest)?, &nodes);
            }
        }
        Ok(assembly)
    }

    pub fn nodes(&self) -> Range<u64> {
        self.parts[0].start..self.parts[self.parts.len() - 1].end
    }

    /// Returns the checkpoint at the end of the last part, if that part's file has it.
    pub fn last_checkpoint(&self) -> Option<&Checkpoint> {
        self.last_checkpoint.as_ref()
    }

    pub fn name(&self) -> SegmentName {
        if self.joins.is_empty() { self.nodes().start.into() } else { self.nodes().into() }
    }

    /// Writes the cold file. `id_of` returns the id of a parent before its first node. It fails if a part is unreadable or
    /// damaged, or if `id_of` or a write fails.
    pub fn write<E: From<Error> + Send>(
        &self,
        file: &File,
        TreePlace { log, frontier, checkpoint }: TreePlace,
        secrecy: &Secrecy,
        id_of: impl Fn(u64) -> Result<NodeId, E> + Sync,
    ) -> Result<(), E> {
        let ToCarry { ref records, generation, summed_to } = self.to_carry;
        let identity = Identity {
            log,
            first: self.nodes().start,
            frontier,
            checkpoint,
            encryption: secrecy.check,
            joins: self.joins.clone(),
            erasures: records.iter().map(|(_, carried)| carried.clone()).collect(),
            generation,
            summed_to,
        };
        let erased = records.iter().map(|(record, _)| record.clone()).collect();
        let frames = self.parts.iter().flat_map(|part| {
            let opened = (self.open)(part).and_then(|segment| frames_of(segment, part.clone()));
            opened.unwrap_or_else(|error| Box::new(iter::once(Err(error))))
        });
        write(file, frames, self.hot_bytes, (identity, &erased), secrecy, id_of)
    }
}

/// Returns the frames of `nodes`. A hot segment must hold exactly those.
fn frames_of(
    source: Segment,
    mut nodes: Range<u64>,
) -> Result<Box<dyn Iterator<Item = Result<Frame>> + Send>> {
    let hot = match source {
        Segment::Hot(hot) => hot,
        Segment::Cold(cold) => {
            return Ok(Box::new(iter::from_fn(move || {
                let block = cold.by_block(&nodes).next()?;
                nodes.start = block.end;
                Some(cold.load(block, Depth::Whole))
            })));
        }
    };
    hot.check_header()?;
    let mut frames = hot.frames(Position::start_of(nodes.start), None);
    Ok(Box::new(iter::from_fn(move || {
        frames.next().or_else(|| match frames.at {
            at if at.size == nodes.end => frames.check_end_of_file().err().map(Err),
            at => Some(Err(Damage::new(hot.path(), at.offset, Affected::From(at.size), WRONG_END).into())),
        })
    })))
}
