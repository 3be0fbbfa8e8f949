//! Finding a rollout's lines among the nodes of its run. Codex rewrites old rollouts, so a line may have moved since its import.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::steps::item_of;
use crate::{
    error::Result,
    import::{
        part::Part,
        sameness::{Leaves, is_erased},
        sink::Sink,
    },
    node::Time,
};

/// The keys of the nodes that no line has been matched with yet, oldest first.
#[derive(Default)]
pub(super) struct StoredLines {
    whole: HashMap<Leaves, VecDeque<String>>,
    /// Those that can be known only by their time and kind, since they are erased or were masked by another rule.
    partial: HashMap<(Option<Time>, String), VecDeque<String>>,
}

impl StoredLines {
    /// Reads a run's nodes, if it was imported from the thread whose first line this is.
    pub fn of(run: &str, first: Part<'_>, sink: &Sink<'_>) -> Result<Option<Self>> {
        let id = item_of(first).get("id");
        let stored = sink.stored(&format!("{run}/0"))?;
        if !id.is_given()
            || stored.is_none_or(|node| node.meta().is_none_or(|meta| item_of(meta.into()).get("id") != id))
        {
            return Ok(None);
        }
        let mut lines = Self::default();
        for node in sink.reader.nodes_at(sink.reader.run(run)?) {
            let node = node?;
            let keys = match is_erased(&node) || sink.masks().lack_a_rule_of(node.meta()) {
                true => lines.partial.entry((node.header.time, node.header.kind.to_string())).or_default(),
                false => lines.whole.entry(Leaves::of_node(sink.masks(), &node)).or_default(),
            };
            keys.extend(node.header.key.as_deref().map(Into::into));
        }
        Ok(Some(lines))
    }

    /// Returns the key of the node that a line is stored as, and then counts a duplicate.
    pub fn take(&mut self, line: Part<'_>, kind: &str, sink: &mut Sink<'_>) -> Option<String> {
        let whole = self.whole.get_mut(&Leaves::of_record(sink.masks(), line)).and_then(VecDeque::pop_front);
        let key = whole.or_else(|| {
            let key = self.partial.get_mut(&(line.get("timestamp").time(), kind.into()))?.pop_front();
            key.inspect(|_| sink.summary.assumed += 1)
        });
        key.inspect(|_| sink.summary.duplicates += 1)
    }
}
