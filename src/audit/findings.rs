//! What a check has shown and what it has not, in plain words.

use std::fmt::Display;

use serde::Serialize;

use super::{
    caveat::Caveat,
    policy::PolicyEvents,
    verify::{Audited, Basis, Proven},
};
use crate::{
    log::Role,
    node::{Field, Node, Payload, counted},
    verify::{Cosignature, ProvenFork, Snapshot, Verdict, Whole},
};

/// A human-readable report of a check that has passed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Findings {
    /// A one-line summary of what is proven, as a clause with no full stop.
    pub headline: String,
    /// Whether the evidence proves that the log has forked.
    pub convicts: bool,
    /// The facts that the result rests on and covers, each with a short label.
    pub facts: Vec<(&'static str, String)>,
    /// The limits of what the check has shown.
    pub caveats: Vec<Caveat>,
}

/// The counts of revealed, withheld and erased payloads in one field (`input`, `output` or `meta`) of a set of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Shown {
    /// The number of payloads whose content is included.
    pub revealed: usize,
    /// The number of payloads of which only the hash is included.
    pub withheld: usize,
    /// The number of payloads that an erasure record has removed.
    pub erased: usize,
}

impl Shown {
    /// Counts the revealed, withheld and erased payloads in one field of `nodes`.
    pub fn of(nodes: &[Node], field: Field) -> Self {
        let payloads = || nodes.iter().map(|node| &node.payloads[field]);
        Self {
            revealed: payloads().filter_map(Payload::value).count(),
            withheld: payloads().filter(|&payload| *payload == Payload::Withheld).count(),
            erased: payloads().filter_map(Payload::erased_by).count(),
        }
    }
}

impl Findings {
    fn add(&mut self, name: &'static str, fact: impl Display) {
        self.facts.push((name, fact.to_string()));
    }

    /// Adds a fact that states a count, unless the count is zero.
    fn count(&mut self, name: &'static str, count: u64, noun: &str, rest: &str) {
        self.facts.extend((count > 0).then(|| (name, counted(count, noun) + rest)));
    }

    fn rest_on(&mut self, Basis { key, size, root, since, witnesses, .. }: &Basis) {
        self.add("checkpoint", format_args!("size {size}, root {root}"));
        match since {
            Some(since) if since == size => self.add("same as", "the checkpoint that you gave"),
            Some(since) => self.add("extends", format_args!("the checkpoint of size {since} that you gave")),
            None => {}
        }
        self.add("key", key);
        for Cosignature { witness, time } in witnesses.iter().flatten() {
            self.add("witness", format_args!("{witness} had seen it by {time:.0}"));
        }
    }

    /// Adds the first few of `facts` under one label, and says how many more there are.
    fn list(&mut self, name: &'static str, facts: &[impl Display]) {
        const MAX_LISTED: usize = 10;
        for fact in facts.iter().take(MAX_LISTED) {
            self.add(name, fact);
        }
        if facts.len() > MAX_LISTED {
            self.add(name, format_args!("and {} more", facts.len() - MAX_LISTED));
        }
    }

    fn add_events(&mut self, events: &PolicyEvents) {
        if let Some(age) = events.retention {
            self.add("retention", format_args!("payloads are kept for at least {age:#}"));
        }
        self.list("retention", &events.shortened_retention);
        self.list("too early", &events.early_erasures);
        self.list("released", &events.released_holds);
        self.list("mask", &events.changed_masks);
        let describe = |[earlier, later]: &[_; 2]| format!("out of order: {earlier}, is followed by {later}");
        self.list("times", &events.epochs_out_of_order.iter().map(describe).collect::<Vec<_>>());
    }

    fn count_erased(&mut self, count: u64) {
        self.count("erased", count, "payload", ", each by a record of the log's");
    }
}

