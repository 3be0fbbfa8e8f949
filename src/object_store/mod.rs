//! Places away from the log, in a folder or an S3-compatible bucket: archives, and sites for its tiles.

pub(crate) mod connect;
mod folder;
#[cfg(feature = "s3")]
mod s3;
pub(crate) mod site;
mod store;

pub use connect::connect;
#[cfg(feature = "s3")]
pub use s3::S3Store;
pub use store::Store;
