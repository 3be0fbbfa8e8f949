//! Auditing a whole log or checking one file of evidence, and reporting what the check has shown.

mod archive;
mod deep;
mod findings;
mod folder;
pub(crate) mod index;
pub(crate) mod last;
mod policy;
mod verify;

pub use archive::{AuditedArchive, check_archive};
pub use deep::run_deep;
pub use folder::{Audit, AuditOptions, run};
pub(crate) use folder::{audit_folder, check_trusted};
pub(crate) use last::forget_audits;
pub use last::{ExtraChecks, LastAudit, last};

#[cfg(feature = "net")]
pub(crate) use last::stored_audit;

#[cfg(feature = "net")]
pub(crate) use last::check_audits_are_kept;
pub use policy::{PolicyEvent, PolicyEvents};
#[cfg(feature = "net")]
pub(crate) use verify::check_and_note;
pub use verify::{Audited, check_file, check_log, check_together};
