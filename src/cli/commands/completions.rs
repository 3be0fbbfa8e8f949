use clap_complete::Shell;

use crate::cli::{failure::Outcome, output::Output};

/// Print the script with which a shell completes commands and options
#[derive(clap::Args)]
pub struct Completions {
    /// The shell to print the completion script for
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command, out: &mut Output) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "stepseal", &mut script);
        out.bytes(&script)
    }
}
