//! What the commands that add nodes have in common.

use std::{sync::Arc, time::Duration};

use indicatif::ProgressBar;
use serde::Serialize;

use super::{
    commands::compact,
    failure::Outcome,
    notes::note,
    output::{Json, Output, progress, with_node_progress},
    place::{Place, Way},
};
use crate::{
    api::{Answers, Call, EpochReport},
    cli::commands::witness::ask_or_warn,
    erasure,
    error::Error,
    ingest::{Input, Summary},
    log::{Env, Epoch, FolderWriter, Receipt},
    node::counted,
    service::Log,
    witness,
};

/// The nodes are in by then, and the next command asks again.
const WITNESS_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct WritingOptions {
    /// Leave closed segments uncompacted
    #[arg(long)]
    no_compact: bool,
    #[command(flatten)]
    pub json: Json,
}

#[derive(clap::Args)]
pub struct Who {
    /// Who does it; this goes in the permanent header [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Who {
    pub fn name(self) -> String {
        let user = || std::env::var("USER").ok().filter(|user| !user.is_empty());
        self.by.or_else(user).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}

impl WritingOptions {
    /// The log for a command's writer. Only one that waits on a pipe lives long enough to compact as it goes.
    pub fn log(&self, log: &Log, reads_pipe: bool) -> Log {
        match reads_pipe && !self.no_compact {
            true => log.clone().with_env(Env { warn: Arc::new(warn_of_compaction), ..Env::default() }),
            false => log.clone().without_compaction(),
        }
    }

    /// Prints the receipt of a call that appends one node.
    pub fn one_node(&self, place: &Place, call: &impl Call<Item = Receipt>, out: &mut Output) -> Outcome {
        self.finish_at(place, print_receipt(&place.one(call)?, self.json, out), out)
    }

    /// A server does its own upkeep.
    pub fn finish_at(&self, place: &Place, printed: Outcome, out: &mut Output) -> Outcome {
        match &place.way {
            Way::Folder(log) => self.finish(log, printed, out),
            Way::Server(_) => printed,
        }
    }

    /// Asks the witnesses, finishes any erasure and compacts what is due, once the command's results are out.
    pub fn finish(&self, log: &Log, printed: Outcome, out: &mut Output) -> Outcome {
        let printed = printed.and_then(|()| out.flush());
        if witness::configured(&log).is_ok_and(|witnesses| !witnesses.is_empty()) {
            log.reader().iter().for_each(|reader| ask_or_warn(reader, WITNESS_TIMEOUT));
        }
        if erasure::is_unfinished(&log).unwrap_or(false) {
            note("Finishing an erasure that was stopped.");
            erasure::finish(&log).err().iter().for_each(|error| note(format_args!("warning: {error}")));
        }
        self.compact(log);
        printed
    }

    pub fn compact(&self, log: &Log) {
        if !self.no_compact {
            match with_node_progress(|progress| log.compact_due(progress)) {
                Ok(cold) if cold.segments > 0 => compact::announce(&cold),
                Ok(_) => {}
                Err(error) => warn_of_compaction(&error),
            }
        }
    }
}

/// The nodes are in, so failing the command would only invite adding them twice.
fn warn_of_compaction(error: &Error) {
    note(format_args!("warning: a closed segment was left uncompacted: {error}"));
}

pub fn announce_creation(log: &Log) -> Outcome {
    note(format_args!("Created a log in {}.", log.dir().display()));
    note(format_args!("Its signing key is {}; back it up, apart from the log.", log.key_file()?.display()));
    if let Some(file) = log.secret_file()? {
        note(format_args!(
            "Its payloads are encrypted with {}; back that up too. Without it they are lost.",
            file.display()
        ));
    }
    Ok(())
}

/// Does `work` with a writer, and seals whatever went in even if `work` then failed.
pub fn write<T, E: From<Error>>(
    log: &Log,
    work: impl FnOnce(&FolderWriter) -> Result<T, E>,
) -> Result<(T, Epoch), E> {
    let writer = log.writer()?;
    let outcome = work(&writer);
    for tail in writer.take_set_aside() {
        let bytes = counted(tail.bytes, "byte");
        note(format_args!(
            "A crash had left {bytes} of an unfinished commit. They are now in {}.",
            tail.file.display()
        ));
    }
    let spinner = spin(progress(None, "{spinner} sealing"));
    let epoch = writer.close();
    drop(spinner);
    Ok((outcome?, epoch?))
}

/// As [`write`], in a log that is created if there is none.
pub fn add(log: &Log, work: impl FnOnce(&FolderWriter) -> Outcome) -> Outcome<Epoch> {
    create_if_missing(log)?;
    write(log, work).map(|((), epoch)| epoch)
}

pub fn create_if_missing(log: &Log) -> Outcome {
    if log.create_if_missing()? { announce_creation(log) } else { Ok(()) }
}

pub fn print_receipt(receipt: &Receipt, json: Json, out: &mut Output) -> Outcome {
    if json.wanted {
        out.json(receipt)
    } else {
        out.verbatim(format_args!("{} {}\n", receipt.index, receipt.id))
    }
}

pub fn reading_progress(input: &Input) -> ProgressBar {
    match input.size() {
        Some(size) => progress(Some(size), "{wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left"),
        None => progress(None, "{spinner} {binary_bytes} read"),
    }
}

fn spin(bar: ProgressBar) -> ProgressBar {
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Prints what came of one input as JSON.
pub fn report(file: &str, outcome: &impl Serialize, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a, T> {
        file: &'a str,
        #[serde(flatten)]
        outcome: T,
    }

    out.json(&Report { file, outcome })
}

/// Says it in words.
pub fn summarise(file: &str, summary: &Summary) {
    let Summary { added, duplicates, skipped, conversations, repairs, masked, unmasked_copies, .. } =
        *summary;
    let remarks = [
        (conversations, format!(" from {}", counted(conversations, "conversation"))),
        (duplicates, format!("; {duplicates} in the log already")),
        (masked, format!("; {masked} masked")),
        (skipped, format!("; {skipped} skipped")),
        (
            repairs.repeated_keys,
            format!("; {} (the last value was kept)", counted(repairs.repeated_keys, "repeated key")),
        ),
        (
            repairs.half_characters,
            format!("; {} became U+FFFD", counted(repairs.half_characters, "half character")),
        ),
    ];
    let remarks: String =
        remarks.into_iter().filter(|&(count, _)| count > 0).map(|(_, remark)| remark).collect();
    note(format_args!("{file}: added {}{remarks}.", counted(added, "node")));
    if summary.assumed > 0 {
        note(format_args!(
            "warning: {} could not be compared, since the log's payloads are erased, masked or hidden from your token. If this is another file of the same name, import it with `--as NAME`.",
            counted(summary.assumed, "step")
        ));
    }
    warn_of_unmasked(unmasked_copies);
}

pub fn warn_of_unmasked(copies: u64) {
    if copies > 0 {
        note(format_args!(
            "warning: a masking rule matches {}. A copy must keep its id, so it is stored as it is; `stepseal erase` removes it.",
            counted(copies, "copied node")
        ));
    }
}

pub fn announce_epoch(EpochReport { number, size, .. }: &EpochReport) {
    note(format_args!("Epoch {number} is signed, with {}.", counted(size.0, "node")));
}
