use std::{
    io,
    path::Path,
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use stepseal::{
    Error, Index, Log, Step,
    disk::{Access, Disk, DiskFile, FileId, OsDisk},
    log::Env,
};

use crate::support::{Fixture, numbered, seeded_env};

type Hook = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

/// The real disk, with a hook before each sync of a segment.
struct Watched(Hook);
struct WatchedFile(Box<dyn DiskFile>, Hook);

macro_rules! forward {
    ($self:ident.$to:tt: $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&$self, $($argument: $type),*) -> $result { $self.$to().$name($($argument),*) })*
    };
}

pub(crate) use forward;

impl Watched {
    fn real(&self) -> OsDisk {
        OsDisk
    }

    fn on(log: &Log, hook: impl Fn() -> io::Result<()> + Send + Sync + 'static) -> Log {
        log.clone().with_env(Env { disk: Arc::new(Self(Arc::new(hook))), ..seeded_env(2) })
    }
}

impl Disk for Watched {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = OsDisk.open(path, access)?;
        Ok(if path.extension() == Some("hot".as_ref()) {
            Box::new(WatchedFile(file, self.0.clone()))
        } else {
            file
        })
    }

    forward! { self.real:
        scratch() -> io::Result<Box<dyn DiskFile>>;
        identify(path: &Path) -> io::Result<FileId>;
        list(dir: &Path) -> io::Result<Vec<String>>;
        create_dir(dir: &Path) -> io::Result<()>;
        rename(from: &Path, to: &Path) -> io::Result<()>;
        remove(path: &Path) -> io::Result<()>;
        sync_dir(dir: &Path) -> io::Result<()>;
        boot_id() -> [u8; 16];
    }
}

impl WatchedFile {
    fn real(&self) -> &dyn DiskFile {
        &*self.0
    }
}

impl DiskFile for WatchedFile {
    fn sync(&self) -> io::Result<()> {
        self.1().and_then(|()| self.0.sync())
    }

    forward! { self.real:
        size() -> io::Result<u64>;
        id() -> io::Result<FileId>;
        read_at(buffer: &mut [u8], offset: u64) -> io::Result<usize>;
        write_at(bytes: &[u8], offset: u64) -> io::Result<usize>;
        truncate(size: u64) -> io::Result<()>;
        lock() -> io::Result<()>;
        try_lock() -> io::Result<bool>;
        unlock() -> io::Result<()>;
    }
}

#[test]
fn threads_share_syncs_and_one_refusal_spoils_no_other_commit() {
    let (fixture, syncs) = (Fixture::new(), Arc::new(AtomicU64::new(0)));
    let counter = syncs.clone();
    let slow_sync = move || {
        counter.fetch_add(1, SeqCst);
        thread::sleep(Duration::from_millis(20));
        Ok(())
    };
    let (writer, start) = (Watched::on(&fixture.log, slow_sync).writer().unwrap(), Barrier::new(32));
    thread::scope(|scope| {
        for (n, writer, start) in (0..32).map(|n| (n, &writer, &start)) {
            scope.spawn(move || {
                start.wait();
                let parent = if n % 4 == 0 { "absent".into() } else { format!("first{n}") };
                match writer
                    .commit([Step::new("a").key(format!("first{n}")), Step::new("b").parents([parent])])
                {
                    Ok(receipts) => assert_eq!(receipts[1].index.0, receipts[0].index.0 + 1),
                    Err(error) => assert!(n % 4 == 0 && matches!(error, Error::Refused { position: 1, .. })),
                }
            });
        }
    });
    assert!(syncs.load(SeqCst) < 24, "{syncs:?} syncs for 24 commits");
    let nodes = fixture.nodes();
    assert!(nodes.len() == 48 && nodes.windows(2).all(|pair| pair[1].parents == [pair[0].id]));
}

#[test]
fn a_commit_is_invisible_until_it_is_synced() {
    let fixture = Fixture::new();
    let log = fixture.add(0..2).log.clone();
    let look = move || {
        if log.reader().unwrap().size().0 == 2 { Ok(()) } else { Err(io::Error::other("seen early")) }
    };
    let writer = Watched::on(&fixture.log, look).writer().unwrap();
    writer.append(numbered(2)).unwrap();
    assert_eq!(fixture.nodes().len(), 3);
}

#[test]
fn after_a_failed_sync_the_writer_recovers_before_it_appends() {
    let (fixture, failing) = (Fixture::new(), AtomicBool::new(true));
    let fail_once = move || if failing.swap(false, SeqCst) { Err(io::Error::other("lost")) } else { Ok(()) };
    let writer = Watched::on(&fixture.add(0..2).log, fail_once).writer().unwrap();
    assert!(matches!(writer.append(numbered(2)), Err(Error::Disk(_))));
    assert_eq!(fixture.nodes().len(), 2);
    assert_eq!(writer.append(numbered(2)).unwrap().index, Index(2));
    assert_eq!(writer.close().unwrap().checkpoint.size().0, 3);
    assert_eq!(fixture.add(3..4).audit().unwrap().size.0, 4);
}

#[test]
fn several_writers_make_one_chain_while_readers_prove_and_audit() {
    let (fixture, done) = (Fixture::with_segment_size(4000), AtomicU64::new(0));
    let log = fixture.log.clone().with_env(Env::default());
    thread::scope(|scope| {
        for (who, log, done) in (0..4).map(|who| (who, &log, &done)) {
            scope.spawn(move || {
                let write = || {
                    let writer = log.writer()?;
                    for n in 0..60 {
                        writer.append(Step::new("step").key(format!("{who}/{n}")))?;
                        if n % 7 == who {
                            writer.seal()?;
                        }
                    }
                    writer.close()
                };
                let written = write();
                done.fetch_add(1, SeqCst);
                written.unwrap();
            });
        }
        let reader = log.reader().unwrap();
        while done.load(SeqCst) < 4 {
            let old = reader.latest_epoch().checkpoint;
            reader.refresh().unwrap();
            let new = reader.latest_epoch().checkpoint;
            reader.prove_since(&old, &new).unwrap().verify(reader.key(), &old).unwrap();
            if let Some(last) = new.size().0.checked_sub(1) {
                reader.prove(Index(last), &[], &new).unwrap().verify(reader.key()).unwrap();
            }
            fixture.audit().unwrap();
        }
    });
    let nodes = fixture.nodes();
    assert!(nodes.len() == 240 && nodes.windows(2).all(|pair| pair[1].parents == [pair[0].id]));
    assert_eq!(fixture.audit().unwrap().unsealed(), 0);
}
