//! Bundles: many nodes in one file, with a proof that they form a whole run, a node's causes, a descent or a period.

mod file;
mod in_memory;
mod magic;
mod packed;
#[cfg(feature = "history")]
pub(crate) mod packer;
pub(crate) mod period;
mod values;

#[cfg(feature = "history")]
pub(crate) use file::Hop;
pub use file::{BundleFile, MAX_BUNDLE_BYTES, ProvenBundle, Whole};
pub use in_memory::Bundle;
#[cfg(feature = "report")]
pub(crate) use magic::Magic;
pub use packed::Shown;
