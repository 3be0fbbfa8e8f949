//! What the engine needs of a file system.

use std::{io, path::Path};

/// What an opened file may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read a file that exists.
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write, creating the file, for its owner alone, if it is not there.
    Create,
}

/// What tells one file or folder from every other, whatever its name. A rename keeps it, and a copy does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    /// The file system's number, which may change when it is mounted again.
    pub device: u64,
    /// The number within the file system, which may be used again after a deletion.
    pub inode: u64,
    /// When it was created, in nanoseconds since 1970, or 0 if the file system does not record that.
    pub birth: i64,
}

/// A file system. New, renamed and removed names are durable only after [`Disk::sync_dir`].
///
/// A new file or folder belongs to the owner of the folder that it is in, even if root makes it.
pub trait Disk: Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// Makes a file with no name, outside any log, that disappears when dropped.
    fn scratch(&self) -> io::Result<Box<dyn DiskFile>>;
    /// Identifies the file or folder that a path leads to, after following symbolic links.
    fn identify(&self, path: &Path) -> io::Result<FileId>;
    /// The names in a folder.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Makes one folder, for its owner alone.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Moves a file atomically, replacing any at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file's name. Open handles keep working.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// A value that changes whenever unsynced writes may have been lost.
    fn boot_id(&self) -> [u8; 16];
}

/// An open file. Its bytes and length are durable only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Identifies this file, as [`Disk::identify`] does while a path leads to it.
    fn id(&self) -> io::Result<FileId>;
    /// Reads some bytes and says how many; 0 at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes some bytes and says how many.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// Cuts the file short.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the bytes and the length durable. Its caller is tracked so that a test can leave out each call.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    /// Waits until no other handle, in any process, holds this file's lock, and takes it.
    fn lock(&self) -> io::Result<()>;
    /// Takes the lock if it is free, and says whether it was.
    fn try_lock(&self) -> io::Result<bool>;
    /// Gives the lock up. So does the end of the process.
    fn unlock(&self) -> io::Result<()>;
    /// A hint that the synced bytes will not be read soon.
    fn release_cache(&self) {}
}
