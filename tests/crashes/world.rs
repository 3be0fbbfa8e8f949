//! Doing actions, one at a time, on a machine that fails.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use stepseal::{
    Error, Field, Index, Log, Result, Settings, Step, TreeSize, Writer,
    archive::ArchiveOptions,
    audit,
    disk::Disk,
    erasure::{self, Selection},
    error::{ErasureError, Fault, FolderError},
    exchange::{self, AdoptOptions, Peer},
    keys,
    log::{Env, Select},
    node::Time,
    pages::{self, Author, PageChange},
    repair::{self, RepairOptions},
    snapshot,
    verify::Sort,
};

use crate::{
    action::Action,
    copies::{Copy, segments_in},
    dice::Dice,
    machine::{Faults, Machine, Process},
    model::{Commit, HELD_RUN, Model, PAGE, marker},
};

pub const KEYS: &str = "/home/share/keys";
pub const VAULT: &str = "/mnt/cold/vault";
/// The log that is adopted from.
const OTHER_LOG: &str = "/other/log";

pub struct World {
    pub machine: Machine,
    pub dice: Dice,
    pub model: Model,
    /// The folders of the primary and of the replica, which promotions change.
    pub primary: String,
    pub replica: String,
    pub writers: [Option<(Process, Writer)>; 2],
    pub copies: Vec<Copy>,
    pub copies_made: usize,
    /// The folders that have been the primary.
    pub replaced: Vec<String>,
    pub migrations: usize,
    /// How many nodes the replica was said to have.
    pub pulled: Option<u64>,
    /// The steps whose erasure was said to be finished, in the log and in the replica.
    pub gone: [Vec<u64>; 2],
    /// The key files that a rotation was said to have deleted.
    retired: Vec<PathBuf>,
    /// What an operator must see to before the next action: a promotion that was begun, a damaged `log.json`, a lost
    /// key, and an archive that a promoted folder may not know of.
    pub promoting: Option<String>,
    pub needs_repair: bool,
    needs_key: bool,
    pub needs_archive: bool,
}

pub fn log_at(machine: &Machine, dir: &str) -> (Process, Log) {
    let (process, random) = (machine.spawn(), machine.clone());
    let env = Env {
        disk: Arc::new(process.clone()),
        clock: Arc::new(|| Time(0)),
        random: Arc::new(move |bytes| random.state().dice.fill(bytes)),
        tick: None,
        ..Env::default()
    };
    (process, Log::at(dir).with_key_dir(KEYS).with_env(env))
}

/// Returns whether `status` would report an erasure that was stopped, or that left copies.
pub fn has_unfinished_erasure(log: &Log) -> Result<bool> {
    let reader = log.reader()?;
    Ok(erasure::unfinished_reason(&reader)?.is_some())
}

impl World {
    /// Creates a log, trying again after each fault.
    pub fn new(machine: Machine, dice: Dice, segment_size: u64, faults: Faults) -> Self {
        let mut world = Self {
            machine,
            dice,
            model: Model::default(),
            primary: "/data/agents/log".into(),
            replica: "/copies/far/replica".into(),
            copies_made: 0,
            replaced: Vec::new(),
            migrations: 0,
            retired: Vec::new(),
            promoting: None,
            needs_repair: false,
            needs_archive: false,
            writers: [None, None],
            copies: Vec::new(),
            pulled: None,
            needs_key: false,
            gone: Default::default(),
        };
        let settings = Settings { segment_size, encrypt: world.dice.one_in(5), ..Settings::default() };
        let create = |world: &mut Self| match world.log().create(&settings) {
            // Nobody has been told that this one lasts, until a writer has opened it.
            Err(Error::Folder(FolderError::Exists(_))) => world.act(Action::Open(0)),
            created => created,
        };
        if !world.attempt(faults, create) {
            world.attempt(Faults::None, create);
        }
        world
    }

    pub fn log(&self) -> Log {
        log_at(&self.machine, &self.primary).1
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
        let is_merge = matches!(action, Action::Merge { .. })
            && self.attempt(Faults::None, |world| world.act(Action::Seal(0)));
        let before = is_merge.then(|| self.evidence());
        self.attempt(faults, |world| world.act(action));
        assert!(before.is_none_or(|before| before == self.evidence()), "a merge changed a node or a proof");
        if self.promoting.is_some() {
            self.attempt(Faults::None, Self::finish_promotion);
        }
        if std::mem::take(&mut self.needs_archive) {
            self.attempt(Faults::None, |world| world.act(Action::Archive { evict: false }));
        }
        if self.needs_repair {
            self.attempt(Faults::None, Self::repair_settings);
        }
        if self.needs_key {
            self.attempt(Faults::None, |world| world.act(Action::Rotate { loses_key: false }));
        }
        if self.machine.state().struck > struck || matches!(action, Action::PowerCut | Action::Kill(_)) {
            self.model.check(&self.machine, &self.log());
            self.check_replica();
            self.check_gone();
            assert!(
                self.retired.iter().all(|file| self.machine.spawn().contents(file).is_none()),
                "a retired key is back"
            );
            for copy in self.copies.iter().filter(|copy| copy.is_half_repaired) {
                let left = segments_in(&self.machine, &copy.dir);
                for segment in &copy.segments {
                    assert!(
                        left.iter().any(|file| file.contains(&segment.start)),
                        "a repair lost {segment:?}"
                    );
                }
            }
        }
    }

