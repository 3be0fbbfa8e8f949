use crate::{
    cli::{failure::Outcome, notes::note, output::Output, output_file::OutputFile, place::Place},
    merkle::TreeSize,
    node::counted,
    verify::Evidence,
};

/// Print the latest signed checkpoint; keep it, to check later that the log only grew
#[derive(clap::Args)]
pub struct PrintCheckpoint {
    /// Print the checkpoint for the first N nodes; if no epoch ended there, it is signed now
    #[arg(long, value_name = "N")]
    size: Option<u64>,
    #[command(flatten)]
    output: OutputFile,
}

impl PrintCheckpoint {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        self.output
            .check(|file| matches!(Evidence::from_bytes(file), Ok(Evidence::Checkpoint(_))), "checkpoint")?;
        if let Some(size) = self.size {
            return self
                .output
                .write_lines(out, &place.proofs().checkpoint_of_size(TreeSize(size))?.to_string());
        }
        // A server gives its checkpoint to anyone, but tells how many nodes it has only to a token.
        if place.local().is_some() {
            let reader = place.reader()?;
            if let unsealed @ 1.. = reader.size().0.saturating_sub(reader.latest_epoch().checkpoint.size().0)
            {
                note(format_args!(
                    "It leaves out {}; `stepseal seal` signs them all.",
                    counted(unsealed, "newer node")
                ));
            }
        }
        self.output.write_lines(out, &place.proofs().checkpoint()?.to_string())
    }
}
