//! Checking consecutive period bundles as one period.

use std::{
    io::{Read, Seek},
    ops::Range,
};

use super::{
    file::{Checked, PeriodFile, Selection},
    tally::{DatedNode, Tally},
};
use crate::{
    node::{HeaderFilter, Node, Time},
    verify::{
        checkpoint::VerifiedCheckpoint, consistency::ConsistencyProof, error::VerifyError, key::VerifierKey,
        options::VerifyOptions, time::anchor::OutsideTime,
    },
};

/// The result of verifying one or more consecutive period bundles.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenPeriod {
    /// The indexes of the period's nodes. The bundles hold every one of them.
    pub indexes: Range<u64>,
    /// The number of bundles.
    pub files: usize,
    /// The first instant of the time for which the bundles hold all that the log sealed, by its own clock.
    pub from: Time,
    /// The last instant of that time.
    pub to: Time,
    /// The end of the period that the last bundle was made for, if it does not show that the log sealed nothing more
    /// before then.
    pub unproven_end: Option<Time>,
    /// The time at which the log was created, if that was after `from`.
    pub created: Option<Time>,
    /// The number of the period's epochs whose own time is outside their bundle's, as after a fault of the clock.
    pub stray_epochs: u64,
    /// The earliest trusted outside time by which the whole period existed.
    pub outside: Option<OutsideTime>,
    /// Whether the bundles have outside times that the verifier had no means to check.
    pub has_unchecked_times: bool,
    /// The filter that selected the steps.
    pub filter: HeaderFilter,
    /// The counts of the selected steps.
    pub tally: Tally,
    /// The first of the selected steps.
    pub nodes: Vec<Node>,
    /// Every key that signed a checkpoint or an epoch in the bundles.
    pub keys: Vec<VerifierKey>,
    /// The checkpoint of the last bundle.
    pub checkpoint: VerifiedCheckpoint,
}

impl ProvenPeriod {
    /// Returns how many nodes under the checkpoint may belong to the period, and are not in the bundles.
    pub fn uncovered(&self) -> u64 {
        self.unproven_end.map_or(0, |_| self.checkpoint.size().0 - self.indexes.end)
    }
}

/// Verifies period bundles, in any order, as one period, and keeps the first `keep` steps that pass the filter.
///
/// It fails if there is no key or no bundle, if a bundle does not hold or does not meet `options`, or if the bundles are
/// of different logs or histories, overlap, or leave a gap.
pub fn verify_periods<R: Read + Seek>(
    files: &mut [PeriodFile<R>],
    options: &VerifyOptions,
    keep: usize,
) -> Result<ProvenPeriod, VerifyError> {
    if options.trusted_keys().is_empty() {
        return Err(VerifyError::Unsigned);
    }
    let mut nodes = Vec::new();
    let proven = check(files, options, keep as u64, &mut |dated| {
        nodes.push(dated.node);
        Ok::<_, VerifyError>(())
    })?;
    Ok(ProvenPeriod { nodes, ..proven })
}

/// Checks period bundles as [`verify_periods`] does, and then reads them again to pass each step that passes the filter
/// to `take`. If `options` has no key, the checkpoints' signatures are not checked, so anyone may have made the steps.
pub fn each_in_periods<R: Read + Seek, E: From<VerifyError>>(
    files: &mut [PeriodFile<R>],
    options: &VerifyOptions,
    mut take: impl FnMut(DatedNode) -> Result<(), E>,
) -> Result<(), E> {
    check(files, options, 0, &mut take)?;
    check(files, options, u64::MAX, &mut take).map(drop)
}

