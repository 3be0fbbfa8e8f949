use crate::{
    api::{Answers, GetCheckpoint},
    cli::{
        failure::Outcome,
        notes::note,
        output::Output,
        place::{Place, Way},
    },
    node::counted,
};

/// Print the latest signed checkpoint; keep it, to check later that the log only grew
#[derive(clap::Args)]
pub struct PrintCheckpoint {
    /// Print the one for the first N nodes; if no epoch ended there, it is signed now
    #[arg(long, value_name = "N")]
    size: Option<u64>,
}

impl PrintCheckpoint {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        if self.size.is_some() {
            return out.lines(&place.one(&GetCheckpoint { size: self.size })?);
        }
        // A server seals within a second.
        if let Way::Folder(_) = place.way {
            let reader = place.reader()?;
            if let unsealed @ 1.. = reader.size().0.saturating_sub(reader.latest_epoch().checkpoint.size().0)
            {
                note(format_args!(
                    "It leaves out {}; `stepseal seal` signs them all.",
                    counted(unsealed, "newer node")
                ));
            }
        }
        out.lines(&place.latest_checkpoint()?)
    }
}
