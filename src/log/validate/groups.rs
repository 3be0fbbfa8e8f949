//! Gathering stored frames into groups that one thread hashes together.

use crate::{
    error::Result,
    segment::{Depth, Frame, Span, frame::GROUP_BYTES},
};

/// The most cold files that a group has spans of, since a span keeps its file open.
const GROUP_FILES: usize = 2;

/// Gathers spans into groups that one thread hashes together. No group mixes evicted and local spans. An error is
/// yielded after the spans before it.
pub(crate) fn in_groups(
    spans: impl Iterator<Item = Result<Span>>,
) -> impl Iterator<Item = Result<Vec<Span>>> {
    let mut spans = spans.peekable();
    std::iter::from_fn(move || {
        let mut group = match spans.next()? {
            Ok(first) => vec![first],
            Err(error) => return Some(Err(error)),
        };
        let mut bytes = group[0].byte_count();
        let mut files = usize::from(group[0].ends_cold_file());
        let is_evicted = group[0].is_evicted();
        let is_alike = |span: &Result<Span>| span.as_ref().is_ok_and(|span| span.is_evicted() == is_evicted);
        while let Some(Ok(span)) =
            spans.next_if(|span| bytes < GROUP_BYTES && files < GROUP_FILES && is_alike(span))
        {
            files += usize::from(span.ends_cold_file());
            bytes += span.byte_count();
            group.push(span);
        }
        Some(Ok(group))
    })
}

pub(crate) fn load(group: Vec<Span>, depth: Depth) -> Result<Vec<Frame>> {
    group.into_iter().map(|span| Ok(span.load(depth)?)).collect()
}
