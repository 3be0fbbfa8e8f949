use std::path::PathBuf;

use crate::{
    backup,
    cli::{
        failure::Outcome,
        notes::note,
        output::{Output, with_node_progress},
    },
    node::counted,
    service::Log,
};

/// Take a consistent, verified copy of the log while writers run, and print its checkpoint
#[derive(clap::Args)]
pub struct Backup {
    /// A new or empty folder for the copy
    dir: PathBuf,
}

impl Backup {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let audit = with_node_progress(|progress| backup::create(log, &self.dir, progress))?;
        note(format_args!(
            "Copied {} to {}, and verified the copy.",
            counted(audit.size.0, "node"),
            self.dir.display()
        ));
        let evicted = audit.unread.iter().map(|nodes| nodes.end - nodes.start).sum();
        if evicted > 0 {
            note(format_args!(
                "The payloads of {} are only in the archive.",
                counted(evicted, "evicted node")
            ));
        }
        note(
            "It is a copy, which signs nothing. The signing key is not in it; `stepseal key export` saves that.",
        );
        out.verbatim(audit.epoch.checkpoint)
    }
}
