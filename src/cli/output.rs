//! Results go to standard output, and all else to standard error. Neither carries control codes.

use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, StdoutLock, Write},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::{
    failure::{Failure, Outcome},
    notes::note,
};
use crate::{
    log::Progress,
    node::{Value, printable},
};

/// The `--json` flag of every command that reports.
#[derive(Clone, Copy, clap::Args)]
pub struct Json {
    /// Print the results as JSON, one object per line
    #[arg(long = "json")]
    pub wanted: bool,
}

pub struct Output(BufWriter<StdoutLock<'static>>);

impl Output {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(64 << 10, io::stdout().lock()))
    }

    /// Prints text in which nothing needs an escape: JSON from the library, hashes, or a signed note.
    pub fn verbatim(&mut self, text: impl Display) -> Outcome {
        Ok(write!(self.0, "{text}")?)
    }

    /// Writes bytes unescaped, for output that is not going to a terminal.
    pub fn bytes(&mut self, bytes: &[u8]) -> Outcome {
        Ok(self.0.write_all(bytes)?)
    }

    /// Prints one line, with anything that could act on a terminal escaped.
    pub fn line(&mut self, text: impl Display) -> Outcome {
        Ok(writeln!(self.0, "{}", printable(&text.to_string()))?)
    }

    /// Prints several lines, each escaped as by [`Self::line`], for text that may have come from a server.
    pub fn lines(&mut self, text: &str) -> Outcome {
        text.lines().try_for_each(|line| self.line(line))
    }

    /// Prints a name, padded to a fixed width, and its value on one line.
    pub fn field(&mut self, name: &str, value: impl Display) -> Outcome {
        self.line(format_args!("{name:<11}{value}"))
    }

    pub fn json(&mut self, report: &impl Serialize) -> Outcome {
        self.verbatim(format_args!("{}\n", Value::encode(report)?))
    }

    /// Prints `report` as a JSON object with the extra field `name`, whose value `json` is already encoded.
    pub fn json_with(&mut self, report: &impl Serialize, name: &str, json: &str) -> Outcome {
        self.object_with(&Value::encode(report)?.to_string(), name, json)
    }

    /// Prints the encoded JSON object `object` on one line, with the field `name` added and set to `json`.
    pub fn object_with(&mut self, object: &str, name: &str, json: impl Display) -> Outcome {
        self.verbatim(with_field(object, name, json) + "\n")
    }

    /// Prints each item of a list, or says on standard error that there are no `things`.
    pub fn list<T>(
        &mut self,
        things: &str,
        items: &[T],
        mut print: impl FnMut(&T, &mut Self) -> Outcome,
    ) -> Outcome {
        if items.is_empty() {
            note(format_args!("There are no {things}."));
        }
        items.iter().try_for_each(|item| print(item, self))
    }

    pub fn flush(&mut self) -> Outcome {
        Ok(self.0.flush()?)
    }
}

/// Returns the encoded JSON object `object` with the field `name` added and set to `json`.
pub fn with_field(object: &str, name: &str, json: impl Display) -> String {
    format!("{},\"{name}\":{json}}}", &object[..object.len() - 1])
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn counting_bar(total: Option<u64>, things: &str) -> ProgressBar {
    progress(total, &format!("{{wide_bar}} {{human_pos}}/{{human_len}} {things}, {{eta}} left"))
}

/// Runs `work` with a progress bar that counts nodes.
pub fn with_node_progress<T>(work: impl FnOnce(Progress<'_>) -> T) -> T {
    with_progress("nodes", work)
}

pub fn with_progress<T>(things: &str, work: impl FnOnce(Progress<'_>) -> T) -> T {
    let bar = counting_bar(None, things);
    work(&|done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
}

/// Returns a progress bar that is drawn on standard error, if that is a terminal. Dropping the bar clears it.
pub fn progress(total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

/// Asks the user whether to go ahead. If the answer is no, or there is no terminal, it fails with the message
/// `otherwise`, which says what was not done.
pub fn confirm(otherwise: &str) -> Outcome {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(Failure::usage(format!("{otherwise}; give `--yes` to go ahead")));
    }
    eprint!("This cannot be undone. Go ahead? [y/N] ");
    match io::stdin()
        .lines()
        .next()
        .and_then(Result::ok)
        .map(|answer| answer.trim().to_lowercase())
        .as_deref()
    {
        Some("y" | "yes") => Ok(()),
        _ => Err(Failure::usage(otherwise)),
    }
}
