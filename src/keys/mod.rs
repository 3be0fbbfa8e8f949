//! Moving a log's signing key to another machine, and replacing it with a new one.

mod rotate;
mod transfer;

pub use rotate::rotate;
pub use transfer::{export, import};
