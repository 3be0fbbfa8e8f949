//! Scanning a whole log quickly, to find the few nodes that are worth decoding and checking in full.

use std::ops::Range;

use super::{reader::FolderReader, view::View};
use crate::{
    error::{Result, top::unless_damaged},
    node::{Index, header::HeaderView},
    parallel::{threads, try_each_in_order},
    segment::{Depth, Frame, Outline, Position, Span},
};

/// A test that lets every wanted node through, and perhaps some others.
pub(crate) trait ScanFilter: Sync {
    fn passes_segment(&self, outline: &Outline) -> bool;
    fn passes_header(&self, header: &HeaderView<'_>) -> bool;
    /// Returns whether the filter tests payloads. If it does not, the scan reads no payloads.
    fn tests_payloads(&self) -> bool;
    /// Returns whether `stored` may hold a wanted payload. The slice has the stored payloads of one node or of several,
    /// among other bytes.
    fn passes_payloads(&self, stored: &[u8]) -> bool;
}

impl FolderReader {
    /// Returns the indexes in `among` of the nodes that pass a filter, ascending and in batches. Every node of a
    /// damaged segment passes, so that reading the nodes reports the damage.
    pub(crate) fn sift<'a>(
        &'a self,
        sieve: &'a impl ScanFilter,
        among: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<Vec<Index>>> + 'a> {
        if sieve.tests_payloads() {
            self.folder.check_unlocked()?;
        }
        let segments: Vec<_> = self.with_view(|view| {
            let firsts = view
                .segments()
                .listed()
                .iter()
                .map(|listed| listed.first)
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
                let sift = |(segment, nodes): &(Range<u64>, Range<u64>)| {
                    Ok(unless_damaged(view.sift(segment, nodes, sieve))?
                        .unwrap_or_else(|| nodes.clone().collect()))
                };
                try_each_in_order(round.iter(), sift, |some: Vec<u64>| {
                    passed.extend(some.into_iter().map(Index));
                    Ok(())
                })
                .map(|()| passed)
            })
        }))
    }
}

impl View {
    fn sift(&self, segment: &Range<u64>, nodes: &Range<u64>, sieve: &impl ScanFilter) -> Result<Vec<u64>> {
        let (segments, mut passed, mut tails) = (self.segments().with_own_cache(), Vec::new(), Vec::new());
        let start = match nodes.start == segment.start {
            true => Position::start_of(nodes.start),
            false => segments.start_for(nodes.start, self.position_near(nodes.start)?)?,
        };
        let end =
            if segment.end == self.size() { self.memtable.end } else { Position::start_of(segment.end) };
        for span in segments.scan(start, end) {
            let span = span?;
            if span.nodes().start >= nodes.end {
                break;
            }
            if let Span::Cold(cold, block) = &span {
                if !sieve.passes_segment(cold.outline()) {
                    // Any nodes between this segment and the next listed one are in a missing file, so they pass.
                    return Ok((cold.nodes().end.min(nodes.end)..nodes.end).collect());
                }
                if sieve.tests_payloads() && !sieve.passes_payloads(cold.tails(block.clone(), &mut tails)?) {
                    continue;
                }
            }
            sift_frame(
                &span.load(if sieve.tests_payloads() { Depth::Whole } else { Depth::Heads })?,
                sieve,
                &mut passed,
            )?;
        }
        passed.retain(|index| nodes.contains(index));
        Ok(passed)
    }
}

fn sift_frame(frame: &Frame, sieve: &impl ScanFilter, passed: &mut Vec<u64>) -> Result<()> {
    // A header that cannot be parsed passes, so that the full read reports it.
    let passes = |header| HeaderView::of(header).is_none_or(|header| sieve.passes_header(&header));
    if !sieve.tests_payloads() {
        frame.check(Depth::Heads)?;
        for head in frame.heads() {
            let head = head?;
            passed.extend(passes(head.header).then_some(head.index));
        }
        return Ok(());
    }
    frame.check(Depth::Whole)?;
    if !sieve.passes_payloads(frame.bodies()?) {
        return Ok(());
    }
    for record in frame.records() {
        let record = record?;
        passed.extend(
            (sieve.passes_payloads(record.payload_bytes) && passes(record.head.header))
                .then_some(record.head.index),
        );
    }
    Ok(())
}
