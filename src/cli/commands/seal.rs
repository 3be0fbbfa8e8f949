use crate::{
    api::{self, Answers},
    cli::{
        failure::Outcome,
        output::Output,
        place::{Place, Way},
        writing::{self, WritingOptions},
    },
};

/// Sign all that is not signed yet, and print the checkpoint
#[derive(clap::Args)]
pub struct Seal {
    #[command(flatten)]
    options: WritingOptions,
}

impl Seal {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let epoch = place.one(&api::Seal {})?;
        writing::announce_epoch(&epoch);
        // This waits for the witnesses.
        let checkpoint = place.latest_checkpoint()?;
        let printed = if self.options.json.wanted { out.json(&epoch) } else { out.lines(&checkpoint) };
        let printed = printed.and_then(|()| out.flush());
        if let Way::Folder(log) = &place.way {
            self.options.compact(log);
        }
        printed
    }
}
