//! A machine with a simulated disk, on which processes die, the power fails, and any operation can.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    panic::Location,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use stepseal::disk::{Access, Disk, DiskFile, FileId};

use crate::{
    dice::Dice,
    media::{Entry, Folder, Inode},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    PowerCut,
    /// The process dies, and the page cache lives on.
    Kill,
    /// The operation fails. If it is a sync, it loses dirty pages.
    Error,
    /// Writes fail for a while, the first of them part way.
    Full,
    /// A read or a write does part of its work, or is interrupted.
    Short,
}

impl Fault {
    pub const ALL: [Self; 5] = [Self::PowerCut, Self::Kill, Self::Error, Self::Full, Self::Short];
}

#[derive(Clone, Copy)]
pub enum Faults {
    None,
    /// One in this many syncs, and fewer of the other operations.
    OneIn(usize),
    /// After this many more operations.
    After(usize, Fault),
    /// At the operation after the first rename to a path with this ending.
    AfterRenameTo(&'static str, Fault),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Look,
    /// One that needs space.
    Grow,
    Change,
    Sync,
}

#[derive(Clone)]
pub struct State {
    pub dice: Dice,
    pub faults: Faults,
    /// How many have struck, apart from short reads and writes.
    pub struck: usize,
    pub is_off: bool,
    /// The call in the source whose syncs do nothing, and every one that was met.
    pub skipped_sync: Option<String>,
    pub syncs: BTreeSet<String>,
    /// Every write that may hold a signature, whatever became of it, with its file.
    pub signed: Vec<(PathBuf, Vec<u8>)>,
    /// What was done, for a failure's report.
    pub trace: Option<Vec<String>>,
    /// The folders in which nothing may change just now.
    pub guarded: Vec<PathBuf>,
    /// Whether calls come from several threads, so that a lock is worth waiting for.
    pub has_threads: bool,
    sector_size: usize,
    full_for: usize,
    boots: u8,
    handles: u64,
    is_alive: Vec<bool>,
    inodes: Vec<Inode>,
    folders: BTreeMap<PathBuf, Folder>,
}

#[derive(Clone)]
pub struct Machine(Arc<Mutex<State>>);

impl Machine {
    pub fn new(seed: u64) -> Self {
        // Each simulated death would print a warning. Only the first call sets the subscriber.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let mut dice = Dice::new(seed);
        let (syncs, signed, is_alive, inodes) = Default::default();
        Self(Arc::new(Mutex::new(State {
            // Small sectors tear small commits.
            sector_size: dice.pick(&[64, 512, 4096]),
            dice,
            faults: Faults::None,
            struck: 0,
            is_off: false,
            skipped_sync: None,
            syncs,
            signed,
            trace: None,
            guarded: Vec::new(),
            has_threads: false,
            full_for: 0,
            boots: 1,
            handles: 0,
            is_alive,
            inodes,
            folders: [("/".into(), Folder::default())].into(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Another machine in the same state, on which to try something out.
    pub fn twin(&self) -> Self {
        Self(Arc::new(Mutex::new(self.state().clone())))
    }

    /// Does `work` with no faults, and leaves those that were planned for later.
    pub fn calmly<T>(&self, work: impl FnOnce() -> T) -> T {
        let faults = std::mem::replace(&mut self.state().faults, Faults::None);
        let full_for = std::mem::take(&mut self.state().full_for);
        let done = work();
        let state = &mut *self.state();
        (state.faults, state.full_for) = (faults, full_for);
        done
    }

    /// Copies a folder with all that is in it, durably and with no faults.
    pub fn copy_folder(&self, from: &Path, to: &Path) {
        let process = self.spawn();
        self.calmly(|| {
            for dir in to.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1) {
                let _ = process.create_dir(dir);
                process.sync_dir(dir.parent().unwrap()).unwrap();
            }
            for name in process.list(from).unwrap() {
                let Some(bytes) = process.contents(&from.join(&name)) else {
                    self.copy_folder(&from.join(&name), &to.join(&name));
                    continue;
                };
                let file = process.open(&to.join(&name), Access::Create).unwrap();
                file.write_at(&bytes, 0).and_then(|_| file.sync()).unwrap();
            }
            process.sync_dir(to).unwrap();
        });
    }

    pub fn spawn(&self) -> Process {
        let mut state = self.state();
        state.is_alive.push(true);
        Process { machine: self.clone(), id: state.is_alive.len() - 1 }
    }

    /// Cuts the power and starts again.
    pub fn reboot(&self) {
        let state = &mut *self.state();
        let odds = state.dice.pick(&[0, 1, 1, 8]);
        state.note(|| format!("reboot, at odds of {odds}"));
        state.inodes.iter_mut().for_each(|inode| inode.cut_power(&mut state.dice, odds));
        let mut folders = BTreeMap::<PathBuf, Folder>::new();
        for (path, mut folder) in std::mem::take(&mut state.folders) {
            let name = path.file_name().unwrap_or_default().to_str().unwrap();
            if path.parent().is_none_or(|parent| {
                folders.get(parent).is_some_and(|parent| parent.names.contains_key(name))
            }) {
                folder.cut_power(&mut state.dice, odds);
                folders.insert(path, folder);
            }
        }
        state.is_alive.fill(false);
        (state.folders, state.is_off, state.boots) = (folders, false, state.boots.wrapping_add(1));
    }

    /// Lets operations succeed again.
    pub fn calm(&self) {
        let mut state = self.state();
        (state.faults, state.full_for) = (Faults::None, 0);
    }
}

impl State {
    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(line());
        }
    }

    fn kill(&mut self, process: usize) {
        self.is_alive[process] = false;
        self.inodes.iter_mut().for_each(|inode| _ = inode.lock.take_if(|(holder, _)| *holder == process));
    }

    fn draw(&mut self, operation: Operation) -> Option<Fault> {
        match self.faults {
            Faults::None | Faults::AfterRenameTo(..) => None,
            Faults::After(0, fault) => {
                self.faults = Faults::None;
                Some(fault)
            }
            Faults::After(left, fault) => {
                self.faults = Faults::After(left - 1, fault);
                None
            }
            Faults::OneIn(odds) => {
                if self.dice.one_in(40) {
                    self.struck += self
                        .inodes
                        .iter_mut()
                        .map(|inode| usize::from(inode.evict(self.sector_size)))
                        .sum::<usize>();
                }
                let rarer = [40, 3, 3, 1][operation as usize];
                self.dice.one_in(odds * rarer).then(|| self.dice.pick(&Fault::ALL))
            }
        }
    }

    /// Decides an operation's fate. If it may go ahead, but only in part, that is `Some`.
    fn begin(
        &mut self,
        process: usize,
        operation: Operation,
        name: &str,
        path: &Path,
    ) -> io::Result<Option<Fault>> {
        if self.is_off || !self.is_alive[process] {
            return Err(io::Error::other("the process is dead"));
        }
        let is_guarded = self.guarded.iter().any(|folder| path.starts_with(folder));
        assert!(operation == Operation::Look || !is_guarded, "a copy tried to {name} {}", path.display());
        let fault = self.draw(operation);
        if operation != Operation::Look || fault.is_some() {
            self.note(|| {
                format!(
                    "    {process}: {name} {} {}",
                    path.display(),
                    fault.map_or(String::new(), |fault| format!("{fault:?}"))
                )
            });
        }
        self.struck += usize::from(fault.is_some_and(|fault| fault != Fault::Short));
        match fault {
            Some(Fault::PowerCut) => self.is_off = true,
            Some(Fault::Kill) => self.kill(process),
            Some(Fault::Error) => {}
            Some(Fault::Full) => {
                self.full_for = 1 + self.dice.below(4);
                return Ok(fault);
            }
            _ if operation == Operation::Grow && self.full_for > 0 => {
                self.full_for -= 1;
                return Err(ErrorKind::StorageFull.into());
            }
            _ => return Ok(fault),
        }
        Err(io::Error::other(format!("{fault:?}")))
    }

    /// Notes a sync's place in the source, and says whether it is to be done.
    fn meets_sync(&mut self, caller: &Location<'_>) -> bool {
        let site = format!("{}:{}", caller.file(), caller.line());
        let is_done = self.skipped_sync.as_ref() != Some(&site);
        self.syncs.insert(site);
        is_done
    }

    fn folder(&mut self, path: &Path) -> io::Result<&mut Folder> {
        if !path.as_os_str().as_encoded_bytes().windows(2).any(|pair| pair == b"..") {
            return self.folders.get_mut(path).ok_or(ErrorKind::NotFound.into());
        }
        let mut plain = PathBuf::new();
        path.components()
            .for_each(|part| if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) });
        self.folders.get_mut(&plain).ok_or(ErrorKind::NotFound.into())
    }

    /// A path's folder, its name, and what that stands for.
    fn look_up(&mut self, path: &Path) -> io::Result<(&mut Folder, String, Option<Entry>)> {
        let name = path.file_name().ok_or(ErrorKind::AlreadyExists)?.to_str().unwrap().to_owned();
        let folder = self.folder(path.parent().unwrap())?;
        let entry = folder.names.get(&name).copied();
        Ok((folder, name, entry))
    }
}

fn file_id(inode: usize) -> FileId {
    FileId { device: 1, inode: inode as u64, birth: 0 }
}

/// The disk as one process sees it.
#[derive(Clone)]
pub struct Process {
    machine: Machine,
    id: usize,
}

impl Process {
    pub fn kill(&self) {
        self.machine.state().kill(self.id);
    }

