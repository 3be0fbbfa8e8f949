use stepseal::Log;

use crate::{
    epochs::Report,
    failure::Outcome,
    output::Output,
    writing::{self, WritingOptions},
};

/// Sign all that is not signed yet, and print the checkpoint
#[derive(clap::Args)]
pub struct Seal {
    #[command(flatten)]
    options: WritingOptions,
}

impl Seal {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let epoch = writing::write(&self.options.log(log, false), |_| Ok(()))?;
        writing::announce_epoch(&epoch);
        let printed = if self.options.json.wanted {
            out.json(&Report::of(&epoch))
        } else {
            out.verbatim(epoch.checkpoint)
        };
        self.options.finish(log, printed, out)
    }
}
