//! Handing out a log's hashes, for a static host or a server.

mod site;
mod tiles;

pub use site::{Published, write};
pub use tiles::read;
