use crate::{
    api::ListRuns,
    cli::{
        failure::Outcome,
        output::{Json, Output},
        place::Place,
    },
    node::counted,
};

/// List the runs, oldest first, each with its head and size
#[derive(clap::Args)]
pub struct Runs {
    #[command(flatten)]
    json: Json,
}

impl Runs {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        place.print_each(&ListRuns {}, |run| match run {
            run if self.json.wanted => out.json(&run),
            run => {
                out.line(format_args!("{:.12}  {:>12}  {}", run.head, counted(run.nodes, "node"), run.name))
            }
        })
    }
}
