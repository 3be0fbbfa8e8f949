//! A summary of a segment's headers, which lets a search skip a segment that cannot match.

use std::ops::RangeInclusive;

use super::fields::take;
use crate::node::{HeaderFilter, Status, header::HeaderView};

const FILTER_BITS: u32 = 2048;

/// A header field whose values go into a segment's [`Outline`], the summary that lets a search skip the segment.
#[derive(Clone, Copy)]
enum Label {
    Kind,
    Name,
    Agent,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Outline {
    /// The range from the earliest to the latest time of the nodes. It is empty if no node has a time.
    pub times: RangeInclusive<i64>,
    pub has_errors: bool,
    /// Whether any node has a writer, which makes the file one of format 2.
    pub has_writers: bool,
    /// A Bloom filter of the nodes' kinds, names and agents.
    labels: [u8; FILTER_BITS as usize / 8],
}

impl Default for Outline {
    #[allow(clippy::reversed_empty_ranges, reason = "the first time sets both ends")]
    fn default() -> Self {
        Self { times: i64::MAX..=i64::MIN, has_errors: false, has_writers: false, labels: [0; _] }
    }
}

impl Outline {
    #[inline]
    pub fn add(&mut self, header: &HeaderView<'_>) {
        if let Some(time) = header.time {
            self.times = time.min(*self.times.start())..=time.max(*self.times.end());
        }
        self.has_errors |= header.has_failed;
        self.has_writers |= header.writer.is_some();
        for (label, text) in
            [(Label::Kind, Some(header.kind)), (Label::Name, header.name), (Label::Agent, header.agent)]
        {
            for bit in text.into_iter().flat_map(|text| bits(label, text)) {
                self.labels[bit / 8] |= 1 << (bit % 8);
            }
        }
    }

    /// Returns whether any header in the segment may pass a filter.
    pub fn may_pass(&self, filter: &HeaderFilter) -> bool {
        let HeaderFilter { kinds, names, agents, writers, status, .. } = filter;
        let may_have = |label, wanted: &[String]| {
            wanted.is_empty() || wanted.iter().any(|text| self.may_have(label, text))
        };
        may_have(Label::Kind, kinds)
            && may_have(Label::Name, names)
            && may_have(Label::Agent, agents)
            && (self.has_writers || writers.is_empty())
            && (self.has_errors || *status != Some(Status::Error))
            && filter.spans(*self.times.start(), *self.times.end())
    }

    fn may_have(&self, label: Label, text: &str) -> bool {
        bits(label, text.as_bytes()).into_iter().all(|bit| self.labels[bit / 8] >> (bit % 8) & 1 == 1)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend([self.times.start(), self.times.end()].into_iter().flat_map(|time| time.to_le_bytes()));
        out.push(u8::from(self.has_errors) | u8::from(self.has_writers) << 1);
        out.extend(self.labels);
    }

    pub(super) fn decode(rest: &mut &[u8]) -> Option<Self> {
        let times = i64::from_le_bytes(*take(rest)?)..=i64::from_le_bytes(*take(rest)?);
        let &[flags @ 0..4] = take(rest)? else { return None };
        Some(Self { times, has_errors: flags & 1 != 0, has_writers: flags & 2 != 0, labels: *take(rest)? })
    }
}

#[inline]
fn bits(label: Label, text: &[u8]) -> [usize; 2] {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(text, label as u64);
    [hash, hash >> 32].map(|part| (part as u32 % FILTER_BITS) as usize)
}
