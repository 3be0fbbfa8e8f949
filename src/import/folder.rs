//! Importing many files and folders at once.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::{
    claude_code::is_subagent_file,
    codex,
    importer::{Imported, Importer},
};
use crate::{
    error::{Error, Fault},
    ingest::{
        ImportError, Input, Summary,
        input::{has_extension, unreadable},
    },
    node::invalid::Invalid,
};

/// A progress report about one file of an import.
pub enum Event<'a> {
    /// The file is about to be read.
    Opened(&'a Input),
    /// A commit has finished, with these totals for the file so far.
    Committed(&'a Summary),
    /// The whole file is imported.
    Imported(&'a Imported),
    /// The file was found in a folder and was skipped, for this reason.
    Skipped(&'a dyn fmt::Display),
    /// The file was found in a folder, and this error shows that it is not an agent history.
    Unrecognised(&'a Error),
    /// The file is invalid or unreadable. The other files are still imported.
    Failed(&'a ImportError),
}

impl Importer<'_> {
    /// Imports files, and every history in and below folders. A bad file is passed to `report`, and the import goes on.
    /// It fails only on an error that is not a file's fault, such as a failure to write the log.
    ///
    /// `name` applies only to the files that `paths` lists directly. If a file is found in a folder and its name is
    /// taken by a different file, it is named by its path, starting with that folder's name.
    pub fn import_all(
        &mut self,
        paths: &[PathBuf],
        name: Option<&str>,
        report: &mut dyn FnMut(&Path, Event<'_>),
    ) -> Result<(), Box<ImportError>> {
        let mut files = Vec::new();
        for path in paths {
            match path.is_dir() {
                true => self.find_files(path, &mut files, report),
                false => files.push((path.clone(), None)),
            }
        }
        // Sort subagent files last, so that each is imported with its session if the session is here too.
        files.sort_by_cached_key(|(path, _)| (is_subagent_file(path), codex::rank(path)));
        for (path, longer_name) in files {
            if path.canonicalize().is_ok_and(|real| self.taken_along.contains(&real)) {
                continue;
            }
            let outcome =
                match (self.import_file(&path, name.filter(|_| longer_name.is_none()), report), &longer_name)
                {
                    (Err(error), Some(name)) if error.is_name_taken() && error.kept.added == 0 => {
                        self.import_file(&path, Some(name), report)
                    }
                    (outcome, _) => outcome,
                };
            match outcome {
                Ok(Imported { format: None, unfinished, .. })
                    if longer_name.is_some() && unfinished.is_empty() =>
                {
                    report(&path, Event::Skipped(&"it is empty"))
                }
                Ok(imported) => report(&path, Event::Imported(&imported)),
                Err(error) if longer_name.is_some() && is_no_history(&path, &error) => {
                    report(&path, Event::Unrecognised(&error.cause))
                }
                Err(error) if error.cause.fault() == Fault::Input => report(&path, Event::Failed(&error)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn import_file(
        &mut self,
        path: &Path,
        name: Option<&str>,
        report: &mut dyn FnMut(&Path, Event<'_>),
    ) -> Result<Imported, Box<ImportError>> {
        let input = Input::open(path).map_err(|cause| unopened(path, cause))?;
        report(path, Event::Opened(&input));
        self.import(input, name, &mut |_, summary| report(path, Event::Committed(summary)))
    }

    /// Adds each file below `folder` to `files`, with the longer name to use if its own name is taken.
    fn find_files(
        &self,
        folder: &Path,
        files: &mut Vec<(PathBuf, Option<String>)>,
        report: &mut dyn FnMut(&Path, Event<'_>),
    ) {
        let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
        let log = self.writer.folder.dir.canonicalize().ok();
        let own_name = Path::new(real.file_name().unwrap_or_default());
        let mut entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            match entry.as_ref().map(|entry| (entry, reason_to_skip(entry, log.as_deref()))) {
                Ok((entry, Some(reason))) => {
                    report(entry.path(), Event::Skipped(&reason));
                    if entry.file_type().is_dir() {
                        entries.skip_current_dir();
                    }
                }
                Ok((entry, None)) if entry.file_type().is_dir() => {}
                Ok((entry, None)) => {
                    let longer_name =
                        own_name.join(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
                    files.push((entry.path().into(), Some(longer_name.to_string_lossy().into())));
                }
                Err(error) => {
                    let path = error.path().unwrap_or(folder);
                    let kind = error.io_error().map(std::io::Error::kind);
                    let cause =
                        unreadable(&path.to_string_lossy())(kind.unwrap_or(std::io::ErrorKind::Other).into());
                    report(path, Event::Failed(&unopened(path, cause)));
                }
            }
        }
    }
}

/// Returns whether an error shows that a file is not a history. A file with a JSON extension and invalid JSON does not
/// count, because it may be a history that was cut short.
fn is_no_history(path: &Path, error: &ImportError) -> bool {
    let claims_json = has_extension(path, &["json", "jsonl", "ndjson", "traj"]);
    match &error.cause {
        Error::Invalid(cause) if !error.is_recognised => {
            !(claims_json && matches!(cause, Invalid::Json { .. }))
        }
        _ => false,
    }
}

fn reason_to_skip(entry: &DirEntry, log: Option<&Path>) -> Option<&'static str> {
    if entry.file_type().is_dir() && entry.path().canonicalize().ok().as_deref() == log {
        Some("it is the log")
    } else if entry.file_name().as_encoded_bytes().starts_with(b".") {
        Some("it is hidden; name it to import it")
    } else if entry.file_type().is_dir() || entry.path().is_file() {
        None
    } else {
        Some("it is not a plain file")
    }
}

fn unopened(path: &Path, cause: Error) -> Box<ImportError> {
    let input = path.display().to_string();
    let kept = Summary::default();
    ImportError {
        input,
        subagent_file: None,
        place: None,
        cause,
        kept,
        named_by_input: true,
        is_recognised: false,
    }
    .into()
}
