//! A span's causes are its own children, and the sibling that ended before it began, or all that ran side by side. A
//! model call also follows from the tool calls whose results it read.

use super::{
    logs::{NewContent, content_before, joined},
    results::{MAX_COMPARED, ToolCall, answered_in},
};
use crate::{
    history::{imported::main_of, kinds::CONTENT, results_read},
    import::sink::{Placed, RECORD},
    log::Link,
    node::{
        Field, Node, Payloads, Step, Value,
        measures::{COST, END_TIME, TOKEN_FIELDS},
    },
};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeSet;

use super::span::Span;
use crate::{
    error::Result,
    import::{order::after_needs, part::Part, sink::Sink},
    node::limits,
};

/// The maximum number of earlier siblings that become a span's causes. One group of parallel spans after another would
/// otherwise need a quadratic number of links.
const MAX_PREDECESSORS: usize = 256;

/// The most causes of a span that are results which it read, or nodes which gave it its content.
const MAX_OTHER_CAUSES: usize = 512;

/// A span of the run that is being imported, either from the file or already in the log.
struct Member<'a> {
    id: String,
    within: Option<String>,
    start: Option<i64>,
    end: Option<i64>,
    /// A span from the file, its step, and the keys of the nodes that gave it its content.
    new: Option<(&'a Span<'a>, Step<'static>, Vec<String>)>,
    /// A tool call from the log.
    stored_call: Option<Node>,
    /// For each of [`SUMMED`], whether the span has it, or is known to enclose one that does.
    counts: [bool; 2],
}

impl Member<'_> {
    fn as_tool_call(&self, place: usize) -> Option<ToolCall> {
        let (header, payloads) = match (&self.new, &self.stored_call) {
            (Some((_, step, _)), _) => (&step.header, Field::ALL.map(|field| step.payloads[field].as_ref())),
            (_, Some(node)) => (&node.header, Field::ALL.map(|field| node.payloads[field].value())),
            _ => return None,
        };
        (header.kind == "tool_call")
            .then(|| ToolCall::new(place, self.start, header.name.as_deref(), Payloads(payloads)))
    }

    fn model_input(&self) -> Option<Value<'_>> {
        let (_, step, _) = self.new.as_ref().filter(|(_, step, _)| step.header.kind == "llm_call")?;
        main_of(Field::Input, step.payloads[Field::Input].as_ref(), step.payloads[Field::Meta].as_ref())
    }
}

/// Adds the spans that an input has for one run.
pub(super) fn add_spans(
    run: &str,
    spans: &[Span<'_>],
    content: &mut NewContent,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let mut members = Vec::new();
    for span in spans {
        let content = content_before(&span.id, content, sink)?;
        let step = span.step(|field| joined(&content, field)).run(run.to_owned());
        members.push(Member {
            id: span.id.clone(),
            within: span.within.clone(),
            start: span.start,
            end: span.end,
            counts: counted_in(step.payloads[Field::Meta].as_ref()),
            new: Some((span, step, content.into_iter().map(|content| content.key).collect())),
            stored_call: None,
        });
    }
    let reads_results =
        members.iter().filter_map(Member::model_input).any(|input| !results_read(&input).is_empty());
    members.splice(..0, relatives_in_log(run, spans, reads_results, sink)?);
    drop_totals(&mut members);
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
    let calls: Vec<_> =
        members.iter().enumerate().filter_map(|(place, member)| member.as_tool_call(place)).collect();
    let results_of = |member: &Member<'_>| {
        let input = member.model_input().filter(|_| reads_results);
        input.map(|input| answered_in(&input, member.start, &calls)).unwrap_or_default()
    };
    let results: Vec<_> = members.iter().map(results_of).collect();
    let causes = |place: usize| {
        let member = &members[place];
        let children = families.get(&Some(&*member.id)).map_or(&[][..], Vec::as_slice);
        // With too many children, the last to end stand for the rest, which they mostly follow.
        let room = limits::PARENTS - MAX_PREDECESSORS - MAX_OTHER_CAUSES;
        let children = &children[children.len().saturating_sub(room)..];
        let read = results[place].iter().take(MAX_OTHER_CAUSES / 2);
        predecessors[place].iter().chain(children).chain(read).copied().filter(move |_| member.new.is_some())
    };

    let mut keys: Vec<_> =
        members.iter().map(|member| member.new.is_none().then(|| member.id.clone())).collect();
    let mut accounted: HashSet<_> = members.iter().map(|member| &*member.id).collect();
    for place in after_needs(members.len(), causes) {
        let Some((span, step, content)) = &members[place].new else { continue };
        sink.origin = span.record.origin.clone();
        let parents = causes(place).filter_map(|cause| keys[cause].as_ref());
        let parents: BTreeSet<_> = parents.chain(content.iter().take(MAX_OTHER_CAUSES / 2)).collect();
        let placed = sink.place(&span.id, step.clone().parents(parents));
        let Some(Placed { key, .. }) = sink.unless_rejected(placed)? else { continue };
        if let Some(parent) = span.within.as_deref().filter(|parent| accounted.insert(parent))
            && sink.reader.find_key(parent)?.is_none()
        {
            sink.report_gap(&key, parent);
        }
        keys[place] = Some(key);
    }
    Ok(())
}

