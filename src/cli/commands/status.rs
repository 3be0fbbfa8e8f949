use indicatif::HumanBytes;
use serde::Serialize;

use crate::{
    api::StatusReport,
    cli::{
        failure::Outcome,
        output::{Json, Output},
        place::Place,
    },
    log::TierUsage,
    node::counted,
    standby::StandbyStatus,
};

/// Say what the log holds and how much of it is sealed
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Named<'a> {
    log: &'a str,
    #[serde(flatten)]
    report: &'a StatusReport,
}

impl Status {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let log = &place.name();
        let report = &place.status()?;
        if self.json.wanted {
            return out.json(&Named { log, report });
        }
        let sorts = [
            (report.reproducible, " (reproducible)"),
            (report.locked, " (encrypted, with no secret here)"),
            (report.encrypted, " (encrypted)"),
        ];
        let sort = sorts.into_iter().find(|&(applies, _)| applies).map_or("", |(_, sort)| sort);
        out.field("log", format_args!("{log}{}", sort))?;
        out.field("role", report.role.name())?;
        if let Some(lag) = &report.behind {
            out.field("behind", lag)?;
        }
        report.replica_of.iter().try_for_each(|source| out.field("replica of", source))?;
        out.field("key", &report.key)?;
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
        print_storage(report, out)?;
        if let Some(standby) = &report.standby {
            print_standby(standby, out)?;
        }
        if report.holds > 0 {
            out.field(
                "holds",
                format_args!("on {}; `stepseal hold` lists them", counted(report.holds, "run")),
            )?;
        }
        if let Some(age) = report.retain {
            out.field("retention", format_args!("payloads are kept for at least {age:#}"))?;
        }
        let Some(left) = &report.unfinished_erasure else { return Ok(()) };
        let advice = if report.locked_copies.is_empty() {
            ""
        } else {
            ", or `archive` or `prune`, once the locks have ended"
        };
        out.field("erasure", format_args!("UNFINISHED; run `stepseal erase --finish`{advice}"))?;
        out.lines(left)
    }
}

fn print_standby(standby: &StandbyStatus, out: &mut Output) -> Outcome {
    let StandbyStatus { url, term, nodes, .. } = standby;
    let gap = if standby.complete {
        ""
    } else {
        "; the archive still lacks earlier ones, so only a replica can take over"
    };
    out.field("standby", format_args!("{url}, in term {term}, with {}{gap}", counted(nodes.0, "node")))?;
    let Some(failure) = &standby.failure else { return Ok(()) };
    let room = HumanBytes(standby.spare_bytes);
    out.field("sealing", format_args!("WAITING since {:.0}; appends fail after {room} more", failure.since))?;
    out.lines(&failure.cause)
}

fn print_storage(
    StatusReport { usage, ratio, not_archived, .. }: &StatusReport,
    out: &mut Output,
) -> Outcome {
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
