//! The things that users do to a log, one at a time, on a machine that fails.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use stepseal::{
    Error, Index, Log, Result, Settings, Step, TreeSize, Writer,
    archive::{ArchiveOptions, RepairOptions, RestoreOptions},
    disk::{Access, Disk},
    exchange::Peer,
    history::Erasing,
    log::{Env, Fault, Select},
    node::Time,
    verify::Sort,
};

use crate::{
    dice::Dice,
    machine::{Faults, Machine, Process},
    model::{Commit, Model, marker},
};

const LOG: &str = "/data/agents/log";
const KEYS: &str = "/home/share/keys";
const REPLICA: &str = "/copies/far/replica";
const VAULT: &str = "/mnt/cold/vault";

/// What it takes of two writers, each in a process of its own, is which.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Append {
        writer: usize,
        count: u64,
        bytes: usize,
    },
    /// Sends the last commit again, as a client does that got no answer.
    Retry(usize),
    Seal(usize),
    CloseSegment(usize),
    /// Which also merges indexes and compacts.
    Close(usize),
    /// Only recovers.
    Open(usize),
    SignPast(usize),
    Compact(Select),
    Archive {
        evict: bool,
    },
    Rotate {
        loses_key: bool,
    },
    Backup,
    Restore,
    /// Damages the newest copy, or leaves it merely stale, and repairs it from the log.
    RepairCopy {
        damages: bool,
    },
    /// Makes the replica, or brings it up to date.
    Pull {
        compacts: bool,
    },
    /// Takes one, and proves a run by it.
    Snapshot(usize),
    /// Erases one of the steps, if it is there.
    Erase(u64),
    Kill(usize),
    PowerCut,
}

impl Action {
    pub fn random(dice: &mut Dice) -> Self {
        let (writer, coin) = (usize::from(dice.one_in(3)), dice.one_in(2));
        match dice.below(52) {
            0 => Self::Append { writer, count: 3, bytes: 9000 },
            1..14 => {
                Self::Append { writer, count: 1 + dice.below(4) as u64, bytes: dice.pick(&[1, 40, 300]) }
            }
            14..16 => Self::Retry(writer),
            16..20 => Self::Seal(writer),
            20..22 => Self::CloseSegment(writer),
            22..25 => Self::Close(writer),
            25..27 => Self::Open(writer),
            27 => Self::SignPast(writer),
            28..30 => Self::Compact(if coin { Select::All } else { Select::Closed }),
            30..33 => Self::Archive { evict: coin },
            33 => Self::Rotate { loses_key: coin },
            34..36 => Self::Backup,
            36 => Self::Restore,
            37 => Self::RepairCopy { damages: coin },
            38 => Self::Kill(writer),
            39..44 => Self::Pull { compacts: dice.one_in(4) },
            44..47 => Self::Snapshot(writer),
            47..51 => Self::Erase(dice.below(8) as u64),
            _ => Self::PowerCut,
        }
    }
}

/// A backup or a restored log.
struct Copy {
    dir: String,
    /// How many nodes it was said to have.
    size: u64,
    /// Whether a repair of it was stopped, and is to be run again.
    is_half_repaired: bool,
    /// The segments that it had when its last repair began.
    segments: BTreeSet<String>,
}

pub struct World {
    pub machine: Machine,
    pub dice: Dice,
    model: Model,
    writers: [Option<(Process, Writer)>; 2],
    copies: Vec<Copy>,
    /// How many nodes the replica was said to have.
    pulled: Option<u64>,
    /// Whether the signing key is lost, and no rotation has been seen to replace it.
    needs_key: bool,
    /// The steps whose erasure was said to be finished, in the log and in the replica.
    gone: [Vec<u64>; 2],
}

fn log_at(machine: &Machine, dir: &str) -> (Process, Log) {
    let (process, random) = (machine.spawn(), machine.clone());
    let env = Env {
        disk: Arc::new(process.clone()),
        clock: Arc::new(|| Time(0)),
        random: Arc::new(move |bytes| random.state().dice.fill(bytes)),
        idle: None,
        ..Env::default()
    };
    (process, Log::at(dir).with_key_dir(KEYS).with_env(env))
}

/// Where each segment starts, whatever its tier.
fn segments_in(machine: &Machine, dir: &str) -> BTreeSet<String> {
    let faults = std::mem::replace(&mut machine.state().faults, Faults::None);
    let names = machine.spawn().list(&Path::new(dir).join("segments")).unwrap();
    machine.state().faults = faults;
    names.into_iter().filter(|name| !name.ends_with(".tmp")).map(|name| name[..12].into()).collect()
}

