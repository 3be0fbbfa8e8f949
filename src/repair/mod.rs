//! Repairing a log from copies of it. Nothing is changed until the new files are known to match the signed tree.

mod epochs;
mod job;
mod judge;
mod lost;
mod mend;
mod run;
pub(crate) mod settings;
mod source;
mod walk;

pub use job::Repaired;
pub use lost::LostSetting;
pub use run::{RepairOptions, run};
