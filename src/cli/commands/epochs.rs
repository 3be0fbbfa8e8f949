use crate::{
    api::{EpochReport, ListEpochs},
    cli::{
        failure::Outcome,
        output::{Json, Output},
        place::Place,
    },
};

/// List the epochs: number, size, root and time of sealing
#[derive(clap::Args)]
pub struct Epochs {
    #[command(flatten)]
    json: Json,
}

impl Epochs {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        place.print_each(&ListEpochs {}, |epoch| match epoch {
            report if self.json.wanted => out.json(&report),
            EpochReport { number, size, root, time } => {
                out.line(format_args!("{number:<6} {size:>10}  {root}  {time:.0}"))
            }
        })
    }
}
