//! Logs with segments in every tier, and stores that misbehave.

use std::{
    io,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use stepseal::{
    Field, Index, Log, Result, Step,
    archive::{ArchiveOptions, Archived},
    audit::{self, AuditedArchive},
    backup::{self, RestoreOptions, Restored},
    disk::Bytes,
    log::{Compacted, Env, Select},
    object_store::Store,
    verify::VerifyOptions,
};

use super::{Fixture, contents, numbered, seeded_env};

/// `length` letters that repeat nothing, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> String {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes.into_iter().map(|byte| char::from(b'a' + byte % 26)).collect()
}

/// [`numbered`], with a prompt that they all share.
pub fn prompted(n: u64) -> Step<'static> {
    numbered(n).input(format!("{} {}", noise(0, 200), noise(n, 20)))
}

/// All that a log tells: its nodes, its lookups, and proofs at every epoch.
pub fn answers(log: &Log) -> Result<Vec<String>> {
    let reader = log.reader()?;
    let mut answers = Vec::new();
    for node in reader.nodes_from(Index(0)) {
        let node = node?;
        assert_eq!(reader.node(node.index)?, node);
        let by_key = node.header.key.as_deref().map(|key| reader.find_key(key)).transpose()?;
        let found = (by_key, reader.find_id(&node.id)?, reader.children(node.index)?);
        answers.extend([node.to_export_json(), format!("{found:?}")]);
    }
    answers.push(format!("{:?}", reader.runs()?.collect::<Result<Vec<_>>>()?));
    let latest = reader.latest_epoch();
    for number in 0..=latest.number {
        let epoch = reader.epoch(number)?;
        answers.push(format!("{epoch:?} {}", reader.prove_since(&epoch.checkpoint, &latest.checkpoint)?));
        for index in (0..epoch.checkpoint.size().0).step_by(7) {
            answers.push(reader.prove(Index(index), &Field::ALL, &epoch.checkpoint)?.to_string());
        }
    }
    Ok(answers)
}

impl Fixture {
    /// A closed segment up to each of these sizes, in two epochs where it has room.
    pub fn with_segments(ends: &[u64]) -> Self {
        let fixture = Self::new();
        let (writer, mut start) = (fixture.log.writer().unwrap(), 0u64);
        for &end in ends {
            writer.commit((start..start.midpoint(end)).map(prompted)).unwrap();
            writer.seal().unwrap();
            writer.commit((start.midpoint(end)..end).map(prompted)).unwrap();
            writer.close_segment().unwrap();
            start = end;
        }
        writer.close().unwrap();
        fixture
    }

    pub fn compact(&self, select: Select) -> Compacted {
        self.log.compact(select, &|_, _| {}).unwrap()
    }

    /// The names in `segments`, without their leading zeros.
    pub fn segment_names(&self) -> Vec<String> {
        let name = |path: PathBuf| {
            let (first, tier) = path.file_name().unwrap().to_str().unwrap().split_once('.').unwrap();
            let numbers: Vec<_> =
                first.split('-').map(|number| number.parse::<u64>().unwrap().to_string()).collect();
            format!("{}.{tier}", numbers.join("-"))
        };
        self.files("segments").into_iter().map(name).collect()
    }

    pub fn archive_dir(&self) -> PathBuf {
        self.root.path().join("archive")
    }

    pub fn archive_with(&self, log: &Log, evict: bool) -> Result<Archived> {
        log.archive(&ArchiveOptions { url: self.archive_dir().to_str(), evict, ..ArchiveOptions::default() })
    }

    pub fn evict(&self) -> Archived {
        self.archive_with(&self.log, true).unwrap()
    }

    /// A log that is not there yet, on a machine that has no keys.
    pub fn elsewhere(&self, name: &str) -> Log {
        let keys = self.root.path().join(format!("{name}-keys"));
        Log::at(self.root.path().join(name)).with_key_dir(keys).with_env(seeded_env(7)).without_compaction()
    }

