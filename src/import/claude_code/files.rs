//! Finding the files of a session's subagents.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use walkdir::WalkDir;

use crate::{
    import::{labels::opaque, records::Records},
    ingest::Input,
};

pub(in crate::import) fn is_subagent_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
        && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"))
}

/// A cache of the subagent files in each folder that was searched, grouped by the session that they name.
#[derive(Default)]
pub(in crate::import) struct Subagents(HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>);

impl Subagents {
    /// Returns a session's subagent files: those under `SESSION/subagents`, and those beside the session's file, where
    /// older versions put them.
    pub fn of(&mut self, session: &Path) -> Vec<PathBuf> {
        let folder = session.with_file_name(".");
        let beside = self.0.entry(folder.clone()).or_insert_with(|| {
            let mut by_session = HashMap::<_, Vec<_>>::default();
            for path in files(WalkDir::new(folder).max_depth(1)) {
                let named =
                    Input::open(&path).ok().and_then(|input| session_of(&mut Records::new(input, false)));
                if let Some(session) = named {
                    by_session.entry(session).or_default().push(path.clone());
                }
            }
            by_session
        });
        let name = session.file_stem().unwrap_or_default().to_string_lossy();
        let below = files(WalkDir::new(session.with_extension("").join("subagents")));
        below.chain(beside.get(&*name).into_iter().flatten().cloned()).collect()
    }

    /// Returns the name of a subagent's run. The name is `SESSION/FILE`, whichever way the file was found.
    pub fn run_of(path: &Path, records: &mut Records) -> String {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        session_of(records).map_or_else(|| name.to_string(), |session| format!("{}/{name}", opaque(&session)))
    }
}

fn files(walk: WalkDir) -> impl Iterator<Item = PathBuf> {
    let paths = walk.sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| is_subagent_file(path) && path.is_file())
}

fn session_of(records: &mut Records) -> Option<String> {
    Some(records.peek(0).ok()??.part().get("sessionId").name()?.into())
}

/// Returns whether an input is a Claude Code session with subagents in separate files.
#[cfg(feature = "net")]
pub(crate) fn has_subagent_files(input: &Input) -> bool {
    input.path().is_some_and(|path| !Subagents::default().of(path).is_empty())
}
