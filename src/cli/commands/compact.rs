use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        output::{Json, Output, with_node_progress},
        writing::{announce_compaction, announce_merges},
    },
    log::{Age, Role, Select},
    node::counted,
    service::Log,
};

/// Compress closed segments into cold files, and merge the small ones [default: every closed segment]
#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    selector: Selector,
    #[command(flatten)]
    json: Json,
}

/// The options that select the segments for `compact` and `archive`.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Selector {
    /// Select only closed segments that were sealed at least this long ago, such as 12h or 30d
    #[arg(long, value_name = "AGE", value_parser = Age::parse_unambiguous)]
    older_than: Option<Age>,
    /// Select only closed segments that end with this epoch or an earlier one
    #[arg(long, value_name = "N")]
    through_epoch: Option<u64>,
    /// Select every segment, after sealing and closing the active one
    #[arg(long)]
    all: bool,
}

impl Selector {
    /// Prints the cut-off time that `--older-than` implies on standard error, if that option was given.
    pub fn announce_cutoff(&self, log: &Log) {
        if let Some(age) = self.older_than {
            note(format_args!(
                "Taking the segments that were sealed by {:.0}.",
                age.before((log.env().clock)())
            ));
        }
    }

    pub fn or(&self, default: Select) -> Select {
        let named = self.older_than.map(Select::OlderThan).or(self.through_epoch.map(Select::ThroughEpoch));
        named.unwrap_or(if self.all { Select::All } else { default })
    }
}

impl Compact {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let select = self.selector.or(Select::Closed);
        self.selector.announce_cutoff(log);
        let compacted = with_node_progress(|progress| log.compact(select, progress))?;
        if self.json.wanted {
            return out.json(&compacted);
        }
        announce_compaction(&compacted.cold);
        announce_merges(&compacted.merged);
        if compacted.left_hot > 0 && log.role()? == Role::Primary {
            note(format_args!(
                "Still hot: {}. `--all` takes every segment.",
                counted(compacted.left_hot, "node")
            ));
        }
        Ok(())
    }
}
