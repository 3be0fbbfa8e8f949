use std::path::PathBuf;

use crate::{
    cli::{
        failure::Outcome,
        output::Output,
        place::{Place, Way},
        writing::{self, WritingOptions},
    },
    ingest::{ImportError, Input, OnCommit, Summary, append_nodes},
    log::Receipt,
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
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let input = Input::open(&self.file)?;
        // If nobody reads the receipts any more, the input still goes in.
        let mut printed = Ok(());
        match &place.way {
            Way::Server(client) => self.append(input, &mut printed, out, |input, on_commit| {
                client.append_nodes(input, self.skip, on_commit)
            })?,
            Way::Folder(log) => {
                let epoch = writing::add(&self.options.log(log, input.size().is_none()), |writer| {
                    self.append(input, &mut printed, out, |input, on_commit| {
                        append_nodes(writer, input, self.skip, on_commit)
                    })
                })?;
                writing::announce_epoch(&epoch.into());
            }
        }
        self.options.finish_at(place, printed, out)
    }

    fn append(
        &self,
        input: Input,
        printed: &mut Outcome,
        out: &mut Output,
        append: impl FnOnce(Input, OnCommit<'_>) -> Result<Summary, Box<ImportError>>,
    ) -> Outcome {
        let (name, bar) = (input.name().to_owned(), writing::reading_progress(&input));
        let summary = append(input, &mut |receipts, summary| {
            if self.receipts && printed.is_ok() {
                *printed = bar.suspend(|| self.print(receipts, out));
            }
            bar.set_position(summary.bytes);
        });
        drop(bar);
        if self.options.json.wanted {
            return writing::report(&name, &summary?, out);
        }
        writing::summarise(&name, &summary?);
        Ok(())
    }

    fn print(&self, receipts: &[Receipt], out: &mut Output) -> Outcome {
        receipts.iter().try_for_each(|receipt| writing::print_receipt(receipt, self.options.json, out))?;
        out.flush()
    }
}
