use std::path::Path;

use super::{prove, snapshot};
use crate::{
    cli::{
        failure::Outcome, filters::Filters, notes::note, operands, output::Output, output_file::OutputFile,
        place::Place,
    },
    history::{Period, PeriodBound},
    node::Field,
    service::BundleOf,
    verify::{self, Sort},
};

/// Write one file that proves a whole run, a whole period, or a node with its causes, to whoever has the key
#[derive(clap::Args)]
pub struct Bundle {
    /// The run to bundle, with a proof that none of its nodes is left out
    #[arg(required_unless_present_any = ["causes", "period"])]
    run: Option<String>,
    /// The snapshot at which to bundle the run [default: a new one]
    #[arg(long, value_name = "SNAPSHOT", conflicts_with = "causes")]
    at: Option<String>,
    /// Bundle every node sealed in this month or day, or in FROM..TO: dates, times, epochs or checkpoint files
    #[arg(long, value_name = "PERIOD", conflicts_with_all = ["run", "at", "causes"])]
    period: Option<String>,
    /// Bundle this node and all its causes, instead of a run
    #[arg(long, value_name = "NODE", conflicts_with = "run")]
    causes: Option<String>,
    /// Bundle only this ancestor and the --causes node, with a proof that the one led to the other
    #[arg(long, value_name = "ANCESTOR", requires = "causes")]
    path_from: Option<String>,
    /// The payloads to include, for the nodes that pass the filters: input, output, meta [default: none]
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    reveal: Vec<Field>,
    #[command(flatten)]
    output: OutputFile,
    #[command(flatten)]
    filters: Filters,
}

impl Bundle {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { run, at, period, causes, path_from, reveal, output, filters } = self;
        output.check_binary("a bundle")?;
        output.check(verify::Bundle::is_start, "bundle")?;
        let of = match (run, &period, causes.unwrap_or_default(), path_from) {
            (Some(run), ..) => {
                BundleOf::Run { snapshot: Some(snapshot::choose(place, Sort::Run, &run, at)?), run }
            }
            (_, Some(period), ..) => BundleOf::Period(read_period(period)?),
            (.., node, Some(from)) => BundleOf::Path { from: from.into(), to: node.into() },
            (.., node, None) => BundleOf::Causes(node.into()),
        };
        let filter = filters.into();
        output.write(out, |out| {
            place.proofs().write_bundle(of, &reveal, &filter, |piece| Ok(out.write_all(piece)?))
        })?;
        if period.is_some() {
            note(
                "It shows the header of every step in the period, of every agent: its run, kind, name, time and writer.",
            );
        }
        prove::warn_if_guessable(place)
    }
}

/// Parses `FROM..TO`, in which either side may also name a file with a checkpoint.
fn read_period(text: &str) -> Outcome<Period> {
    // A path may have `..` in it too.
    let is_bound = |side: &str| !side.contains("..") && format!("{side}..").parse::<Period>().is_ok();
    let is_file = |side: &str| !is_bound(side) && Path::new(side).is_file();
    let mut splits =
        (0..text.len()).filter_map(|at| Some((text.get(..at)?, text.get(at..)?.strip_prefix("..")?)));
    let Some((from, to)) =
        splits.find(|&(from, to)| [from, to].into_iter().all(|side| is_bound(side) || is_file(side)))
    else {
        return Ok(text.parse()?);
    };
    let read = |side: &str, end: fn(Period) -> Option<PeriodBound>| match is_file(side) {
        true => operands::checkpoint(side.as_ref())
            .map(|checkpoint| Some(PeriodBound::Checkpoint(checkpoint.into()))),
        false => Ok(end(format!("{side}..{side}").parse()?)),
    };
    Ok(Period { from: read(from, |period| period.from)?, to: read(to, |period| period.to)? })
}
