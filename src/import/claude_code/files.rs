//! Finding the other files of a session: those of its subagents, and those with its large results.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use walkdir::WalkDir;

use crate::{
    import::{labels::opaque, records::Records},
    ingest::{
        Input,
        input::{has_extension, plain_path},
    },
    node::{Value, limits},
};

pub(in crate::import) fn is_subagent_file(path: &Path) -> bool {
    has_extension(path, &["jsonl"])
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
                let named = Records::of_session(&path).ok().and_then(|mut records| session_of(&mut records));
                if let Some(session) = named {
                    by_session.entry(session).or_default().push(path.clone());
                }
            }
            by_session
        });
        let own = own_folder(session);
        let name = own.file_name().unwrap_or_default().to_string_lossy();
        let below = files(WalkDir::new(own.join("subagents")));
        below.chain(beside.get(&*name).into_iter().flatten().cloned()).collect()
    }

    /// Returns the name of a subagent's run. The name is `SESSION/FILE`, whichever way the file was found.
    pub fn run_of(path: &Path, records: &mut Records) -> String {
        let own = own_folder(path);
        let name = own.file_name().unwrap_or_default().to_string_lossy();
        session_of(records).map_or_else(|| name.to_string(), |session| format!("{}/{name}", opaque(&session)))
    }
}

/// Returns the path of a transcript without its extensions, which is that of the folder with its other files.
fn own_folder(transcript: &Path) -> PathBuf {
    plain_path(&transcript.to_string_lossy()).with_extension("")
}

/// Returns the whole result of a call, of which a transcript has only `preview`. The file is looked for only in the session's own
/// folder, since a tool's output can name any path.
pub(super) fn side_file(transcript: &Path, call: &str, preview: &str) -> Option<Value<'static>> {
    let subagents =
        transcript.ancestors().find(|folder| is_subagent_file(transcript) && folder.ends_with("subagents"));
    let folder = subagents
        .and_then(Path::parent)
        .map_or_else(|| own_folder(transcript), Into::into)
        .join("tool-results");
    let named =
        preview.lines().find_map(|line| line.split_once("saved to: ")?.1.trim().rsplit(['/', '\\']).next());
    let names = [format!("{call}.txt"), format!("{call}.json")].into_iter().chain(named.map(Into::into));
    let is_plain = |path: &PathBuf| {
        let is_own =
            path.parent() == Some(&folder) && folder.symlink_metadata().is_ok_and(|found| found.is_dir());
        is_own && path.symlink_metadata().is_ok_and(|found| found.is_file())
    };
    let path = names.map(|name| folder.join(name)).find(is_plain)?;
    let bytes = Input::open(&path).ok()?.read_whole(limits::PAYLOAD_BYTES as u64 / 2, "a result").ok()?;
    Some(String::from_utf8(bytes).map_or_else(|error| Value::bytes(error.as_bytes()), Into::into))
}

fn files(walk: WalkDir) -> impl Iterator<Item = PathBuf> {
    let paths = walk.sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| is_subagent_file(path) && path.is_file())
}

fn session_of(records: &mut Records) -> Option<String> {
    let first = usize::from(records.peek(0).ok()??.is_damaged);
    Some(records.peek(first).ok()??.part().get("sessionId").name()?.into())
}

/// Returns whether an input is a Claude Code session with subagents or results in separate files.
#[cfg(feature = "net")]
pub(crate) fn has_subagent_files(input: &Input) -> bool {
    input.path().is_some_and(|path| {
        !Subagents::default().of(path).is_empty() || own_folder(path).join("tool-results").is_dir()
    })
}