    /// Returns every node's export and inclusion proof, and every epoch's consistency proof.
    fn evidence(&self) -> Vec<String> {
        let reader = self.log().reader().unwrap();
        let latest = reader.latest_epoch();
        let mut evidence = Vec::new();
        for node in reader.nodes_from(Index(0)).map(Result::unwrap) {
            evidence.push(node.to_export_json());
            evidence.push(reader.prove(node.index, &Field::ALL, &latest.checkpoint).unwrap().to_string());
        }
        for epoch in (0..=latest.number).map(|number| reader.epoch(number).unwrap()) {
            evidence.push(reader.prove_since(&epoch.checkpoint, &latest.checkpoint).unwrap().to_string());
        }
        evidence
    }

    fn check_gone(&self) {
        let process = self.machine.spawn();
        for (dir, gone) in
            [(&*self.primary, &self.gone[0]), (VAULT, &self.gone[0]), (&self.replica, &self.gone[1])]
        {
            let mut paths = vec![PathBuf::from(dir)];
            while let Some(path) = paths.pop().filter(|_| !gone.is_empty()) {
                paths.extend(process.list(&path).into_iter().flatten().map(|name| path.join(name)));
                let Some(raw) = process.contents(&path) else { continue };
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
        if has_unfinished_erasure(log)? {
            erasure::finish(log)?;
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
        let (Some(size), (_, replica)) = (self.pulled, log_at(&self.machine, &self.replica)) else { return };
        assert!(audit::run(&replica, &Default::default()).unwrap().unusable_indexes.is_empty());
        self.model.check_nodes(&replica, size);
    }

    fn pull(&mut self, log: Log, compacts: bool) -> Result<()> {
        let (source, replica) = (log.reader()?, log_at(&self.machine, &self.replica).1);
        let pulled = exchange::clone_log(&replica, &Peer::of(&log)?, &source.keys()?, &|_, _| {})?.checkpoint;
        assert!(pulled.size().0 >= self.model.released);
        self.model.release(&pulled);
        self.pulled = Some(pulled.size().0);
        if compacts { replica.compact(Select::Closed, &|_, _| {}).map(drop) } else { Ok(()) }
    }

    /// Runs `work` on a writer. One that meets a fault is killed, closed, or used again if it allows that.
    pub fn with_writer<T>(&mut self, n: usize, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let struck = self.machine.state().struck;
        if self.writers[n].is_none() {
            let (process, log) = log_at(&self.machine, &self.primary);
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

    pub fn act(&mut self, action: Action) -> Result<()> {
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
                let epoch = self.with_writer(writer, |writer| writer.seal())?;
                self.model.release(&epoch.checkpoint);
            }
            Action::CloseSegment(writer) => self.with_writer(writer, |writer| writer.close_segment())?,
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
            Action::Nights(count) => {
                let append = Action::Append { writer: 0, count: 1, bytes: 40 };
                for _ in 0..count {
                    [append, Action::Seal(0), append, Action::CloseSegment(0)]
                        .into_iter()
                        .try_for_each(|next| self.act(next))?;
                }
            }
            Action::Merge { archives: true } => self.act(Action::Archive { evict: true })?,
            Action::Merge { archives: false } => self.act(Action::Compact(Select::All))?,
            Action::Rotate { loses_key } => {
                let file = log.key_file()?;
                if loses_key {
                    self.needs_key = true;
                    let _ = self.machine.spawn().remove(&file);
                }
                self.model.release(&keys::rotate(&log, None)?.epoch.checkpoint);
                self.retired.push(file);
                self.needs_key = false;
            }
            Action::Backup | Action::Restore => self.copy(&log, matches!(action, Action::Backup))?,
            Action::RepairCopy { damages } => self.repair_copy(damages)?,
            Action::Pull { compacts } => self.pull(log, compacts)?,
            Action::Snapshot(writer) => {
                let snapshot = self.with_writer(writer, |writer| snapshot::take(writer, None))?;
                self.model.promise(snapshot.index, snapshot.id);
                let (at, reader) =
                    (self.with_writer(writer, |writer| writer.seal())?.checkpoint, log.reader()?);
                self.model.release(&at);
                snapshot::prove(&reader, &snapshot::subject(&reader, Sort::Run, "r0")?, &snapshot, &[], &at)?;
            }
            Action::Erase(n) => self.erase(&log, n)?,
            Action::Page(writer) => self.write_page(writer)?,
            Action::Hold(writer) => self.change_hold(writer)?,
            Action::Adopt(writer) => self.adopt(writer)?,
            Action::CopyFolder => self.copy_folder()?,
            Action::Meddle { deed, has_own_keys } => self.meddle(deed, has_own_keys)?,
            Action::Promote { replica, catches_up } => self.promote(replica, catches_up)?,
            Action::DamageSettings => self.damage_settings()?,
            Action::Migrate => self.migrate()?,
            Action::Kill(writer) => {
                self.writers[writer].take().iter().for_each(|(process, _)| process.kill())
            }
            Action::PowerCut => self.cut_power(),
        }
        Ok(())
    }

    fn erase(&mut self, log: &Log, n: u64) -> Result<()> {
        let Some(index) = log.reader()?.find_key(&n.to_string())? else { return Ok(()) };
        let is_held = !n.is_multiple_of(2) && self.model.held == [true];
        if !is_held {
            self.model.doomed.insert(n);
        }
        match erasure::erase(
            log,
            &Selection { nodes: vec![format!("@{index}")], ..Selection::default() },
            "asked",
            None,
        ) {
            Err(Error::Erasure(ErasureError::Held { .. })) => {
                assert!(self.model.held.contains(&true));
                return Ok(());
            }
            erased => assert!(erased?.nodes == 0 || !is_held, "a held step was erased"),
        }
        self.model.erased.insert(n);
        self.gone[0].push(n);
        Ok(())
    }

    fn write_page(&mut self, writer: usize) -> Result<()> {
        let text = format!("version {}", self.dice.below(1 << 30));
        self.model.try_page(&text);
        let change = PageChange { path: PAGE.into(), text: Some(text.clone()), ..PageChange::default() };
        self.with_writer(writer, |writer| pages::write(writer, &[change], Author::default()))?;
        self.model.page = vec![Some(text)];
        Ok(())
    }

    fn change_hold(&mut self, writer: usize) -> Result<()> {
        // Recovery first, so that the reader sees what a killed writer left.
        self.with_writer(writer, |writer| writer.commit([]))?;
        let reader = self.log().reader()?;
        if reader.head(HELD_RUN)?.is_some() {
            let holds = erasure::holds(&reader)?.is_empty();
            self.model.held.push(holds);
            let change = if holds { erasure::hold } else { erasure::release };
            let receipt = self.with_writer(writer, |writer| change(writer, HELD_RUN, "a dispute", None))?;
            self.model.acknowledge(&[receipt]);
            self.model.held = vec![holds];
        }
        Ok(())
    }

    fn adopt(&mut self, writer: usize) -> Result<()> {
        let other = log_at(&self.machine, OTHER_LOG).1.with_key_dir("/other/keys");
        let (newest, peer, keys) = self.machine.calmly(|| {
            other.create_if_missing()?;
            let newest = other.writer()?.append(Step::new("theirs"))?.id;
            Ok::<_, Error>((newest, Peer::of(&other)?, [other.key()?]))
        })?;
        let options = AdoptOptions { keys: &keys, run: None, name: Some("other"), progress: &|_, _| {} };
        self.with_writer(writer, |writer| writer.commit([]).and_then(|_| writer.adopt(&peer, &options)))?;
        let head = self.log().reader()?.head("other:main")?.expect("the run was adopted");
        self.model.promise(head, newest);
        Ok(())
    }

    /// Checks that the log takes appends that outlive the next crash, and that its copies are whole and cannot write.
    pub fn finish(&mut self) {
        if self.dice.one_in(2) {
            self.step(Action::PowerCut, Faults::None);
        }
        self.check_copies_sign_nothing();

        let writer = self.dice.below(2);
        self.step(Action::Append { writer, count: 2, bytes: 40 }, Faults::None);
        self.step(Action::PowerCut, Faults::None);
        self.step(Action::Close(0), Faults::None);
        self.step(Action::Pull { compacts: false }, Faults::None);
        self.check_replica();
        let keys = self.machine.spawn().list(KEYS.as_ref()).unwrap();
        for retired in self.log().reader().unwrap().keys().unwrap().iter().rev().skip(1) {
            let id = retired.to_string().split('+').nth(1).unwrap().to_owned();
            assert!(keys.iter().all(|name| !name.contains(&format!(".{id}.key"))), "a retired key is left");
        }
        for (which, dir) in [self.primary.clone(), self.replica.clone()].into_iter().enumerate() {
            let log = log_at(&self.machine, &dir).1;
            self.finish_erasing(&log, which).unwrap();
            let audit = audit::run_deep(&log, &Default::default()).unwrap();
            assert!(audit.unerased == 0 && audit.outdated.is_empty(), "{dir} is not done: {audit:?}");
        }
        if !self.model.doomed.is_empty() {
            self.step(Action::PowerCut, Faults::None);
        }
        for copy in &self.copies {
            let log = log_at(&self.machine, &copy.dir).1;
            if copy.is_half_repaired {
                let keys = &[self.log().key().unwrap()];
                repair::run(&log, &RepairOptions { from: Some(&self.primary), keys, ..Default::default() })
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
