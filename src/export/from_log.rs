//! Exporting from a log in a folder or at a server.

use std::io::{self, Write};

use super::writer::{Format, NodeWriter, write_line};
use crate::{
    api::{Answers, Export, lists::GetSealTimes},
    error::{Error, Result},
    merkle::size::TreeSize,
    node::{Index, Time},
    verify::DatedNode,
};

/// Writes the nodes that `request` selects. `on_written` gets the number of each few nodes that are written, or the damage that
/// took the place of some.
///
/// It fails if the log cannot be read, if `out` cannot be written, or as soon as `on_written` fails.
pub fn write_log<E: From<Error> + From<io::Error>>(
    log: &impl Answers,
    request: Export,
    format: Format,
    mut out: impl Write,
    mut on_written: impl FnMut(Result<u64>) -> Result<(), E>,
) -> Result<(), E> {
    if format == Format::Nodes {
        let render = |node: &_, out: &mut _| {
            write_line(node, out);
            Ok(())
        };
        return log.each_rendered(&request, &render, |lines| {
            lines.iter().try_for_each(|lines| out.write_all(&lines.bytes))?;
            on_written(lines.map(|lines| lines.count))
        });
    }
    let mut table = NodeWriter::new(format, out);
    each_dated(log, &Export { bare: true, ..request }, |step| {
        step.iter().try_for_each(|step| table.write(step))?;
        on_written(step.map(|_| 1))
    })?;
    Ok(table.finish()?)
}

/// Passes each node that `request` selects to `take`, with its time of sealing if it is sealed. Otherwise it is like
/// [`Answers::each`].
pub fn each_dated<E: From<Error>>(
    log: &impl Answers,
    request: &Export,
    mut take: impl FnMut(Result<DatedNode>) -> Result<(), E>,
) -> Result<(), E> {
    let mut times = SealTimes::default();
    log.each(request, |node| {
        let mut step = node.map(DatedNode::from);
        if let Ok(step) = &mut step {
            step.times.sealed = times.of(log, step.node.index)?;
        }
        take(step)
    })
}

/// A cursor over the times at which a log sealed its nodes, for ascending indexes.
#[derive(Default)]
struct SealTimes {
    /// The size and time of some consecutive epochs.
    epochs: Vec<(TreeSize, Time)>,
    /// Whether a node was met that no epoch covers.
    is_past_last: bool,
}

impl SealTimes {
    fn of(&mut self, log: &impl Answers, index: Index) -> Result<Option<Time>> {
        if !self.is_past_last && self.epochs.last().is_none_or(|(size, _)| size.0 <= index.0) {
            self.epochs = log.one(&GetSealTimes { from: index.0 })?.epochs;
            self.is_past_last = self.epochs.is_empty();
        }
        let place = self.epochs.partition_point(|(size, _)| size.0 <= index.0);
        Ok(self.epochs.get(place).map(|&(_, time)| time))
    }
}
