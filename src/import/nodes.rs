//! Our own format: one object for each node.

use super::{
    ImportError, Input, OnCommit, Summary,
    pipeline::{self, Format, Steps},
};
use crate::{
    log::Writer,
    node::{
        Invalid,
        spelling::StepReader,
        value::{
            json_in::Parser,
            token::{self, Token},
        },
    },
};

/// Appends the nodes in JSON Lines, a JSON list or a MessagePack stream, passing over the first `skip`.
///
/// A file of up to [`WHOLE_FILE_BYTES`](super::WHOLE_FILE_BYTES) is one commit. Anything else is committed
/// as it arrives, and stops at the first bad node with all before it kept.
pub fn append_nodes(
    writer: &Writer,
    input: Input,
    skip: u64,
    on_commit: OnCommit<'_>,
) -> Result<Summary, Box<ImportError>> {
    pipeline::run(writer, input, Nodes::default(), skip, on_commit)
}

#[derive(Clone, Default)]
struct Nodes(StepReader);

impl Format for Nodes {
    const NAMED_BY_INPUT: bool = false;

    fn json(&mut self, parser: &mut Parser<'_>, _: bool, out: &mut Steps<'_>) -> Result<(), Invalid> {
        out.push(&self.0.json(parser)?)?;
        out.notes.repairs.repeated_keys += self.0.take_repeated_keys();
        Ok(())
    }

    fn msgpack(&mut self, rest: &mut &[u8], out: &mut Steps<'_>) -> Result<(), Invalid> {
        let mut after = *rest;
        // The nodes of a list follow its length as they would in a stream.
        if let Token::List(_) = token::next(&mut after)? {
            *rest = after;
            return Ok(());
        }
        out.push(&self.0.msgpack(rest)?)?;
        out.notes.repairs.repeated_keys += self.0.take_repeated_keys();
        Ok(())
    }
}
