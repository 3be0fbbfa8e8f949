//! Auditing a whole log or checking one file of evidence, and reporting what the check has shown.

mod caveat;
mod deep;
pub(crate) mod findings;
mod folder;
pub(crate) mod index;
pub(crate) mod last;
mod policy;
mod verify;

pub use caveat::Caveat;
pub use deep::run_deep;
pub use findings::{Findings, Shown};
pub use folder::{Audit, AuditOptions, run};
pub(crate) use folder::{audit_folder, check_trusted};
pub(crate) use last::forget_audits;
pub use last::{ExtraChecks, LastAudit, last};

#[cfg(feature = "net")]
pub(crate) use last::stored_audit;

#[cfg(feature = "net")]
pub(crate) use last::check_audits_are_kept;
pub use policy::{PolicyEvent, PolicyEvents};
pub use verify::{Audited, Basis, Proven, VerifyOptions};
