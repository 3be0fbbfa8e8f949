//! A disk that is nearly full, and whose last room is kept for the files that matter.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    interface::{Access, Disk, DiskFile, FileId},
    memory::MemoryFile,
};

/// A disk that keeps temporary files in memory, and refuses to create files at or under some paths.
pub(crate) struct Sparing {
    pub disk: Arc<dyn Disk>,
    pub refused: Vec<PathBuf>,
}

impl Disk for Sparing {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        if access == Access::Create && self.refused.iter().any(|refused| path.starts_with(refused)) {
            return Err(ErrorKind::StorageFull.into());
        }
        self.disk.open(path, access)
    }

    fn scratch(&self) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(MemoryFile::default()))
    }

    fn identify(&self, path: &Path) -> io::Result<FileId> {
        self.disk.identify(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.disk.list(dir)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.create_dir(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(dir)
    }

    fn boot_id(&self) -> [u8; 16] {
        self.disk.boot_id()
    }
}
