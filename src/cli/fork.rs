use stepseal::Log;

use crate::{
    failure::Outcome,
    output::Output,
    writing::{self, WritingOptions},
};

/// Start a new run that inherits all that led to a node
#[derive(clap::Args)]
pub struct Fork {
    /// The node to branch off from
    node: String,
    /// The new run's name
    run: String,
    #[command(flatten)]
    options: WritingOptions,
}

impl Fork {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        writing::one_node(log, &self.options, out, |writer, reader, _| {
            Ok(Some(writer.fork(reader.id_at(reader.resolve(&self.node)?)?, &self.run)?))
        })
    }
}