    pub fn check_archive(&self) -> Result<AuditedArchive> {
        let options = VerifyOptions { keys: vec![self.log.key()?], ..VerifyOptions::default() };
        audit::check_archive(&self.log, self.archive_dir().to_str().unwrap(), &options, &|_, _| {})
    }

    /// Adds a closed segment of three nodes in two epochs for each of these nights.
    pub fn add_nights(&self, nights: Range<u64>) -> &Self {
        let writer = self.log.writer().unwrap();
        for first in nights.map(|night| 3 * night) {
            writer.append(prompted(first)).unwrap();
            writer.seal().unwrap();
            writer.commit((first + 1..first + 3).map(prompted)).unwrap();
            writer.close_segment().unwrap();
        }
        writer.close().unwrap();
        self
    }

    /// Adds a segment and archives it, for each of these nights.
    pub fn archive_nights(&self, nights: Range<u64>, evict: bool) -> &Self {
        for night in nights {
            self.add_nights(night..night + 1).archive_with(&self.log, evict).unwrap();
        }
        self
    }

    /// The names of the archive's objects that end with `ending`.
    pub fn objects(&self, ending: &str) -> Vec<String> {
        let names = contents(&self.archive_dir())
            .into_iter()
            .map(|(path, _)| path.file_name().unwrap().to_str().unwrap().to_owned());
        names.filter(|name| name.ends_with(ending)).collect()
    }

    pub fn restore_to(&self, log: &Log) -> Result<Restored> {
        let options = RestoreOptions { keys: &[self.log.key()?], since: None, progress: &|_, _| {} };
        backup::restore(log, self.archive_dir().to_str().unwrap(), &options)
    }
}

/// One call to a store: what, of which object, and how many bytes.
pub type Call = (&'static str, String, u64);
type Gate = Arc<dyn Fn(&Call) -> io::Result<()> + Send + Sync>;

/// A real store behind a gate. An upload passes it twice: before it is stored, and after.
struct Gated(Arc<dyn Store>, Gate);

pub fn gated(log: &Log, gate: impl Fn(&Call) -> io::Result<()> + Send + Sync + 'static) -> Log {
    let gate: Gate = Arc::new(gate);
    log.clone().with_env(Env {
        disk: log.env().disk.clone(),
        connect: Arc::new(move |url, disk| {
            Ok(Arc::new(Gated(stepseal::object_store::connect(url, disk)?, gate.clone())))
        }),
        ..seeded_env(3)
    })
}

/// The log, and the calls that it makes to its archive.
pub fn observed(log: &Log) -> (Log, Arc<Mutex<Vec<Call>>>) {
    let calls = Arc::<Mutex<Vec<Call>>>::default();
    let noted = calls.clone();
    let note = move |call: &Call| {
        noted.lock().unwrap().push(call.clone());
        Ok(())
    };
    (gated(log, note), calls)
}

impl Store for Gated {
    fn size(&self, name: &str) -> io::Result<u64> {
        self.1(&("size", name.into(), 0)).and_then(|()| self.0.size(name))
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        self.1(&("read", name.into(), range.end - range.start)).and_then(|()| self.0.read(name, range))
    }

    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>> {
        self.1(&("list", String::new(), 0)).and_then(|()| self.0.list(is_wanted))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.1(&("remove", name.into(), 0)).and_then(|()| self.0.remove(name))
    }

    fn read_tagged(&self, name: &str, max_bytes: u64) -> io::Result<(Bytes, String)> {
        self.1(&("read", name.into(), 0)).and_then(|()| self.0.read_tagged(name, max_bytes))
    }

    fn replace(&self, name: &str, contents: Bytes, expected: Option<&str>) -> io::Result<Option<String>> {
        self.1(&("replace", name.into(), contents.len() as u64))?;
        self.0.replace(name, contents, expected)
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<()> {
        self.1(&("create", name.into(), contents.len() as u64))?;
        self.0.create(name, contents)?;
        self.1(&("created", name.into(), 0))
    }
}
