//! A span's causes are its own children, and the sibling that ended last before it began.

use foldhash::{HashMap, HashSet};

use super::span::{END, Span};
use crate::{
    Result,
    import::{order::after_needs, part::Part, sink::Sink},
    node::limits,
};

/// A span in the file, or one that is only in the log.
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
    let causes = |place: usize| {
        let member = &members[place];
        let siblings = &families[&member.within.as_deref()];
        let has_ended =
            |&other: &usize| other < place && members[other].end.is_some_and(|end| Some(end) <= member.start);
        let before = siblings[..siblings.partition_point(has_ended)].last();
        let children = families.get(&Some(&*member.id)).map_or(&[][..], Vec::as_slice);
        before.into_iter().chain(children).copied().filter(move |_| member.span.is_some())
    };

    let mut keys: Vec<_> =
        members.iter().map(|member| member.span.is_none().then(|| member.id.clone())).collect();
    let mut accounted: HashSet<_> = members.iter().map(|member| &*member.id).collect();
    for place in after_needs(members.len(), causes) {
        let Some(span) = members[place].span else { continue };
        sink.origin = span.record.origin.clone();
        let mut parents: Vec<_> = causes(place).filter_map(|cause| keys[cause].as_ref()).collect();
        // With too many children, the last to end stand for the rest, which they mostly follow.
        let surplus = parents.len().saturating_sub(limits::PARENTS);
        if surplus > 0 {
            parents.drain(1..=surplus);
        }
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

/// The siblings and children that came in earlier files. Only their meta says when they ended.
fn relatives_in_log<'a>(spans: &[Span<'_>], sink: &Sink<'_>) -> Result<Vec<Member<'a>>> {
    let (reader, mut members) = (sink.reader, Vec::new());
    let Some(run) = spans.first().map(|span| &span.run) else { return Ok(members) };
    let ids: HashSet<_> = spans.iter().map(|span| Some(&*span.id)).collect();
    let parents: HashSet<_> = spans.iter().map(|span| span.within.as_deref()).collect();
    for index in if reader.head(run)?.is_some() { reader.run(run)? } else { Vec::new() } {
        let header = reader.link(index)?.header;
        let (key, within) = (header.key.as_deref(), header.within.as_deref());
        if let Some(key) =
            key.filter(|_| !ids.contains(&key) && (parents.contains(&within) || ids.contains(&within)))
        {
            let end = reader.node(index)?.meta().and_then(|meta| Part::from(meta).get(END).time());
            let (start, end) = (header.time.map(|time| time.0), end.map(|time| time.0));
            members.push(Member { id: key.into(), within: within.map(Into::into), start, end, span: None });
        }
    }
    Ok(members)
}
