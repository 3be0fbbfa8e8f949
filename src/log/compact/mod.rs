//! Turning closed hot segments into cold ones, and merging small ones. It takes no write lock, so readers and writers
//! carry on.

pub(crate) mod closed;
pub(crate) mod cutoffs;
pub(crate) mod erasures;
pub(crate) mod hot;
pub(crate) mod merge;
pub(crate) mod rewrite;
pub(crate) mod select;
pub(crate) mod summaries;
pub(crate) mod tiers;
mod totals;

pub(crate) use closed::{Closed, ClosedSegments};
pub(crate) use hot::{Pace, compact_due};
pub use select::Select;
pub use totals::{Compacted, Hindrance, Merged};