impl World {
    /// Creates a log, trying again after each fault.
    pub fn new(machine: Machine, dice: Dice, segment_size: u64, faults: Faults) -> Self {
        let mut world = Self {
            machine,
            dice,
            model: Model::default(),
            writers: [None, None],
            copies: Vec::new(),
            pulled: None,
            needs_key: false,
            gone: Default::default(),
        };
        let settings = Settings { segment_size, encrypt: world.dice.one_in(5), ..Settings::default() };
        let create = |world: &mut Self| match world.log().create(&settings) {
            // Nobody has been told that this one lasts, until a writer has opened it.
            Err(Error::Exists(_)) => world.act(Action::Open(0)),
            created => created,
        };
        if !world.attempt(faults, create) {
            world.attempt(Faults::None, create);
        }
        world
    }

    fn log(&self) -> Log {
        log_at(&self.machine, LOG).1
    }

    /// Does something under faults, and says whether it succeeded. It may fail only if one struck.
    fn attempt(&mut self, faults: Faults, work: impl FnOnce(&mut Self) -> Result<()>) -> bool {
        let struck = self.machine.state().struck;
        self.machine.state().faults = faults;
        let result = work(self);
        let (was_struck, is_off) =
            Some(self.machine.state()).map(|state| (state.struck > struck, state.is_off)).unwrap();
        self.machine.calm();
        self.machine.state().note(|| format!("  {result:?}"));
        if let Err(error) = &result {
            assert!(was_struck, "with no fault: {error}");
            assert_ne!(error.fault(), Fault::Input, "{error}");
        }
        if is_off {
            self.cut_power();
        }
        result.is_ok()
    }

    fn cut_power(&mut self) {
        self.machine.reboot();
        self.writers = [None, None];
    }

    /// Does an action, and checks the log if anything went wrong.
    pub fn step(&mut self, action: Action, faults: Faults) {
        self.machine.state().note(|| format!("{action:?}"));
        let struck = self.machine.state().struck;
        self.attempt(faults, |world| world.act(action));
        if self.needs_key {
            self.attempt(Faults::None, |world| world.act(Action::Rotate { loses_key: false }));
        }
        if self.machine.state().struck > struck || matches!(action, Action::PowerCut | Action::Kill(_)) {
            self.model.check(&self.machine, &self.log());
            self.check_replica();
            self.check_gone();
            for copy in self.copies.iter().filter(|copy| copy.is_half_repaired) {
                assert!(
                    segments_in(&self.machine, &copy.dir).is_superset(&copy.segments),
                    "a repair lost one"
                );
            }
        }
    }

    fn check_gone(&self) {
        let process = self.machine.spawn();
        for (dir, gone) in [(LOG, &self.gone[0]), (VAULT, &self.gone[0]), (REPLICA, &self.gone[1])] {
            let mut paths = vec![PathBuf::from(dir)];
            while let Some(path) = paths.pop().filter(|_| !gone.is_empty()) {
                paths.extend(process.list(&path).into_iter().flatten().map(|name| path.join(name)));
                let Ok(raw) = process.open(&path, Access::Read).and_then(|file| file.map()) else { continue };
                let text = [
                    String::from_utf8_lossy(&raw),
                    String::from_utf8_lossy(&zstd::decode_all(&raw[..]).unwrap_or_default()),
                ]
                .concat();
                assert!(
                    gone.iter().all(|&n| !text.contains(&marker(n))),
                    "{} has one of {gone:?}",
                    path.display()
                );
            }
        }
    }

    /// Does what the next command would, and notes what must be gone from then on.
    fn finish_erasing(&mut self, log: &Log, which: usize) -> Result<()> {
        if log.reader()?.unerased()?.is_some() {
            log.finish_erasures()?;
        }
        let reader = log.reader()?;
        for node in reader.nodes_from(Index(0)) {
            let node = node?;
            self.gone[which].extend(
                node.header
                    .key
                    .as_ref()
                    .filter(|_| node.output().is_none())
                    .map(|key| key.parse::<u64>().unwrap()),
            );
        }
        Ok(())
    }

    fn check_replica(&mut self) {
        let (Some(size), (_, replica)) = (self.pulled, log_at(&self.machine, REPLICA)) else { return };
        assert!(replica.audit(&Default::default()).unwrap().unusable_indexes.is_empty());
        self.model.check_nodes(&replica, size);
    }

