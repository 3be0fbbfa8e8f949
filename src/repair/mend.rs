//! Mending the files of a log that has failed an audit.

use super::{
    epochs::MergedEpochs,
    job::{Repair, Repaired},
    judge::Judge,
    walk::{Plan, Walk},
};
use crate::{
    audit::{Audit, AuditOptions, audit_folder},
    disk::{absent_as_none, interface::Access},
    error::{ConsistencyError, Error, Result, top::unless_damaged},
    log::{
        FolderReader,
        epoch::extent::DurableMark,
        layout::{EPOCH_TIMES, EPOCHS, INDEX, LOCK_COMPACT, MARK, SEGMENTS, SET_ASIDE},
        lock::WriteLock,
    },
    segment::Tier,
};

impl Repair<'_> {
    pub fn run(&self) -> Result<Repaired> {
        let folder = &self.folder;
        let _tiers = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
        let verdict = self.audit();
        let mut done = Repaired {
            mended: Vec::new(),
            set_aside: Vec::new(),
            reindexed: false,
            caught_up: 0,
            lost_settings: Vec::new(),
            verdict,
        };
        let mut failure = None;
        if done.verdict.is_err()
            || !self.has_active_segment()
            || self.catches_up
            || self.check_evicted.is_some()
        {
            let _writing = WriteLock::open(&folder.files, &folder.dir)?.take()?;
            failure = self.mend(&mut done).err();
        }
        if !done.mended.is_empty() || !done.set_aside.is_empty() {
            done.verdict = self.audit();
        }

        // While there is damage, the index is what keeps the nodes after it readable.
        done.reindexed = match &done.verdict {
            Ok(audit) => !audit.unusable_indexes.is_empty(),
            Err(error) => failure.is_none() && matches!(error, Error::BadIndex { .. }),
        };
        if done.reindexed {
            for name in absent_as_none(folder.files.list(&folder.path(INDEX)))?.unwrap_or_default() {
                folder.files.remove(&folder.path(INDEX).join(name))?;
            }
            done.verdict = FolderReader::open(folder.clone()).and_then(|_| self.audit());
        }
        // The audit names the damaged node, so a failure to mend it adds nothing unless it is another kind of error.
        match failure {
            Some(Error::Damaged(_)) if done.verdict.is_err() => {}
            Some(failure) => done.verdict = Err(failure),
            None => {}
        }
        Ok(done)
    }

    fn audit(&self) -> Result<Audit> {
        audit_folder(
            &self.folder,
            &AuditOptions { keys: self.keys, since: None, progress: Some(self.progress) },
        )
    }

    /// Returns whether the last segment is hot. An interrupted repair may leave a cold file last. No node is missing
    /// then, but there is nowhere to append.
    fn has_active_segment(&self) -> bool {
        self.folder
            .segments()
            .listed()
            .is_ok_and(|all| all.last().is_some_and(|last| last.tier() == Tier::Hot))
    }

    pub(super) fn diverged(&self) -> Error {
        Error::Consistency(ConsistencyError::Diverged(
            self.sources.first().map_or_else(String::new, |source| source.name()),
        ))
    }

    /// Mends the log. Its evicted epochs are brought back only if some damage cannot be mended without them.
    fn mend(&self, done: &mut Repaired) -> Result<()> {
        if self.check_evicted.is_some() && self.has_lost_evicted_epochs() {
            // The log's other damage is mended even if no copy has these epochs.
            return self.mend_with(done, true).or_else(|lost| self.mend_with(done, false).and(Err(lost)));
        }
        match self.mend_with(done, false) {
            Err(damage)
                if damage.is_damage()
                    && self.folder.epochs().is_ok_and(|epochs| epochs.first_local() > 0) =>
            {
                self.mend_with(done, true).map_err(|error| if error.is_damage() { damage } else { error })
            }
            mended => mended,
        }
    }

    /// Returns whether the archive's record of any evicted epoch is missing or damaged.
    fn has_lost_evicted_epochs(&self) -> bool {
        let Ok(epochs) = self.folder.epochs() else { return false };
        let checked = (0..epochs.first_local()).try_for_each(|number| epochs.check_signed(number));
        checked.is_err_and(|error| error.is_damage())
    }

    fn mend_with(&self, done: &mut Repaired, needs_all_epochs: bool) -> Result<()> {
        let mark = DurableMark::read(&self.folder)?;
        let before = unless_damaged(FolderReader::open_untouched(self.folder.clone()))?;
        let merged = MergedEpochs::of(self, mark, needs_all_epochs)?;
        let walk = |epochs| {
            Walk { repair: self, judge: Judge::new(self, mark, before.as_ref(), &merged, epochs)? }.plan()
        };
        // Catching up is all or nothing. If it fails, the log's own nodes may still be mended.
        let mut failure = None;
        match merged.newer.as_ref().map(|newer| walk(newer.as_ref().map_err(Clone::clone)?)) {
            Some(Ok(plan)) if plan.unmended.is_none() => {
                done.caught_up = plan.epochs.last().map_or(0, |last| last.end.size) - merged.own_size();
                return self.commit(plan, &merged, done);
            }
            Some(failed) => failure = failed.map_or_else(Some, |plan| plan.unmended.clone()),
            None if done.verdict.is_ok()
                && self.has_active_segment()
                && self.check_evicted.is_none()
                && !self.hides_nodes_below(merged.own_size())? =>
            {
                return Ok(());
            }
            None => {}
        }
        let plan = walk(&merged.own)?;
        let unmended = plan.unmended.clone();
        self.commit(plan, &merged, done)?;
        failure.or(unmended).map_or(Ok(()), Err)
    }

    /// Returns whether the folder is a replica that is to catch up, and whose mark is short of `size`. A pull that was stopped
    /// can leave whole epochs beyond the mark, where a replica's readers do not look.
    fn hides_nodes_below(&self, size: u64) -> Result<bool> {
        let is_replica = self.catches_up && self.folder.config.replica.is_some();
        Ok(is_replica && DurableMark::read(&self.folder)?.is_some_and(|mark| mark.end.size < size))
    }

    /// Moves the repaired files into place, and saves the damaged ones in `set-aside`. The epochs file goes first, so
    /// that after a crash the log knows which nodes it lacks, and the repair can be run again.
    fn commit(&self, plan: Plan<'_>, merged: &MergedEpochs, done: &mut Repaired) -> Result<()> {
        let folder = &self.folder;
        let files = &self.folder.files;
        let mut records = merged.evicted.as_ref().map_or_else(Vec::new, |evicted| evicted.prefix.clone());
        records.extend(plan.epochs.iter().flat_map(|epoch| &epoch.record));
        let has_epochs = merged.stored.starts_with(&records);
        let sealed = plan.epochs.last().map_or(0, |last| last.end.size);
        if has_epochs
            && plan.staged.is_empty()
            && plan.strays.is_empty()
            && !self.hides_nodes_below(sealed)?
        {
            return Ok(());
        }
        // The copy may be older than an erasure, or newer.
        folder.begin_erasing(0)?;
        let mut replaced = plan.strays.clone();
        let epochs = folder.path(EPOCHS);
        replaced.extend(plan.staged.iter().flat_map(|staged| staged.replaces.clone()));
        // A cold file or a stub would be read in place of a new hot one, so it must go with the same sync.
        let hot = plan.staged.iter().filter(|staged| staged.tier == Tier::Hot);
        let shadows: Vec<_> =
            hot.flat_map(|staged| staged.replaces.iter().filter(|&path| *path != staged.path)).collect();
        // Files that a newer copy only adds to are no evidence of anything.
        for path in replaced
            .iter()
            .chain((!has_epochs).then_some(&epochs))
            .filter(|path| done.verdict.is_err() || shadows.contains(path))
        {
            let Some(file) = absent_as_none(files.open(path, Access::Read))? else { continue };
            let bytes = file.read_all()?;
            let name = path.file_name().unwrap_or_default().display();
            let copy = folder.path(SET_ASIDE).join(format!("{name}-{:08x}.damaged", crc32fast::hash(&bytes)));
            files.create_dirs(&folder.path(SET_ASIDE))?;
            files.replace(&copy, &bytes)?;
            done.set_aside.push(copy);
        }

        if plan.staged.iter().any(|staged| staged.is_of_format_2) {
            folder.declare_locked_format_2()?;
        }
        files.replace(&epochs, &records)?;
        if merged.evicted.is_none() {
            files.remove(&folder.path(EPOCH_TIMES))?;
        }
        done.mended.extend((!has_epochs).then_some(epochs));
        for staged in &plan.staged {
            files.rename(&staged.draft, &staged.path)?;
            done.mended.push(staged.path.clone());
        }
        shadows.iter().try_for_each(|path| files.remove(path))?;
        files.sync_dir(&folder.path(SEGMENTS))?;
        replaced.iter().filter(|path| !done.mended.contains(path)).try_for_each(|path| files.remove(path))?;
        // The mark matches no boot's id, so readers look past it for whole commits.
        let epochs = plan.epochs.last().map_or(0, |last| last.number + 1);
        let mark = plan.end.map(|end| DurableMark { boot_id: [0xff; 16], end, epochs });
        Ok(mark.map_or(Ok(()), |mark| files.replace(&folder.path(MARK), &mark.encode(folder)))?)
    }
}
