//! Adding up steps, failures, tokens, costs and durations.

mod fold;
mod groups;
mod runs;
#[cfg(feature = "net")]
mod table;
mod totals;

pub use fold::{Counted, Reading};
pub use groups::{GroupBy, Stats, stats};
pub use runs::{RunOutcome, RunSummary, runs_with, summarise_runs};
pub use totals::Totals;
