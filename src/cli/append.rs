use std::path::PathBuf;

use stepseal::{
    Log, Receipt,
    import::{Input, append_nodes},
};

use crate::{
    failure::Outcome,
    output::Output,
    writing::{self, WritingOptions},
};

/// Add nodes from JSON Lines, a JSON array or a MessagePack stream
#[derive(clap::Args)]
pub struct Append {
    /// The file to read, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Print INDEX ID for each node as soon as it is on the disk
    #[arg(long)]
    receipts: bool,
    /// Pass over the input's first N nodes, to go on after an error
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    #[command(flatten)]
    options: WritingOptions,
}

impl Append {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let input = Input::open(&self.file)?;
        let name = input.name().to_owned();
        // If nobody reads the receipts any more, the input still goes in.
        let mut printed = Ok(());
        let epoch = writing::add(&self.options.log(log, input.size().is_none()), |writer| {
            let bar = writing::reading_progress(&input);
            let summary = append_nodes(writer, input, self.skip, &mut |receipts, summary| {
                if self.receipts && printed.is_ok() {
                    printed = bar.suspend(|| self.print(receipts, out));
                }
                bar.set_position(summary.bytes);
            });
            drop(bar);
            let summary = summary?;
            if self.options.json.wanted {
                return writing::report(&name, &summary, out);
            }
            writing::summarise(&name, &summary);
            Ok(())
        })?;
        writing::announce_epoch(&epoch);
        self.options.finish(log, printed, out)
    }

    fn print(&self, receipts: &[Receipt], out: &mut Output) -> Outcome {
        receipts.iter().try_for_each(|receipt| writing::print_receipt(receipt, self.options.json, out))?;
        out.flush()
    }
}
