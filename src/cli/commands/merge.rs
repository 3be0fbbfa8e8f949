use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    api::Merged,
    cli::{
        failure::{Failure, Outcome},
        notes::note,
        output::{Json, Output},
        place::Place,
        writing::{self, WritingOptions},
    },
    error::Fault,
    history::{Conflict, Program, Strategy},
    ingest::Input,
    node::counted,
    service::MergeOptions,
};

/// Merge the output of one run's head into another run, in a three-way merge against their common ancestor
#[derive(clap::Args)]
pub struct MergeRuns {
    /// The run that gets the merge node ("ours")
    into: String,
    /// The run or node to merge ("theirs")
    from: String,
    /// The rule that settles every conflict in favour of one side
    #[arg(long, group = "settle", value_parser = PossibleValuesParser::new(Strategy::ALL.map(Strategy::name)).try_map(|name| name.parse::<Strategy>()))]
    strategy: Option<Strategy>,
    /// A JSON file, shaped like the output, that gives the value to use at each conflict
    #[arg(long, group = "settle", value_name = "FILE")]
    resolution: Option<PathBuf>,
    /// A shell command that gets base, ours, theirs and conflicts as JSON on standard input, and prints a resolution
    #[arg(long, group = "settle", value_name = "CMD")]
    arbiter: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl MergeRuns {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let read = |file: &PathBuf| {
            Input::open(file)?.read_value().map_err(|error| Failure::from(error).about(file.display()))
        };
        let options = MergeOptions {
            strategy: self.strategy,
            resolution: self.resolution.as_ref().map(read).transpose()?,
            arbiter: self.arbiter.clone().map(Program),
        };
        let merged = place.history().merge(&self.into, &*self.from, options)?;
        let printed = if self.options.json.wanted {
            out.json(&Merged { question: None, ..merged.clone() })
        } else {
            print(&merged, out)
        };
        let Merged { receipt, conflicts, also_changed, .. } = merged;
        if receipt.is_some() {
            note(format_args!("Merged, with {} settled.", counted(conflicts.len() as u64, "conflict")));
            for path in also_changed.iter() {
                note(format_args!("The resolution also changed {path}."));
            }
            self.options.finish(place, printed, out)
        } else if conflicts.is_empty() {
            note(format_args!("{:?} has all of {:?} already.", self.into, self.from));
            printed
        } else {
            self.refuse(&conflicts)
        }
    }

    fn refuse(&self, conflicts: &[Conflict]) -> Outcome {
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

fn print(Merged { receipt, conflicts, .. }: &Merged, out: &mut Output) -> Outcome {
    if let Some(receipt) = receipt {
        return writing::print_receipt(receipt, Json { wanted: false }, out);
    }
    for Conflict { path, sides } in conflicts {
        let is_crossed = [&sides.ours, &sides.theirs].contains(&&sides.base);
        out.line(format_args!(
            "conflict at {path}{}",
            if is_crossed { ", on which the common ancestors disagree" } else { "" }
        ))?;
        for (name, side) in [("  base", &sides.base), ("  ours", &sides.ours), ("  theirs", &sides.theirs)] {
            out.field(name, side.as_ref().map_or("(absent)".into(), ToString::to_string))?;
        }
    }
    Ok(())
}
