use indicatif::HumanBytes;
use serde::Serialize;
use stepseal::{
    Log, TreeSize,
    log::{TierUsage, Usage},
    merkle::Hash,
    node::Time,
    verify::VerifierKey,
};

use crate::{
    failure::Outcome,
    output::{Json, Output, counted},
    reading,
};

/// Say what the log holds and how much of it is sealed
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Report<'a> {
    log: String,
    origin: &'a str,
    key: &'a VerifierKey,
    reproducible: bool,
    nodes: TreeSize,
    unsealed: u64,
    epoch: u64,
    root: Hash,
    sealed_at: Time,
    #[serde(flatten)]
    usage: Usage,
    /// Of the cold and evicted segments together.
    ratio: Option<f64>,
    not_archived: u64,
}

impl Status {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let (epoch, usage, key) = (reader.latest_epoch(), reader.usage()?, reader.key());
        let report = Report {
            log: log.dir().display().to_string(),
            origin: key.origin(),
            key: &key,
            reproducible: reader.is_reproducible(),
            nodes: reader.size(),
            unsealed: reader.size().0 - epoch.checkpoint.size().0,
            epoch: epoch.number,
            root: epoch.checkpoint.root(),
            sealed_at: epoch.time,
            ratio: usage.ratio(),
            not_archived: reader
                .size()
                .0
                .saturating_sub(usage.archive.as_ref().map_or(0, |archive| archive.nodes)),
            usage,
        };
        if self.json.wanted {
            return out.json(&report);
        }
        out.field(
            "log",
            format_args!("{}{}", report.log, if report.reproducible { " (reproducible)" } else { "" }),
        )?;
        out.field("key", report.key)?;
        out.field(
            "nodes",
            format_args!(
                "{} in {}, {} not sealed yet",
                report.nodes,
                counted(report.usage.runs, "run"),
                report.unsealed
            ),
        )?;
        out.field("epoch", format_args!("{}, sealed {:.0}", report.epoch, report.sealed_at))?;
        out.field("root", report.root)?;
        print_storage(&report, out)
    }
}

fn print_storage(Report { usage, ratio, not_archived, .. }: &Report<'_>, out: &mut Output) -> Outcome {
    let amount = |TierUsage { segments, nodes, bytes, .. }| {
        format!("{} in {}, {}", counted(nodes, "node"), counted(segments, "segment"), HumanBytes(bytes))
    };
    out.field("hot", amount(usage.hot))?;
    out.field("cold", amount(usage.cold))?;
    if usage.evicted.segments > 0 {
        let stubs = HumanBytes(usage.stub_bytes);
        out.field("evicted", format_args!("{} in the archive, {stubs} here", amount(usage.evicted)))?;
    }
    if let Some(ratio) = ratio {
        out.field("ratio", format_args!("{ratio:.1}, of size before compaction to size after"))?;
    }
    out.field("indexes", HumanBytes(usage.index_bytes))?;
    match &usage.archive {
        Some(archive) => out.field(
            "archive",
            format_args!("{}, with {} not archived", archive.url, counted(*not_archived, "node")),
        ),
        None => out.field("archive", "none"),
    }
}
