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
    /// An id or a unique start of one, @INDEX, a key, a run (its head) or a tag
    node: String,
    #[command(flatten)]
    json: Json,
}

impl Show {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let node = reader.node(reader.resolve(&self.node)?)?;
        if self.json.wanted {
            return out.verbatim(node.to_json() + "\n");
        }
        print_whole(&node, out)?;
        // Damage further on may hide these, and should not hide the node.
        if reader.damage().is_some() {
            return Ok(());
        }
        reader.tags_on(node.index)?.iter().try_for_each(|tag| out.field("tag", tag))?;
        reader
            .annotations(node.index)?
            .iter()
            .try_for_each(|note| out.field("note", note.preview(usize::MAX)))
    }
}
