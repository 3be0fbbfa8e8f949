//! Finding the rollouts that belong together: a thread's subagents, and the rollout that a fork or a revert goes on from.

use std::{
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use walkdir::WalkDir;

use crate::{
    import::part::Part,
    ingest::{
        Input,
        input::{has_extension, plain_path},
    },
    node::Value,
};

/// The most bytes of a rollout that are read for its first line.
const MAX_FIRST_LINE: u64 = 4 << 20;

/// A rollout, as far as its first line describes it.
pub(in crate::import) struct RolloutFile {
    pub path: PathBuf,
    /// The name of its run.
    pub name: String,
    pub id: String,
    /// The id of the thread that started it as a subagent.
    pub parent: Option<String>,
    has_base: bool,
}

/// A cache of the rollouts below each folder that was searched.
#[derive(Default)]
pub(in crate::import) struct Rollouts(HashMap<PathBuf, Vec<RolloutFile>>);

impl Rollouts {
    /// Returns the rollouts beside a file or, if that is in Codex's folder for a day, those of all days.
    pub fn near(&mut self, path: &Path) -> &[RolloutFile] {
        let folder = path.with_file_name(".");
        let is_number =
            |folder: &Path| folder.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok()).is_some();
        let days = path.ancestors().nth(4).filter(|_| path.ancestors().skip(1).take(3).all(is_number));
        let (root, depth) = days.map_or((folder, 1), |days| (days.join("."), 4));
        self.0.entry(root.clone()).or_insert_with(|| {
            let walk = WalkDir::new(root).max_depth(depth).sort_by_file_name();
            let mut files: Vec<_> =
                walk.into_iter().flatten().filter_map(|entry| describe(entry.path())).collect();
            // If a rollout is there both plain and compressed, the plain one is the newer.
            files.dedup_by(|file, before| file.name == before.name);
            files
        })
    }
}

/// Returns when a file is to be imported among others: a rollout with a base after the rest, and a subagent's last.
pub(in crate::import) fn rank(path: &Path) -> u8 {
    let is_rollout = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rollout-"));
    match Some(path).filter(|_| is_rollout).and_then(describe) {
        Some(file) if file.parent.is_some() => 2,
        Some(file) => file.has_base.into(),
        None => 0,
    }
}

fn describe(path: &Path) -> Option<RolloutFile> {
    if !has_extension(path, &["jsonl"]) || !path.is_file() {
        return None;
    }
    let input = Input::open(path).ok()?;
    let mut line = Vec::new();
    BufReader::new(input.expanded().ok()?.take(MAX_FIRST_LINE)).read_until(b'\n', &mut line).ok()?;
    let line = Value::from_json_bytes(&line).ok()?;
    let about = Part::from(&line).get("payload");
    let parent = about.get("source").get("subagent").get("thread_spawn").get("parent_thread_id");
    Some(RolloutFile {
        path: path.into(),
        name: plain_path(&path.to_string_lossy()).file_stem()?.to_string_lossy().into(),
        has_base: about.get("history_base").is_given(),
        id: about.get("id").text()?.into(),
        parent: parent.or(about.get("parent_thread_id")).text().map(Into::into),
    })
}
