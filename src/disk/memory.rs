//! A temporary file that is kept in memory.

use std::{
    io::{self, Cursor, ErrorKind, Read, Write},
    sync::{PoisonError, RwLock},
};

use super::{
    files::File,
    interface::{DiskFile, FileId},
};

impl File {
    pub fn in_memory(contents: Vec<u8>) -> Self {
        Self::new(Box::new(MemoryFile(contents.into())), "a temporary file".as_ref())
    }
}

#[derive(Default)]
pub(super) struct MemoryFile(RwLock<Vec<u8>>);

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.read().unwrap_or_else(PoisonError::into_inner).len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(offset as usize..)
            .unwrap_or_default()
            .read(buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let mut contents = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let mut cursor = Cursor::new(&mut *contents);
        cursor.set_position(offset);
        cursor.write(bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.write().unwrap_or_else(PoisonError::into_inner).resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn id(&self) -> io::Result<FileId> {
        Err(ErrorKind::Unsupported.into())
    }

    fn lock(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn try_lock(&self) -> io::Result<bool> {
        Err(ErrorKind::Unsupported.into())
    }

    fn unlock(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
