//! What an audit reports of how a log's owner has used their powers: early erasures, and protections that were ended.
//!
//! None of it fails an audit, since all of it is on the record. It is read from headers alone.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{
    error::{EpochTime, Result},
    log::{
        Age, AgeOrOff, Link, Role,
        epoch::ages::is_clearly_after,
        policy::{RELEASE, UNMASK, retention_in},
        read::view::View,
    },
    node::{Index, Time, erasure::Erasures},
    segment::Source,
};

/// The most epochs that are reported as out of order.
const MAX_EPOCHS: usize = 1000;

/// The events in a log that an auditor should know of, although they are no fault.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PolicyEvents {
    /// The retention period that is in force, if there is one.
    pub retention: Option<Age>,
    /// The erasures of payloads that were younger than the retention period.
    pub early_erasures: Vec<PolicyEvent>,
    /// The times that the retention period was shortened or ended.
    pub shortened_retention: Vec<PolicyEvent>,
    /// The legal holds that were released.
    pub released_holds: Vec<PolicyEvent>,
    /// The masking rules that were added, replaced or removed.
    pub changed_masks: Vec<PolicyEvent>,
    /// The first 1,000 pairs of consecutive epochs of which the second claims an earlier time.
    pub epochs_out_of_order: Vec<[EpochTime; 2]>,
}

/// A record in the log that an auditor should know of, such as a released hold: who made it, when, and what it did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PolicyEvent {
    /// The index of the record.
    pub record: Index,
    /// The time of the record, by the log's clock.
    pub time: Option<Time>,
    /// The name of whoever made the record, if one was given.
    pub by: Option<String>,
    /// What the record did, in words.
    pub what: String,
}

impl PolicyEvent {
    fn of(record: &Link, what: String) -> Self {
        Self {
            record: record.index,
            time: record.header.time,
            by: record.header.agent.as_deref().map(Into::into),
            what,
        }
    }
}

impl fmt::Display for PolicyEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (@{}", self.what, self.record)?;
        self.by.iter().try_for_each(|by| write!(f, ", by {by}"))?;
        self.time.iter().try_for_each(|time| write!(f, ", {time:.0}"))?;
        f.write_str(")")
    }
}

pub(super) fn events(view: &View, role: Role) -> Result<PolicyEvents> {
    let records_in = |run: String| view.links_at(view.members_of(Source::LOCAL, &run)?);
    let periods = records_in(view.folder.retention_run())?;
    let mut released = records_in(view.folder.hold_run())?;
    released.retain(|record| record.header.kind == RELEASE);
    let release = |record| PolicyEvent::of(record, format!("the hold on {:?} was released", name_of(record)));
    Ok(PolicyEvents {
        retention: periods.last().and_then(|last| retention_in(&last.header)),
        early_erasures: early_erasures(view, &periods)?,
        shortened_retention: periods.array_windows().filter_map(|[old, new]| shortening(old, new)).collect(),
        released_holds: released.iter().map(release).collect(),
        changed_masks: changed_masks(view, role, &records_in(view.folder.mask_run())?)?,
        epochs_out_of_order: epochs_out_of_order(view)?,
    })
}

fn name_of(record: &Link) -> &str {
    record.header.name.as_deref().unwrap_or_default()
}

fn shortening(old: &Link, new: &Link) -> Option<PolicyEvent> {
    let [from, to] = [old, new].map(|record| retention_in(&record.header));
    (to < from)
        .then(|| PolicyEvent::of(new, format!("shortened from {:#} to {:#}", AgeOrOff(from), AgeOrOff(to))))
}

/// Returns the erasures that were made within the retention period: those whose records say so, and those that the
/// epochs' times reveal.
fn early_erasures(view: &View, periods: &[Link]) -> Result<Vec<PolicyEvent>> {
    let mut early = Vec::new();
    if periods.is_empty() {
        return Ok(early);
    }
    let mut erased = Erasures::default();
    for erasure in &view.erasures()?.records {
        let newest = erased.add(erasure.clone());
        let period = periods[..periods.partition_point(|period| period.index < erasure.index)].last();
        let Some(age) = period.and_then(|period| retention_in(&period.header)) else { continue };
        let record = &view.links_at([erasure.index.0])?[0];
        let prefix = view.folder.despite_retention_prefix();
        if record.header.key.as_ref().is_some_and(|key| key.starts_with(&prefix)) {
            early.push(PolicyEvent::of(record, format!("erased despite the retention of {age:#}")));
        } else if let Some(node) = newest
            && was_younger(view, node, age, record)?
        {
            let what = format!("erased @{node} within the retention of {age:#}, and did not say so");
            early.push(PolicyEvent::of(record, what));
        }
    }
    Ok(early)
}

/// Returns whether node `index` had been sealed for less than `age` when `record` erased it.
fn was_younger(view: &View, index: u64, age: Age, record: &Link) -> Result<bool> {
    let epochs = view.epochs();
    let numbers = epochs.first_reaching(index + 1)?..epochs.first_reaching(record.index.0 + 1)?;
    // Only nodes that arrive erased from another log are in the same epoch as their record.
    if numbers.is_empty() {
        return Ok(false);
    }
    let Some(now) = record.header.time else { return Ok(true) };
    for number in numbers {
        let sealed = epochs.stamp(number)?.sealed.time;
        if !is_clearly_after(sealed, now) {
            return Ok(!age.has_passed(sealed, now));
        }
    }
    Ok(age > Age::ZERO)
}

fn changed_masks(view: &View, role: Role, records: &[Link]) -> Result<Vec<PolicyEvent>> {
    let mut changes = Vec::new();
    let mut in_force = BTreeMap::new();
    for record in records {
        let name = name_of(record);
        let change = if record.header.kind == UNMASK {
            in_force.remove(name);
            "removed"
        } else {
            in_force.insert(name, record).map_or("added", |_| "replaced")
        };
        changes.push(PolicyEvent::of(record, format!("{name:?} was {change}")));
    }
    // Only a primary applies masks.
    if role == Role::Primary && !in_force.is_empty() {
        let masks = view.folder.current_config()?.masks;
        in_force.retain(|name, _| masks.iter().all(|mask| mask.name != *name));
        let missing = |(name, record)| {
            PolicyEvent::of(
                record,
                format!("{name:?} is not in log.json, although it was added and never removed"),
            )
        };
        changes.extend(in_force.into_iter().map(missing));
    }
    Ok(changes)
}

fn epochs_out_of_order(view: &View) -> Result<Vec<[EpochTime; 2]>> {
    let mut pairs = Vec::new();
    let mut previous = None::<EpochTime>;
    view.epochs().each_stamp(|stamp| {
        if let Some(earlier) = previous.replace(stamp.sealed)
            && is_clearly_after(earlier.time, stamp.sealed.time)
            && pairs.len() < MAX_EPOCHS
        {
            pairs.push([earlier, stamp.sealed]);
        }
    })?;
    Ok(pairs)
}