    fn pull(&mut self, log: Log, compacts: bool) -> Result<()> {
        let (source, replica) = (log.reader()?, log_at(&self.machine, REPLICA).1);
        let pulled = replica.clone_from(&Peer::of(log)?, &source.keys()?, &|_, _| {})?.checkpoint;
        assert!(pulled.size().0 >= self.model.released);
        self.model.release(&pulled);
        self.pulled = Some(pulled.size().0);
        if compacts { replica.compact(Select::Closed, &|_, _| {}).map(drop) } else { Ok(()) }
    }

    /// Runs `work` on a writer. One that meets a fault is killed, closed, or used again if it allows that.
    fn with_writer<T>(&mut self, n: usize, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let struck = self.machine.state().struck;
        if self.writers[n].is_none() {
            let (process, log) = log_at(&self.machine, LOG);
            self.writers[n] = Some((process, log.writer()?));
        }
        let (process, writer) = self.writers[n].take().unwrap();
        let result = work(&writer);
        let is_fit = process.list(Path::new("/")).is_ok() && (result.is_ok() || self.dice.one_in(2));
        // Whether it has stopped shows only in a further call.
        let is_fit = is_fit && (self.machine.state().struck == struck || writer.commit([]).is_ok());
        if is_fit && process.list(Path::new("/")).is_ok() {
            self.writers[n] = Some((process, writer));
        } else if self.dice.one_in(2) {
            process.kill();
        }
        result
    }

    fn commit(&mut self, writer: usize, commit: &Commit) -> Result<()> {
        let receipts = self.with_writer(writer, |writer| writer.commit(commit.steps()))?;
        self.model.acknowledge(&receipts);
        Ok(())
    }

    fn act(&mut self, action: Action) -> Result<()> {
        let (log, nothing) = (self.log(), &|_, _| {});
        match action {
            Action::Append { writer, count, bytes } => {
                let commit = self.model.next_commit(count, bytes);
                self.commit(writer, &commit)?;
            }
            Action::Retry(writer) => {
                self.model
                    .commits
                    .values()
                    .next_back()
                    .cloned()
                    .map_or(Ok(()), |last| self.commit(writer, &last))?;
            }
            Action::Seal(writer) => {
                let epoch = self.with_writer(writer, Writer::seal)?;
                self.model.release(&epoch.checkpoint);
            }
            Action::CloseSegment(writer) => self.with_writer(writer, Writer::close_segment)?,
            Action::Close(writer) => {
                let epoch = self.writers[writer]
                    .take()
                    .map_or_else(|| log.writer(), |(_, writer)| Ok(writer))?
                    .close()?;
                self.model.release(&epoch.checkpoint);
            }
            Action::Open(writer) => self.with_writer(writer, |_| Ok(()))?,
            Action::SignPast(writer) => {
                let size = TreeSize(self.model.promised_size().saturating_sub(1));
                let checkpoint = self.with_writer(writer, |writer| writer.sign_size(size))?;
                self.model.release(&checkpoint);
            }
            Action::Compact(select) => _ = log.compact(select, nothing)?,
            Action::Archive { evict } => {
                self.model.archived =
                    log.archive(&ArchiveOptions { url: Some(VAULT), evict, ..Default::default() })?.archived;
            }
            Action::Rotate { loses_key } => {
                if loses_key {
                    let file = log.key_file()?;
                    self.needs_key = true;
                    let _ = self.machine.spawn().remove(&file);
                }
                self.model.release(&log.rotate_key(None)?.epoch.checkpoint);
                self.needs_key = false;
            }
            Action::Backup | Action::Restore => self.copy(&log, matches!(action, Action::Backup))?,
            Action::RepairCopy { damages } => self.repair_copy(damages)?,
            Action::Pull { compacts } => self.pull(log, compacts)?,
            Action::Snapshot(writer) => {
                let snapshot = self.with_writer(writer, |writer| writer.snapshot(None))?;
                self.model.promise(snapshot.index, snapshot.id);
                let (at, reader) = (self.with_writer(writer, Writer::seal)?.checkpoint, log.reader()?);
                self.model.release(&at);
                reader.prove_state(&reader.subject(Sort::Run, "r0")?, &snapshot, &[], &at)?;
            }
            Action::Erase(n) => {
                let Some(index) = log.reader()?.find_key(&n.to_string())? else { return Ok(()) };
                self.model.doomed.insert(n);
                log.erase(
                    &Erasing { nodes: vec![format!("@{index}")], ..Erasing::default() },
                    "asked",
                    None,
                )?;
                self.model.erased.insert(n);
                self.gone[0].push(n);
            }
            Action::Kill(writer) => {
                self.writers[writer].take().iter().for_each(|(process, _)| process.kill())
            }
            Action::PowerCut => self.cut_power(),
        }
        Ok(())
    }