impl Proven {
    /// Returns a human-readable report of what the file proves.
    pub fn findings(&self) -> Findings {
        let mut found = Findings { headline: self.verdict.headline(), ..Findings::default() };
        if let Verdict::Forked(ProvenFork { smaller, .. }) = &self.verdict {
            found.convicts = true;
            found.add("checkpoint", format_args!("size {}, root {}", smaller.size(), smaller.root()));
        }
        found.rest_on(&self.basis);
        if let Some(segment) = &self.segment {
            found.headline = segment.headline();
            found.count_erased(segment.erased);
            found.caveats.extend(segment.is_locked.then_some(Caveat::SecretMissing));
        }
        if let Some(Snapshot { index, name, time, size, .. }) =
            self.verdict.stated().map(|stated| &stated.snapshot)
        {
            let name = name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
            let time =
                time.map(|time| format!(", taken at {time:.0} by the log's clock")).unwrap_or_default();
            found.add(
                "snapshot",
                format_args!("@{index}{name}, of the first {}{time}", counted(size.0, "node")),
            );
            found.caveats.push(Caveat::SnapshotIsClaim);
        }
        if let Verdict::Bundled(proven) = &self.verdict {
            for field in Field::ALL {
                let Shown { revealed, withheld, erased } = Shown::of(&proven.nodes, field);
                let erased = if erased > 0 { format!(", {erased} erased") } else { String::new() };
                found.add(field.name(), format_args!("{revealed} revealed, {withheld} withheld{erased}"));
            }
            if let Whole::Run(_) = proven.whole {
                let outside = proven.outside_causes() as u64;
                found.count("not here", outside, "direct cause", " in other runs, and all that led to those");
            }
        }
        found
    }
}

impl Audited {
    /// Returns a human-readable report of what the audit has shown.
    pub fn findings(&self) -> Findings {
        let audit = &self.audit;
        let unsealed = self.audit.unsealed();
        let nodes = counted(audit.size.0, "node");
        let epoch = audit.epoch.number;
        let headline = format!("{nodes} through epoch {epoch}, with {unsealed} not sealed yet");
        let mut found = Findings { headline, ..Findings::default() };
        found.rest_on(&self.basis);
        for key in audit.earlier_keys.iter() {
            found.add("key before", key);
        }
        if audit.snapshots > 0 {
            found.add("snapshots", format_args!("{} worked out anew, and true", audit.snapshots));
        }
        if audit.role != Role::Primary {
            found.add("role", audit.role.name());
        }
        if let Some(lag) = &audit.lag {
            found.headline +=
                &format!("; this {} is {} behind", audit.role.name(), counted(lag.nodes, "node"));
            found.add("behind", lag);
        }
        match audit.has_later_erasures {
            true => found.count(
                "erased",
                audit.erased,
                "payload",
                ", some by signed records that this folder lacks",
            ),
            false => found.count_erased(audit.erased),
        }
        found.count("not erased", audit.unerased, "payload", " that a record covers");
        for object in audit.outdated.iter() {
            found.add("not erased", format_args!("{object} in the archive"));
        }
        found.add_events(&audit.events);
        if self.is_deep {
            found.add("archive", format_args!("{} fetched and checked", counted(audit.archived, "node")));
        }
        for nodes in &audit.unread {
            found.add(
                "not read",
                format_args!("the evicted segment of nodes @{} to @{}", nodes.start, nodes.end - 1),
            );
        }
        let caveats = [
            (audit.unerased > 0 || !audit.outdated.is_empty(), Caveat::UnfinishedErasure),
            (audit.has_edited_settings, Caveat::EditedSettings),
            (audit.is_locked, Caveat::SecretMissing),
            (!audit.unread.is_empty(), Caveat::EvictedUnread),
            (!self.was_key_given, Caveat::KeyFromLog),
            (self.basis.since.is_none(), Caveat::NoOldCheckpoint),
            (!audit.unusable_indexes.is_empty(), Caveat::DamagedIndex),
            (unsealed > 0, Caveat::Unsealed),
            (audit.has_torn_tail, Caveat::TornTail),
        ];
        found.caveats.extend(caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)));
        found
    }
}
