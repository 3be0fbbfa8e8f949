use serde::Serialize;
use stepseal::{Log, TreeSize, log::Epoch, merkle::Hash, node::Time};

use crate::{
    failure::Outcome,
    output::{Json, Output},
    reading,
};

/// List the epochs: number, size, root and time of sealing
#[derive(clap::Args)]
pub struct Epochs {
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
pub struct Report {
    number: u64,
    size: TreeSize,
    root: Hash,
    time: Time,
}

impl Report {
    pub fn of(Epoch { number, time, checkpoint }: &Epoch) -> Self {
        Self { number: *number, size: checkpoint.size(), root: checkpoint.root(), time: *time }
    }
}

impl Epochs {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        (0..=reader.latest_epoch().number).try_for_each(|number| match Report::of(&reader.epoch(number)?) {
            report if self.json.wanted => out.json(&report),
            Report { number, size, root, time } => {
                out.line(format_args!("{number:<6} {size:>10}  {root}  {time:.0}"))
            }
        })
    }
}
