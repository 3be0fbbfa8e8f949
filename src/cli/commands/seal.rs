use crate::cli::{
    failure::Outcome,
    output::Output,
    place::Place,
    writing::{self, WritingOptions},
};

/// Sign the nodes that are not signed yet, and print the checkpoint
#[derive(clap::Args)]
pub struct Seal {
    #[command(flatten)]
    options: WritingOptions,
}

impl Seal {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let epoch = place.seal()?;
        writing::announce_epoch(&epoch);
        // This waits for the witnesses.
        let checkpoint = place.proofs().checkpoint()?.to_string();
        let printed = if self.options.json.wanted { out.json(&epoch) } else { out.lines(&checkpoint) };
        self.options.finish(place, printed, out)
    }
}
