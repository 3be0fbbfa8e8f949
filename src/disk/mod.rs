//! The file operations, behind a trait so that tests can make any of them fail.

pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod interface;
#[cfg(feature = "store")]
mod memory;
#[cfg(feature = "store")]
mod os;
#[cfg(feature = "store")]
mod owner;
mod paths;
#[cfg(feature = "store")]
mod sparing;
#[cfg(feature = "store")]
mod user_file;

pub use bytes::Bytes;
pub use error::DiskError;
pub(crate) use files::{File, Files, Lock, Watch, absent_as_none};
pub use interface::{Access, Disk, DiskFile, FileId};
#[cfg(feature = "store")]
pub use os::OsDisk;
pub(crate) use paths::is_within;
#[cfg(feature = "store")]
pub(crate) use sparing::Sparing;
#[cfg(feature = "store")]
pub(crate) use user_file::Replacement;