    /// What a file holds, if there is one. No fault strikes this.
    pub fn contents(&self, path: &Path) -> Option<Vec<u8>> {
        let mut state = self.machine.state();
        let Ok((_, _, Some(Entry::File(inode)))) = state.look_up(path) else { return None };
        Some(state.inodes[inode].cache.clone())
    }

    fn begin(&self, operation: Operation, name: &str, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.machine.state();
        state.begin(self.id, operation, name, path)?;
        Ok(state)
    }

    fn handle(
        &self,
        state: &mut State,
        inode: Option<usize>,
        path: &Path,
        access: Access,
    ) -> Box<dyn DiskFile> {
        state.inodes.extend(inode.is_none().then(Inode::default));
        state.handles += 1;
        let inode = inode.unwrap_or(state.inodes.len() - 1);
        Box::new(Handle { process: self.clone(), number: state.handles, inode, path: path.into(), access })
    }
}

impl Disk for Process {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let state = &mut *self.begin(
            if access == Access::Create { Operation::Grow } else { Operation::Look },
            "open",
            path,
        )?;
        let new = state.inodes.len();
        match state.look_up(path)? {
            (_, _, Some(Entry::File(inode))) => Ok(self.handle(state, Some(inode), path, access)),
            (_, _, Some(Entry::Folder)) => Err(ErrorKind::IsADirectory.into()),
            (folder, name, None) if access == Access::Create => {
                folder.change(vec![(name, Some(Entry::File(new)))]);
                Ok(self.handle(state, None, path, access))
            }
            (_, _, None) => Err(ErrorKind::NotFound.into()),
        }
    }

