use crate::cli::{failure::Outcome, output::Output, place::Place, writing::WritingOptions};

/// Start a new run that inherits a node and all its causes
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
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        self.options.one_node(place, place.history().fork(self.node, &self.run)?, out)
    }
}
