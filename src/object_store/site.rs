//! Sites: places from which a static host serves files. Unlike an archive's objects, these files are public.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use crate::disk::Replacement;

/// The size limit for a site's file, which is more than a tile, a bundle of ids or a checkpoint takes.
pub(crate) const MAX_BYTES: u64 = 1 << 20;

pub(crate) trait Site: Sync {
    /// Returns a file's contents and a tag that identifies its version, or `None` if there is no such file.
    fn get(&self, path: &str) -> io::Result<Option<(Vec<u8>, String)>>;

    /// Stores a file atomically and durably, provided that its current version is `replacing`, where `None` means that
    /// the file must not exist. Returns whether the file was stored.
    fn put(&self, path: &str, contents: Vec<u8>, replacing: Option<&str>) -> io::Result<bool>;

    /// Returns a file's contents if it exists and is known to be durable, so that it need not be stored again.
    fn get_durable(&self, _path: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn remove_folder(&self, path: &str) -> io::Result<()>;
}

/// Returns the `Content-Type` and `Cache-Control` for a path of c2sp.org/tlog-tiles.
#[cfg(any(feature = "s3", feature = "net"))]
pub(crate) fn headers_for(path: &str) -> (&'static str, &'static str) {
    match path {
        "checkpoint" => ("text/plain; charset=utf-8", "no-cache"),
        _ => ("application/octet-stream", "public, max-age=31536000, immutable"),
    }
}

pub(crate) struct FolderSite(pub PathBuf);

impl Site for FolderSite {
    fn get(&self, path: &str) -> io::Result<Option<(Vec<u8>, String)>> {
        let mut contents = Vec::new();
        match File::open(self.0.join(path)).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut contents)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some((contents.clone(), blake3::hash(&contents).to_string()))),
        }
    }

    fn put(&self, name: &str, contents: Vec<u8>, replacing: Option<&str>) -> io::Result<bool> {
        let path = self.0.join(name);
        let folder = path.parent().unwrap_or(&self.0);
        let replacement = Replacement::stage(&path, &contents, 0o644)?;
        let lock = File::open(folder)?;
        lock.lock()?;
        let is_as_expected = self.get(name)?.map(|(_, version)| version).as_deref() == replacing;
        if is_as_expected {
            replacement.commit()?;
        }
        drop(lock);
        // Even a file that was there already may not be durable yet.
        let top = self.0.parent().unwrap_or(Path::new("/"));
        folder
            .ancestors()
            .skip(usize::from(is_as_expected))
            .take_while(|&folder| folder != top)
            .try_for_each(|folder| File::open(folder)?.sync_all())?;
        Ok(is_as_expected)
    }

    fn remove_folder(&self, path: &str) -> io::Result<()> {
        // A stale writer may be adding a tile there, which does no harm.
        let is_harmless =
            |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty);
        fs::remove_dir_all(self.0.join(path))
            .or_else(|error| if is_harmless(&error) { Ok(()) } else { Err(error) })
    }
}
