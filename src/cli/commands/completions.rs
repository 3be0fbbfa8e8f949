use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::{arguments::Arguments, failure::Outcome, output::Output};

/// Print the script with which a shell completes commands and options
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self, out: &mut Output) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "stepseal", &mut script);
        out.bytes(&script)
    }
}
