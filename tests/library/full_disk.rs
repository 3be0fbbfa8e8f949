//! Getting out of a full disk, on which the temporary folder and the key folder are too.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use stepseal::{
    Log, Step,
    archive::ArchiveOptions,
    audit,
    disk::{Access, Disk, DiskFile, FileId, OsDisk},
    erasure::Selection,
    log::{Env, Select},
};

use crate::support::{Fixture, erasing::erase, seeded_env, tiers::noise};

const BLOCK: u64 = 4096;

fn used(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| used(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len().next_multiple_of(BLOCK)),
    }
}

/// The real disk, with a limit on the blocks under one folder, and no room for temporary files.
#[derive(Clone)]
struct Small {
    dir: PathBuf,
    limit: u64,
}

impl Disk for Small {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = OsDisk.open(path, access)?;
        Ok(if path.starts_with(&self.dir) { Box::new(Limited(file, self.clone())) } else { file })
    }

    fn scratch(&self) -> io::Result<Box<dyn DiskFile>> {
        Err(ErrorKind::StorageFull.into())
    }

    fn identify(&self, path: &Path) -> io::Result<FileId> {
        OsDisk.identify(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsDisk.list(dir)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        OsDisk.create_dir(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsDisk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        OsDisk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        OsDisk.sync_dir(dir)
    }

    fn boot_id(&self) -> [u8; 16] {
        OsDisk.boot_id()
    }
}

struct Limited(Box<dyn DiskFile>, Small);

impl DiskFile for Limited {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let end = self.0.size()?.next_multiple_of(BLOCK) + self.1.limit.saturating_sub(used(&self.1.dir));
        match end.saturating_sub(offset) {
            0 => Err(ErrorKind::StorageFull.into()),
            room => self.0.write_at(&bytes[..bytes.len().min(room as usize)], offset),
        }
    }

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn id(&self) -> io::Result<FileId> {
        self.0.id()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    fn lock(&self) -> io::Result<()> {
        self.0.lock()
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.0.try_lock()
    }

    fn unlock(&self) -> io::Result<()> {
        self.0.unlock()
    }
}

/// Returns logs of a few large nodes and of many small ones, hot and cold, each on a disk that its last append filled.
fn full_logs() -> impl Iterator<Item = (Fixture, Log)> {
    let shapes = [(10, 100_000), (2000, 500)].into_iter().flat_map(|shape| [(shape, false), (shape, true)]);
    shapes.map(|((nodes, bytes), is_cold)| {
        let fixture = Fixture::with_segment_size(900_000);
        for segment in 0..3 {
            let writer = fixture.log.writer().unwrap();
            writer
                .commit((0..nodes).map(|n| Step::new("step").output(noise(segment * nodes + n, bytes))))
                .unwrap();
            writer.close().unwrap();
        }
        if is_cold {
            fixture.compact(Select::All);
        }
        let disk = Small { dir: fixture.root.path().into(), limit: used(fixture.root.path()) + 10 * BLOCK };
        let log = fixture.log.clone().with_env(Env {
            disk: Arc::new(disk),
            clock: fixture.log.env().clock.clone(),
            ..seeded_env(2)
        });
        let too_much = log.writer().unwrap().append(Step::new("step").output(noise(0, 100_000)));
        assert!(too_much.unwrap_err().is_full_disk());
        (fixture, log)
    })
}

fn assert_freed(fixture: &Fixture, log: &Log) {
    log.writer().unwrap().append(Step::new("step").output(noise(0, 100_000))).unwrap();
    assert_eq!(audit::run_deep(&fixture.log, &Default::default()).unwrap().unerased, 0);
    assert!(fixture.path("reserve").exists());
}

#[test]
fn evicting_to_another_disk_frees_a_full_one() {
    for (fixture, log) in full_logs() {
        let (other_disk, nodes) = (tempfile::tempdir().unwrap(), fixture.nodes());
        log.archive(&ArchiveOptions { url: other_disk.path().to_str(), evict: true, ..Default::default() })
            .unwrap();
        assert_eq!(fixture.nodes(), nodes);
        assert_freed(&fixture, &log);
    }
}

#[test]
fn pruning_frees_a_full_disk() {
    for (fixture, log) in full_logs() {
        let nodes = fixture.nodes().len() as u64;
        assert_eq!(
            erase(&log, &Selection { older_than: "0s".parse().ok(), ..Selection::default() }).unwrap().nodes,
            nodes
        );
        assert_freed(&fixture, &log);
    }
}
