//! Checking a file of evidence, or a whole log, against a user's keys, old checkpoint and witness policy.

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

/// The requirements that a file of evidence or a log must meet: trusted keys, an old checkpoint and a witness policy.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// The trusted keys, one of which must have signed. The log keys in the policy are trusted too. With no key at all,
    /// an audit trusts the key that the log names.
    pub keys: Vec<VerifierKey>,
    /// An old checkpoint, which the log must extend.
    pub since: Option<Checkpoint>,
    /// The policy that says which witnesses must have cosigned.
    pub policy: Option<Policy>,
}

/// The key, checkpoint and cosignatures that a passed check rests on.
#[derive(Clone, Debug, Serialize)]
pub struct Basis {
    verified: bool,
    /// The kind of thing that was checked, in one word, such as `log` or `segment`.
    pub what: &'static str,
    /// The key that signed the checkpoint.
    pub key: VerifierKey,
    /// The checkpoint's tree size.
    pub size: TreeSize,
    /// The checkpoint's root hash.
    pub root: Hash,
    /// The size of the old checkpoint, if one was given.
    pub since: Option<TreeSize>,
    /// The witnesses' cosignatures, if a policy was checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witnesses: Option<Vec<Cosignature>>,
}

/// The result of checking a proof, checkpoint, bundle or cold file that has passed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proven {
    /// The key, checkpoint and cosignatures that the result rests on.
    pub basis: Basis,
    /// The statement that the file proves. For a cold file, this is the file's checkpoint.
    pub verdict: Verdict,
    /// The nodes that the file is proven to hold, if it is a cold file.
    pub segment: Option<ProvenRange>,
}

/// The result of auditing a log that has passed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audited {
    /// The key, checkpoint and cosignatures that the result rests on.
    pub basis: Basis,
    /// The details of what the audit checked and found.
    pub audit: Audit,
    /// Whether the caller gave a trusted key. If not, the audit used the key that the log names.
    pub was_key_given: bool,
    /// Whether the archive was checked too.
    pub is_deep: bool,
}

impl VerifyOptions {
    /// Returns the keys that were given, and the keys of the logs that the policy names.
    pub fn trusted_keys(&self) -> Vec<VerifierKey> {
        [&self.keys[..], self.policy.as_ref().map_or(&[][..], Policy::logs)].concat()
    }

    /// Checks a proof, checkpoint, bundle or cold file, and returns what it proves.
    ///
    /// It fails if the file is malformed or damaged, or does not meet these options. A valid proof of a fork passes.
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

    /// Audits a log, and also its archive if `is_deep` is set. The outcome is stored for [`last`](super::last()), if
    /// the key folder can be written.
    ///
    /// It fails if the log cannot be read, is damaged or does not meet these options, or if the folder no longer
    /// extends the tree that an earlier audit by this user verified in it.
    pub fn audit(&self, log: &Location, is_deep: bool, progress: Option<Progress<'_>>) -> Result<Audited> {
        self.audit_and_note(log, is_deep, progress).0
    }

    /// Audits a log, and also its archive if `is_deep` is set, and stores the outcome in the key folder. Returns the
    /// result and, if storing failed, the record that was not stored.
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
