use std::io::{IsTerminal, stdout};

use indicatif::{ProgressBar, ProgressIterator};
use stepseal::{Index, Log};

use crate::{
    failure::Outcome,
    output::{Output, progress},
};

/// Print every node as JSON Lines, which `append` reads back to the same ids and root
#[derive(clap::Args)]
pub struct Export {}

impl Export {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = log.reader()?;
        let bar = match stdout().is_terminal() {
            true => ProgressBar::hidden(),
            false => progress(Some(reader.size().0), "{wide_bar} {human_pos}/{human_len} nodes, {eta} left"),
        };
        reader
            .nodes_from(Index(0))
            .progress_with(bar)
            .try_for_each(|node| out.verbatim(node?.to_export_json() + "\n"))
    }
}
