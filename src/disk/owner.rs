//! Keeping a folder usable by its owner after root has written in it.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

use rustix::fs::{Mode, OFlags};

/// Returns whether this process runs as root, and so can create files that their folder's owner could not open or take
/// over.
pub(super) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Gives a file that root has just created to the owner of `model`. It does nothing if the process is not root.
///
/// Never pass a file that existed before: the folder's owner could have linked one of root's own files there.
pub(crate) fn give_to_owner_of(model: &Path, new: &fs::File) -> io::Result<()> {
    if !is_root() {
        return Ok(());
    }
    let model = fs::metadata(model)?;
    if model.uid() == 0 {
        return Ok(());
    }
    match fchown(new, Some(model.uid()), Some(model.gid())) {
        // Root in a container may lack that right, or be unable to name that user.
        Err(error)
            if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) =>
        {
            Ok(())
        }
        changed => changed,
    }
}

/// Creates one folder with these permissions. Under root, the folder is given to the owner of its parent.
pub(super) fn create_dir(dir: &Path, mode: Mode) -> io::Result<()> {
    rustix::fs::mkdir(dir, mode)?;
    if is_root() {
        let made =
            rustix::fs::open(dir, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        give_to_owner_of(super::paths::parent(dir), &made.into())?;
    }
    Ok(())
}

/// Makes a folder and the missing ones above it, with the permissions that the user's umask leaves.
pub(crate) fn create_shared_dirs(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        dir.ancestors().take_while(|dir| dir.file_name().is_some() && !dir.exists()).collect();
    for dir in missing.into_iter().rev() {
        match create_dir(dir, Mode::RWXU | Mode::RWXG | Mode::RWXO) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => created?,
        }
    }
    Ok(())
}
