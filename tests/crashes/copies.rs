//! Making copies of the log, meddling in them, repairing them and promoting them.

use std::{ops::Range, path::Path};

use stepseal::{
    Error, Index, Log, Result, Service, Step,
    archive::ArchiveOptions,
    backup::{self, RestoreOptions},
    disk::{Access, Disk},
    erasure::{self, Selection},
    error::{ConsistencyError, ErasureError, ExchangeError, Fault, FolderError, ProofError, RoleError},
    exchange::{self, MigrateOptions},
    keys,
    log::{Age, Role, Select},
    promotion::{self, PromoteOptions},
    repair::{self, RepairOptions},
    verify::Sort,
};

use crate::{
    action::{Action, Deed},
    machine::{Faults, Machine},
    world::{KEYS, VAULT, World, has_unfinished_erasure, log_at},
};

/// Where a copy's key is imported to, as on another machine.
const OTHER_KEYS: &str = "/home/other/keys";

/// A backup, a restored log or a copied folder.
pub struct Copy {
    pub dir: String,
    /// How many nodes it was said to have.
    pub size: u64,
    /// Whether a repair of it was stopped, and is to be run again.
    pub is_half_repaired: bool,
    /// The segments that it had when its last repair began.
    pub segments: Vec<Range<u64>>,
}

/// Returns the indexes that each segment file's name vouches for, whatever its tier: the first, and for a merged file
/// all up to its end.
pub fn segments_in(machine: &Machine, dir: &str) -> Vec<Range<u64>> {
    let names = machine.calmly(|| machine.spawn().list(&Path::new(dir).join("segments")).unwrap());
    let indexes = |name: &String| {
        let stem = name.split('.').next().unwrap();
        match stem.split_once('-') {
            Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
            None => stem.parse().map(|first: u64| first..first + 1).unwrap(),
        }
    };
    names.iter().filter(|name| !name.ends_with(".tmp")).map(indexes).collect()
}

impl World {
    fn add_copy(&mut self, dir: String, size: u64) {
        self.copies.push(Copy { dir, size, is_half_repaired: false, segments: Vec::new() });
        self.copies_made += 1;
    }

    /// A stopped attempt leaves its folder for the next of the same kind.
    pub fn copy(&mut self, log: &Log, is_backup: bool) -> Result<()> {
        let dir = format!("/copies/{}/{}", if is_backup { "backups" } else { "restored" }, self.copies_made);
        let (copied, at_least) = if is_backup {
            (backup::create(log, Path::new(&dir), &|_, _| {}), self.model.promised_size())
        } else if self.model.archived > 0 {
            let options = RestoreOptions { keys: &log.reader()?.keys()?, since: None, progress: &|_, _| {} };
            (
                backup::restore(&log_at(&self.machine, &dir).1, VAULT, &options)
                    .map(|restored| restored.audit),
                self.model.archived,
            )
        } else {
            return Ok(());
        };
        match copied {
            // The attempt before was stopped after its last step, and promised nothing.
            Err(Error::Folder(FolderError::Exists(_))) => self.copies_made += 1,
            copied => {
                let size = copied?.size.0;
                assert!(size >= at_least);
                self.add_copy(dir, size);
            }
        }
        Ok(())
    }

    pub fn repair_copy(&mut self, damages: bool) -> Result<()> {
        // The log can vouch only for what it has sealed.
        let sealed = self.with_writer(0, |writer| writer.seal())?.checkpoint;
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
        let primary = log_at(&self.machine, &self.primary).1;
        let keys = &[primary.key()?];
        let repair =
            || repair::run(&log, &RepairOptions { from: Some(&self.primary), keys, ..Default::default() });
        let mut repaired = repair();
        // The copy learns of an erasure that stopped or failed, and only the primary may finish that in the archive.
        if matches!(repaired, Err(Error::Erasure(ErasureError::Unfinished(_))))
            && has_unfinished_erasure(&primary)?
        {
            erasure::finish(&primary)?;
            repaired = repair();
        }
        let size = repaired?.verdict?.size.0;
        assert!(size >= sealed.size().0.max(copy.size));
        (copy.size, copy.is_half_repaired) = (size, false);
        Ok(())
    }

