//! What the fuzz targets share: a log in memory, and a cap on allocation.

#[path = "../../tests/crashes/dice.rs"]
pub mod dice;
#[path = "../../tests/crashes/machine.rs"]
pub mod machine;
#[path = "../../tests/crashes/media.rs"]
pub mod media;
#[path = "../../tests/support/stored.rs"]
pub mod stored;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    num::NonZero,
    path::Path,
    sync::{Arc, LazyLock},
};

use stepseal::{
    Index, Log, Node, Settings,
    audit::{self, AuditOptions},
    disk::{Access, Disk},
    ingest::{Input, append_nodes},
    log::Env,
    node::{Time, limits},
    verify::VerifierKey,
};

use self::machine::Machine;

/// Inputs are small, so only a length that was believed unchecked can ask for more than a node's worth.
struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: it passes each call on to the system's allocator, or fails it, which the contract allows.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > limits::PAYLOAD_BYTES + (1 << 20) {
            std::ptr::null_mut()
        } else {
            unsafe { System.alloc(layout) }
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn vector(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/vectors").join(name)).unwrap()
}

pub static KEY: LazyLock<VerifierKey> =
    LazyLock::new(|| str::from_utf8(&vector("key.vkey")).unwrap().parse().unwrap());

/// The id of the vectors' log, to which their frames are tied.
pub static LOG_ID: LazyLock<[u8; 16]> =
    LazyLock::new(|| vector("log/segments/000000000000.hot")[16..32].try_into().unwrap());

/// A machine with a log in `/log`.
pub struct Sandbox(pub Machine);

impl Sandbox {
    /// One whose log is empty, and has [`LOG_ID`].
    pub fn empty() -> Self {
        static EMPTY: LazyLock<Sandbox> = LazyLock::new(|| {
            let sandbox = Sandbox::bare();
            let random = Arc::new(|bytes: &mut [u8]| bytes.copy_from_slice(&LOG_ID.repeat(2)[..bytes.len()]));
            sandbox.log().with_env(Env { random, ..sandbox.env() }).create(&Settings::default()).unwrap();
            sandbox
        });
        EMPTY.twin()
    }

    pub fn bare() -> Self {
        stepseal::limit_threads(NonZero::<usize>::MIN);
        Self(Machine::new(2))
    }

    pub fn twin(&self) -> Self {
        Self(self.0.twin())
    }

    fn env(&self) -> Env {
        let machine = self.0.clone();
        let random = Arc::new(move |bytes: &mut [u8]| machine.state().dice.fill(bytes));
        Env {
            disk: Arc::new(self.0.spawn()),
            clock: Arc::new(|| Time(0)),
            random,
            tick: None,
            ..Env::default()
        }
    }

    pub fn log(&self) -> Log {
        Log::at("/log").with_key_dir("/keys").with_env(self.env()).without_compaction()
    }

    pub fn get(&self, path: &str) -> Vec<u8> {
        self.0.spawn().contents(path.as_ref()).unwrap()
    }

    pub fn put(&self, path: &str, bytes: &[u8]) {
        let file = self.0.spawn().open(path.as_ref(), Access::Create).unwrap();
        file.truncate(0).and_then(|()| file.write_at(bytes, 0)).unwrap();
    }

    /// Asks the log everything, and returns the nodes that it gave. It may fail, but not if it passed its audit.
    pub fn read_everything(&self) -> Vec<Node> {
        let is_sound = audit::run(&self.log(), &AuditOptions::default()).is_ok();
        let mut nodes = Vec::new();
        let read = self.log().reader().and_then(|reader| {
            // A forged mark can claim any number of nodes.
            nodes.extend(reader.nodes_from(Index(0)).take(100).flatten());
            reader.usage()?;
            reader.runs()?.try_for_each(|run| reader.run(&run?.name).map(drop))?;
            nodes.iter().try_for_each(|node| {
                assert_eq!(reader.node(node.index)?, *node);
                reader.children(node.index)?;
                reader.resolve(&node.id.to_string())?;
                reader.inclusion_path(node.index, reader.size()).map(drop)
            })
        });
        assert!(read.is_ok() || !is_sound, "{read:?}");
        nodes
    }
}

/// Checks that whatever went into the log comes out as JSON that makes the same nodes elsewhere.
pub fn check_round_trip(sandbox: &Sandbox) {
    // Every sandbox has the same log id, and a log takes no copy of its own records.
    let steps = |sandbox: &Sandbox| {
        let reader = sandbox.log().reader().unwrap();
        let steps = reader.nodes_from(Index(0)).map(Result::unwrap).filter(|node| !node.header.is_record());
        let mut steps: Vec<Node> = steps.collect();
        for step in &mut steps {
            step.index = Index(0);
        }
        steps
    };
    let (first, copy) = (steps(sandbox), Sandbox::empty());
    let export: String = first.iter().map(|node| node.to_export_json() + "\n").collect();
    append_nodes(&copy.log().writer().unwrap(), Input::bytes("export", export), 0, &mut |_, _| {}).unwrap();
    assert_eq!(steps(&copy), first);
}

/// Changes bytes as a script of three-byte steps says: two for the place, and one for what goes there.
pub fn patch(bytes: &mut [u8], script: &[u8]) {
    for &[low, high, byte] in script.as_chunks().0.iter().filter(|_| !bytes.is_empty()).collect::<Vec<_>>() {
        bytes[usize::from(u16::from_le_bytes([low, high])) % bytes.len()] = byte;
    }
}
