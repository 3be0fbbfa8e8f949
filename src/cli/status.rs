use indicatif::HumanBytes;
use serde::Serialize;
use stepseal::{Log, TreeSize, log::Usage, merkle::Hash, node::Time, verify::VerifierKey};

use crate::{
    failure::Outcome,
    output::{Json, Output, counted},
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
}

impl Status {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = log.reader()?;
        let epoch = reader.latest_epoch();
        let report = Report {
            log: log.dir().display().to_string(),
            origin: reader.key().origin(),
            key: reader.key(),
            reproducible: reader.is_reproducible(),
            nodes: reader.size(),
            unsealed: reader.size().0 - epoch.checkpoint.size().0,
            epoch: epoch.number,
            root: epoch.checkpoint.root(),
            sealed_at: epoch.time,
            usage: reader.usage()?,
        };
        if self.json.wanted {
            return out.json(&report);
        }
        let Usage { runs, segments, segment_bytes, index_bytes } = report.usage;
        out.field(
            "log",
            format_args!("{}{}", report.log, if report.reproducible { " (reproducible)" } else { "" }),
        )?;
        out.field("key", report.key)?;
        out.field(
            "nodes",
            format_args!("{} in {}, {} not sealed yet", report.nodes, counted(runs, "run"), report.unsealed),
        )?;
        out.field("epoch", format_args!("{}, sealed {:.0}", report.epoch, report.sealed_at))?;
        out.field("root", report.root)?;
        let (data, index) = (HumanBytes(segment_bytes), HumanBytes(index_bytes));
        out.field(
            "storage",
            format_args!("{data} in {}, and {index} of indexes", counted(segments, "segment")),
        )
    }
}
