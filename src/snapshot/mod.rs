//! Snapshots: taking them, finding them, and proving what they hold.

mod compute;
mod find;
mod prove;
mod records;
mod store;
mod take;

pub(crate) use compute::{Nodes, audit_all};
pub use find::{find, last, list};
pub use prove::{Coverage, coverage, prove, subject};
pub(crate) use prove::{claim, nodes_of};
pub use take::take;