fn check<R: Read + Seek, E: From<VerifyError>>(
    files: &mut [PeriodFile<R>],
    options: &VerifyOptions,
    limit: u64,
    take: &mut dyn FnMut(DatedNode) -> Result<(), E>,
) -> Result<ProvenPeriod, E> {
    if options.filter.since.zip(options.filter.until).is_some_and(|(since, until)| since > until) {
        return Err(VerifyError::Unsuitable("the filter's time ends before it starts".into()).into());
    }
    files.sort_by_key(|file| (file.nodes().start, file.nodes().end, file.span()));
    let (first, last) = files.first().zip(files.last()).ok_or(VerifyError::Unrecognised)?;
    let (from, _) = first.span();
    let created = Some(first.before().time).filter(|&created| created > from);
    let (_, asked_end) = last.span();
    let indexes = first.nodes().start..last.nodes().end;
    for [earlier, later] in files.array_windows() {
        check_can_follow(earlier, later)?;
    }
    let mut tally = Tally::default();
    let span = from..=asked_end.unwrap_or(Time(i64::MAX));
    let mut selection = Selection { tally: &mut tally, span, limit, take };
    let mut all: Vec<Checked> = Vec::new();
    for file in files.iter_mut() {
        let checked = file.check(options, &mut selection)?;
        options.check_demands(&checked.checkpoint, &checked.times.outside)?;
        if let Some(previous) = all.last() {
            check_follows(previous, file)?;
        }
        all.push(checked);
    }
    check_since(&all, options)?;

    let mut keys = Vec::new();
    for key in all.iter().flat_map(|one| one.keys.iter().chain([one.checkpoint.key()])) {
        if !keys.contains(key) {
            keys.push(key.clone());
        }
    }
    let last = &all[all.len() - 1];
    let proven_end = asked_end.filter(|_| last.after.is_some());
    Ok(ProvenPeriod {
        indexes,
        files: all.len(),
        from,
        to: proven_end.unwrap_or(last.last.time.min(asked_end.unwrap_or(last.last.time))),
        unproven_end: asked_end.filter(|_| last.after.is_none()),
        created,
        stray_epochs: all.iter().map(|one| one.stray_epochs).sum(),
        outside: last.times.outside.iter().min_by_key(|outside| outside.time).cloned(),
        has_unchecked_times: all.iter().any(|one| one.times.has_unchecked),
        filter: options.filter.clone(),
        tally,
        nodes: Vec::new(),
        keys,
        checkpoint: last.checkpoint.clone(),
    })
}

/// Fails if two bundles cannot be parts of one period, by their own account.
fn check_can_follow<R: Read + Seek>(
    earlier: &PeriodFile<R>,
    later: &PeriodFile<R>,
) -> Result<(), VerifyError> {
    let problem = if earlier.log() != later.log() {
        "the periods are of different logs; check each log's apart".into()
    } else if later.nodes().start < earlier.nodes().end {
        format!(
            "two periods overlap, from the node @{} on; give each period once, or ask for one bundle of the whole time",
            later.nodes().start
        )
    } else {
        return Ok(());
    };
    Err(VerifyError::Unsuitable(problem))
}

/// Fails unless `later` starts with exactly the tree at which the `earlier` bundle ends.
fn check_follows<R: Read + Seek>(earlier: &Checked, later: &PeriodFile<R>) -> Result<(), VerifyError> {
    let start = later.before();
    if start.size != earlier.last.size {
        return Err(VerifyError::Gap(earlier.last.size.0, start.size.0 - 1));
    }
    match (start.root, start.time) == (earlier.last.root, earlier.last.time) {
        true => Ok(()),
        false => {
            Err(VerifyError::NotThePeriod("one period does not go on from the history of the one before"))
        }
    }
}

/// Fails unless the old checkpoint, if there is one, is signed and is part of the bundles' history.
fn check_since(all: &[Checked], options: &VerifyOptions) -> Result<(), VerifyError> {
    let Some(since) = &options.since else { return Ok(()) };
    let keys = options.trusted_keys();
    if all.iter().any(|one| one.extends_since) {
        return since.verify(&keys).map(drop);
    }
    ConsistencyProof::check_trivial(since, &all[all.len() - 1].checkpoint, &keys)
}
