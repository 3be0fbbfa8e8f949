//! What the commands that add nodes have in common.

use std::{path::Path, sync::atomic::Ordering::Relaxed};

use indicatif::{HumanBytes, ProgressBar};
use serde::Serialize;

use super::{
    failure::Outcome,
    notes::note,
    output::{Json, Output, progress, with_node_progress},
    place::Place,
};
use crate::{
    api::EpochReport,
    error::warn,
    ingest::{Input, Summary},
    keys,
    log::{Epoch, Hindrance, Merged, Receipt, TierUsage},
    node::counted,
    service::{Log, Service},
    tokens::check_not_token,
};

#[derive(clap::Args)]
pub struct WritingOptions {
    /// Do not compact the closed segments that are due for compaction
    #[arg(long)]
    no_compact: bool,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Clone, clap::Args)]
pub struct Who {
    /// The name of the person responsible, stored in the permanent header [default: $USER]
    #[arg(long, value_name = "NAME", value_parser = |name: &str| check_not_token(name).map(|()| name.to_owned()))]
    by: Option<String>,
}

impl Who {
    pub fn name(self) -> String {
        let user = || std::env::var("USER").ok().filter(|user| !user.is_empty());
        self.by.or_else(user).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}

impl WritingOptions {
    /// Returns the options of a command whose standard output is not its own.
    pub fn without_json(no_compact: bool) -> Self {
        Self { no_compact, json: Json { wanted: false } }
    }

    /// Opens a folder's writer, after creating the log if there is none. It does nothing for a server. Only a command
    /// that reads a pipe lives long enough to compact in the background.
    pub fn prepare(&self, place: &Place, reads_pipe: bool) -> Outcome {
        let Some(log) = place.local() else { return Ok(()) };
        if log.create_if_missing()? {
            announce_creation(log)?;
        }
        let open = place.open_log()?;
        open.options.compacts.store(reads_pipe && !self.no_compact, Relaxed);
        open.writer()?;
        Ok(())
    }

    /// Prints the receipt of one new node, and then seals the log and does the other upkeep of [`Self::finish`].
    pub fn one_node(&self, place: &Place, receipt: Receipt, out: &mut Output) -> Outcome {
        self.finish(place, print_receipt(&receipt, self.json, out), out)
    }

    /// Seals the log and flushes the command's output. Then it asks the witnesses, finishes any erasure and compacts
    /// the segments that are due. A server does that work by itself. `printed` is the result of printing the output.
    pub fn finish(&self, place: &Place, printed: Outcome, out: &mut Output) -> Outcome {
        place.close_writer()?;
        self.catch_up(place, printed, out)
    }

    /// Flushes the command's output, asks the witnesses to cosign, finishes any erasure and compacts the segments that
    /// are due. Unlike [`Self::finish`] it does not seal, so it is for a log to which this command has not appended.
    pub fn catch_up(&self, service: &Service, printed: Outcome, out: &mut Output) -> Outcome {
        let Ok(open) = service.open_log() else { return printed };
        let printed = printed.and_then(|()| out.flush());
        open.catch_up();
        if !self.no_compact {
            match with_node_progress(|progress| open.log.compact_due(progress)) {
                Ok(cold) if cold.segments > 0 => announce_compaction(&cold),
                Ok(_) => {}
                // The nodes are in, so failing the command would only invite adding them twice.
                Err(error) => warn("a closed segment was left uncompacted", &error),
            }
            open.offload_if_primary();
        }
        printed
    }
}

/// Seals what was appended to a folder, and announces the epoch on standard error.
pub fn seal(place: &Place) -> Outcome<Option<Epoch>> {
    let epoch = place.close_writer()?;
    if let Some(epoch) = &epoch {
        announce_epoch(&epoch.clone().into());
    }
    Ok(epoch)
}

pub fn announce_creation(log: &Log) -> Outcome {
    note(format_args!("Created a log in {}.", log.dir().display()));
    announce_key(log)?;
    if let Some(file) = log.secret_file()? {
        note(format_args!(
            "Its payloads are encrypted with {}; back that up too. Without it they are lost.",
            file.display()
        ));
    }
    Ok(())
}

/// Says on standard error where the log's signing key is kept.
pub fn announce_key(log: &Log) -> Outcome {
    if keys::is_in_agent(log)? {
        note("Its signing key is in the SSH agent, which must be running whenever the log is written.");
    } else {
        note(format_args!(
            "Its signing key is {}; back it up, apart from the log.",
            log.key_file()?.display()
        ));
    }
    Ok(())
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

/// Prints the outcome of reading one input file, as JSON.
pub fn report(file: &str, outcome: &impl Serialize, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a, T> {
        file: &'a str,
        #[serde(flatten)]
        outcome: T,
    }

    out.json(&Report { file, outcome })
}

/// Prints a summary of what one input file added, with any warnings, on standard error.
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

/// Says on standard error how many of a former primary's unsigned nodes were written to `file`.
pub fn announce_set_aside(nodes: u64, file: &Path) {
    match nodes {
        0 => note("This folder had no step that the log lacks, so nothing was set aside."),
        _ => note(format_args!(
            "Set aside {} that the log lacks, unencrypted, in {1}. `stepseal append {1}` adds them at the primary. Then delete the file, since erasures do not reach it.",
            counted(nodes, "unsigned node"),
            file.display()
        )),
    }
}

pub fn announce_epoch(EpochReport { number, size, .. }: &EpochReport) {
    note(format_args!("Epoch {number} is signed, with {}.", counted(size.0, "node")));
}

pub fn announce_compaction(cold: &TierUsage) {
    let Some(ratio) = cold.ratio() else { return note("No segment was due for compaction.") };
    note(format_args!(
        "Compacted {} of {}: {} became {}, a ratio of {ratio:.1}.",
        counted(cold.segments, "segment"),
        counted(cold.nodes, "node"),
        HumanBytes(cold.hot_bytes),
        HumanBytes(cold.bytes)
    ));
}

/// Reports on standard error which small segments were merged, and why any were not.
pub fn announce_merges(merged: &Merged) {
    if merged.into > 0 {
        note(format_args!("Merged {} into {}.", counted(merged.from, "small segment"), merged.into));
    }
    let why = match merged.hindered_by {
        None => return,
        Some(Hindrance::OldArchive) => {
            "the archive is of format 1. `stepseal archive NEW_URL` moves it to one that can merge"
        }
        Some(Hindrance::LockedBucket) => "the bucket locks its objects",
        Some(Hindrance::MayNotDelete) => {
            "the archive's objects may not be deleted. In a bucket, that takes s3:DeleteObject"
        }
        Some(Hindrance::FullDisk) => "the disk is full",
    };
    note(format_args!("Some small segments were not merged, since {why}."));
}
