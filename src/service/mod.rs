//! An open log and its upkeep. The command, the server, Python and Rust programs all go through here.

mod log;
pub(crate) mod readers;
pub use log::Log;
