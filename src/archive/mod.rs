//! Cold segments away from their log: in a folder or an S3-compatible store, or as single files.
//!
//! [`Log::archive`](crate::Log::archive) uploads and evicts, [`Log::restore`](crate::Log::restore) rebuilds a
//! log, and [`Log::audit_deep`](crate::Log::audit_deep) checks one together with its archive.

mod cold_file;
mod deep;
mod erasure;
mod folder;
mod objects;
mod repair;
mod restore;
#[cfg(feature = "s3")]
mod s3;
pub(crate) mod site;
mod upload;
pub(crate) mod url;

use std::{io, sync::Arc};

pub use cold_file::{ColdFile, ProvenRange};
pub use erasure::Erased;
pub use repair::RepairOptions;
pub use restore::{RestoreOptions, Restored};
#[cfg(feature = "s3")]
pub use s3::S3Store;
pub use upload::{ArchiveOptions, Archived};

use crate::disk::{Disk, Files};
pub use crate::segment::Store;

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
