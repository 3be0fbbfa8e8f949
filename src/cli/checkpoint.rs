use stepseal::{Log, TreeSize};

use crate::{
    failure::Outcome,
    output::{Output, counted, note},
    reading,
};

/// Print the latest signed checkpoint; keep it, to check later that the log only grew
#[derive(clap::Args)]
pub struct PrintCheckpoint {
    /// Print the one for the first N nodes; if no epoch ended there, it is signed now
    #[arg(long, value_name = "N")]
    size: Option<u64>,
}

impl PrintCheckpoint {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        if let Some(size) = self.size {
            return out.verbatim(log.checkpoint_of_size(&reader, TreeSize(size))?);
        }
        let checkpoint = reader.latest_epoch().checkpoint;
        if checkpoint.size() < reader.size() {
            let unsealed = counted(reader.size().0 - checkpoint.size().0, "newer node");
            note(format_args!("It leaves out {unsealed}; `stepseal seal` signs them all."));
        }
        out.verbatim(checkpoint)
    }
}
