//! Publishing a log's checkpoint and Merkle tree tiles, for a static host or a server.

mod site;
mod tiles;

pub use site::{Published, write};
pub use tiles::read;
