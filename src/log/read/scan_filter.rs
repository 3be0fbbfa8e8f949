//! Scanning a whole log quickly, to find the few nodes that are worth decoding and checking in full.

use std::ops::Range;

use super::{reader::FolderReader, view::View};
use crate::{
    error::{Result, top::unless_damaged},
    node::{Index, Payloads, header::HeaderView},
    parallel::{threads, try_each_in_order},
    segment::{Depth, Frame, Outline, Position, Record, Span, any_payload_in, cold::Cold},
};

/// A cheap prefilter for scanning a log. It must accept every wanted node, and may accept others too.
pub(crate) trait ScanFilter: Sync {
    fn passes_segment(&self, outline: &Outline) -> bool;
    /// Returns whether any header can fail the filter.
    fn tests_headers(&self) -> bool;
    fn passes_header(&self, header: &HeaderView<'_>) -> bool;
    /// Returns whether the filter tests payloads. If it does not, the scan reads no payloads.
    fn tests_payloads(&self) -> bool;
    /// Returns whether `stored` may hold a wanted payload. The slice has the stored payloads of one node or of several,
    /// among other bytes.
    fn passes_bodies(&self, stored: &[u8]) -> bool;
    /// Returns whether a node with these stored payloads may be wanted. They may be malformed.
    fn passes_payloads(&self, payloads: Payloads<Option<&[u8]>>) -> bool;

    /// Returns whether a stored header may be wanted. One that cannot be parsed is, so that the full read reports it.
    #[inline]
    fn passes_stored_header(&self, header: &[u8]) -> bool {
        !self.tests_headers() || HeaderView::of(header).is_none_or(|header| self.passes_header(&header))
    }

    fn passes_any_head(&self, frame: &Frame) -> bool {
        frame.heads().any(|head| head.map_or(true, |head| self.passes_stored_header(head.header)))
    }
}

impl FolderReader {
    /// Returns the indexes in `among` of the nodes that pass a filter, ascending and in batches. Every node of a
    /// damaged segment passes, so that reading the nodes reports the damage.
    pub(crate) fn scan_filtered<'a>(
        &'a self,
        filter: &'a impl ScanFilter,
        among: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<Vec<Index>>> + 'a> {
        if filter.tests_payloads() {
            self.folder.check_unlocked()?;
        }
        let segments: Vec<_> = self.with_view(|view| {
            let firsts = view
                .segments()
                .listed()?
                .iter()
                .map(|listed| listed.first())
                .filter(|&first| 0 < first && first < view.size());
            let edges: Vec<_> = [0].into_iter().chain(firsts).chain([view.size()]).collect();
            let segments = edges
                .array_windows()
                .map(|&[start, end]| (start..end, start.max(among.start)..end.min(among.end)));
            Ok(segments.filter(|(_, nodes)| !nodes.is_empty()).collect())
        })?;
        // A thread takes a whole segment, since a cold segment's frames are needed throughout that segment.
        let rounds: Vec<_> = segments.chunks(8 * threads()).map(<[_]>::to_vec).collect();
        Ok(rounds.into_iter().map(move |round| {
            self.with_view(|view| {
                let mut passed = Vec::new();
                let scan_filtered = |(segment, nodes): &(Range<u64>, Range<u64>)| {
                    Ok(unless_damaged(view.scan_filtered(segment, nodes, filter))?
                        .unwrap_or_else(|| nodes.clone().collect()))
                };
                try_each_in_order(round.iter(), scan_filtered, |some: Vec<u64>| {
                    passed.extend(some.into_iter().map(Index));
                    Ok(())
                })
                .map(|()| passed)
            })
        }))
    }
}

impl View {
    fn scan_filtered(
        &self,
        segment: &Range<u64>,
        nodes: &Range<u64>,
        filter: &impl ScanFilter,
    ) -> Result<Vec<u64>> {
        let segments = self.segments().with_own_cache();
        let mut passed = Vec::new();
        let mut tails = Vec::new();
        let start = match nodes.start == segment.start {
            true => Position::start_of(nodes.start),
            false => segments.start_for(nodes.start, self.position_near(nodes.start)?)?,
        };
        let end =
            if segment.end == self.size() { self.memtable.end } else { Position::start_of(segment.end) };
        for span in segments.scan(start, end) {
            let span = span?;
            self.check_wanted()?;
            if span.nodes().start >= nodes.end {
                break;
            }
            if let Span::Cold(cold, block) = &span {
                if !filter.passes_segment(cold.outline()) {
                    // Any nodes between this segment and the next listed one are in a missing file, so they pass.
                    return Ok((cold.nodes().end.min(nodes.end)..nodes.end).collect());
                }
                if filter.tests_payloads() && !may_have_payload(cold, block, filter, &mut tails)? {
                    continue;
                }
            }
            filter_frame(
                &span.load(if filter.tests_payloads() { Depth::Whole } else { Depth::Heads })?,
                filter,
                &mut passed,
            )?;
        }
        passed.retain(|index| nodes.contains(index));
        Ok(passed)
    }
}

/// Returns whether a block of a cold file may have a wanted payload, from its payloads alone.
pub(super) fn may_have_payload(
    cold: &Cold,
    block: &Range<u64>,
    filter: &impl ScanFilter,
    buffer: &mut Vec<u8>,
) -> Result<bool> {
    let tails = cold.tails(block.clone(), buffer)?;
    Ok(filter.passes_bodies(tails)
        && any_payload_in(tails, |body, payloads| {
            filter.passes_bodies(body) && filter.passes_payloads(payloads)
        }))
}

#[inline]
pub(super) fn passes_record(filter: &impl ScanFilter, record: &Record<'_>) -> bool {
    filter.passes_stored_header(record.head.header) && filter.passes_payloads(record.content.payloads)
}

fn filter_frame(frame: &Frame, filter: &impl ScanFilter, passed: &mut Vec<u64>) -> Result<()> {
    if !filter.tests_payloads() {
        frame.check(Depth::Heads)?;
        for head in frame.heads() {
            let head = head?;
            passed.extend(filter.passes_stored_header(head.header).then_some(head.index));
        }
        return Ok(());
    }
    frame.check(Depth::Whole)?;
    if !filter.passes_bodies(frame.bodies()?) {
        return Ok(());
    }
    for record in frame.records() {
        let record = record?;
        passed.extend(passes_record(filter, &record).then_some(record.head.index));
    }
    Ok(())
}
