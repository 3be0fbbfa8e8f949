//! What an audit has shown and what it has not, in plain words.

use std::ops::Range;

use super::{policy::PolicyEvents, verify::Audited};
use crate::{
    log::Role,
    merkle::size::TreeSize,
    node::counted,
    report::{Basis, Caveat, Findings},
    verify::{OutsideTime, VerifierKey},
};

impl Audited {
    /// Returns a human-readable report of what the audit has shown.
    pub fn findings(&self) -> Findings {
        let audit = &self.audit;
        let unsealed = self.audit.unsealed();
        let nodes = counted(audit.size.0, "node");
        let signed =
            if unsealed == 0 { "all signed".into() } else { format!("{unsealed} of them not signed yet") };
        let headline = format!("the log's files are intact, with {nodes}, {signed}");
        let mut found = Findings { headline, ..Findings::default() };
        found.rest_on(&self.basis);
        let timestamp = self.timestamp.as_ref().map(|(size, time)| (*size, time));
        add_history(&mut found, &self.basis, timestamp, &audit.earlier_keys);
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
        add_events(&audit.events, &mut found);
        if self.is_deep {
            found.add("archive", format_args!("{} fetched and checked", counted(audit.archived, "node")));
        }
        let describe =
            |nodes: &Range<u64>| format!("the evicted nodes @{} to @{}", nodes.start, nodes.end - 1);
        found.list("not read", &audit.unread.iter().map(describe).collect::<Vec<_>>());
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

/// Adds the newest timestamp with the number of nodes that it covers, and the keys that the log had before.
pub(super) fn add_history(
    found: &mut Findings,
    basis: &Basis,
    timestamp: Option<(TreeSize, &OutsideTime)>,
    earlier_keys: &[VerifierKey],
) {
    if let Some((size, OutsideTime { time, by, .. })) = timestamp {
        let nodes = counted(size.0, "node");
        found.add("outside", format_args!("the first {nodes} existed by {time:.0}, by the clock of {by}"));
    }
    for key in earlier_keys.iter().filter(|key| !basis.keys_not_given.contains(key)) {
        found.add("key before", key);
    }
}

fn add_events(events: &PolicyEvents, found: &mut Findings) {
    if let Some(age) = events.retention {
        found.add("retention", format_args!("payloads are kept for at least {age:#}"));
    }
    found.list("retention", &events.shortened_retention);
    found.list("too early", &events.early_erasures);
    found.list("released", &events.released_holds);
    found.list("mask", &events.changed_masks);
    let describe = |[earlier, later]: &[_; 2]| format!("out of order: {earlier}, is followed by {later}");
    found.list("times", &events.epochs_out_of_order.iter().map(describe).collect::<Vec<_>>());
}
