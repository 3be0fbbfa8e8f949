use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
};

use super::{prove, snapshot};
use crate::{
    cli::{
        failure::{Failure, Outcome},
        filters::Filters,
        output::{Output, check_replaceable, save},
        place::Place,
    },
    node::Field,
    service::BundleOf,
    verify::Sort,
};

/// Write one file that proves a whole run, or a node with its causes, to whoever has the key
#[derive(clap::Args)]
pub struct Bundle {
    /// The run to bundle, with a proof that none of its nodes is left out
    #[arg(required_unless_present = "causes")]
    run: Option<String>,
    /// The snapshot at which to bundle the run [default: the latest, taking one if need be]
    #[arg(long, value_name = "SNAPSHOT", conflicts_with = "causes")]
    at: Option<String>,
    /// Bundle this node and all its causes, instead of a run
    #[arg(long, value_name = "NODE", conflicts_with = "run")]
    causes: Option<String>,
    /// Bundle only this ancestor and the --causes node, with a proof that the one led to the other
    #[arg(long, value_name = "ANCESTOR", requires = "causes")]
    path_from: Option<String>,
    /// The payloads to include, for the nodes that pass the filters: input, output, meta [default: none]
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    reveal: Vec<Field>,
    /// The file to write the bundle to [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
}

impl Bundle {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { run, at, causes, path_from, reveal, output, filters } = self;
        let output = output.filter(|file| file != "-");
        if output.is_none() && stdout().is_terminal() {
            return Err(Failure::usage("a bundle is not text; name a file for it with `-o FILE`"));
        }
        output.iter().try_for_each(|file| check_replaceable(file, b"stepseal bundle", "bundle"))?;
        let of = match (run, causes.unwrap_or_default(), path_from) {
            (Some(run), ..) => {
                BundleOf::Run { snapshot: Some(snapshot::choose(place, Sort::Run, &run, at)?), run }
            }
            (None, node, Some(from)) => BundleOf::Path { from: from.into(), to: node.into() },
            (None, node, None) => BundleOf::Causes(node.into()),
        };
        let bytes = place.proofs().bundle(of, &reveal, &filters.into())?;
        prove::warn_if_guessable(place)?;
        let Some(file) = output else { return out.bytes(&bytes) };
        save(&file, &bytes)
    }
}
