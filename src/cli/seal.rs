use stepseal::Log;

use crate::{
    epochs::Report,
    failure::Outcome,
    output::{Json, Output},
    writing,
};

/// Sign all that is not signed yet, and print the checkpoint
#[derive(clap::Args)]
pub struct Seal {
    #[command(flatten)]
    json: Json,
}

impl Seal {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let epoch = writing::write(log, |_| Ok(()))?;
        writing::announce_epoch(&epoch);
        if self.json.wanted { out.json(&Report::of(&epoch)) } else { out.verbatim(epoch.checkpoint) }
    }
}
