//! The real file system, on Unix.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    sync::LazyLock,
};

use bytes::Bytes;

use super::{Access, Disk, DiskFile};

/// The operating system's files.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsDisk;

impl Disk for OsDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut options = fs::File::options();
        options.read(true).write(access != Access::Read).create(access == Access::Create).mode(0o600);
        Ok(Box::new(options.open(path)?))
    }

    fn scratch(&self) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(tempfile::tempfile()?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    /// Linux's boot id. Elsewhere it is constant, and `docs/guarantees.md` says what that costs.
    fn boot_id(&self) -> [u8; 16] {
        static BOOT_ID: LazyLock<[u8; 16]> = LazyLock::new(|| {
            let text = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            hex::FromHex::from_hex(text.trim().replace('-', "")).unwrap_or_default()
        });
        *BOOT_ID
    }
}

/// Once asked for a file's times, Linux gives its next write a new one, and each sync may then write the inode too.
fn size_and_links(file: &fs::File) -> io::Result<(u64, u64)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxFlags, statx};
        if let Ok(found) = statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::SIZE | StatxFlags::NLINK) {
            return Ok((found.stx_size, found.stx_nlink.into()));
        }
    }
    file.metadata().map(|found| (found.len(), found.nlink()))
}

impl DiskFile for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(size_and_links(self)?.0)
    }

    fn is_linked(&self) -> io::Result<bool> {
        Ok(size_and_links(self)?.1 > 0)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        FileExt::write_at(self, bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn lock(&self) -> io::Result<()> {
        Self::lock(self)
    }

    fn try_lock(&self) -> io::Result<bool> {
        match Self::try_lock(self) {
            Err(fs::TryLockError::WouldBlock) => Ok(false),
            taken => Ok(taken.map(|()| true)?),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        Self::unlock(self)
    }

    #[allow(unsafe_code)]
    fn map(&self) -> io::Result<Bytes> {
        // SAFETY: only finished files are mapped. Stepseal replaces those by rename and never writes to
        // or cuts them, so the mapped bytes do not change.
        unsafe { memmap2::Mmap::map(self) }.map(Bytes::from_owner)
    }

    #[cfg(target_os = "linux")]
    fn release_cache(&self) {
        // Only a hint: nothing depends on it.
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
    }
}
