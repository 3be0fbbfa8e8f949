use std::path::PathBuf;

use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        operands,
        output::{Json, Output, confirm, with_node_progress},
        writing::announce_set_aside,
    },
    node::counted,
    promotion::{self, PromoteOptions, Promotion},
    service::Log,
};

/// Make this folder the log's primary, in place of one that is lost or was moved
#[derive(clap::Args)]
pub struct Promote {
    /// Take over from this standby store, with every signed node, the settings and the tokens; the folder may be empty
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// With --from, write the nodes that this folder has and never signed to this file, which `append` reads
    #[arg(long, value_name = "FILE", requires = "from")]
    set_aside: Option<PathBuf>,
    /// Also refuse if this folder does not extend the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT")]
    since: Option<PathBuf>,
    /// Waive this check if it cannot be made: archive, key-folder, primary, standby, a witness's name, or an earlier archive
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
        let options = PromoteOptions {
            from: self.from.as_deref(),
            set_aside: self.set_aside.as_deref(),
            progress: None,
            since: since.as_ref(),
            without: &self.without,
        };
        if !self.yes {
            let preview = promotion::preview(log, &options)?;
            let (dir, nodes) = (log.dir().display(), counted(preview.nodes.0, "node"));
            note(match &preview.from {
                Some(url) => format!(
                    "{dir} will replace the log's primary, with the {nodes} in {url}. Only nodes that were never signed will be lost."
                ),
                None => format!(
                    "{dir}, with its {nodes}, will replace the log's primary. Any nodes and holds that it lacks will be lost."
                ),
            });
            describe(&preview, since.is_some());
            confirm("nothing was promoted")?;
        }
        let promotion = with_node_progress(|progress| {
            promotion::promote(log, &PromoteOptions { progress: Some(progress), ..options })
        })?;
        note(format_args!(
            "{} is now the primary, in term {}, with {}.",
            log.dir().display(),
            promotion.term,
            counted(promotion.nodes.0, "node")
        ));
        if self.yes {
            describe(&promotion, since.is_some());
        }
        if let Some(file) = &self.set_aside {
            announce_set_aside(promotion.set_aside, file);
        }
        if promotion.tokens_dropped > 0 {
            let tokens = counted(promotion.tokens_dropped, "token");
            note(format_args!("It has the old primary's tokens in place of its own {tokens}."));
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
        None if promotion.from.is_some() => {
            note(
                "The old primary can sign nothing more. `stepseal pull URL --set-aside FILE` there makes it a replica.",
            );
        }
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
