//! Turning closed hot segments into cold ones. It takes no write lock, so readers and writers carry on.

pub(crate) mod closed;
pub(crate) mod erasures;

pub(crate) use closed::{ClosedSegments, compact_due, report_to};
