//! Checking a whole log, or a cold file, against a user's keys, old checkpoint, witnesses and timestamp authorities.

use super::{
    deep::run_deep,
    folder::{Audit, AuditOptions, run},
    last::{ExtraChecks, LastAudit, lag_behind_last_audit, note_audit},
};
use crate::{
    anchors, cold_evidence,
    error::{Error, Fault, Result},
    ingest::Checkable,
    log::{Lag, Location, Progress},
    merkle::size::TreeSize,
    report::{self, Basis, EvidenceFile, Keep, Proven, check::check_periods},
    verify::{OutsideTime, VerifyError, VerifyOptions},
    witness,
};

/// The result of auditing a log that has passed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audited {
    /// The keys, checkpoint and cosignatures that the result rests on.
    pub basis: Basis,
    /// The details of what the audit checked and found.
    pub audit: Audit,
    /// Whether the caller gave a trusted key. If not, the audit used the key that the log names.
    pub was_key_given: bool,
    /// Whether the archive was checked too.
    pub is_deep: bool,
    /// The newest timestamp and the number of nodes that it covers, if timestamps were checked.
    pub timestamp: Option<(TreeSize, OutsideTime)>,
}

/// Checks a proof, checkpoint, bundle or cold file, as [`report::check`] does.
pub fn check_file(file: Checkable, options: &VerifyOptions, keep: Keep) -> Result<Proven> {
    match file {
        Checkable::Evidence(read) => Ok(report::check(read?, options, keep)?),
        Checkable::Cold(cold) => cold_evidence::check_open(&cold.unlocked(&Location::at(""))?.cold, options),
    }
}

/// Checks one file as [`check_file`] does, or several bundles of consecutive periods as one period.
///
/// It fails as that does, or if there is no file, or if there are several and one is not a bundle of a period.
pub fn check_together(mut files: Vec<Checkable>, options: &VerifyOptions, keep: Keep) -> Result<Proven> {
    if files.len() == 1 {
        return check_file(files.remove(0), options, keep);
    }
    let unsuitable =
        || VerifyError::Unsuitable("give one file, or several bundles of consecutive periods".into());
    let mut periods = Vec::new();
    for file in files {
        let Checkable::Evidence(read) = file else { return Err(unsuitable().into()) };
        let EvidenceFile::Period(period) = read? else { return Err(unsuitable().into()) };
        periods.push(*period);
    }
    if periods.is_empty() {
        return Err(unsuitable().into());
    }
    Ok(check_periods(&mut periods, options, keep)?)
}

/// Audits a log, and also its archive if `is_deep` is set. The outcome is stored for [`last`](super::last()), if the key
/// folder can be written.
///
/// It fails if the log cannot be read, is damaged or does not meet `options`, or if the folder no longer extends the tree
/// that an earlier audit by this user verified in it.
pub fn check_log(
    log: &Location,
    options: &VerifyOptions,
    is_deep: bool,
    progress: Option<Progress<'_>>,
) -> Result<Audited> {
    check_and_note(log, options, is_deep, progress).0
}

/// Audits a log as [`check_log`] does. Returns the result and, if storing the outcome failed, the record that was not
/// stored.
pub(crate) fn check_and_note(
    log: &Location,
    options: &VerifyOptions,
    is_deep: bool,
    progress: Option<Progress<'_>>,
) -> (Result<Audited>, Option<LastAudit>) {
    let audited = run_audit(log, options, is_deep, progress);
    // A missing or untrusted timestamp says nothing of the folder's nodes.
    let is_about_nodes = |error: &Error| {
        error.fault() == Fault::Check
            && !matches!(error, Error::Verify(VerifyError::NoTimestamp | VerifyError::BadTimestamp(_)))
    };
    if audited.as_ref().is_err_and(|error| !is_about_nodes(error)) {
        return (audited, None);
    }
    let extras =
        ExtraChecks { since: options.since.is_some(), policy: options.policy.is_some(), deep: is_deep };
    let outcome = audited.as_ref().map(|audited| &audited.audit);
    let record = LastAudit::of(log, outcome, !options.trusted_keys().is_empty(), extras);
    let unkept = note_audit(log, record.clone()).is_err().then_some(record);
    (audited, unkept)
}

fn run_audit(
    log: &Location,
    options: &VerifyOptions,
    is_deep: bool,
    progress: Option<Progress<'_>>,
) -> Result<Audited> {
    refuse_filters(options)?;
    let keys = options.trusted_keys();
    let demands = AuditOptions { keys: &keys, since: options.since.as_ref(), progress };
    let mut audit = if is_deep { run_deep(log, &demands) } else { run(log, &demands) }?;
    audit.lag = Lag::worst(lag_behind_last_audit(log, &audit)?, audit.lag);
    let checkpoint = match options.policy {
        Some(_) => witness::with_cosignatures(&log.reader()?, audit.epoch.checkpoint.clone())?,
        None => audit.epoch.checkpoint.clone(),
    };
    let basis = Basis::new("log", (&audit.key, &checkpoint), &audit.earlier_keys, options)?;
    let timestamp = (!options.tsa_roots.is_empty()).then(|| check_timestamps(log, options)).transpose()?;
    Ok(Audited { basis, audit, was_key_given: !keys.is_empty(), is_deep, timestamp })
}

/// Checks every timestamp that the log keeps, and returns the newest.
fn check_timestamps(log: &Location, options: &VerifyOptions) -> Result<(TreeSize, OutsideTime)> {
    let reader = log.reader()?;
    let mut newest = None;
    for anchor in anchors::list(&reader, TreeSize(0))? {
        let anchor = anchor?;
        if let Some(time) = anchor.time(None, &options.tsa_roots)? {
            reader.with_view(|view| view.check_extends(anchor.checkpoint.tree()))?;
            newest = Some((anchor.checkpoint.size(), time));
        }
    }
    Ok(newest.ok_or(VerifyError::NoTimestamp)?)
}

/// Fails if `options` has a filter, which only a period can be checked by.
pub(super) fn refuse_filters(options: &VerifyOptions) -> Result<()> {
    if !options.filter.is_empty() {
        return Err(VerifyError::Unsuitable(
            "filters choose among the steps of a period's bundle, and not a log's".into(),
        )
        .into());
    }
    Ok(())
}
