//! Cold files, as `spec/cold.md` lays them out, and the stubs that stand in for evicted ones.

#[cfg(feature = "store")]
mod anchors;
#[cfg(feature = "store")]
mod assemble;
mod cache;
mod check;
mod decompress;
#[cfg(feature = "store")]
mod dedup;
mod directory;
mod erased;
mod file;
mod limits;
mod load;
mod pieces;
#[cfg(feature = "store")]
pub(crate) mod segment;
#[cfg(feature = "store")]
mod stub;
#[cfg(feature = "store")]
mod write;

pub(crate) use cache::FrameCache;
pub(crate) use check::Checked;

#[cfg(feature = "history")]
pub(crate) use check::second_root;
pub(crate) use directory::{HEADER_BYTES, Identity};
pub(crate) use file::{Cold, is_cold};
#[cfg(feature = "store")]
pub(crate) use {
    assemble::{Assembly, ToCarry, TreePlace},
    stub::RemoteCold,
};
