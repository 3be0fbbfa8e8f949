use stepseal::Log;

use crate::{
    failure::Outcome,
    output::{Json, Output, counted},
    reading,
};

/// List the runs, oldest first, each with its head and size
#[derive(clap::Args)]
pub struct Runs {
    #[command(flatten)]
    json: Json,
}

impl Runs {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        reading::open(log)?.runs()?.try_for_each(|run| match run? {
            run if self.json.wanted => out.json(&run),
            run => {
                out.line(format_args!("{:.12}  {:>12}  {}", run.head, counted(run.nodes, "node"), run.name))
            }
        })
    }
}
