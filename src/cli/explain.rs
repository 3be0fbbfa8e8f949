use stepseal::Log;

use crate::{failure::Outcome, output::Output, reading};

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
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        reader.explain(reader.resolve(&self.node)?, self.full)?.lines().try_for_each(|line| out.line(line))
    }
}
