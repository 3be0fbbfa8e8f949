//! Writing pages out as files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    state::{Base, PageFolder, replace},
    store::PageStore,
};
use crate::{
    disk::error::DiskError,
    error::{Error, Fault, PageError, Result},
    ingest::Input,
    node::page,
    pages::Page,
};

/// The result of checking pages out into a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckedOut {
    /// The paths of the files that were created or replaced.
    pub written: Vec<String>,
    /// The paths of the files that were removed, because their pages did not exist at the checked-out point.
    pub removed: Vec<String>,
    /// The paths of the pages whose text is erased. Their files were left as they are.
    pub erased: Vec<String>,
    /// The number of files that already had the right text.
    pub unchanged: u64,
}

impl PageFolder {
    /// Makes the folder hold the pages as they are now, or as they were at the snapshot `at`.
    ///
    /// It fails, before changing any file, if there is no such snapshot, or if the checkout would replace or remove
    /// text that the log does not have, or go through a symbolic link. It fails part-way if a file is edited meanwhile
    /// or cannot be written.
    pub fn checkout(&mut self, log: &impl PageStore, at: Option<&str>) -> Result<CheckedOut> {
        let pages = log.with_text(at)?;
        let pages: BTreeMap<_, _> = pages.iter().map(|page| (&*page.path, page)).collect();
        let paths: BTreeSet<_> = pages.keys().copied().chain(self.tracked().map(String::as_str)).collect();
        let mut done = CheckedOut::default();
        let mut edited = Vec::new();
        let mut steps = Vec::new();
        for path in paths {
            if pages.get(path).is_some_and(|page| page.erased_by.is_some()) {
                done.erased.push(path.into());
                continue;
            }
            let wanted = pages.get(path).and_then(|page| page.text.as_ref());
            let found = self.read(path, &pages)?;
            match &found {
                _ if found.as_ref() == wanted => done.unchanged += u64::from(wanted.is_some()),
                Some(text) if !self.is_recorded(log, path, text)? => edited.push(path.to_owned()),
                _ => steps.push((path, found, wanted)),
            }
        }
        if !edited.is_empty() {
            return Err(PageError::UnrecordedEdits(edited).into());
        }
        // A folder may have to give way to a file, or a file to a folder.
        steps.sort_by_key(|(_, _, wanted)| wanted.is_some());
        for (path, found, wanted) in steps {
            // The file may have been edited while the log was being queried.
            if self.read(path, &pages)? != found {
                return Err(PageError::UnrecordedEdits(vec![path.into()]).into());
            }
            let file = self.dir.join(path);
            if let Some(text) = wanted {
                replace(&file, text.as_bytes())?;
                done.written.push(path.into());
                continue;
            }
            fs::remove_file(&file).map_err(DiskError::at("remove", &file))?;
            // Remove the parent folders that are now empty.
            let _ =
                path.rmatch_indices('/').try_for_each(|(end, _)| fs::remove_dir(self.dir.join(&path[..end])));
            done.removed.push(path.into());
        }
        let base = |page: &Page| {
            page.text
                .as_ref()
                .map(|text| Base::of(page.id, text))
                .or_else(|| self.last_seen(&page.path).cloned())
        };
        self.keep_bases(pages.values().filter_map(|page| Some((page.path.clone(), base(page)?))).collect())?;
        Ok(done)
    }

    /// Returns the text of the file at `path`, or `None` if there is no file. It fails if the path is not safe to
    /// write.
    fn read(&self, path: &str, pages: &BTreeMap<&str, &Page>) -> Result<Option<String>> {
        let file = self.dir.join(&page::run_of(path)?[page::RUN_PREFIX.len()..]);
        let blocked = |by: &Path, why| {
            Err(Error::from(PageError::Blocked {
                path: path.into(),
                by: by.into(),
                cause: String::from(why),
            }))
        };
        let is_going = |file: &Path| {
            let path = file.strip_prefix(&self.dir).ok().and_then(Path::to_str);
            path.is_some_and(|path| self.base(path).is_some() && !pages.contains_key(path))
        };
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]) {
            let place = self.dir.join(folder);
            if pages.contains_key(folder) && pages.contains_key(path) {
                return blocked(&place, "is a page too");
            }
            match place.symlink_metadata() {
                Ok(found) if found.is_file() && (is_going(&place) || !pages.contains_key(path)) => {
                    return Ok(None);
                }
                Ok(found) if !found.is_dir() => return blocked(&place, "is a file or a symbolic link"),
                _ => {}
            }
        }
        match file.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(found)
                if found.is_dir()
                    && (!pages.contains_key(path) || files_in(&file).all(|inner| is_going(&inner))) =>
            {
                Ok(None)
            }
            Ok(found) if !found.is_file() => blocked(&file, "is a folder or a symbolic link"),
            _ => Input::open(&file)?.read_text().map(Some),
        }
    }

    /// Returns whether a file's text is that of its last sync or checkout, or of the page's newest version. If the file
    /// has no base, the text of any version counts.
    fn is_recorded(&self, log: &impl PageStore, path: &str, text: &str) -> Result<bool> {
        let base = self.last_seen(path);
        let mut is_base = false;
        let mut is_newest = false;
        let mut look = |version: Result<Page>| {
            is_newest = version.as_ref().is_ok_and(|version| version.text.as_deref() == Some(text));
            is_base = version
                .is_ok_and(|version| base.map_or(is_newest, |base| *base == Base::of(version.id, text)));
            !is_base
        };
        match log.each_version(path, &mut look) {
            // The log has no such page.
            Err(error) if error.fault() == Fault::Input => Ok(false),
            asked => asked.map(|()| is_base || is_newest),
        }
    }
}

fn files_in(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(dir).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.path().to_owned())
}
