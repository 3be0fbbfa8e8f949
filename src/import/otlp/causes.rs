//! A span's causes are its own children, and the sibling that ended before it began, or all that ran side by side.

use foldhash::{HashMap, HashSet};

use super::span::{END, Span};
use crate::{
    error::Result,
    import::{order::after_needs, part::Part, sink::Sink},
    node::limits,
};

/// The maximum number of earlier siblings that become a span's causes. One group of parallel spans after another would
/// otherwise need a quadratic number of links.
const MAX_PREDECESSORS: usize = 256;

/// A span of the trace that is being imported, either from the file or already in the log.
struct Member<'a> {
    id: String,
    within: Option<String>,
    start: Option<i64>,
    end: Option<i64>,
    span: Option<&'a Span<'a>>,
}

pub(super) fn add_trace(spans: &[Span<'_>], sink: &mut Sink<'_>) -> Result<()> {
    let mut members = relatives_in_log(spans, sink)?;
    members.extend(spans.iter().map(|span| Member {
        id: span.id.clone(),
        within: span.within.clone(),
        start: span.start,
        end: span.end,
        span: Some(span),
    }));
    // A root comes last, and so becomes the head.
    members.sort_by_key(|member| (member.within.is_none(), member.end.unwrap_or(i64::MAX), member.start));
    let mut families = HashMap::<_, Vec<usize>>::default();
    for (place, member) in members.iter().enumerate() {
        families.entry(member.within.as_deref()).or_default().push(place);
    }
    // For each member: the siblings that ended before it began, except those that another of them already follows.
    let mut predecessors = vec![&[][..]; members.len()];
    for family in families.values() {
        let mut followed_by_first = vec![0];
        for (n, &place) in family.iter().enumerate() {
            let has_ended =
                |&other: &usize| members[other].end.is_some_and(|end| Some(end) <= members[place].start);
            let ended = family[..n].partition_point(has_ended);
            predecessors[place] =
                &family[followed_by_first[ended].max(ended.saturating_sub(MAX_PREDECESSORS))..ended];
            followed_by_first.push(ended.max(followed_by_first[n]));
        }
    }
    let causes = |place: usize| {
        let member = &members[place];
        let children = families.get(&Some(&*member.id)).map_or(&[][..], Vec::as_slice);
        // With too many children, the last to end stand for the rest, which they mostly follow.
        let children =
            &children[children.len().saturating_sub(limits::PARENTS - predecessors[place].len())..];
        predecessors[place].iter().chain(children).copied().filter(move |_| member.span.is_some())
    };

    let mut keys: Vec<_> =
        members.iter().map(|member| member.span.is_none().then(|| member.id.clone())).collect();
    let mut accounted: HashSet<_> = members.iter().map(|member| &*member.id).collect();
    for place in after_needs(members.len(), causes) {
        let Some(span) = members[place].span else { continue };
        sink.origin = span.record.origin.clone();
        let parents = causes(place).filter_map(|cause| keys[cause].as_ref());
        let key = sink.place(&span.id, span.step().parents(parents))?.key;
        if let Some(parent) = span.within.as_deref().filter(|parent| accounted.insert(parent))
            && sink.reader.find_key(parent)?.is_none()
        {
            sink.report_gap(&key, parent);
        }
        keys[place] = Some(key);
    }
    Ok(())
}

/// Returns the siblings and children of `spans` that were imported from earlier files. Each one's `meta` is read,
/// because only that holds its end time.
fn relatives_in_log<'a>(spans: &[Span<'_>], sink: &Sink<'_>) -> Result<Vec<Member<'a>>> {
    let reader = sink.reader;
    let mut members = Vec::new();
    let Some(run) = spans.first().map(|span| &span.run) else { return Ok(members) };
    let ids: HashSet<_> = spans.iter().map(|span| Some(&*span.id)).collect();
    let parents: HashSet<_> = spans.iter().map(|span| span.within.as_deref()).collect();
    for index in if reader.head(run)?.is_some() { reader.run(run)? } else { Vec::new() } {
        let header = reader.link(index)?.header;
        let key = header.key.as_deref();
        let within = header.within.as_deref();
        if let Some(key) =
            key.filter(|_| !ids.contains(&key) && (parents.contains(&within) || ids.contains(&within)))
        {
            let end = reader.node(index)?.meta().and_then(|meta| Part::from(meta).get(END).time());
            let start = header.time.map(|time| time.0);
            let end = end.map(|time| time.0);
            members.push(Member { id: key.into(), within: within.map(Into::into), start, end, span: None });
        }
    }
    Ok(members)
}
