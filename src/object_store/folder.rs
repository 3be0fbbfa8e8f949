//! An archive or a standby store in a folder.
//!
//! This store uses the log's own disk operations, and not those of the `object_store` crate. So its files are synced,
//! are private to their owner as the log's are, and can be made to fail in tests.

use std::{io, ops::Range, path::PathBuf};

use bytes::Bytes;

use super::store::Store;
use crate::disk::{Files, absent_as_none, error::DiskError, interface::Access};

/// The file whose lock makes a conditional write atomic.
const LOCK: &str = "lock";

pub(super) struct FolderStore {
    pub files: Files,
    pub dir: PathBuf,
}

impl FolderStore {
    fn create_once(&self, name: &str, contents: &[u8]) -> Result<(), DiskError> {
        let path = self.dir.join(name);
        let files = &self.files;
        files.create_dirs(&self.dir)?;
        // A writer holds the draft's lock from checking for the object until the object is in place.
        let temporary = files.open(&path.with_added_extension("tmp"), Access::Create)?;
        let _lock = temporary.lock()?;
        if absent_as_none(files.open(&path, Access::Read))?.is_some() {
            files.remove(&temporary.path)?;
        } else {
            temporary.truncate(0)?;
            temporary.write(0, contents)?;
            temporary.sync()?;
            // Reading it back should reach the disk.
            temporary.release_cache();
            files.rename(&temporary.path, &path)?;
        }
        files.sync_dir(&self.dir)
    }

    fn replace_if(&self, name: &str, contents: &[u8], expected: Option<&str>) -> Result<bool, DiskError> {
        let path = self.dir.join(name);
        self.files.create_dirs(&self.dir)?;
        let _lock = self.files.open(&self.dir.join(LOCK), Access::Create)?.lock()?;
        let current = absent_as_none(self.files.open(&path, Access::Read))?;
        let current = current.map(|file| file.read_all()).transpose()?;
        let is_as_expected = current.map(|bytes| tag_of(&bytes)).as_deref() == expected;
        if is_as_expected {
            self.files.replace(&path, contents)?;
        }
        Ok(is_as_expected)
    }
}

fn tag_of(contents: &[u8]) -> String {
    blake3::hash(contents).to_string()
}

impl Store for FolderStore {
    fn size(&self, name: &str) -> io::Result<u64> {
        self.files.open(&self.dir.join(name), Access::Read).and_then(|file| file.size()).map_err(cause)
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let file = self.files.open(&self.dir.join(name), Access::Read).map_err(cause)?;
        Ok(file.read(range.start, (range.end - range.start) as usize).map_err(cause)?.into())
    }

    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>> {
        let names = self.files.list(&self.dir).map_err(cause)?.into_iter().filter(|name| is_wanted(name));
        let mut listed = Vec::new();
        for name in names {
            match self.size(&name) {
                // It was deleted after the folder was read.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                size => listed.push((name, size?)),
            }
        }
        Ok(listed)
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<()> {
        self.create_once(name, &contents).map_err(cause)
    }

    fn read_tagged(&self, name: &str, max_bytes: u64) -> io::Result<(Bytes, String)> {
        let file = self.files.open(&self.dir.join(name), Access::Read).map_err(cause)?;
        if file.size().map_err(cause)? > max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let contents = file.read_all().map_err(cause)?;
        let tag = tag_of(&contents);
        Ok((contents.into(), tag))
    }

    fn replace(&self, name: &str, contents: Bytes, expected: Option<&str>) -> io::Result<Option<String>> {
        Ok(self.replace_if(name, &contents, expected).map_err(cause)?.then(|| tag_of(&contents)))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.dir.join(name);
        let removed =
            self.files.remove(&path.with_added_extension("tmp")).and_then(|()| self.files.remove(&path));
        removed.and_then(|()| self.files.sync_dir(&self.dir)).map_err(cause)
    }
}

/// Returns the underlying I/O error without its path, since the caller adds the object's name.
fn cause(error: DiskError) -> io::Error {
    io::Error::new(error.cause.kind(), error.cause)
}