    pub fn copy_folder(&mut self) -> Result<()> {
        // Recovery first, so that the copy has no commit that the log may yet lose.
        self.with_writer(0, |writer| writer.commit([]))?;
        let (dir, machine) = (format!("/copies/plain-{}", self.copies_made), self.machine.clone());
        if !machine.state().is_off {
            machine.copy_folder(self.primary.as_ref(), dir.as_ref());
            let size = machine.calmly(|| log_at(&machine, &dir).1.reader())?.size().0;
            self.add_copy(dir, size);
        }
        Ok(())
    }

    /// Whatever is done, and whatever fails, the machine sees no write to the primary, its keys or its archive.
    pub fn meddle(&mut self, deed: Deed, has_own_keys: bool) -> Result<()> {
        let Some(copy) = self.copies.last().filter(|copy| !copy.is_half_repaired) else { return Ok(()) };
        let mut log = log_at(&self.machine, &copy.dir).1;
        if has_own_keys {
            log = log.with_key_dir(OTHER_KEYS);
            // A rotation that was stopped leaves nothing to export until it is sealed.
            let imported = self.machine.calmly(|| keys::import(&log, &keys::export(&self.log())?));
            if imported.is_err() {
                return Ok(());
            }
        }
        self.machine.state().guarded = [&*self.primary, KEYS, VAULT].map(Into::into).into();
        let done = do_in_copy(&log, deed);
        self.machine.state().guarded.clear();
        match (done, deed) {
            (Ok(()), Deed::Append | Deed::Prune | Deed::Archive | Deed::Rotate) => {
                panic!("a copy could {deed:?}")
            }
            (Err(Error::Role(RoleError::Copy { .. })), _)
            | (
                Err(Error::Proof(ProofError::NoSnapshotInCopy | ProofError::CannotTakeSnapshot { .. })),
                Deed::ProveRun,
            ) => Ok(()),
            // What the primary has yet to remove from the archive is not for the copy to remove.
            (Err(Error::Erasure(ErasureError::Unfinished(_))), Deed::FinishErasures) => Ok(()),
            (done, _) => done,
        }
    }

    pub fn promote(&mut self, replica: bool, catches_up: bool) -> Result<()> {
        if catches_up && replica {
            self.act(Action::Seal(0))?;
            self.act(Action::Pull { compacts: false })?;
        } else if catches_up {
            self.repair_copy(false)?;
        }
        self.promoting = match replica {
            true => self.pulled.map(|_| self.replica.clone()),
            false => self.copies.last().filter(|copy| !copy.is_half_repaired).map(|copy| copy.dir.clone()),
        };
        self.finish_promotion()
    }

    /// Runs the promotion that was begun, if any. One that a fault has stopped is run again, as an operator would.
    pub fn finish_promotion(&mut self) -> Result<()> {
        let Some(dir) = self.promoting.clone() else { return Ok(()) };
        let promotion = match promotion::promote(&log_at(&self.machine, &dir).1, &PromoteOptions::default()) {
            // It lacks a signed node, or is a replica whose pull was stopped.
            Err(
                Error::Consistency(ConsistencyError::Behind { .. })
                | Error::Folder(FolderError::Interrupted | FolderError::MidPull),
            ) => {
                self.promoting = None;
                return Ok(());
            }
            promoted => promoted?,
        };
        let size = promotion.nodes.0;
        let (machine, old) = (self.machine.clone(), self.log());
        if machine.state().is_off {
            return Ok(());
        }
        machine.calmly(|| self.model.collect_signatures(&machine, &old));
        self.model.fail_over(size);
        for (_, writer) in self.writers.iter_mut().filter_map(Option::take) {
            assert!(writer.append(Step::new("late")).is_err(), "the old primary took an append");
        }
        self.copies.retain(|copy| copy.dir != dir && copy.size <= size);
        if dir == self.replica {
            self.replica = format!("/copies/far/replica-{}", promotion.term);
            self.pulled = None;
            self.gone[1].clear();
        }
        // The copy may be from the middle of an erasure, or from before the log had an archive.
        self.gone[0].clear();
        self.needs_archive = self.machine.spawn().contents(&Path::new(VAULT).join("archive.json")).is_some();
        self.replaced.push(std::mem::replace(&mut self.primary, dir));
        self.promoting = None;
        Ok(())
    }

