use std::path::{Path, PathBuf};

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use indicatif::ProgressBar;

use crate::{
    cli::{
        failure::{Failure, Outcome},
        hints::{explain, explain_import},
        notes::note,
        output::Output,
        place::Place,
        writing::{self, WritingOptions},
    },
    error::Fault,
    import::{Event, Format, Imported, Importer},
    ingest::Input,
    node::counted,
};

const LISTED_GAPS: usize = 10;

/// Add histories from chats, traces and coding agents' sessions, and print the signed checkpoint
#[derive(clap::Args)]
pub struct Import {
    /// The files to import, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The name to base the imported runs' names on, instead of the file's name
    #[arg(long = "as", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// The format of every input file; jsonl accepts any JSON Lines [default: detected from the content]
    #[arg(long, value_parser = PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| name.parse::<Format>()))]
    format: Option<Format>,
    #[command(flatten)]
    options: WritingOptions,
}

impl Import {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let reads_pipe = self.check_paths()?;
        self.options.prepare(place, reads_pipe)?;
        if place.local().is_some() {
            return self.import_here(place, out);
        }
        self.send(place, out)?;
        writing::announce_epoch(&place.seal()?);
        if self.options.json.wanted { Ok(()) } else { out.lines(&place.proofs().checkpoint()?.to_string()) }
    }

    /// Sends each file to the server to be imported. A bad file does not keep the others out.
    fn send(&self, place: &Place, out: &mut Output) -> Outcome {
        if self.paths.iter().any(|path| path.is_dir()) {
            return Err(Failure::usage(
                "a server takes files, and no folders; name each, or import on its machine",
            ));
        }
        let mut printed = Ok(());
        let mut failures = Vec::new();
        for path in &self.paths {
            match Input::open(path).and_then(|input| place.import(input, self.name.as_deref(), self.format)) {
                Ok(imported) => {
                    printed = printed.and_then(|()| self.tell(path, Event::Imported(&imported), out))
                }
                Err(error) if error.fault() == Fault::Input => failures.push(explain(&error)),
                Err(error) => return Err(error.into()),
            }
        }
        if failures.is_empty() { printed } else { Err(Failure::usage(failures.join("\nerror: "))) }
    }

    fn import_here(&self, place: &Place, out: &mut Output) -> Outcome {
        let mut printed = Ok(());
        let mut failures = Vec::new();
        let mut bar = ProgressBar::hidden();
        let writer = place.open_log()?.writer()?;
        let mut report = |path: &Path, event: Event<'_>| match event {
            Event::Opened(input) => bar = writing::reading_progress(input),
            Event::Committed(summary) => bar.set_position(summary.bytes),
            Event::Failed(error) => failures.push(explain_import(error)),
            event => {
                bar.finish_and_clear();
                printed = std::mem::replace(&mut printed, Ok(())).and_then(|()| self.tell(path, event, out));
            }
        };
        let outcome =
            Importer::new(&writer, self.format)?.import_all(&self.paths, self.name.as_deref(), &mut report);
        bar.finish_and_clear();
        if outcome.is_err() {
            for failure in &failures {
                note(format_args!("error: {failure}"));
            }
        }
        outcome?;
        if !failures.is_empty() {
            return Err(Failure::usage(failures.join("\nerror: ")));
        }
        let printed = match writing::seal(place)? {
            Some(epoch) if !self.options.json.wanted => out.verbatim(epoch.checkpoint),
            _ => printed,
        };
        self.options.finish(place, printed, out)
    }

    /// Checks the paths, and returns whether any is a pipe. It runs before the log is created, so that a mistyped name
    /// does not leave a new log behind.
    fn check_paths(&self) -> Outcome<bool> {
        if self.name.is_some() && (self.paths.len() > 1 || self.paths[0].is_dir()) {
            return Err(Failure::usage("`--as` names one file; import the others on their own"));
        }
        if self.name.is_none() && self.paths.iter().any(|path| path == "-") {
            return Err(Failure::usage("standard input has no file name; give one with `--as NAME`"));
        }
        for missing in self.paths.iter().filter(|path| !path.exists()) {
            Input::open(missing)?;
        }
        Ok(self.paths.iter().any(|path| !path.is_file() && !path.is_dir()))
    }

    fn tell(&self, path: &Path, event: Event<'_>, out: &mut Output) -> Outcome {
        #[derive(serde::Serialize)]
        struct Skipped {
            not_imported: String,
        }

        let file = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
        match (event, self.options.json.wanted) {
            (Event::Unrecognised(error), _) => return self.tell(path, Event::Skipped(&explain(error)), out),
            (Event::Imported(imported), true) => return writing::report(&file, imported, out),
            (Event::Skipped(why), true) => {
                return writing::report(&file, &Skipped { not_imported: why.to_string() }, out);
            }
            (Event::Imported(imported), false) => summarise(&file, imported),
            (Event::Skipped(why), false) => note(format_args!("{file}: skipped: {why}")),
            _ => {}
        }
        Ok(())
    }
}

fn summarise(file: &str, Imported { summary, subagent_files, gaps, damaged, unfinished, .. }: &Imported) {
    writing::summarise(file, summary);
    for file in subagent_files.iter() {
        note(format_args!("  with the subagent's file {file}"));
    }
    if !gaps.is_empty() {
        let more = if gaps.len() > LISTED_GAPS { ", which `--json` lists in full" } else { "" };
        note(format_args!("  {}{more}:", counted(gaps.len() as u64, "gap")));
    }
    for gap in gaps.iter().take(LISTED_GAPS) {
        note(format_args!("    {:?} names {:?}, which is missing", gap.node, gap.missing));
    }
    for line in damaged.iter().take(LISTED_GAPS) {
        note(format_args!("  line {} of {} is damaged, and is kept as a record", line.line, line.file));
    }
    for last in unfinished {
        note(format_args!(
            "  line {} of {} is unfinished, and waits for the next import",
            last.line, last.file
        ));
    }
}
