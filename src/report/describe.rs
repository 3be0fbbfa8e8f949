//! What a file of evidence proves, in plain words.

use super::{
    caveat::Caveat,
    findings::{Findings, WARNING},
    proven::{ColdContents, Proven},
};
use crate::{
    node::{Field, counted, quoted},
    verify::{ErasureUse, ProvenFork, ProvenPeriod, Shown, Snapshot, Stated, TokenUse, Verdict, Whole},
};

impl Proven {
    /// Returns a human-readable report of what the file proves.
    pub fn findings(&self) -> Findings {
        let verdict = &self.verdict;
        let headline = match &self.segment {
            Some(ColdContents { nodes, .. }) => {
                format!("this file holds the log's nodes @{} to @{}, whole", nodes.start, nodes.end - 1)
            }
            None => verdict.headline(),
        };
        let mut found = Findings { headline, ..Findings::default() };
        if let Verdict::Forked(ProvenFork { smaller, .. }) = verdict {
            found.convicts = true;
            found.add("checkpoint", format_args!("size {}, root {}", smaller.size(), smaller.root()));
        }
        found.rest_on(&self.basis);
        let subject = match (verdict, verdict.count()) {
            (Verdict::Period(_), _) | (_, 0) => "all of it",
            (_, 1) => "the step",
            _ => "the newest step",
        };
        found.date(&self.dated, subject);
        if let Some(segment) = &self.segment {
            found.count_erased(segment.erased);
            found.caveats.extend(segment.is_locked.then_some(Caveat::SecretMissing));
        }
        if let Some(stated) = verdict.stated() {
            add_snapshot(stated, &mut found);
        }
        if let Verdict::Period(proven) = verdict {
            add_period(proven, &mut found);
        } else if verdict.nodes().iter().any(|node| node.header.writer.is_some()) {
            found.caveats.push(Caveat::WritersAreClaims);
        }
        if let Verdict::Bundled(_) | Verdict::Period(_) = verdict {
            for (field, Shown { revealed, withheld, erased }) in Field::ALL.into_iter().zip(verdict.shown()) {
                let erased = if erased > 0 { format!(", {erased} erased") } else { String::new() };
                found.add(field.name(), format_args!("{revealed} revealed, {withheld} withheld{erased}"));
            }
        }
        if let Verdict::Bundled(proven) = verdict
            && let Whole::Run(_) = proven.whole
        {
            let outside = proven.outside_causes() as u64;
            found.count("not here", outside, "direct cause", " in other runs, and all that led to those");
        }
        found
    }
}

fn add_snapshot(Stated { snapshot, entry, .. }: &Stated, found: &mut Findings) {
    let Snapshot { index, name, time, size, .. } = snapshot;
    let name = name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
    let time = time.map(|time| format!(", taken at {time:.0} by the log's clock")).unwrap_or_default();
    found.add("snapshot", format_args!("@{index}{name}, of the first {}{time}", counted(size.0, "node")));
    found.caveats.push(Caveat::SnapshotIsClaim);
    found.caveats.extend(entry.is_none().then_some(Caveat::NamesAreExact));
}

