use crate::cli::{failure::Outcome, output::Output, place::Place};

/// Describe in Markdown the steps that led to a node
#[derive(clap::Args)]
pub struct Explain {
    /// The node to explain
    node: String,
    /// Include every step and every value in full, instead of abridging long ones
    #[arg(long)]
    full: bool,
}

impl Explain {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        out.lines(&place.history().explain(self.node, self.full)?)
    }
}
