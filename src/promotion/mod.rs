//! Making a copy or a replica its log's primary, in place of one that is lost.

mod archive;
mod folder;
mod inquiry;

pub use inquiry::{PromoteOptions, Promotion, preview, promote};
