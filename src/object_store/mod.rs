//! Storage outside the log, in a folder or an S3-compatible bucket, for archives and for published tiles.

#[cfg(feature = "store")]
pub(crate) mod connect;
#[cfg(feature = "store")]
mod folder;
#[cfg(feature = "s3")]
mod s3;
#[cfg(feature = "s3")]
mod s3_failure;
#[cfg(feature = "s3")]
mod s3_settings;
#[cfg(feature = "store")]
pub(crate) mod site;
mod store;
#[cfg(feature = "s3")]
mod versions;

#[cfg(feature = "store")]
pub use connect::connect;
#[cfg(feature = "s3")]
pub use s3::S3Store;
pub use store::{Locked, Store};
