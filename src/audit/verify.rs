//! Holding a file or a whole log to all that a user demands.

use serde::Serialize;

use super::{
    deep::run_deep,
    folder::{Audit, AuditOptions, run},
    last::{ExtraChecks, LastAudit, lag_behind_last_audit, note_audit},
};
use crate::{
    archive::ProvenRange,
    error::{Fault, Result},
    ingest::Checkable,
    log::{Lag, Location, Progress},
    merkle::{hash::Hash, size::TreeSize},
    verify::{Checkpoint, Cosignature, Evidence, Policy, Verdict, VerifierKey},
    witness,
};

/// What must hold.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// One of these must have signed. The policy's logs are trusted too. With no key at all, an audit takes the
    /// log's word for its own.
    pub keys: Vec<VerifierKey>,
    /// An old checkpoint, which the log must extend.
    pub since: Option<Checkpoint>,
    /// The witnesses that must have cosigned.
    pub policy: Option<Policy>,
}

/// What a check that has passed rests on.
#[derive(Clone, Debug, Serialize)]
pub struct Basis {
    verified: bool,
    /// What was checked, in one word.
    pub what: &'static str,
    /// The key that signed.
    pub key: VerifierKey,
    /// The size that it signed.
    pub size: TreeSize,
    /// And the root.
    pub root: Hash,
    /// The size of the old checkpoint, if one was given.
    pub since: Option<TreeSize>,
    /// Those who cosigned, if there was a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witnesses: Option<Vec<Cosignature>>,
}

/// A file that has passed.
#[derive(Clone, Debug)]
pub struct Proven {
    /// What that rests on.
    pub basis: Basis,
    /// What it shows. For a cold file, that is its checkpoint.
    pub verdict: Verdict,
    /// What a cold file holds.
    pub segment: Option<ProvenRange>,
}

/// A log that has passed.
#[derive(Clone, Debug)]
pub struct Audited {
    /// What that rests on.
    pub basis: Basis,
    /// What was checked.
    pub audit: Audit,
    /// Whether the key was given, and not taken from the log.
    pub was_key_given: bool,
    /// Whether the archive was checked too.
    pub is_deep: bool,
}

impl VerifyOptions {
    /// The keys that were given, and those of the logs that the policy names.
    pub fn trusted_keys(&self) -> Vec<VerifierKey> {
        [&self.keys[..], self.policy.as_ref().map_or(&[][..], Policy::logs)].concat()
    }

    /// Checks a proof, checkpoint, bundle or cold file.
    pub fn check(&self, file: Checkable) -> Result<Proven> {
        let keys = self.trusted_keys();
        let (evidence, cold) = match file {
            Checkable::Evidence(read) => (read?, None),
            Checkable::Cold(cold) => (Evidence::Checkpoint(cold.checkpoint().clone()), Some(cold)),
        };
        let verdict = evidence.verify(&keys, self.since.as_ref())?;
        // A fork's own signatures convict the log, whatever witnesses say.
        let policy = self.policy.as_ref().filter(|_| !matches!(verdict, Verdict::Forked(_)));
        let what = if cold.is_some() { "segment" } else { verdict.name() };
        let basis = self.basis(what, verdict.checkpoint().key(), evidence.checkpoint(), policy)?;
        let segment = cold.map(|cold| cold.unlocked(&Location::at(""))?.verify(&keys)).transpose()?;
        Ok(Proven { basis, verdict, segment })
    }

    /// Audits a log, and with `is_deep` its archive. The outcome is kept for [`Location::last_audit`], if it can be.
    ///
    /// It also fails if the folder no longer extends what an earlier audit by this user found in it.
    pub fn audit(&self, log: &Location, is_deep: bool, progress: Option<Progress<'_>>) -> Result<Audited> {
        self.audit_and_note(log, is_deep, progress).0
    }

    /// As [`Self::audit`]. It also returns the outcome's record if that could not be kept.
    pub(crate) fn audit_and_note(
        &self,
        log: &Location,
        is_deep: bool,
        progress: Option<Progress<'_>>,
    ) -> (Result<Audited>, Option<LastAudit>) {
        let audited = self.run_audit(log, is_deep, progress);
        if audited.as_ref().is_err_and(|error| error.fault() != Fault::Check) {
            return (audited, None);
        }
        let extras =
            ExtraChecks { since: self.since.is_some(), policy: self.policy.is_some(), deep: is_deep };
        let outcome = audited.as_ref().map(|audited| &audited.audit);
        let record = LastAudit::of(log, outcome, !self.trusted_keys().is_empty(), extras);
        let unkept = note_audit(log, record.clone()).is_err().then_some(record);
        (audited, unkept)
    }

    fn run_audit(&self, log: &Location, is_deep: bool, progress: Option<Progress<'_>>) -> Result<Audited> {
        let keys = self.trusted_keys();
        let options = AuditOptions { keys: &keys, since: self.since.as_ref(), progress };
        let mut audit = if is_deep { run_deep(log, &options) } else { run(log, &options) }?;
        audit.lag = Lag::worst(lag_behind_last_audit(log, &audit)?, audit.lag);
        let checkpoint = match self.policy {
            Some(_) => witness::with_cosignatures(&log.reader()?, audit.epoch.checkpoint.clone())?,
            None => audit.epoch.checkpoint.clone(),
        };
        let basis = self.basis("log", &audit.key, &checkpoint, self.policy.as_ref())?;
        Ok(Audited { basis, audit, was_key_given: !keys.is_empty(), is_deep })
    }

    fn basis(
        &self,
        what: &'static str,
        key: &VerifierKey,
        checkpoint: &Checkpoint,
        policy: Option<&Policy>,
    ) -> Result<Basis> {
        Ok(Basis {
            verified: true,
            what,
            key: key.clone(),
            size: checkpoint.size(),
            root: checkpoint.root(),
            since: self.since.as_ref().map(Checkpoint::size),
            witnesses: policy.map(|policy| policy.check(checkpoint)).transpose()?,
        })
    }
}
