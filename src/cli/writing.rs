//! What the commands that add nodes have in common.

use std::time::Duration;

use indicatif::ProgressBar;
use serde::Serialize;
use stepseal::{
    Log, Writer,
    import::{Input, Summary},
    log::Epoch,
};

use crate::{
    failure::Outcome,
    output::{Json, Output, counted, note, progress},
};

#[derive(clap::Args)]
pub struct WritingOptions {
    /// Leave closed segments uncompacted
    #[arg(long)]
    no_compact: bool,
    #[command(flatten)]
    pub json: Json,
}

pub fn announce_creation(log: &Log) -> Outcome {
    note(format_args!("Created a log in {}.", log.dir().display()));
    note(format_args!("Its signing key is {}; back it up, apart from the log.", log.key_file()?.display()));
    Ok(())
}

/// Does `work` with a writer, and seals whatever went in even if `work` then failed.
pub fn write(log: &Log, work: impl FnOnce(&Writer) -> Outcome) -> Outcome<Epoch> {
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
    outcome.and(Ok(epoch?))
}

/// As [`write`], in a log that is created if there is none.
pub fn add(log: &Log, work: impl FnOnce(&Writer) -> Outcome) -> Outcome<Epoch> {
    if log.create_if_missing()? {
        announce_creation(log)?;
    }
    write(log, work)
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

/// Says what came of one input.
pub fn summarise(file: &str, summary: &Summary, json: Json, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        file: &'a str,
        #[serde(flatten)]
        summary: &'a Summary,
    }

    if json.wanted {
        return out.json(&Report { file, summary });
    }
    let Summary { added, duplicates, skipped, conversations, repairs, .. } = *summary;
    let remarks = [
        (conversations, format!(" from {}", counted(conversations, "conversation"))),
        (duplicates, format!("; {duplicates} in the log already")),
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
    Ok(())
}

pub fn announce_epoch(epoch: &Epoch) {
    note(format_args!(
        "Epoch {} is signed, with {}.",
        epoch.number,
        counted(epoch.checkpoint.size().0, "node")
    ));
}
