//! Reading a log: finding, checking and proving its nodes.

pub(crate) mod adoption;
mod batches;
mod erasures;
pub(crate) mod links;
mod lookup;
pub(crate) mod nodes;
pub(crate) mod prove;
pub(crate) mod reader;
pub(crate) mod recheck;
pub(crate) mod rollback;
mod salvage;
pub(crate) mod scan_filter;
pub(crate) mod usage;
pub(crate) mod view;
