use stepseal::Log;

use crate::{
    failure::Outcome,
    output::Output,
    writing::{self, WritingOptions},
};

/// Add a remark to a node
#[derive(clap::Args)]
pub struct Annotate {
    /// The node that it is about
    node: String,
    /// The remark
    text: String,
    /// Who makes it; this goes in the permanent header
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl Annotate {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        writing::one_node(log, &self.options, out, |writer, reader, _| {
            Ok(Some(writer.annotate(
                reader.id_at(reader.resolve(&self.node)?)?,
                &self.text,
                self.by.as_deref(),
            )?))
        })
    }
}