/// The fields of `meta` in which a span may give the total of the spans within it: its tokens, and its cost.
const SUMMED: [&[&str]; 2] = [&TOKEN_FIELDS, &[COST]];

fn counted_in(meta: Option<&Value<'_>>) -> [bool; 2] {
    SUMMED.map(|names| names.iter().any(|name| meta.is_some_and(|meta| meta.get(name).is_some())))
}

/// Returns the keys of all the spans around those with the given keys. `enclosing` has the key of each span's parent.
fn ancestors<'a>(
    keys: impl Iterator<Item = &'a str>,
    enclosing: &HashMap<&'a str, &'a str>,
) -> HashSet<String> {
    let mut found = HashSet::default();
    for mut key in keys {
        while let Some(&parent) = enclosing.get(key).filter(|&&parent| found.insert(parent.to_owned())) {
            key = parent;
        }
    }
    found
}

/// Takes the tokens from each span that has a span with tokens within it, since its own are then their total, and likewise the cost.
fn drop_totals(members: &mut [Member<'_>]) {
    for (n, fields) in SUMMED.into_iter().enumerate() {
        let enclosing =
            members.iter().filter_map(|member| Some((&*member.id, member.within.as_deref()?))).collect();
        let totals =
            ancestors(members.iter().filter(|member| member.counts[n]).map(|member| &*member.id), &enclosing);
        for member in members.iter_mut().filter(|member| member.counts[n] && totals.contains(&member.id)) {
            if let Some((_, step, _)) = &mut member.new {
                step.payloads[Field::Meta] = Part::from(&step.payloads[Field::Meta]).without(fields);
            }
        }
    }
}

/// Returns the siblings and children of `spans` that were imported from earlier files and, `with_calls`, the latest tool calls of
/// their run. Each one's `meta` is read, because only that holds its end time.
fn relatives_in_log<'a>(
    run: &str,
    spans: &[Span<'_>],
    with_calls: bool,
    sink: &Sink<'_>,
) -> Result<Vec<Member<'a>>> {
    let reader = sink.reader;
    let mut members = Vec::new();
    let ids: HashSet<_> = spans.iter().map(|span| Some(&*span.id)).collect();
    let parents: HashSet<_> = spans.iter().map(|span| span.within.as_deref()).collect();
    let stored = if reader.head(run)?.is_some() { reader.run(run)? } else { Vec::new() };
    let mut calls = 0;
    let links = reader.links_at(&stored)?;
    let enclosing = links
        .iter()
        .filter_map(|link| Some((link.header.key.as_deref()?, link.header.within.as_deref()?)))
        .collect();
    let models = links
        .iter()
        .filter(|link| link.header.kind == "llm_call")
        .filter_map(|link| link.header.key.as_deref());
    let enclose_models = ancestors(models, &enclosing);
    for Link { index, header, .. } in links.into_iter().rev() {
        let key = header.key.as_deref();
        let within = header.within.as_deref();
        let is_wanted_call = with_calls && header.kind == "tool_call" && calls < MAX_COMPARED;
        let is_related = parents.contains(&within) || ids.contains(&within) || is_wanted_call;
        let is_span = ![CONTENT, RECORD].contains(&&*header.kind);
        if let Some(key) = key.filter(|_| is_related && is_span && !ids.contains(&key)) {
            let node = reader.node(index)?;
            calls += usize::from(is_wanted_call);
            members.push(Member {
                id: key.into(),
                within: within.map(Into::into),
                start: header.time.map(|time| time.0),
                end: node.meta().and_then(|meta| Part::from(meta).get(END_TIME).time()).map(|time| time.0),
                new: None,
                counts: counted_in(node.meta()).map(|has| has || enclose_models.contains(key)),
                stored_call: is_wanted_call.then_some(node),
            });
        }
    }
    members.reverse();
    Ok(members)
}
