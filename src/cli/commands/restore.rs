use std::path::PathBuf;

use crate::{
    backup::{self, RestoreOptions},
    cli::{
        failure::Outcome,
        notes::note,
        operands::{self, Keys},
        output::{Output, with_node_progress},
    },
    node::counted,
    service::Log,
};

/// Rebuild a log from its archive, verifying as it goes, and print its checkpoint
#[derive(clap::Args)]
pub struct Restore {
    /// The archive to restore from: a folder, or s3://BUCKET/PREFIX with the AWS_* variables
    url: String,
    /// A new or empty folder for the restored log
    dir: PathBuf,
    #[command(flatten)]
    keys: Keys,
    /// Also check that the archive reaches the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT")]
    since: Option<PathBuf>,
    /// Leave the payloads in the archive, and fetch only the nodes' ids and headers
    #[arg(long)]
    evicted: bool,
}

impl Restore {
    pub fn run(self, out: &mut Output) -> Outcome {
        let keys = &self.keys.required("an archive")?;
        let since = self.since.as_deref().map(operands::checkpoint).transpose()?;
        let log = Log::at(&self.dir);
        let since = since.as_ref();
        let restore = if self.evicted { backup::restore_evicted } else { backup::restore };
        let restored = with_node_progress(|progress| {
            restore(&log, &self.url, &RestoreOptions { keys, since, progress })
        })?;
        for object in &restored.absent {
            note(format_args!(
                "warning: {object} is missing; it was lost, or an upload was stopped before it."
            ));
        }
        let nodes = counted(restored.audit.size.0, "node");
        let epoch = restored.audit.epoch;
        note(format_args!(
            "Restored and verified {nodes} through epoch {} in {}.",
            epoch.number,
            self.dir.display()
        ));
        if !restored.audit.unread.is_empty() {
            note(
                "Only their ids were checked, and the payloads stay in the archive. `stepseal verify --deep` checks the rest.",
            );
        }
        if !restored.has_settings {
            note(
                "warning: the archive's copy of the settings is missing, as in one from 0.1.0, or is damaged. Set any masks, witnesses and compact-after again.",
            );
        }
        if let Some(lag) = &restored.audit.lag {
            note(format_args!("It is behind {lag}."));
        }
        note(
            "It is a copy, which signs nothing. `stepseal migrate` goes on from it in a new log, and `stepseal promote` has it replace a lost primary.",
        );
        out.verbatim(epoch.checkpoint)
    }
}