    /// A stopped attempt leaves its folder for the next of the same kind.
    fn copy(&mut self, log: &Log, is_backup: bool) -> Result<()> {
        let dir = format!("/copies/{}/{}", if is_backup { "backups" } else { "restored" }, self.copies.len());
        let (copied, at_least) = if is_backup {
            (log.backup(Path::new(&dir), &|_, _| {}), self.model.promised_size())
        } else if self.model.archived > 0 {
            let options = RestoreOptions { keys: &log.reader()?.keys()?, since: None, progress: &|_, _| {} };
            (
                log_at(&self.machine, &dir).1.restore(VAULT, &options).map(|restored| restored.audit),
                self.model.archived,
            )
        } else {
            return Ok(());
        };
        match copied {
            // The attempt before was stopped after its last step, and promised nothing.
            Err(Error::Exists(_)) => {}
            copied => {
                let size = copied?.size.0;
                assert!(size >= at_least);
                self.copies.push(Copy { dir, size, is_half_repaired: false, segments: BTreeSet::new() });
            }
        }
        Ok(())
    }

    fn repair_copy(&mut self, damages: bool) -> Result<()> {
        // The log can vouch only for what it has sealed.
        let sealed = self.with_writer(0, Writer::seal)?.checkpoint;
        self.model.release(&sealed);
        let Some(copy) = self.copies.last_mut() else { return Ok(()) };
        let (process, log) = log_at(&self.machine, &copy.dir);
        if self.machine.state().is_off {
            return Ok(());
        }
        (copy.is_half_repaired, copy.segments) = (true, segments_in(&self.machine, &copy.dir));
        if damages {
            let faults = std::mem::replace(&mut self.machine.state().faults, Faults::None);
            let segments = log.dir().join("segments");
            let _ = process.list(&segments).and_then(|names| {
                let file = process.open(&segments.join(self.dice.pick(&names)), Access::Write)?;
                file.write_at(&[0xaa; 9], self.dice.below(file.size()? as usize + 1) as u64)
                    .and_then(|_| file.sync())
            });
            self.machine.state().faults = faults;
        }
        let keys = &[log_at(&self.machine, LOG).1.key()?];
        let size =
            log.repair(&RepairOptions { from: Some(LOG), keys, ..Default::default() })?.verdict?.size.0;
        assert!(size >= sealed.size().0.max(copy.size));
        (copy.size, copy.is_half_repaired) = (size, false);
        Ok(())
    }

    /// Checks that the log takes appends that outlive the next crash, and that its copies are whole and cannot fork it.
    pub fn finish(&mut self) {
        if self.dice.one_in(2) {
            self.step(Action::PowerCut, Faults::None);
        }
        let stale: Vec<_> = self.copies.iter().filter(|copy| !copy.is_half_repaired).collect();
        if let Some(copy) = stale.last() {
            let log = log_at(&self.machine.twin(), &copy.dir).1;
            let forked = log.writer().and_then(|writer| {
                writer.append(Step::new("fork")).and_then(|first| writer.close().map(|_| first))
            });
            assert!(
                !forked.is_ok_and(|first| first.index < Index(self.model.released)),
                "{} signed a fork",
                copy.dir
            );
        }

        let writer = self.dice.below(2);
        self.step(Action::Append { writer, count: 2, bytes: 40 }, Faults::None);
        self.step(Action::PowerCut, Faults::None);
        self.step(Action::Close(0), Faults::None);
        self.step(Action::Pull { compacts: false }, Faults::None);
        self.check_replica();
        for (which, dir) in [LOG, REPLICA].into_iter().enumerate() {
            let log = log_at(&self.machine, dir).1;
            self.finish_erasing(&log, which).unwrap();
            let audit = log.audit_deep(&Default::default()).unwrap();
            assert!(audit.unerased == 0 && audit.outdated.is_empty(), "{dir} is not done: {audit:?}");
        }
        if !self.model.doomed.is_empty() {
            self.step(Action::PowerCut, Faults::None);
        }
        for copy in &self.copies {
            let log = log_at(&self.machine, &copy.dir).1;
            if copy.is_half_repaired {
                let keys = &[self.log().key().unwrap()];
                log.repair(&RepairOptions { from: Some(LOG), keys, ..Default::default() })
                    .unwrap()
                    .verdict
                    .unwrap();
            }
            self.model.check_nodes(&log, copy.size);
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.machine.state().is_off = true;
    }
}
