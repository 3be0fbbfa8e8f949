//! The error of a file operation.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

/// A file operation that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct DiskError {
    /// The operation that failed, as a verb such as `open` or `sync`.
    pub action: &'static str,
    /// The file or folder on which the operation failed.
    pub path: PathBuf,
    /// The underlying I/O error.
    pub cause: Arc<io::Error>,
}

impl DiskError {
    pub(crate) fn at(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { action, path: path.to_owned(), cause: cause.into() }
    }

    /// Returns whether the operation failed because the disk or the user's quota is full.
    pub fn is_full_disk(&self) -> bool {
        matches!(self.cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    }

    /// Returns whether the operation failed because the file or folder does not exist.
    pub fn is_absent(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}
