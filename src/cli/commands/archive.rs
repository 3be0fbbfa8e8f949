use indicatif::HumanBytes;

use super::{compact::Selector, erase::warn_of_locked};
use crate::{
    archive::ArchiveOptions,
    cli::{
        failure::Outcome,
        notes::note,
        output::{Json, Output, with_node_progress},
        writing::announce_merges,
    },
    erasure,
    log::{Select, TierUsage},
    node::counted,
    service::Log,
};

/// Compact segments and upload them to a folder or an S3 bucket [default: all, the active one too]
#[derive(clap::Args)]
pub struct Archive {
    /// The archive: a folder, or s3://BUCKET/PREFIX with the AWS_* variables [default: the one used last]
    url: Option<String>,
    /// Delete each local cold file once its copy has been read back and checked
    #[arg(long)]
    evict: bool,
    #[command(flatten)]
    selector: Selector,
    #[command(flatten)]
    json: Json,
}

impl Archive {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let url = self.url.as_deref();
        let select = self.selector.or(Select::All);
        let evict = self.evict;
        self.selector.announce_cutoff(log);
        let before = log.archive_state()?.map(|archive| archive.url);
        let archived =
            with_node_progress(|progress| log.archive(&ArchiveOptions { url, select, evict, progress }));
        let archived = archived.inspect_err(|_| _ = report_backlog(log))?;
        if let Some(before) = before.filter(|before| *before != archived.url) {
            note(format_args!("warning: the log's archive is now {}, and no longer {before}", archived.url));
        }
        warn_of_locked(&erasure::locked_copies(&*log.reader()?)?);
        if self.json.wanted {
            return out.json(&archived);
        }
        let amount =
            |tier: TierUsage| format!("{} ({})", counted(tier.segments, "segment"), HumanBytes(tier.bytes));
        note(format_args!("Uploaded {} to {}.", amount(archived.uploaded), archived.url));
        if evict {
            note(format_args!("Evicted {} from this disk.", amount(archived.evicted)));
        }
        announce_merges(&archived.merged);
        announce(archived.archived, archived.not_archived);
        Ok(())
    }
}

/// Reports how many nodes are archived and how many are not, after archiving has failed.
fn report_backlog(log: &Log) -> Outcome {
    let archived = log.archive_state()?.map_or(0, |archive| archive.nodes);
    announce(archived, log.reader()?.size().0.saturating_sub(archived));
    Ok(())
}

fn announce(archived: u64, not_archived: u64) {
    note(format_args!("{} archived, {not_archived} not archived.", counted(archived, "node")));
}
