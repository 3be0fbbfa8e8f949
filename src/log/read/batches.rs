//! Reading many nodes on all cores.

use std::ops::Range;

use super::{
    reader::FolderReader,
    scan_filter::{ScanFilter, may_have_payload, passes_record},
    view::View,
};
use crate::{
    error::{Error, Result},
    log::validate::{groups::in_groups, rehash::Rehashed},
    node::Node,
    parallel::try_each_in_order,
    segment::{Depth, Frame, Span},
};

/// Why reading in batches ended before the last node.
enum Stop {
    /// The taker of the results wanted no more, or failed.
    Unwanted(Result<()>),
    Failed(Error),
}

/// Stored nodes that one thread reads together, and the range of the log that they account for.
struct Batch {
    nodes: Range<u64>,
    spans: Vec<Span>,
}

impl FolderReader {
    /// Reads and checks the nodes in `among` that pass a filter. `map` gets them in batches on any thread, and `take` gets its
    /// results in order, until it returns false.
    ///
    /// Returns the nodes that are left for a slower reader, which start where there is damage, or `None` if `take` wanted no
    /// more. It fails for any fault but damage.
    pub(crate) fn map_batches<R: Send>(
        &self,
        among: Range<u64>,
        filter: &impl ScanFilter,
        map: impl Fn(Vec<Node>) -> R + Sync,
        mut take: impl FnMut(R) -> Result<bool>,
    ) -> Result<Option<Range<u64>>> {
        self.folder.check_unlocked()?;
        let mut unplanned = among.start..among.end.min(self.in_sight().0);
        let batches = std::iter::from_fn(|| {
            let batch = self.find(|view| view.first_batch(&unplanned, filter)).transpose()?;
            unplanned.start = batch.as_ref().map_or(unplanned.end, |batch| batch.nodes.end);
            Some(batch)
        });
        let read = |batch: Result<Batch>| {
            let Batch { nodes, spans } = batch?;
            let frames = load_wanted(spans, filter)?;
            let found = self.find(|view| view.wanted_nodes(&frames, &nodes, filter).map(Some))?;
            Ok((nodes.end, map(found.unwrap_or_default())))
        };
        let mut left = among;
        let ended = try_each_in_order(
            batches,
            |batch| read(batch).map_err(Stop::Failed),
            |(end, mapped)| {
                left.start = end;
                match take(mapped) {
                    Ok(true) => Ok(()),
                    other => Err(Stop::Unwanted(other.map(drop))),
                }
            },
        );
        match ended {
            Err(Stop::Unwanted(taken)) => taken.map(|()| None),
            Err(Stop::Failed(error)) if !error.is_damage() => Err(error),
            _ => Ok(Some(left)),
        }
    }
}

impl View {
    fn first_batch(&self, nodes: &Range<u64>, filter: &impl ScanFilter) -> Result<Option<Batch>> {
        if nodes.is_empty() || nodes.start >= self.size() {
            return Ok(None);
        }
        let Some(mut spans) = in_groups(self.scan(nodes.clone())?).next().transpose()? else {
            return Ok(None);
        };
        let skipped_end = |span: &Span| match span {
            Span::Cold(cold, _) if !filter.passes_segment(cold.outline()) => Some(cold.nodes().end),
            _ => None,
        };
        let last = &spans[spans.len() - 1];
        let end = skipped_end(last).unwrap_or(last.nodes().end);
        spans.retain(|span| skipped_end(span).is_none());
        Ok(Some(Batch { nodes: nodes.start..end.min(nodes.end), spans }))
    }

    fn wanted_nodes(
        &self,
        frames: &[Frame],
        among: &Range<u64>,
        filter: &impl ScanFilter,
    ) -> Result<Vec<Node>> {
        let mut records = Vec::new();
        for frame in frames {
            frame.check(Depth::Whole)?;
            if !filter.passes_bodies(frame.bodies()?) {
                continue;
            }
            for record in frame.records() {
                let record = record?;
                if among.contains(&record.head.index) && passes_record(filter, &record) {
                    records.push(record);
                }
            }
        }
        self.nodes_from_all(&Rehashed::records(self, records)?)
    }
}

/// Loads the spans, except for cold ones that a cheaper look shows to have no wanted node.
fn load_wanted(spans: Vec<Span>, filter: &impl ScanFilter) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    let mut buffer = Vec::new();
    for span in spans {
        if let Span::Cold(cold, block) = &span {
            if filter.tests_headers() && !filter.passes_any_head(&cold.load(block.clone(), Depth::Heads)?) {
                continue;
            }
            // Where one block has a match, the next is likely to have one too.
            if filter.tests_payloads()
                && frames.is_empty()
                && !may_have_payload(cold, block, filter, &mut buffer)?
            {
                continue;
            }
        }
        frames.push(span.load(Depth::Whole)?);
    }
    Ok(frames)
}
