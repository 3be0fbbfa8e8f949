//! Writing nodes for other tools: as JSON Lines, as CSV or as Parquet.

mod from_log;
#[cfg(feature = "parquet")]
mod parquet;
mod writer;

pub use from_log::{each_dated, write_log};
pub use writer::{Format, NodeWriter};
