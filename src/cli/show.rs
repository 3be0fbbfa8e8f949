use stepseal::Log;

use crate::{
    failure::Outcome,
    node_text::print_whole,
    output::{Json, Output},
    reading,
};

/// Print one node with its payloads
#[derive(clap::Args)]
pub struct Show {
    /// An id or a unique start of one, @INDEX, a key, or a run (its head)
    node: String,
    #[command(flatten)]
    json: Json,
}

impl Show {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let node = reader.node(reader.resolve(&self.node)?)?;
        if self.json.wanted { out.verbatim(node.to_json() + "\n") } else { print_whole(&node, out) }
    }
}
