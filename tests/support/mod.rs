//! Logs in temporary folders, with a fixed clock and seeded randomness.
#![allow(dead_code, reason = "each test crate uses its own share")]

pub mod bundles;
pub mod erasing;
pub mod periods;
pub mod standby;
pub mod stored;
pub mod tiers;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use sha2::{Digest, Sha256};
use stepseal::{
    Index, Log, Node, Result, Settings, Step,
    audit::{self, Audit, AuditOptions},
    exchange::Peer,
    import::{Format, Imported, Importer, Input},
    ingest::{ImportError, Summary, append_nodes},
    log::Env,
    merkle::Hash,
    node::Time,
    verify::VerifierKey,
};
use tempfile::TempDir;

/// 2026-01-01T00:00:00Z.
const START: i64 = 1_767_225_600_000_000_000;

/// The clock moves a second each time it is read.
pub fn seeded_env(seed: u64) -> Env {
    let stream = Mutex::new(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof());
    let clock = AtomicI64::new(START);
    Env {
        clock: Arc::new(move || Time(clock.fetch_add(1_000_000_000, Relaxed))),
        random: Arc::new(move |bytes| stream.lock().unwrap().fill(bytes)),
        tick: None,
        ..Env::default()
    }
}

pub struct Fixture {
    pub log: Log,
    pub root: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(&Settings::default(), 1)
    }

    pub fn with_segment_size(segment_size: u64) -> Self {
        Self::with(&Settings { segment_size, ..Settings::default() }, 1)
    }

    pub fn with(settings: &Settings, seed: u64) -> Self {
        let root = tempfile::tempdir().unwrap();
        let log = Log::at(root.path().join("log"))
            .with_key_dir(root.path().join("keys"))
            .with_env(seeded_env(seed))
            .without_compaction();
        log.create(settings).unwrap();
        Self { log, root }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.log.dir().join(name)
    }

    /// The files in one of the log's folders, in order.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    /// Adds one sealed commit of [`numbered`] steps.
    pub fn add(&self, numbers: std::ops::Range<u64>) -> &Self {
        let writer = self.log.writer().unwrap();
        writer.commit(numbers.map(numbered)).unwrap();
        writer.close().unwrap();
        self
    }

    pub fn append(&self, input: impl Into<Vec<u8>>) -> Result<Summary, Box<ImportError>> {
        self.append_input(Input::bytes("in", input), 0)
    }

    pub fn append_input(&self, input: Input, skip: u64) -> Result<Summary, Box<ImportError>> {
        append_nodes(&self.log.writer().unwrap(), input, skip, &mut |_, _| {})
    }

    pub fn import(&self, name: &str, input: impl Into<Vec<u8>>) -> Result<Summary, Box<ImportError>> {
        self.import_input(Input::bytes(name, input), name, None).map(|imported| imported.summary)
    }

    pub fn import_input(
        &self,
        input: Input,
        name: &str,
        format: Option<Format>,
    ) -> Result<Imported, Box<ImportError>> {
        Importer::new(&self.log.writer().unwrap(), format).unwrap().import(input, Some(name), &mut |_, _| {})
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.log.reader().unwrap().nodes_from(Index(0)).collect::<Result<_>>().unwrap()
    }

    pub fn node(&self, name: &str) -> Node {
        let reader = self.log.reader().unwrap();
        reader.node(reader.resolve(name).unwrap()).unwrap()
    }

    /// The keys of a node's parents, in order.
    pub fn causes(&self, name: &str) -> Vec<String> {
        let key = |id: &stepseal::NodeId| self.node(&id.to_string()).header.key.unwrap().into_owned();
        let mut keys: Vec<_> = self.node(name).parents.iter().map(key).collect();
        keys.sort();
        keys
    }

    pub fn export(&self) -> String {
        self.nodes().iter().map(|node| node.to_export_json() + "\n").collect()
    }

    pub fn root(&self) -> Hash {
        self.log.reader().unwrap().latest_epoch().checkpoint.root()
    }

    pub fn audit(&self) -> Result<Audit> {
        audit::run(&self.log, &AuditOptions::default())
    }

    /// The same log and key on another machine, where it can fork.
    pub fn twin(&self) -> Self {
        let root = tempfile::tempdir().unwrap();
        copy_folder(self.root.path(), root.path());
        let log = Log::at(root.path().join("log")).with_key_dir(root.path().join("keys"));
        let twin = Self { log: log.with_env(seeded_env(77)).without_compaction(), root };
        twin.forget_primary();
        twin
    }

    /// Leaves the key folder as format 1 did, with no record of which folder is the primary.
    pub fn forget_primary(&self) -> &Self {
        for file in fs::read_dir(self.root.path().join("keys")).into_iter().flatten() {
            let file = file.unwrap().path();
            if file.extension() == Some("primary".as_ref()) {
                fs::remove_file(file).unwrap();
            }
        }
        self
    }

    pub fn peer(&self) -> Peer {
        Peer::of(&self.log).unwrap()
    }

    pub fn keys(&self) -> Vec<VerifierKey> {
        self.log.reader().unwrap().keys().unwrap()
    }

    /// A place for another log, with nothing in it.
    pub fn empty() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { log: Log::at(root.path().join("log")).with_key_dir(root.path().join("keys")), root }
    }

    /// A copy of the log's folder that uses the same key.
    pub fn copy(&self, name: &str) -> Log {
        let to = self.root.path().join(name);
        copy_folder(self.log.dir(), &to);
        Log::at(to)
            .with_key_dir(self.root.path().join("keys"))
            .with_env(seeded_env(name.len() as u64 + 100))
            .without_compaction()
    }
}

/// Step `n` of three interleaved runs. Every fifth also has a cause further back.
pub fn numbered(n: u64) -> Step<'static> {
    let step =
        Step::new("tool_call").key(format!("k{n}")).run(format!("r{}", n % 3)).output(format!("result {n}"));
    if n % 5 == 4 { step.parents([n - 3, n / 2].map(|parent| format!("k{parent}"))) } else { step }
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

/// Every file under a folder, with its contents, in order.
pub fn contents(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths
            .flat_map(|path| {
                if path.is_dir() { contents(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] }
            })
            .collect();
    files.sort();
    files
}

/// rs_merkle as a second implementation of RFC 6962.
#[derive(Clone)]
pub struct Rfc6962;

impl rs_merkle::Hasher for Rfc6962 {
    type Hash = [u8; 32];

    fn hash(entry: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update([0]).chain_update(entry).finalize().into()
    }

    fn concat_and_hash(left: &[u8; 32], right: Option<&[u8; 32]>) -> [u8; 32] {
        right.map_or(*left, |right| {
            Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
        })
    }
}

/// JSON Lines.
pub fn lines(records: &[serde_json::Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}