    fn scratch(&self) -> io::Result<Box<dyn DiskFile>> {
        let path = Path::new("scratch");
        Ok(self.handle(&mut *self.begin(Operation::Grow, "create", path)?, None, path, Access::Create))
    }

    fn identify(&self, path: &Path) -> io::Result<FileId> {
        let mut state = self.begin(Operation::Look, "identify", path)?;
        match state.look_up(path)?.2 {
            Some(Entry::File(inode)) => Ok(file_id(inode)),
            Some(Entry::Folder) => Ok(FileId { device: 1, inode: state.folder(path)?.id, birth: 1 }),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        Ok(self.begin(Operation::Look, "list", dir)?.folder(dir)?.names.keys().rev().cloned().collect())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.begin(Operation::Change, "create", dir)?;
        let (parent, name, None) = state.look_up(dir)? else { return Err(ErrorKind::AlreadyExists.into()) };
        parent.change(vec![(name, Some(Entry::Folder))]);
        state.handles += 1;
        let mut folder = Folder::default();
        folder.id = state.handles;
        state.folders.insert(dir.into(), folder);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "a rename between folders is not atomic everywhere");
        let mut state = self.begin(Operation::Change, "rename to", to)?;
        let (_, old_name, Some(moved)) = state.look_up(from)? else { return Err(ErrorKind::NotFound.into()) };
        let (folder, name, _) = state.look_up(to)?;
        folder.change(vec![(old_name, None), (name, Some(moved))]);
        if let Faults::AfterRenameTo(ending, fault) = state.faults
            && to.to_str().unwrap().ends_with(ending)
        {
            state.faults = Faults::After(0, fault);
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(Operation::Change, "remove", path)?;
        let (folder, name, Some(_)) = state.look_up(path)? else {
            return Err(ErrorKind::NotFound.into());
        };
        folder.change(vec![(name, None)]);
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.begin(Operation::Sync, "sync", dir)?;
        let is_done = state.meets_sync(Location::caller());
        state.folder(dir).map(|folder| _ = is_done.then(|| folder.sync()))
    }

    fn boot_id(&self) -> [u8; 16] {
        [self.machine.state().boots; 16]
    }
}

struct Handle {
    process: Process,
    number: u64,
    inode: usize,
    path: PathBuf,
    access: Access,
}

impl Handle {
    fn look<T>(&self, name: &str, look: impl FnOnce(&mut Inode) -> T) -> io::Result<T> {
        Ok(look(&mut self.process.begin(Operation::Look, name, &self.path)?.inodes[self.inode]))
    }

