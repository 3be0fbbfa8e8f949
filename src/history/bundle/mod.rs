//! Writing bundles, which prove many nodes at once.

mod nodes;
mod output;
mod period;
mod period_bounds;

pub use nodes::{bundle_causes, bundle_descent, bundle_run};
pub use output::Reveal;
pub use period::bundle_period;
pub use period_bounds::{Period, PeriodBound, PeriodEpochs};
