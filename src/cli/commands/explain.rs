use crate::cli::{failure::Outcome, output::Output, place::Place};

/// Tell in Markdown what led to a node
#[derive(clap::Args)]
pub struct Explain {
    /// The node to explain
    node: String,
    /// Leave out no step, and cut no value short
    #[arg(long)]
    full: bool,
}

impl Explain {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        out.lines(&place.history().explain(self.node, self.full)?)
    }
}