    /// Begins a read or a write of `length` bytes, and says how many of them it is to do.
    fn transfer(
        &self,
        operation: Operation,
        name: &str,
        length: usize,
    ) -> io::Result<(MutexGuard<'_, State>, usize)> {
        let mut state = self.process.machine.state();
        let length = match state.begin(self.process.id, operation, name, &self.path)? {
            Some(_) if length > 1 && !state.dice.one_in(4) => 1 + state.dice.below(length - 1),
            Some(_) => return Err(ErrorKind::Interrupted.into()),
            None => length,
        };
        Ok((state, length))
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        self.look("measure", |inode| inode.cache.len() as u64)
    }

    fn id(&self) -> io::Result<FileId> {
        self.look("identify", |_| file_id(self.inode))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut read = Vec::with_capacity(buffer.len());
        self.read_more_at(&mut read, offset)?;
        io::Read::read(&mut &read[..], buffer)
    }

    fn read_more_at(&self, buffer: &mut Vec<u8>, offset: u64) -> io::Result<usize> {
        let (state, length) = self.transfer(Operation::Look, "read", buffer.capacity() - buffer.len())?;
        let rest = state.inodes[self.inode].cache.get(offset as usize..).unwrap_or_default();
        let read = &rest[..length.min(rest.len())];
        buffer.extend_from_slice(read);
        Ok(read.len())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        assert_ne!(self.access, Access::Read);
        if self.path.ends_with("epochs") || self.path.to_str().unwrap().ends_with(".checkpoint.tmp") {
            let mut state = self.process.machine.state();
            let is_alive = !state.is_off && state.is_alive[self.process.id];
            state.signed.extend(is_alive.then(|| (self.path.clone(), bytes.to_vec())));
        }
        let (mut state, length) = self.transfer(Operation::Grow, "write", bytes.len())?;
        let sector_size = state.sector_size;
        state.inodes[self.inode].write(offset as usize, &bytes[..length], sector_size);
        Ok(length)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let state = &mut *self.process.begin(Operation::Change, "truncate", &self.path)?;
        state.inodes[self.inode].truncate(size as usize, state.sector_size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.process.machine.state();
        let begun = state.begin(self.process.id, Operation::Sync, "sync", &self.path);
        if state.meets_sync(Location::caller()) && !state.is_off && state.is_alive[self.process.id] {
            let inode = &mut state.inodes[self.inode];
            if begun.is_ok() { inode.sync() } else { inode.fail_sync(&mut state.dice) }
        }
        begun.map(drop)
    }

    fn lock(&self) -> io::Result<()> {
        while !self.try_lock()? {
            // Where calls do not overlap, nobody could let go.
            assert!(self.process.machine.state().has_threads, "deadlock on {}", self.path.display());
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        let holder = (self.process.id, self.number);
        self.look("lock", |inode| *inode.lock.get_or_insert(holder) == holder)
    }

    fn unlock(&self) -> io::Result<()> {
        self.process.machine.state().inodes[self.inode].lock.take_if(|(_, handle)| *handle == self.number);
        Ok(())
    }

    fn release_cache(&self) {
        let state = &mut *self.process.machine.state();
        state.struck += usize::from(state.inodes[self.inode].evict(state.sector_size));
    }
}
