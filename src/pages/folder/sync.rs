//! Recording what has changed in a folder.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    thread,
    time::{Duration, SystemTime},
};

use walkdir::{DirEntry, WalkDir};

use super::{
    state::{BASES, Base, PageFolder, stage},
    store::{PageAuthor, PageStore},
};
use crate::{
    disk::{absent_as_none, error::DiskError},
    error::{Error, PageError, Result},
    ingest::Input,
    pages::{PageChange, PageOutcome, PageTier, PageWritten},
};

/// The time for which a file must be untouched before it counts as completely written.
const SETTLING: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 10;

/// A map from each page file's path to its change time (which no program can set), inode and length, for detecting
/// writes.
type Listing = BTreeMap<String, (Duration, u64, u64)>;

impl PageFolder {
    /// Records the Markdown files that were added, edited or deleted, in one commit by `author`. New files get the tier
    /// `tier`. If a page has changed in the log too, the two edits are merged.
    ///
    /// It fails, and records nothing, if edits conflict, or if a file is unreadable, keeps changing or is behind a
    /// symbolic link. It also fails if the log or the folder's state file cannot be written.
    pub fn sync(
        &mut self,
        log: &impl PageStore,
        author: &PageAuthor,
        tier: Option<PageTier>,
    ) -> Result<Vec<PageWritten>> {
        let mut texts = self.read_settled()?;
        // Check first that the state file can be written, so that no sync is committed and then forgotten.
        stage(&self.dir.join(BASES), &[])?;
        for path in self.tracked() {
            if texts.entry(path.clone()).or_default().is_none() && self.dir.join(path).is_file() {
                let file = self.dir.join(path);
                return Err(PageError::BehindLink(file).into());
            }
        }
        let change = |(path, text): (String, _)| {
            let base = self.base(&path).map(|id| id.to_string());
            // In a folder that was synced before, a new file must not replace a page that was written since.
            let tier = tier.filter(|_| base.is_none());
            let none = self.bases.as_ref().map(|_| "v0".into());
            PageChange { path, text, tier, base: base.or(none) }
        };
        let changes: Vec<_> = texts.into_iter().map(change).collect();
        let written = log.commit(&changes, author).map_err(|error| self.explain(log, error))?;
        let base = |(one, change): (&PageWritten, &PageChange)| {
            let base = match one.outcome {
                // The file was not recorded, so an edit of it must not look as if it were.
                PageOutcome::Erased => self.last_seen(&change.path)?.clone(),
                _ => Base::of(one.given?, change.text.as_ref()?),
            };
            Some((one.path.clone(), base))
        };
        self.keep_bases(written.iter().zip(&changes).filter_map(base).collect())?;
        Ok(written)
    }

    /// Returns the text of all the files as of one moment at which none was being written.
    fn read_settled(&self) -> Result<BTreeMap<String, Option<String>>> {
        let (mut listed, mut newest) = self.list()?;
        let mut restless = String::new();
        for _ in 0..ATTEMPTS {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            thread::sleep(SETTLING.saturating_sub(now.saturating_sub(newest)));
            let read =
                |path: &String| Ok((path.clone(), Some(Input::open(&self.dir.join(path))?.read_text()?)));
            let texts = listed.keys().map(read).collect();
            let before = listed;
            (listed, newest) = self.list()?;
            match listed.keys().chain(before.keys()).find(|&path| listed.get(path) != before.get(path)) {
                Some(path) => restless.clone_from(path),
                None => return texts,
            }
        }
        Err(PageError::StillChanging(self.dir.join(restless)).into())
    }

    /// Lists the page files, and returns the latest change time of any such file or folder. Hidden files and symbolic
    /// links are skipped.
    fn list(&self) -> Result<(Listing, Duration)> {
        let unreadable = |error: walkdir::Error| {
            let path = error.path().unwrap_or(&self.dir).to_owned();
            Error::Unreadable(
                DiskError::at("read", &path)(
                    error.into_io_error().unwrap_or_else(|| std::io::Error::other("a loop")),
                )
                .into(),
            )
        };
        let is_shown =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let mut listing = Listing::new();
        let mut newest = Duration::ZERO;
        for entry in WalkDir::new(self.dir.join("")).into_iter().filter_entry(is_shown) {
            let entry = entry.map_err(unreadable)?;
            let relative = entry.path().strip_prefix(&self.dir).unwrap_or(entry.path());
            let is_markdown = relative
                .extension()
                .is_some_and(|end| ["md", "markdown"].iter().any(|own| end.eq_ignore_ascii_case(own)));
            let is_tracked = relative.to_str().is_some_and(|path| self.base(path).is_some());
            let found = entry.path().symlink_metadata().map_err(DiskError::at("read", entry.path()));
            let Some(found) = absent_as_none(found)? else { continue };
            let is_page = found.is_file() && (is_markdown || is_tracked);
            let touched = Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
            // An editor may delete a file just before it writes it again.
            newest = newest.max(if is_page || found.is_dir() { touched } else { newest });
            if is_page {
                let path = relative
                    .to_str()
                    .ok_or_else(|| Error::from(PageError::NameNotUtf8(entry.path().into())))?;
                listing.insert(path.into(), (touched, found.ino(), found.len()));
            }
        }
        Ok((listing, newest))
    }
}
