//! Whole reads, whole writes and durable replacement, with the path in every error.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use super::{
    error::DiskError,
    interface::{Access, Disk, DiskFile, FileId},
    paths::parent,
};

type Result<T> = std::result::Result<T, DiskError>;

/// The number of bytes of a large file that are read at once when it is copied or compared.
const PIECE_BYTES: u64 = 8 << 20;

pub(crate) fn absent_as_none<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_absent() => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Clone)]
pub(crate) struct Files(pub Arc<dyn Disk>);

impl Files {
    pub fn open(&self, path: &Path, access: Access) -> Result<File> {
        Ok(File::new(self.0.open(path, access).map_err(DiskError::at("open", path))?, path))
    }

    pub fn scratch(&self) -> Result<File> {
        let path = Path::new("a temporary file");
        Ok(File::new(self.0.scratch().map_err(DiskError::at("create", path))?, path))
    }

    /// Reads the start of a file, up to `limit` bytes.
    pub fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>> {
        self.open(path, Access::Read)?.read(0, limit)
    }

    pub fn identify(&self, path: &Path) -> Result<FileId> {
        self.0.identify(path).map_err(DiskError::at("read", path))
    }

    /// Returns whether an open file's path still leads to that file. Its link count would not tell, since a backup made
    /// of hard links raises the count.
    pub fn is_current(&self, file: &File) -> Result<bool> {
        Ok(absent_as_none(self.identify(&file.path))? == Some(file.id()?))
    }

    /// Begins to watch a path at which files only appear, disappear, or are replaced by renaming.
    pub fn watch(&self, path: PathBuf) -> Result<Watch> {
        let file = absent_as_none(self.open(&path, Access::Read))?;
        let id = file.as_ref().map(File::id).transpose()?;
        Ok(Watch { files: self.clone(), path, id, _file: file })
    }

    pub fn list(&self, dir: &Path) -> Result<Vec<String>> {
        self.0.list(dir).map_err(DiskError::at("list", dir))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.rename(from, to).map_err(DiskError::at("rename", from))
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        absent_as_none(self.0.remove(path).map_err(DiskError::at("remove", path))).map(drop)
    }

    #[track_caller]
    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.0.sync_dir(dir).map_err(DiskError::at("sync", dir))
    }

    /// Creates a folder unless it exists, and returns whether it created one. The new name is not synced.
    pub fn create_dir(&self, dir: &Path) -> Result<bool> {
        match self.0.create_dir(dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|()| true).map_err(DiskError::at("create", dir)),
        }
    }

    /// Makes a folder and any missing ones above it, durably.
    pub fn create_dirs(&self, dir: &Path) -> Result<()> {
        let is_new = match self.create_dir(dir) {
            Err(error) if error.is_absent() && parent(dir) != dir => {
                self.create_dirs(parent(dir)).and_then(|()| self.create_dir(dir))?
            }
            created => created?,
        };
        // The process that made the existing folders may have died before syncing them, so they are synced too, up to
        // the first that this user could not have made.
        let is_foreign = |error: &DiskError| {
            matches!(
                error.cause.kind(),
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput
            )
        };
        for (depth, folder) in dir.ancestors().filter(|folder| folder.file_name().is_some()).enumerate() {
            match self.sync_dir(parent(folder)) {
                Err(error) if is_foreign(&error) && (depth > 0 || !is_new) => break,
                synced => synced?,
            }
        }
        Ok(())
    }

    /// Replaces the contents of `path` atomically and durably. The caller must exclude other writers.
    pub fn replace(&self, path: &Path, contents: &[u8]) -> Result<()> {
        self.replace_with(path, |file| file.write(0, contents), |_, ()| Ok(()))
    }

    /// Deletes a file for good. It is emptied first, which is durable, whereas a power cut could undo only removing it.
    pub fn discard(&self, path: &Path) -> Result<()> {
        self.replace(path, &[])?;
        self.remove(path)
    }

    /// Overwrites a small file without syncing it. It is for notes whose loss does no harm: a reader may find one missing,
    /// empty or torn.
    pub fn write_note(&self, path: &Path, contents: &[u8]) -> Result<()> {
        let file = self.open(path, Access::Create)?;
        file.write(0, contents)?;
        file.truncate(contents.len() as u64)
    }

    /// Reads a whole file, or returns `None` if there is none.
    pub fn read_if_present(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        absent_as_none(self.open(path, Access::Read))?.map(|file| file.read_all()).transpose()
    }

    /// Creates an empty temporary file beside `path`, to be renamed to `path` later.
    pub fn new_draft(&self, path: &Path) -> Result<File> {
        let temporary = path.with_added_extension("tmp");
        self.remove(&temporary)?;
        self.open(&temporary, Access::Create)
    }

    /// Replaces `path` atomically and durably with what `fill` writes, provided that `approve` accepts the new file
    /// once it is synced. If either closure fails, `path` is left as it was.
    pub fn replace_with<T, U, E: From<DiskError>>(
        &self,
        path: &Path,
        fill: impl FnOnce(&File) -> std::result::Result<T, E>,
        approve: impl FnOnce(&File, T) -> std::result::Result<U, E>,
    ) -> std::result::Result<U, E> {
        let (file, approved) = self.draft_with(path, fill, approve)?;
        self.install(&file, path)?;
        Ok(approved)
    }

    /// Does the first half of [`Self::replace_with`], and returns the synced draft with the result of `approve`.
    pub fn draft_with<T, U, E: From<DiskError>>(
        &self,
        path: &Path,
        fill: impl FnOnce(&File) -> std::result::Result<T, E>,
        approve: impl FnOnce(&File, T) -> std::result::Result<U, E>,
    ) -> std::result::Result<(File, U), E> {
        let file = self.new_draft(path)?;
        let approved = fill(&file).and_then(|filled| {
            file.sync()?;
            approve(&file, filled)
        });
        let approved = approved.inspect_err(|_| _ = self.remove(&file.path))?;
        Ok((file, approved))
    }

    /// Durably replaces `path` with a draft from [`Self::draft_with`].
    pub fn install(&self, draft: &File, path: &Path) -> Result<()> {
        self.rename(&draft.path, path)?;
        self.sync_dir(parent(path))
    }
}

