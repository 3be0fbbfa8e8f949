//! The real file system, on Unix.

use std::{
    fs, io,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    sync::LazyLock,
    time::SystemTime,
};

use super::{
    interface::{Access, Disk, DiskFile, FileId},
    owner,
    paths::parent,
};

/// The operating system's file system, as a [`Disk`].
#[derive(Clone, Copy, Debug, Default)]
pub struct OsDisk;

impl Disk for OsDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut options = fs::File::options();
        options.read(true).write(access != Access::Read).mode(0o600);
        if access == Access::Create && owner::is_root() {
            return Ok(Box::new(create_for_owner(&options, path)?));
        }
        Ok(Box::new(options.create(access == Access::Create).open(path)?))
    }

    fn identify(&self, path: &Path) -> io::Result<FileId> {
        #[cfg(target_os = "linux")]
        if let Some((id, _)) = stat_without_times(rustix::fs::CWD, path) {
            return Ok(id);
        }
        fs::metadata(path).map(|found| id_in(&found))
    }

    fn scratch(&self) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(tempfile::tempfile()?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        owner::create_dir(dir, rustix::fs::Mode::RWXU)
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

    /// Returns Linux's boot id. On other systems the value is constant, and `docs/guarantees.md` describes the
    /// consequences.
    fn boot_id(&self) -> [u8; 16] {
        static BOOT_ID: LazyLock<[u8; 16]> = LazyLock::new(|| {
            let text = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            hex::FromHex::from_hex(text.trim().replace('-', "")).unwrap_or_default()
        });
        *BOOT_ID
    }
}

/// Opens a file as root. If the file has to be created, it is given to its folder's owner.
fn create_for_owner(options: &fs::OpenOptions, path: &Path) -> io::Result<fs::File> {
    loop {
        match options.clone().create_new(true).open(path) {
            Ok(new) => return owner::give_to_owner_of(parent(path), &new).map(|()| new),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        match options.open(path) {
            // The file was removed between the two attempts, so try to create it again.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {}
            opened => return opened,
        }
    }
}

/// Returns the identity and size of `path` under `base`, or of `base` itself if the path is empty.
///
/// Once a process has asked for a file's modification times, Linux gives the next write a new timestamp, and each sync
/// may then write the inode too. The standard library always asks for those times, and this function does not.
#[cfg(target_os = "linux")]
fn stat_without_times(base: impl std::os::fd::AsFd, path: &Path) -> Option<(FileId, u64)> {
    use rustix::fs::{AtFlags, StatxFlags, makedev, statx};

    let wanted = StatxFlags::SIZE | StatxFlags::INO | StatxFlags::BTIME;
    let found = statx(base, path, AtFlags::EMPTY_PATH, wanted).ok()?;
    let birth = match StatxFlags::from_bits_retain(found.stx_mask).contains(StatxFlags::BTIME) {
        true => {
            found.stx_btime.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(found.stx_btime.tv_nsec.into())
        }
        false => 0,
    };
    let device = makedev(found.stx_dev_major, found.stx_dev_minor);
    Some((FileId { device, inode: found.stx_ino, birth }, found.stx_size))
}

fn id_in(found: &fs::Metadata) -> FileId {
    let age = found.created().ok().and_then(|birth| birth.duration_since(SystemTime::UNIX_EPOCH).ok());
    FileId { device: found.dev(), inode: found.ino(), birth: age.map_or(0, |age| age.as_nanos() as i64) }
}

fn id_and_size(file: &fs::File) -> io::Result<(FileId, u64)> {
    #[cfg(target_os = "linux")]
    if let Some(found) = stat_without_times(file, Path::new("")) {
        return Ok(found);
    }
    file.metadata().map(|found| (id_in(&found), found.len()))
}

impl DiskFile for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(id_and_size(self)?.1)
    }

    fn id(&self) -> io::Result<FileId> {
        Ok(id_and_size(self)?.0)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn read_more_at(&self, buffer: &mut Vec<u8>, offset: u64) -> io::Result<usize> {
        Ok(rustix::io::pread(self, rustix::buffer::spare_capacity(buffer), offset)?)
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

    #[cfg(target_os = "linux")]
    fn release_cache(&self) {
        // Only a hint: nothing depends on it.
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
    }
}
