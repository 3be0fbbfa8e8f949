use std::path::PathBuf;

use crate::{
    cli::{
        failure::Outcome,
        output::Output,
        place::Place,
        writing::{self, WritingOptions},
    },
    ingest::Input,
    log::Receipt,
};

/// Add nodes from JSON Lines, a JSON array or a MessagePack stream
#[derive(clap::Args)]
pub struct Append {
    /// The file of nodes to append, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Print INDEX ID for each node as soon as it is on the disk
    #[arg(long)]
    receipts: bool,
    /// Skip the input's first N nodes, to resume after an error
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    #[command(flatten)]
    options: WritingOptions,
}

impl Append {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let input = Input::open(&self.file)?;
        self.options.prepare(place, input.size().is_none())?;
        let name = input.name().to_owned();
        let bar = writing::reading_progress(&input);
        // If nobody reads the receipts any more, the input still goes in.
        let mut printed = Ok(());
        let summary = place.append_nodes(input, self.skip, &mut |receipts, summary| {
            if self.receipts && printed.is_ok() {
                printed = bar.suspend(|| self.print(receipts, out));
            }
            bar.set_position(summary.bytes);
        });
        drop(bar);
        match self.options.json.wanted {
            true => writing::report(&name, &summary?, out)?,
            false => writing::summarise(&name, &summary?),
        }
        writing::seal(place)?;
        self.options.finish(place, printed, out)
    }

    fn print(&self, receipts: &[Receipt], out: &mut Output) -> Outcome {
        receipts.iter().try_for_each(|receipt| writing::print_receipt(receipt, self.options.json, out))?;
        out.flush()
    }
}
