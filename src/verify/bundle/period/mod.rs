//! Period bundles, which hold every node that a log sealed between two epochs, and are checked as a stream.

mod file;
pub(crate) mod format;
mod join;
mod tally;

pub use file::PeriodFile;
pub use join::{ProvenPeriod, each_in_periods, verify_periods};
pub use tally::{DatedNode, ErasureUse, Tally, TokenUse};