/// A watch on a path, which detects that the file there has been created, removed or replaced.
pub(crate) struct Watch {
    files: Files,
    path: PathBuf,
    id: Option<FileId>,
    /// The watched file, kept open so that no other file can reuse its inode.
    _file: Option<File>,
}

impl Watch {
    pub fn has_changed(&self) -> Result<bool> {
        Ok(absent_as_none(self.files.identify(&self.path))? != self.id)
    }
}

#[derive(Clone)]
pub(crate) struct File {
    inner: Arc<dyn DiskFile>,
    pub path: Arc<Path>,
    /// The file's identity, once it has been asked for. It cannot change while the file is open.
    id: OnceLock<FileId>,
}

impl File {
    pub fn new(inner: Box<dyn DiskFile>, path: &Path) -> Self {
        Self { inner: inner.into(), path: path.into(), id: OnceLock::new() }
    }

    fn id(&self) -> Result<FileId> {
        if let Some(&id) = self.id.get() {
            return Ok(id);
        }
        let id = self.inner.id().map_err(DiskError::at("read", &self.path))?;
        Ok(*self.id.get_or_init(|| id))
    }

    pub fn size(&self) -> Result<u64> {
        self.inner.size().map_err(DiskError::at("read", &self.path))
    }

    /// Reads the whole file. Files are never memory-mapped, since a truncated or unreadable file would then kill the
    /// process.
    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0, self.size()? as usize)
    }

    /// Writes the first `length` bytes of `source` to the same place in this file.
    pub fn copy_from(&self, source: &Self, length: u64) -> Result<()> {
        for offset in (0..length).step_by(PIECE_BYTES as usize) {
            self.write(offset, &source.read(offset, PIECE_BYTES.min(length - offset) as usize)?)?;
        }
        Ok(())
    }

    /// Returns whether two files hold the same bytes.
    pub fn equals(&self, other: &Self) -> Result<bool> {
        let size = self.size()?;
        for offset in (0..size).step_by(PIECE_BYTES as usize) {
            let length = PIECE_BYTES.min(size - offset) as usize;
            if self.read(offset, length)? != other.read(offset, length)? {
                return Ok(false);
            }
        }
        Ok(other.size()? == size)
    }

    /// Reads `length` bytes from `offset`, or fewer if the file ends first.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = offset + bytes.len() as u64;
            if self.retry("read", |file| file.read_more_at(&mut bytes, at))? == 0 {
                break;
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            done +=
                self.retry("write", |file| match file.write_at(&bytes[done..], offset + done as u64)? {
                    0 => Err(ErrorKind::WriteZero.into()),
                    count => Ok(count),
                })?;
        }
        Ok(())
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.inner.truncate(size).map_err(DiskError::at("truncate", &self.path))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.inner.sync().map_err(DiskError::at("sync", &self.path))
    }

    /// Writes the file's pages to the disk now, so that a later [`Self::sync`] is quick. Nothing relies on it for
    /// durability.
    pub fn write_back(&self) -> Result<()> {
        self.inner.sync().map_err(DiskError::at("sync", &self.path))
    }

    pub fn lock(&self) -> Result<Lock> {
        self.retry("lock", |file| file.lock()).map(|()| Lock(self.inner.clone()))
    }

    pub fn try_lock(&self) -> Result<Option<Lock>> {
        Ok(self.retry("lock", |file| file.try_lock())?.then(|| Lock(self.inner.clone())))
    }

    pub fn release_cache(&self) {
        self.inner.release_cache();
    }

    /// Runs `call` on the file, and retries whenever a signal interrupts it. Any other error is returned with `action`
    /// and the file's path.
    fn retry<T>(
        &self,
        action: &'static str,
        mut call: impl FnMut(&dyn DiskFile) -> io::Result<T>,
    ) -> Result<T> {
        loop {
            match call(&*self.inner) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.map_err(DiskError::at(action, &self.path)),
            }
        }
    }
}

/// A file's lock, held until this is dropped.
#[must_use]
pub(crate) struct Lock(Arc<dyn DiskFile>);

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, closing the file releases the lock.
        let _ = self.0.unlock();
    }
}

/// Turns the error for a path that does not exist, or that this user may not access, into `None`.
pub(crate) fn unless_hidden<T>(result: Result<T>) -> Result<Option<T>> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match result {
        Err(error) if matches!(error.cause.kind(), NotFound | NotADirectory | PermissionDenied) => Ok(None),
        result => Ok(Some(result?)),
    }
}
