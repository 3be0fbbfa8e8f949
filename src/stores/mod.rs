//! Places away from the log, in a folder or an S3-compatible bucket: archives, and sites for its tiles.

mod folder;
#[cfg(feature = "s3")]
mod s3;
pub(crate) mod site;

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;
#[cfg(feature = "s3")]
pub use s3::S3Store;

use crate::disk::{Disk, Files};

/// A flat set of named objects that never change, though they may be removed. Every call ends in bounded time.
///
/// An object that is not there gives [`io::ErrorKind::NotFound`].
pub trait Store: Send + Sync {
    /// An object's length in bytes.
    fn size(&self, name: &str) -> io::Result<u64>;
    /// Some of an object. The range is not empty, and lies within it.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes>;
    /// The name and length of every object whose name is wanted.
    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>>;
    /// Stores an object whole and durably, unless there is one of that name. Either way it succeeds,
    /// and every object that can be seen is then durable.
    fn create(&self, name: &str, contents: Bytes) -> io::Result<()>;
    /// Destroys an object durably, and whatever a stopped upload left of it. It is no error if there is none,
    /// and it is one if the store would keep a copy.
    fn remove(&self, name: &str) -> io::Result<()>;
}

/// Opens the archive at an absolute path on `disk`, or at `s3://BUCKET/PREFIX` with the `AWS_*` variables.
pub fn connect(url: &str, disk: &Arc<dyn Disk>) -> io::Result<Arc<dyn Store>> {
    if url.starts_with('/') {
        return Ok(Arc::new(folder::FolderStore { files: Files(disk.clone()), dir: url.into() }));
    }
    #[cfg(feature = "s3")]
    return Ok(Arc::new(S3Store::from_env(url)?));
    #[cfg(not(feature = "s3"))]
    Err(io::Error::new(io::ErrorKind::Unsupported, "Stepseal was built without its `s3` feature"))
}
