use stepseal::Log;

use crate::{failure::Outcome, output::Output};

/// Print the verifier key, which is public and all that an auditor needs
#[derive(clap::Args)]
pub struct Key {}

impl Key {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        out.line(log.key()?)
    }
}
