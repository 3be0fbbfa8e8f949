//! What the engine needs of a file system.

use std::{io, path::Path};

/// The mode in which a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read a file that exists.
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write a file, creating it with owner-only permissions if it does not exist.
    Create,
}

/// The identity of a file or folder, whatever its name. A rename keeps the identity, and a copy gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    /// The device number of the file system, which may change when the file system is mounted again.
    pub device: u64,
    /// The inode number within the file system, which may be reused after a deletion.
    pub inode: u64,
    /// The creation time in nanoseconds since 1970, or 0 if the file system does not record it.
    pub birth: i64,
}

/// A file system. New, renamed and removed names are durable only after [`Disk::sync_dir`].
///
/// A new file or folder belongs to the owner of the folder that it is in, even if root makes it.
pub trait Disk: Send + Sync {
    /// Opens a file. It fails if access is denied, or if the file is missing and `access` is not [`Access::Create`].
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// Creates an unnamed file, outside any log, that disappears when dropped. It fails if no temporary file can be
    /// created.
    fn scratch(&self) -> io::Result<Box<dyn DiskFile>>;
    /// Returns the identity of the file or folder at `path`, after following symbolic links. It fails if the path is
    /// missing or inaccessible.
    fn identify(&self, path: &Path) -> io::Result<FileId>;
    /// Returns the names of the entries in a folder. It fails if the folder is missing or unreadable.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Creates one folder, with owner-only permissions. It fails if the path exists, or its parent is missing or not
    /// writable.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Renames a file atomically, replacing any file at `to`. It fails if `from` is missing, or either folder is not
    /// writable.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file's name. Open handles keep working. It fails if the file is missing, or its folder is not
    /// writable.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable. It fails if the folder cannot be opened or synced.
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Returns a value that changes whenever unsynced writes may have been lost, as after a reboot.
    fn boot_id(&self) -> [u8; 16];
}

/// An open file. Its bytes and length are durable only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    /// Returns the file's length in bytes. It fails if the file's metadata cannot be read.
    fn size(&self) -> io::Result<u64>;
    /// Returns the file's identity, as [`Disk::identify`] does while a path leads to the file. It fails if the file's
    /// metadata cannot be read.
    fn id(&self) -> io::Result<FileId>;
    /// Reads into `buffer` from `offset`, and returns the number of bytes read, which is 0 at the end of the file. It
    /// fails on an I/O error.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Reads from `offset` into the spare capacity of `buffer`, and is otherwise like [`Self::read_at`]. A file that can do
    /// that without first zeroing the memory overrides this method.
    fn read_more_at(&self, buffer: &mut Vec<u8>, offset: u64) -> io::Result<usize> {
        let filled = buffer.len();
        buffer.resize(buffer.capacity(), 0);
        let read = self.read_at(&mut buffer[filled..], offset);
        buffer.truncate(filled + read.as_ref().map_or(0, |&count| count));
        read
    }
    /// Writes some or all of `bytes` at `offset`, and returns the number written. It fails on an I/O error, such as a
    /// full disk.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// Truncates the file to `size` bytes. It fails on an I/O error, or if the file is open only for reading.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the file's bytes and length durable. It fails on an I/O error, and they may then not be on the disk.
    ///
    /// The caller's location is tracked so that a test can leave out each call in turn.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    /// Waits until no other handle, in any process, holds this file's lock, and takes it. It fails if the file cannot
    /// be locked, or a signal interrupts the wait.
    fn lock(&self) -> io::Result<()>;
    /// Takes the file's lock if it is free, and returns whether it was taken. It fails if the file cannot be locked for
    /// another reason.
    fn try_lock(&self) -> io::Result<bool>;
    /// Releases the file's lock, as the end of the process also does. It fails on an I/O error.
    fn unlock(&self) -> io::Result<()>;
    /// Hints that the file's synced bytes will not be read soon, so that the system may drop them from its cache.
    fn release_cache(&self) {}
}
