//! Replacing a file outside any log, which other programs read too: a page's file, or a published tile.
//!
//! A log's own files go through [`Files::replace`](super::Files::replace), where a test can make each step fail.

use super::{
    owner::{create_shared_dirs, give_to_owner_of},
    paths::parent,
};
use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

/// New contents for a file, synced under a hidden name beside it. Dropping this value leaves the file as it was.
pub(crate) struct Replacement {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// Writes the new contents to a hidden file beside `path`, and creates any missing folders. A file that exists
    /// keeps its permissions, and a new one gets `mode` less the umask.
    pub fn stage(path: &Path, contents: &[u8], mode: u32) -> io::Result<Self> {
        let dir = parent(path);
        create_shared_dirs(dir)?;
        let mut temporary = tempfile::Builder::new()
            .prefix(".stepseal-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(dir)?;
        give_to_owner_of(dir, temporary.as_file())?;
        if let Ok(old) = fs::metadata(path) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.write_all(contents)?;
        temporary.as_file().sync_all()?;
        Ok(Self { temporary, path: path.into() })
    }

    /// Durably renames the staged contents over the file.
    pub fn commit(self) -> io::Result<()> {
        self.temporary.persist(&self.path)?;
        fs::File::open(parent(&self.path))?.sync_all()
    }
}
