use crate::{
    cli::{
        failure::{Failure, Outcome},
        hints::explain_lost,
        notes::note,
        operands::Keys,
        output::with_node_progress,
    },
    node::counted,
    repair::{self, RepairOptions},
    report::Caveat,
    service::Log,
};

/// Rebuild bad indexes, repair damage from a copy of the log, or catch up with a newer copy
#[derive(clap::Args)]
pub struct Repair {
    /// A copy of the log, or an archive, to repair from and catch up with; repairs always use the log's own archive too
    #[arg(long, value_name = "LOG_OR_ARCHIVE")]
    from: Option<String>,
    /// Also fetch and check evicted segments, and recover from the copy any whose archive object is bad
    #[arg(long)]
    deep: bool,
    #[command(flatten)]
    keys: Keys,
}

impl Repair {
    pub fn run(self, log: &Log) -> Outcome {
        let from = self.from.as_deref();
        let keys = &self.keys.read()?;
        let deep = self.deep;
        let repaired =
            with_node_progress(|progress| repair::run(log, &RepairOptions { from, keys, deep, progress }))?;
        for file in repaired.mended.iter() {
            note(format_args!("Wrote {} anew.", file.display()));
        }
        for file in repaired.set_aside.iter() {
            note(format_args!("Kept what was damaged in {}.", file.display()));
        }
        for lost in &repaired.lost_settings {
            note(format_args!("warning: {}", explain_lost(lost)));
        }
        if repaired.reindexed {
            note("Rebuilt the index.");
        }
        if repaired.caught_up > 0 {
            note(format_args!("Caught up by {}.", counted(repaired.caught_up, "sealed node")));
        }
        let hint = match from {
            Some(_) => "No copy at hand has these bytes as they were signed; try another with `--from`.",
            None => "To mend it, name a backup or an archive with `--from`.",
        };
        let audit = repaired.verdict.map_err(|error| Failure::with_hint_if_damaged(error, hint))?;
        note(format_args!(
            "The log is sound: {} through epoch {}.",
            counted(audit.size.0, "node"),
            audit.epoch.number
        ));
        if audit.has_edited_settings {
            note(format_args!("warning: {}", Caveat::EditedSettings));
        }
        if let Some(lag) = &audit.lag {
            note(format_args!("It is behind {lag}."));
        }
        if !deep && !audit.unread.is_empty() {
            note(format_args!(
                "That leaves out {}, which `--deep` fetches.",
                counted(audit.unread.len() as u64, "evicted segment")
            ));
        }
        Ok(())
    }
}
