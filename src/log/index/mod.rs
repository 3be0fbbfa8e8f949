//! The index, which is derived from the segments: ids, tree hashes, where frames start, and the lookup tables.
//!
//! The nodes are split into consecutive parts. Each part is an immutable checksummed file, except the newest, which is
//! in memory. So no index file is ever updated in place, and any of them can be deleted.

mod directory;
pub(crate) mod entry;
mod file;
mod filter;
mod memtable;
mod merge;
mod pages;
mod part;
mod write;

pub(crate) use directory::{IndexDirectory, Keep};
pub(crate) use file::IndexFile;
pub(crate) use memtable::Memtable;
pub(crate) use merge::{due_for_merge, merge};
pub(crate) use part::IndexPart;
