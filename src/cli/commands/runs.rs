use crate::{
    api::ListRuns,
    cli::{
        failure::Outcome,
        filters::{Filters, NO_MATCH},
        notes::note,
        output::{Json, Output},
        place::Place,
    },
    history::{RunOutcome, RunSummary, Totals},
    node::counted,
    report::figures::{duration, number},
};

/// List the runs, or those with a step that passes the filters: head, size, start, duration, outcome, tokens
#[derive(clap::Args)]
pub struct Runs {
    /// List only the newest N runs
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<u64>,
    /// Read no payloads, which is faster, and leave out the tokens
    #[arg(long)]
    headers: bool,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

impl Runs {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let call = ListRuns { filter: self.filters.into(), last: self.last, headers: self.headers };
        let mut all = None::<Totals>;
        place.print_each(&call, |run| {
            all.get_or_insert_default().add(&run.totals);
            if self.json.wanted { out.json(&run) } else { out.line(line(&run)) }
        })?;
        out.flush()?;
        match all {
            None if call.filter.is_empty() => note("There are no runs to list."),
            None => note(NO_MATCH),
            Some(all) => all.caveat().filter(|_| !self.headers).into_iter().for_each(note),
        }
        Ok(())
    }
}

fn line(run: &RunSummary) -> String {
    let Totals { input_tokens, output_tokens, unmeasured, .. } = run.totals;
    let start = run.start.map(|start| format!("{start:.0}"));
    let took = run.seconds.map(duration);
    // A sum that may lack some steps is marked.
    let more = if unmeasured > 0 { "+" } else { "" };
    let [read, written] = [(input_tokens, "in"), (output_tokens, "out")]
        .map(|(tokens, way)| tokens.map(|tokens| format!("{}{more} {way}", number(tokens))));
    let [start, took, read, written] = [start, took, read, written].map(|cell| cell.unwrap_or("-".into()));
    format!(
        "{:.12}  {:>12}  {start:<20}  {took:>8}  {:<10}  {read:>13}  {written:>11}  {}",
        run.head,
        counted(run.nodes, "node"),
        run.outcome.map_or("-", RunOutcome::name),
        run.name
    )
}
