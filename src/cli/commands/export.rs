use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
};

use indicatif::ProgressBar;

use crate::{
    api,
    cli::{
        failure::{Damages, Failure, Outcome},
        notes::note,
        operands::Keys,
        output::{Output, counting_bar},
        place::Place,
    },
    ingest::{Checkable, Input},
    node::Node,
    service::Log,
    verify::{Evidence, error::VerifyError},
};

/// Print every node as JSON Lines, which `append` reads back to the same ids and root
#[derive(clap::Args)]
pub struct Export {
    /// A cold file or a bundle to export, which needs no log (- for standard input) [default: the log]
    file: Option<PathBuf>,
    /// Print only this run, and what it inherited or merged
    #[arg(long, conflicts_with = "file")]
    run: Option<String>,
    /// The output format: nodes, or a run as a list of chat messages
    #[arg(long, value_enum, default_value = "nodes", requires_if("messages", "run"))]
    format: Format,
    #[command(flatten)]
    keys: Keys,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One node per line, as JSON
    Nodes,
    /// The run as one list of chat messages, in OpenAI's form
    Messages,
}

impl Export {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let keys = self.keys.read()?;
        let Some(path) = &self.file else {
            if !keys.is_empty() {
                return Err(Failure::usage("`--key` goes with a FILE; `stepseal verify --key` checks a log"));
            }
            if let (Some(run), Format::Messages) = (self.run.clone(), self.format) {
                return out.verbatim(format_args!("{}\n", place.history().messages(&run)?));
            }
            let bar = bar(|| place.status().ok().map(|status| status.nodes.0));
            return place.print_each(&api::Export { run: self.run, ..Default::default() }, |node| {
                print(&node, 0, &bar, out)
            });
        };
        if let Format::Messages = self.format {
            return Err(Failure::usage("`--format messages` goes with `--run`, and not with a FILE"));
        }
        if keys.is_empty() {
            note("Who signed this file is not checked; `--key VKEY` does that.");
        }
        let file = match Input::open(path)?.read_checkable()? {
            Checkable::Cold(file) => file.unlocked(&Log::at(""))?,
            Checkable::Evidence(Ok(Evidence::Bundle(bundle))) => {
                let nodes = if keys.is_empty() {
                    bundle.unverified_nodes()
                } else {
                    bundle.verify(&keys).map(|proven| proven.nodes)
                };
                let nodes = nodes.map_err(|error| Failure::from(error).about(path.display()))?;
                return nodes.iter().try_for_each(|node| out.verbatim(node.to_json() + "\n"));
            }
            Checkable::Evidence(Err(error @ VerifyError::Malformed(_))) => {
                return Err(Failure::from(error).about(path.display()));
            }
            Checkable::Evidence(_) => {
                let hint = "to export a log, name it with `--log DIR` and send the output to a file with `>`";
                return Err(Failure::usage(format!(
                    "{} is not a cold file or a bundle; {hint}",
                    path.display()
                )));
            }
        };
        if !keys.is_empty() {
            file.check_signatures(&keys).map_err(|error| Failure::from(error).about(path.display()))?;
        }
        let nodes = file.range();
        let bar = bar(|| Some(file.range().end - file.range().start));
        let mut damage = Damages::default();
        let printed =
            file.nodes()?.try_for_each(|node| damage.or(node, |node| print(&node, nodes.start, &bar, out)));
        damage.end(printed)
    }
}

fn bar(total: impl FnOnce() -> Option<u64>) -> ProgressBar {
    let bar = if stdout().is_terminal() { ProgressBar::hidden() } else { counting_bar(None, "nodes") };
    (!bar.is_hidden()).then(total).flatten().inspect(|&total| bar.set_length(total));
    bar
}

fn print(node: &Node, first: u64, bar: &ProgressBar, out: &mut Output) -> Outcome {
    bar.set_position(node.index.0 - first);
    out.verbatim(node.to_export_json() + "\n")
}
