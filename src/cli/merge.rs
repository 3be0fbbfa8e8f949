use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use stepseal::{
    Log,
    history::{Conflict, Merge, Program, Settle, Strategy},
    import::Input,
    log::Fault,
};

use crate::{
    failure::{Failure, Outcome},
    output::{Output, counted, note},
    writing::{self, WritingOptions},
};

/// Merge the output of one run's head into another's, against their common ancestor's
#[derive(clap::Args)]
pub struct MergeRuns {
    /// The run that gets the merge node ("ours")
    into: String,
    /// The run or node to merge ("theirs")
    from: String,
    /// Give every conflict to one side
    #[arg(long, group = "settle", value_parser = PossibleValuesParser::new(Strategy::ALL.map(Strategy::name)).try_map(|name| name.parse::<Strategy>()))]
    strategy: Option<Strategy>,
    /// A JSON file, shaped like the output, with what should stand at each conflict
    #[arg(long, group = "settle", value_name = "FILE")]
    resolution: Option<PathBuf>,
    /// A shell command that gets base, ours, theirs and conflicts as JSON on standard input, and prints a resolution
    #[arg(long, group = "settle", value_name = "CMD")]
    arbiter: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl MergeRuns {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let read = |file: &PathBuf| {
            Input::open(file)?.read_value().map_err(|error| Failure::from(error).about(file.display()))
        };
        let (resolution, arbiter) =
            (self.resolution.as_ref().map(read).transpose()?, self.arbiter.clone().map(Program));
        let settle = (self.strategy.map(Settle::Strategy))
            .or(resolution.as_ref().map(Settle::Resolution))
            .or(arbiter.as_ref().map(Settle::Arbiter));
        writing::one_node(log, &self.options, out, |writer, reader, out| {
            match writer.merge(&self.into, reader.resolve(&self.from)?, settle.unwrap_or_default())? {
                Merge::Done { receipt, conflicts, also_changed } => {
                    note(format_args!(
                        "Merged, with {} settled.",
                        counted(conflicts.len() as u64, "conflict")
                    ));
                    also_changed
                        .iter()
                        .for_each(|path| note(format_args!("The resolution also changed {path}.")));
                    Ok(Some(receipt))
                }
                Merge::NothingNew => {
                    note(format_args!("{:?} has all of {:?} already.", self.into, self.from));
                    Ok(None)
                }
                Merge::Unsettled(conflicts) => self.refuse(&conflicts, out),
            }
        })
    }

    fn refuse<T>(&self, conflicts: &[Conflict], out: &mut Output) -> Outcome<T> {
        for conflict @ Conflict { path, sides } in conflicts {
            if self.options.json.wanted {
                out.verbatim(format_args!("{}\n", conflict.to_value()?))?;
                continue;
            }
            out.line(format_args!("conflict at {path}"))?;
            for (name, side) in
                [("  base", &sides.base), ("  ours", &sides.ours), ("  theirs", &sides.theirs)]
            {
                out.field(name, side.as_ref().map_or("(absent)".into(), ToString::to_string))?;
            }
        }
        let advice = match (self.strategy, self.resolution.is_some() || self.arbiter.is_some()) {
            (Some(_), _) => "both heads need a `confidence` in their meta or output, and not the same one",
            (_, true) => "the resolution must have a value at each of these places",
            _ => "settle them with `--strategy`, `--resolution FILE` or `--arbiter CMD`",
        };
        let message = format!(
            "nothing was merged, because of {}; {advice}",
            counted(conflicts.len() as u64, "conflict")
        );
        Err(Failure::Error { message, fault: Fault::Check })
    }
}
