//! What the commands that read nodes have in common.

use stepseal::{Error, Log, Node, Reader};

use crate::{
    failure::{Failure, Outcome, REPAIR_HINT},
    output::note,
};

/// Opens the log, and warns if damage may hide its newest part.
pub fn open(log: &Log) -> Outcome<Reader> {
    let reader = log.reader()?;
    reader.damage().iter().for_each(|damage| note(format_args!("warning: {damage}")));
    Ok(reader)
}

/// Prints every node that can be read. Each damaged stretch is reported, and then the command fails.
pub fn print_each(
    nodes: impl Iterator<Item = stepseal::Result<Node>>,
    mut print: impl FnMut(Node) -> Outcome,
) -> Outcome {
    let mut damage = None;
    for node in nodes {
        match node {
            Err(error @ Error::Damaged(_)) => {
                damage.replace(error).iter().for_each(|earlier| note(format_args!("FAILED: {earlier}")));
            }
            node => node.map_err(Failure::from).and_then(&mut print).inspect_err(|_| {
                damage.iter().for_each(|earlier| note(format_args!("FAILED: {earlier}")));
            })?,
        }
    }
    damage.map_or(Ok(()), |error| Err(Failure::with_hint_if_damaged(error, REPAIR_HINT)))
}
