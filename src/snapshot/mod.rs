//! Snapshots: taking them, finding them, and proving what they hold.

mod compute;
mod find;
mod prove;
mod records;
mod store;
mod take;

pub(crate) use compute::audit_all;

#[cfg(feature = "history")]
pub(crate) use compute::Nodes;
pub use find::{find, last, list};
pub use prove::{Coverage, coverage, prove, subject};

#[cfg(feature = "history")]
pub(crate) use prove::nodes_of;

#[cfg(feature = "history")]
pub(crate) use prove::claim;
pub use take::take;
