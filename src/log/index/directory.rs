//! The folder of index files.
//!
//! A file's contents follow from the range of nodes in its name, and it appears by rename, so any process may add a
//! file without a lock. The folder is never synced: a name that is lost costs only a rebuild.

use std::{
    cmp::Reverse,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use super::{
    file::{Footer, IndexFile},
    part::IndexPart,
    write::PageWriter,
};
use crate::{
    disk::{File, Files, interface::Access},
    error::{Error, Result},
    log::env::Env,
    merkle::hash::Hash,
    segment::LogId,
};

/// Whether a new index file is stored in the log's index folder or in a temporary file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    InLog,
    /// The index file is a temporary file outside the log, for a handle that cannot or must not change the log's
    /// folder.
    Outside,
}

/// A log's folder of index files.
pub(crate) struct IndexDirectory {
    files: Files,
    dir: PathBuf,
    log: LogId,
    env: Env,
    /// The index files that readers have open. Readers share these files, and so their descriptors and cached pages.
    open: Mutex<Vec<Weak<IndexFile>>>,
}

/// Consecutive index files from node 0 on, and the errors of the files that could not be used.
#[derive(Default)]
pub(crate) struct Chain {
    pub files: Vec<Arc<IndexFile>>,
    pub rejected: Vec<Error>,
}

impl IndexDirectory {
    pub fn new(dir: PathBuf, log: LogId, env: &Env) -> Self {
        Self { files: Files(env.disk.clone()), dir, log, env: env.clone(), open: Mutex::default() }
    }

    /// Returns the path of the index file for these nodes. The name includes the format version, so that files in
    /// another format are ignored.
    fn path(&self, nodes: &Range<u64>) -> PathBuf {
        self.dir.join(format!("{:012}-{:012}.2.index", nodes.start, nodes.end))
    }

    /// Lists every index file, finished or not, with the range of nodes in its name. The list is empty if the folder
    /// cannot be read.
    fn list(&self) -> Vec<(Range<u64>, PathBuf)> {
        let parse = |name: String| {
            let (start, end) = name.split('.').next()?.split_once('-')?;
            Some((start.parse().ok()?..end.parse().ok()?, self.dir.join(name)))
        };
        self.files.list(&self.dir).unwrap_or_default().into_iter().filter_map(parse).collect()
    }

    /// Returns consecutive index files from node 0 on, taking the longest usable file at each point. Files in `open`
    /// are reused even if they have been deleted, and `distrusted` paths are not opened.
    pub fn chain(&self, open: &[Arc<IndexFile>], distrusted: &[PathBuf]) -> Chain {
        // A file vanishes only when a merge has replaced it, and then another look finds the new one.
        let attempts = (0..8).map(|_| self.try_chain(open, distrusted));
        attempts.flatten().next().unwrap_or_else(|| Chain { files: open.to_vec(), rejected: Vec::new() })
    }

    fn try_chain(&self, open: &[Arc<IndexFile>], distrusted: &[PathBuf]) -> Option<Chain> {
        let usable =
            |(nodes, path): &(Range<u64>, PathBuf)| *path == self.path(nodes) && !distrusted.contains(path);
        let listed = self.list().into_iter().filter(usable).map(|(nodes, _)| nodes);
        let mut candidates: Vec<_> = listed.chain(open.iter().map(|file| file.nodes())).collect();
        candidates.sort_unstable_by_key(|nodes| (nodes.start, Reverse(nodes.end)));

        let mut chain = Chain::default();
        for nodes in candidates {
            let (start, root) = chain
                .files
                .last()
                .map_or((0, Hash::empty()), |last| (last.nodes().end, last.footer.root_after));
            if nodes.start != start {
                continue;
            }
            match open
                .iter()
                .find(|file| file.nodes() == nodes)
                .cloned()
                .map_or_else(|| self.open(&nodes), Ok)
            {
                Ok(file) if file.nodes() == nodes && file.footer.root_before == root => {
                    chain.files.push(file)
                }
                Ok(file) => chain.rejected.push(file.wrong("it does not follow on the file before it")),
                Err(Error::Disk(error)) if error.is_absent() => return None,
                Err(error) => chain.rejected.push(error),
            }
        }
        Some(chain)
    }

    fn open(&self, nodes: &Range<u64>) -> Result<Arc<IndexFile>> {
        let path = self.path(nodes);
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|index| index.strong_count() > 0);
        for index in open.iter().filter_map(Weak::upgrade).filter(|index| index.path == path) {
            if let Some(file) = index.pages.file()
                && self.files.is_current(file)?
            {
                return Ok(index);
            }
        }
        let file = self.files.open(&path, Access::Read)?;
        let index = Arc::new(IndexFile::open(path, file, self.log)?);
        open.push(Arc::downgrade(&index));
        Ok(index)
    }

    /// Creates an index file with the pages that `fill` writes, and opens it.
    pub(super) fn add(
        &self,
        footer: &Footer,
        keep: Keep,
        fill: impl FnOnce(&mut PageWriter<'_>) -> Result<()>,
    ) -> Result<IndexFile> {
        let files = &self.files;
        let log = self.log;
        let path = self.path(&(footer.start..footer.end.size));
        let write = |file: &File| {
            let mut pages = PageWriter::new(file);
            fill(&mut pages)?;
            pages.finish(&footer.encode(log))?;
            IndexFile::open(path.clone(), file.clone(), log)
        };
        if keep == Keep::Outside {
            return write(&files.scratch()?);
        }
        files.create_dir(&self.dir)?;
        let temporary = path.with_extension(format!("{}.tmp", hex::encode(self.env.random_bytes::<8>())));
        let file = match files.open(&temporary, Access::Create) {
            Err(error) if error.is_full_disk() => return write(&files.scratch()?),
            opened => opened?,
        };
        let written = write(&file).and_then(|index| {
            file.sync()?;
            match files.rename(&temporary, &path) {
                // Another process has removed the draft as superseded. The open file is still valid.
                Err(error) if error.is_absent() => Ok(index),
                renamed => Ok(renamed.map(|()| index)?),
            }
        });
        written.inspect_err(|_| _ = files.remove(&temporary))
    }

    /// Deletes the superseded index files and abandoned temporary files: those whose nodes a file in `chain` covers.
    pub fn sweep(&self, chain: &[Arc<IndexFile>]) -> Result<()> {
        for (nodes, path) in self.list() {
            let holder = chain.get(chain.partition_point(|file| file.nodes().end <= nodes.start));
            if holder.is_some_and(|file| nodes.end <= file.nodes().end && path != file.path) {
                self.files.remove(&path)?;
            }
        }
        Ok(())
    }
}
