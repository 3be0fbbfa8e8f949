use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
};

use indicatif::{ProgressBar, ProgressIterator};
use stepseal::{
    Index, Log, Node,
    import::{Checkable, Input},
};

use crate::{
    failure::{Failure, Outcome},
    operands::Keys,
    output::{NODES_BAR, Output, progress},
    reading,
};

/// Print every node as JSON Lines, which `append` reads back to the same ids and root
#[derive(clap::Args)]
pub struct Export {
    /// A cold file to read, with no log at hand (- for standard input) [default: the log]
    file: Option<PathBuf>,
    /// Print only this run, and what it inherited or merged
    #[arg(long, conflicts_with = "file")]
    run: Option<String>,
    #[arg(long, value_enum, default_value = "nodes", requires_if("messages", "run"))]
    format: Format,
    #[command(flatten)]
    keys: Keys,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One node a line
    Nodes,
    /// The run as one list of chat messages, in OpenAI's form
    Messages,
}

impl Export {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let keys = self.keys.read()?;
        let Some(path) = &self.file else {
            if !keys.is_empty() {
                return Err(Failure::usage("`--key` goes with a FILE; `stepseal verify --key` checks a log"));
            }
            let reader = reading::open(log)?;
            return match (&self.run, self.format) {
                (None, _) => print(reader.nodes_from(Index(0)), reader.size().0, out),
                (Some(run), Format::Messages) => out.verbatim(format_args!("{}\n", reader.messages(run)?)),
                (Some(run), Format::Nodes) => {
                    let history = reader.history(run)?;
                    print(reader.nodes_at(history.iter().copied()), history.len() as u64, out)
                }
            };
        };
        let Checkable::Cold(file) = Input::open(path)?.read_checkable()? else {
            let hint = "to export a log, name it with `--log DIR` and send the output to a file with `>`";
            return Err(Failure::usage(format!("{} is not a cold file; {hint}", path.display())));
        };
        if !keys.is_empty() {
            file.checkpoint().verify(&keys).map_err(|error| Failure::from(error).about(path.display()))?;
        }
        print(file.nodes()?, file.range().end - file.range().start, out)
    }
}

fn print(nodes: impl Iterator<Item = stepseal::Result<Node>>, count: u64, out: &mut Output) -> Outcome {
    let bar = if stdout().is_terminal() { ProgressBar::hidden() } else { progress(Some(count), NODES_BAR) };
    reading::print_each(nodes.progress_with(bar), |node| out.verbatim(node.to_export_json() + "\n"))
}
