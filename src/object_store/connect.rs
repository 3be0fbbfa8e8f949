//! Opening a store or a site by its URL.

use std::{io, sync::Arc};

#[cfg(feature = "s3")]
use super::s3::S3Store;
use super::{
    folder,
    site::{FolderSite, Site},
    store::Store,
};
use crate::disk::{Files, interface::Disk};

/// Opens the store at an absolute path on `disk`, or at `s3://BUCKET/PREFIX` with the `AWS_*` environment variables.
///
/// Opening a path never fails. Any other URL fails if it is malformed, if the variables are invalid or give no
/// credentials, or if this build lacks the `s3` feature.
pub fn connect(url: &str, disk: &Arc<dyn Disk>) -> io::Result<Arc<dyn Store>> {
    if url.starts_with('/') {
        return Ok(Arc::new(folder::FolderStore { files: Files(disk.clone()), dir: url.into() }));
    }
    #[cfg(feature = "s3")]
    return Ok(Arc::new(S3Store::from_env(url)?));
    #[cfg(not(feature = "s3"))]
    Err(io::Error::new(io::ErrorKind::Unsupported, "Stepseal was built without its `s3` feature"))
}

/// Opens the site at an absolute path, or at `s3://BUCKET/PREFIX`.
pub(crate) fn open_site(url: &str) -> io::Result<Box<dyn Site>> {
    if url.starts_with('/') {
        return Ok(Box::new(FolderSite(url.into())));
    }
    #[cfg(feature = "s3")]
    return Ok(Box::new(super::s3::S3Store::from_env(url)?));
    #[cfg(not(feature = "s3"))]
    Err(io::Error::new(std::io::ErrorKind::Unsupported, "Stepseal was built without its `s3` feature"))
}
