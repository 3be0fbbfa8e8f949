use std::path::PathBuf;

use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        operands,
        output::{Json, Output, confirm},
    },
    node::counted,
    promotion::{self, PromoteOptions, Promotion},
    service::Log,
};

/// Make this folder the log's primary, in place of one that is lost or was moved
#[derive(clap::Args)]
pub struct Promote {
    /// Also refuse if this folder does not extend the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT")]
    since: Option<PathBuf>,
    /// Waive this check if it cannot be made: archive, key-folder, primary, a witness's name, or an earlier archive
    #[arg(long, value_name = "NAME")]
    without: Vec<String>,
    /// Promote the folder without asking for confirmation
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    json: Json,
}

impl Promote {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let since = self.since.as_deref().map(operands::checkpoint).transpose()?;
        let options = PromoteOptions { since: since.as_ref(), without: &self.without };
        if !self.yes {
            let preview = promotion::preview(log, &options)?;
            note(format_args!(
                "{}, with its {}, will replace the log's primary. Any nodes and holds that it lacks will be lost.",
                log.dir().display(),
                counted(preview.nodes.0, "node")
            ));
            describe(&preview, since.is_some());
            confirm("nothing was promoted")?;
        }
        let promotion = promotion::promote(log, &options)?;
        note(format_args!(
            "{} is now the primary, in term {}, with {}.",
            log.dir().display(),
            promotion.term,
            counted(promotion.nodes.0, "node")
        ));
        if self.yes {
            describe(&promotion, since.is_some());
        }
        if !promotion.has_key {
            note(
                "Its signing key is not here. Bring it with `stepseal key import`, or make a new one with `stepseal key rotate`.",
            );
        }
        if self.json.wanted { out.json(&promotion) } else { Ok(()) }
    }
}

fn describe(promotion: &Promotion, has_since: bool) {
    let checked: Vec<_> =
        promotion.checked.iter().map(String::as_str).chain(has_since.then_some("--since")).collect();
    match checked.is_empty() {
        true => note(
            "warning: nothing here shows this folder to be the newest. If another has come further, the two will fork.",
        ),
        false => note(format_args!("It lacks no signed node that these know of: {}.", checked.join(", "))),
    }
    if !promotion.waived.is_empty() {
        note(format_args!("warning: these could not be asked: {}.", promotion.waived.join(", ")));
    }
    match &promotion.replaces {
        Some(old) => note(format_args!(
            "The primary at {} becomes a copy, and has {} that this folder lacks.",
            old.display(),
            counted(promotion.unsigned_nodes_lost, "unsigned node")
        )),
        None => {
            note(
                "If the old primary still runs on another machine, stop it: until it next archives or erases, it goes on signing.",
            );
        }
    }
    if !promotion.has_settings {
        note(
            "warning: this replica knows nothing of its source's archive, masks or witnesses, so none of those was asked. \
             If there is an archive, name it with `stepseal config archive URL` and promote again before anything is appended.",
        );
    }
}
