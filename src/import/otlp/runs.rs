//! Choosing a trace's run: that of its conversation if its spans name one, and otherwise its own.

use super::span::Span;
use crate::{
    error::Result,
    history::kinds::CONTENT,
    import::sink::{RECORD, Sink},
    node::Step,
};

/// The start of the name of a conversation's run.
const CONVERSATIONS: &str = "conversation/";

/// Returns the key of the record that says in which conversation a trace is. Later batches may not say so again.
fn record_key(trace: &str) -> String {
    format!("{trace}/conversation")
}

/// Returns the run that the log has for a trace, by its record or by any of these keys of its spans.
pub(super) fn known_run<'a>(
    trace: &str,
    spans: impl IntoIterator<Item = &'a str>,
    sink: &Sink<'_>,
) -> Result<String> {
    let record = record_key(trace);
    for key in [&*record].into_iter().chain(spans.into_iter().map(|key| -> &str { key })) {
        if let Some(index) = sink.reader.find_key(key)? {
            return Ok(sink.reader.link(index)?.header.run.into());
        }
    }
    Ok(trace.into())
}

/// Returns the run for some spans of one trace, and records it if it is a conversation's and its root is yet to come. A trace stays where it began.
pub(super) fn choose_run(spans: &[Span<'_>], sink: &mut Sink<'_>) -> Result<String> {
    let trace = &spans[0].trace;
    let known = known_run(
        trace,
        spans.iter().flat_map(|span| [Some(&*span.id), span.within.as_deref()]).flatten(),
        sink,
    )?;
    let Some(conversation) = spans.iter().find_map(Span::conversation).filter(|_| known == *trace) else {
        return Ok(known);
    };
    let own = if sink.reader.head(trace)?.is_some() { sink.reader.run(trace)? } else { Vec::new() };
    if sink.reader.links_at(&own)?.iter().any(|link| ![CONTENT, RECORD].contains(&&*link.header.kind)) {
        return Ok(known);
    }
    let run = format!("{CONVERSATIONS}{conversation}");
    if spans.iter().any(|span| span.within.is_none()) {
        return Ok(run);
    }
    let began = spans.iter().filter_map(|span| span.start).min().map(crate::node::Time);
    let record = Step::new(RECORD).run(&run).name("trace").at(began).no_parents();
    let placed = sink.place(&record_key(trace), record);
    Ok(sink.unless_rejected(placed)?.map_or(known, |placed| placed.run))
}
