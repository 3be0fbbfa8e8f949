use std::path::PathBuf;

use crate::{
    cli::{
        failure::{Failure, Outcome},
        notes::note,
        output::{Json, Output, with_node_progress},
        writing,
    },
    exchange::{self, MigrateOptions},
    node::counted,
    service::Log,
};

const DAMAGE_HINT: &str = "`stepseal repair --from COPY_OR_ARCHIVE` mends the log from a copy of it. If there is none, \
                           `--skip-damaged` leaves out the damaged nodes and all that they caused.";

/// Copy the log to a new log with a new key, keeping ids, encryption, masks, holds, tags and pages, and print that key
#[derive(clap::Args)]
pub struct Migrate {
    /// A new or empty folder for the new log
    dir: PathBuf,
    /// The new log's name in its checkpoints and key [default: a random one]
    #[arg(long)]
    origin: Option<String>,
    /// Leave out the nodes that are damaged, and all that they caused
    #[arg(long)]
    skip_damaged: bool,
    #[command(flatten)]
    json: Json,
}

impl Migrate {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let origin = self.origin.as_deref();
        let skip_damaged = self.skip_damaged;
        let migrated = with_node_progress(|progress| {
            exchange::migrate(log, &self.dir, &MigrateOptions { origin, skip_damaged, progress })
        })
        .map_err(|error| Failure::with_hint_if_damaged(error, DAMAGE_HINT))?;
        writing::announce_creation(&Log::at(&self.dir))?;
        note(format_args!(
            "It has {} with their ids, {}, {} and {}.",
            counted(migrated.nodes, "node"),
            counted(migrated.holds, "hold"),
            counted(migrated.tags, "tag"),
            counted(migrated.masks, "mask")
        ));
        for damage in &migrated.damage {
            note(format_args!("warning: passed over: {damage}"));
        }
        if !migrated.damage.is_empty() {
            let left_out = counted(migrated.left_out, "node");
            note(format_args!("warning: it lacks {left_out}, and any hold or tag that was among them."));
        }
        if let Some(lag) = &migrated.lag {
            note(format_args!(
                "warning: the old folder is behind {lag}. The new log lacks any holds and erasures among those nodes. If a newer copy \
                 or the archive has them, delete the new log, catch up with `stepseal repair --from`, and migrate again."
            ));
        }
        if migrated.appended_meanwhile > 0 {
            let later = counted(migrated.appended_meanwhile, "node");
            note(format_args!("warning: it lacks {later} that the old log got meanwhile."));
        }
        if !migrated.has_settings {
            note(
                "warning: a replica does not have its source's masks; set them again with `stepseal config mask`.",
            );
        }
        note(
            "Snapshots, witnesses, tokens and the archive stay with the old log, which is unchanged. Erasures in the new one do not reach it.",
        );
        if self.json.wanted { out.json(&migrated) } else { out.line(&migrated.key) }
    }
}