fn add_period(period: &ProvenPeriod, found: &mut Findings) {
    let ProvenPeriod { indexes, tally, .. } = period;
    let files =
        if period.files > 1 { format!(", in {} files with no gap", period.files) } else { String::new() };
    match indexes.end - indexes.start {
        0 => found.add("period", format_args!("no nodes{files}")),
        nodes => found.add(
            "period",
            format_args!(
                "{}, @{} to @{}, none left out{files}",
                counted(nodes, "node"),
                indexes.start,
                indexes.end - 1
            ),
        ),
    }
    let later = period.checkpoint.size().0 - indexes.end;
    let whose = if period.unproven_end.is_some() { "may be of" } else { "the log says that it sealed after" };
    found.count("not here", later, "later node", &format!(" under the checkpoint, which {whose} the period"));
    add_doubts_of_filter(period, found);
    if let Some(created) = period.created {
        found.add(
            WARNING,
            format_args!(
                "this log was created only at {created:.0}, so ask where earlier steps were recorded"
            ),
        );
    }
    if period.outside.is_none() {
        found.add("outside", "no time was checked but by the log's own clock");
    }
    found.count(
        WARNING,
        period.stray_epochs,
        "time",
        " of sealing outside the period, so the log's clock was wrong",
    );
    found.count(WARNING, tally.claimed_outside, "step", " with a claimed time outside the period");
    for (discrepancy, &steps) in &tally.discrepancies {
        found.count(WARNING, steps, "step", &format!(" {discrepancy}"));
    }
    let erasures = tally.erasures.values().filter(|erasure| erasure.payloads > 0);
    found.list("erased", &erasures.map(erasure).collect::<Vec<_>>());
    found.count("records", tally.records, "node", " by a log itself, such as a snapshot or a new token");
    found.count("adopted", tally.adopted, "step", " from other logs");

    let writers =
        tally.tokens.iter().filter(|(_, token)| token.steps > 0).map(|(id, token)| writer(id, token));
    let writers: Vec<_> = writers.collect();
    found.list("writer", &writers);
    found.count(
        "writer",
        tally.without_writer,
        "step",
        " by no token: appended locally, copied, or received while writers were not recorded",
    );
    found.count(WARNING, tally.unknown_writer, "step", " by a token of which the log has no earlier record");
    for (id, token) in &tally.tokens {
        found.count(
            WARNING,
            token.steps_after_revocation,
            "step",
            &format!(" by token {id} after it was revoked"),
        );
    }

    let other = |(agent, &steps): (&String, &u64)| {
        format!("{} by the agent {}", counted(steps, "step"), quoted(agent))
    };
    found.list("others", &tally.other_agents.iter().map(other).collect::<Vec<_>>());
    found.count("others", tally.without_agent, "step", " with no agent");
    found.caveats.push(Caveat::OwnersClock);
    found.caveats.extend((!writers.is_empty()).then_some(Caveat::WritersAreClaims));
}

/// Adds what a filter may have left out that its user meant to see.
fn add_doubts_of_filter(ProvenPeriod { filter, tally, from, to, .. }: &ProvenPeriod, found: &mut Findings) {
    if tally.steps == 0 && !filter.is_empty() {
        found.add(WARNING, "no step passes the filters; names and tokens' ids must match letter for letter");
    }
    if filter.since.is_some_and(|since| since < *from) || filter.until.is_some_and(|until| until > *to) {
        found.add(WARNING, "the time that you asked for reaches beyond these files");
    }
    let within = tally.other_times_sealed_within;
    found.count(
        WARNING,
        within,
        "step",
        " sealed in the time that you asked for, and left out for claiming another time",
    );
    found.count(
        "others",
        tally.other_times - within,
        "step",
        " sealed and claimed outside the time that you asked for",
    );
}

fn erasure(ErasureUse { record, by, time, payloads }: &ErasureUse) -> String {
    let time = time.map(|time| format!(" at {time:.0}")).unwrap_or_default();
    let by = by.as_deref().map(|by| format!(" by {}", quoted(by))).unwrap_or_default();
    format!("{}{by}{time}, as the record @{record} says", counted(*payloads, "payload"))
}

fn writer(id: &str, token: &TokenUse) -> String {
    let mut parts = vec![format!("{} by token {id}", counted(token.steps, "step"))];
    parts.extend(token.name.as_deref().map(|name| format!("named {}", quoted(name))));
    if !token.agents.is_empty() {
        parts.push(format!(
            "only for {}",
            token.agents.iter().map(|agent| quoted(agent)).collect::<Vec<_>>().join(" and ")
        ));
    }
    parts.extend(token.revoked.map(|time| format!("revoked at {time:.0}")));
    parts.join(", ")
}