    pub fn damage_settings(&mut self) -> Result<()> {
        // A writer gives a copied folder its spare.
        self.with_writer(0, |_| Ok(()))?;
        let (machine, file) = (self.machine.clone(), Path::new(&self.primary).join("log.json"));
        let junk = self.dice.pick(&[&b"\0"[..], b"{}", b"{\"format\": 1, \"id\": 7}"]);
        self.needs_repair = machine.calmly(|| {
            let file = machine.spawn().open(&file, Access::Write);
            file.and_then(|file| {
                file.truncate(0).and_then(|()| file.write_at(junk, 0)).and_then(|_| file.sync())
            })
            .is_ok()
        });
        self.repair_settings()
    }

    pub fn repair_settings(&mut self) -> Result<()> {
        let repaired = repair::run(&self.log(), &RepairOptions::default())?;
        assert_eq!((repaired.verdict?.role, repaired.lost_settings), (Role::Primary, Vec::new()));
        self.needs_repair = false;
        Ok(())
    }

    /// A stopped migration leaves its folder for the next, and cannot be opened until then.
    pub fn migrate(&mut self) -> Result<()> {
        // Nodes that are not signed could be lost in a promotion, and would then be in the new log alone.
        self.act(Action::Seal(0))?;
        let (old, dir) = (self.log(), format!("/migrated/{}", self.migrations));
        match exchange::migrate(&old, dir.as_ref(), &MigrateOptions::default()) {
            Err(Error::Folder(FolderError::Exists(_))) => {}
            // The stopped attempt may have copied what was erased since, so its folder is given up for a new one.
            Err(Error::Exchange(ExchangeError::ErasedSinceMigration(_))) => {
                assert!(!self.model.doomed.is_empty(), "nothing was erased");
                self.migrations += 1;
                return self.migrate();
            }
            migrated => {
                migrated?;
                let (old, new) = (old.reader()?, log_at(&self.machine, &dir).1.reader()?);
                for node in old.nodes_from(Index(0)) {
                    assert!(new.find_id(&node?.id)?.is_some());
                }
                assert_eq!(erasure::holds(&new)?.len(), erasure::holds(&old)?.len());
            }
        }
        self.migrations += 1;
        Ok(())
    }

    /// Checks that no copy and no replaced primary can be written to.
    pub fn check_copies_sign_nothing(&self) {
        let copies = self.copies.iter().filter(|copy| !copy.is_half_repaired).map(|copy| &copy.dir);
        for dir in copies.chain(&self.replaced) {
            let refusal =
                log_at(&self.machine.twin(), dir).1.writer().err().expect("a copy can be written to");
            assert!(
                matches!(refusal, Error::Role(RoleError::Copy { .. })) && refusal.fault() == Fault::Input,
                "{dir}: {refusal}"
            );
        }
    }
}

fn do_in_copy(log: &Log, deed: Deed) -> Result<()> {
    match deed {
        Deed::Append => log.writer()?.append(Step::new("fork")).map(drop),
        Deed::Prune => erasure::erase(
            log,
            &Selection { older_than: Some(Age::ZERO), ..Selection::default() },
            "old",
            None,
        )
        .map(drop),
        Deed::Archive => {
            log.archive(&ArchiveOptions { url: Some(VAULT), evict: true, ..Default::default() }).map(drop)
        }
        Deed::Rotate => keys::rotate(log, None).map(drop),
        Deed::ProveRun => Service::open(log).proofs().state(Sort::Run, "r0", None, &[]).map(drop),
        Deed::FinishErasures => erasure::finish(log).map(drop),
        Deed::Compact => log.compact(Select::All, &|_, _| {}).map(drop),
    }
}
