use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use stepseal::{
    Log,
    import::{Input, import_chats},
};

use crate::{
    failure::{Failure, Outcome},
    output::Output,
    writing::{self, WritingOptions},
};

/// Add chat histories (OpenAI or Anthropic message lists), and print the signed checkpoint
#[derive(clap::Args)]
pub struct Import {
    /// The files to read; each conversation becomes the run NAME/N, where NAME is the file's
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Use this name in place of the file's
    #[arg(long = "as", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl Import {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        if self.name.is_some() && self.files.len() > 1 {
            return Err(Failure::usage("`--as` names one file; import the others on their own"));
        }
        let names = self.files.iter().map(|file| self.name_of(file)).collect::<Outcome<Vec<_>>>()?;
        // Opened early, so that a mistyped name does not leave a new log behind.
        let mut first = Some(Input::open(&self.files[0])?);
        let mut printed = Ok(());
        let reads_pipe = first.as_ref().is_some_and(|input| input.size().is_none());
        let epoch = writing::add(&self.options.log(log, reads_pipe), |writer| {
            for (file, name) in self.files.iter().zip(&names) {
                let input = first.take().map_or_else(|| Input::open(file), Ok)?;
                let (shown, bar) = (input.name().to_owned(), writing::reading_progress(&input));
                let summary =
                    import_chats(writer, input, name, &mut |_, summary| bar.set_position(summary.bytes));
                drop(bar);
                let summary = summary?;
                if printed.is_ok() {
                    printed = writing::summarise(&shown, &summary, self.options.json, out);
                }
            }
            Ok(())
        })?;
        writing::announce_epoch(&epoch);
        let printed = if self.options.json.wanted { printed } else { out.verbatim(epoch.checkpoint) };
        self.options.finish(log, printed, out)
    }

    fn name_of(&self, file: &Path) -> Outcome<String> {
        let stem = file.file_stem().filter(|_| file != "-").map(|stem| stem.to_string_lossy().into_owned());
        self.name.clone().or(stem).ok_or_else(|| {
            Failure::usage(format!("{} has no file name; give one with `--as NAME`", file.display()))
        })
    }
}
