//! The log as one handle sees it: the durable nodes, and the index over exactly those.

use std::{
    mem,
    ops::Range,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use foldhash::HashMap;

use crate::{
    error::{ConsistencyError, Error, NetworkError, Result, top::unless_damaged},
    log::{
        epoch::{extent::Extent, file::Epochs},
        folder::Folder,
        index::{
            IndexFile, IndexPart, Keep, Memtable,
            entry::{self, RecentRuns},
        },
        validate::rehash::{KnownIds, ids_in},
    },
    merkle::{self, GROUP, KEPT_LEVEL, Tree, hash::Hash, size::TreeSize, subtrees::Subtrees},
    node::{NodeId, erasure::Erasures, header::source_in},
    parallel::locked,
    segment::{Depth, Frame, Position, Rest, Segments, Source, Span},
};

/// The number of sealed nodes from which a reader saves the index that it had to build, to spare the next reader the
/// work.
const WORTH_KEEPING: u64 = 1024;
const OUTRUNS: &str = "it covers nodes that the log does not have, as if the log had been cut short";

/// What a handle may do to the index folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IndexAccess {
    Write,
    /// The handle removes bad index files and adds missing ones, if the folder is writable.
    Mend,
    /// The handle changes no index file, so that any evidence of damage stays as it is.
    Inspect,
}

pub(crate) struct View {
    pub folder: Arc<Folder>,
    access: IndexAccess,
    pub extent: Extent,
    pub files: Vec<Arc<IndexFile>>,
    pub memtable: Memtable,
    pub recent_runs: RecentRuns,
    /// The log size up to which a writer has read its nodes back and checked them since indexing them.
    pub read_back_to: u64,
    /// The paths of the index files that were rejected as bad but are still in the folder, so that they are not opened
    /// again.
    pub distrusted: Vec<PathBuf>,
    /// The error for an index file that reaches further than the log, which shows that the log has lost its end.
    pub outrun: Option<Error>,
    pub known_erasures: Mutex<KnownErasures>,
    pub known_sources: Mutex<KnownSources>,
    /// A flag that, once set, makes every read of nodes fail.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl View {
    /// Opens the log and its index files. [`Self::catch_up`] then reads the nodes that the index files do not cover.
    pub fn open(folder: &Arc<Folder>, access: IndexAccess) -> Result<Self> {
        // The index files are listed first, so that a running writer cannot get them ahead of the extent.
        let chain = folder.index.chain(&[], &[]);
        let mut view = Self {
            folder: folder.clone(),
            access,
            extent: Self::extent(folder, access)?,
            files: Vec::new(),
            memtable: Memtable::new(Position::start_of(0), Tree::default()),
            recent_runs: RecentRuns::default(),
            read_back_to: 0,
            outrun: None,
            known_erasures: Mutex::default(),
            known_sources: Mutex::default(),
            interrupt: None,
            distrusted: Vec::new(),
        };
        view.adopt(chain.files, chain.rejected)?;
        Ok(view)
    }

    fn extent(folder: &Folder, access: IndexAccess) -> Result<Extent> {
        match access {
            IndexAccess::Write => Extent::for_writing(folder),
            IndexAccess::Mend | IndexAccess::Inspect => Extent::despite_damage(folder),
        }
    }

    /// Brings the view up to date with what other handles have written.
    pub fn refresh(&mut self) -> Result<()> {
        let chain = self.folder.index.chain(&self.files, &self.distrusted);
        self.extent = Self::extent(&self.folder, self.access)?;
        self.adopt(chain.files, chain.rejected)?;
        self.catch_up()
    }

    /// Runs `work`, and again after rebuilding any index file that it finds to be bad.
    pub fn healing<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut result = work(self);
        // Each round drops a file for good, unless the disk spoils new ones as fast as they are made.
        for _ in 0..self.files.len() + 1 {
            let Err(error @ Error::BadIndex { .. }) = result else { break };
            result = self.discard(error).and_then(|()| self.catch_up()).and_then(|()| work(self));
        }
        result
    }

    /// Stops using the index file that `error` names, and the index files after it.
    pub fn discard(&mut self, error: Error) -> Result<()> {
        let mut files = self.files.clone();
        if let Error::BadIndex { file, .. } = &error {
            files.truncate(files.iter().position(|open| open.path == *file).unwrap_or(files.len()));
        }
        self.adopt(files, vec![error])
    }

    /// Switches the view to as many of these index files as agree with the log, and resets the memtable unless it
    /// follows the last of them. Bad files are deleted if that is allowed, and otherwise ignored from now on.
    fn adopt(&mut self, files: Vec<Arc<IndexFile>>, mut rejected: Vec<Error>) -> Result<()> {
        let root = files.last().map_or_else(Hash::empty, |last| last.footer.root_after);
        let memtable_fits = root == self.memtable.root_before && self.memtable.end <= self.extent.end;
        let indexed = files.last().map_or(0, |last| last.nodes().end);
        self.files = files;
        if indexed != self.memtable.nodes().start || !memtable_fits {
            // The nodes that were indexed keep their names, unless the log has lost or changed them.
            let known = mem::take(&mut *locked(&self.known_sources)).sources;
            let tree_before = (TreeSize(self.size()), self.latest_root());
            self.clear_memtable();
            while let Some(last) = self.files.last().cloned() {
                match self.memtable_after(&last) {
                    Ok(memtable) => {
                        self.memtable = memtable;
                        break;
                    }
                    Err(error @ Error::BadIndex { .. }) => {
                        rejected.push(error);
                        self.files.pop();
                    }
                    Err(error) => {
                        self.files.clear();
                        return Err(error);
                    }
                }
            }
            if !known.names.is_empty() && self.check_extends(tree_before).is_ok() {
                locked(&self.known_sources).sources = known;
            }
        }
        // With its end damaged, the log may only seem to disagree with the index.
        let may_remove = self.access != IndexAccess::Inspect && self.extent.any_damage().is_none();
        for error in rejected {
            if let Error::BadIndex { file, cause } = &error
                && (!may_remove || self.folder.files.remove(file).is_err())
            {
                self.distrusted.push(file.clone());
                self.outrun = self.outrun.take().or((*cause == OUTRUNS).then(|| error.clone()));
            }
        }
        Ok(())
    }

    fn clear_memtable(&mut self) {
        self.memtable = Memtable::new(Position::start_of(0), Tree::default());
        (self.recent_runs, self.read_back_to, self.known_erasures, self.known_sources) = Default::default();
    }

    /// Returns an empty memtable that follows the `last` index file. It fails if the index files reach beyond the log,
    /// or describe another history, such as that of a diverged copy.
    fn memtable_after(&self, last: &IndexFile) -> Result<Memtable> {
        let end = last.footer.end;
        if end > self.extent.end || end.size > self.extent.end.size {
            return Err(last.wrong(OUTRUNS));
        }
        let tree = Tree::resume(self, TreeSize(end.size))?;
        let epoch = unless_damaged(self.epochs().local_within(end.size))?.flatten();
        let mut agrees = tree.root() == last.footer.root_after;
        if let Some(epoch) = &epoch {
            agrees &= self.root(epoch.end.size)? == epoch.root;
        }
        if epoch.is_none_or(|epoch| epoch.end.size < end.size) {
            let index = end.size - 1;
            let id = last.id(end.size - 1)?;
            let stored = self.segments().frame_of(index, self.position_near(index)?, Depth::Ids);
            let stored = stored
                .map_err(Error::from)
                .and_then(|frame| Ok(ids_in(self, &frame)?[(index - frame.start.size) as usize]));
            // An index is what keeps the nodes after a damaged one readable, so damage is not held against it.
            agrees &= match unless_damaged(stored)? {
                Some(stored) => stored == id.0,
                None => self.is_damaged_through(end)?,
            };
        }
        if agrees {
            Ok(Memtable::new(end, tree))
        } else {
            Err(last.wrong("it is of another history than the log's"))
        }
    }

    /// Indexes the durable nodes that are not indexed yet. After an error, the nodes before the fault are usable.
    pub fn catch_up(&mut self) -> Result<()> {
        let before = self.size();
        let scanned = self.absorb_rest();
        let sealed = match scanned {
            Ok(()) => Some(self.epochs().last.clone()),
            Err(_) => unless_damaged(self.epochs().local_within(self.size()))?.flatten(),
        };
        if let Some(sealed) =
            sealed.filter(|sealed| sealed.end.size > before && self.access != IndexAccess::Inspect)
        {
            let root = (sealed.end.size <= self.size()).then(|| self.root(sealed.end.size)).transpose();
            if !root.as_ref().is_ok_and(|&root| root == Some(sealed.root)) {
                let cause = format!(
                    "the stored ids do not lead to the root of epoch {}; audit the log",
                    sealed.number
                );
                // A second try must not find the nodes indexed and take them for checked.
                self.files.clear();
                self.clear_memtable();
                return root.and(Err(self.epochs().damage(sealed.number, None, cause).into()));
            }
            if self.access == IndexAccess::Mend
                && scanned.is_ok()
                && sealed.end.size - before >= WORTH_KEEPING
            {
                self.flush()?;
            }
        }
        scanned.map_err(|error| self.bounded(error))?;
        self.extent.damage.clone().filter(|_| !self.is_complete()).map_or(Ok(()), Err)
    }

    fn absorb_rest(&mut self) -> Result<()> {
        if self.size() != self.extent.end.size {
            for span in self.folder.segments().scan(self.memtable.end, self.extent.end) {
                let frame = span?.load(Depth::Ids)?;
                frame.check(Depth::Heads)?;
                self.flush_if_full()?;
                self.absorb(&frame)?;
            }
        }
        self.memtable.end = self.extent.end;
        Ok(())
    }

    /// Returns whether every durable node is indexed. After [`Self::catch_up`], this is false only if that call failed.
    pub fn is_complete(&self) -> bool {
        self.size() == self.extent.end.size && self.extent.rest != Some(Rest::Damaged)
    }

    /// Indexes the next frame, which must be loaded to [`Depth::Ids`] at least.
    pub fn absorb(&mut self, frame: &Frame) -> Result<()> {
        let log = self.folder.config.id;
        let mut recent_runs = mem::take(&mut self.recent_runs);
        // All that can fail comes first, so that the memtable never holds part of a frame.
        let ids = ids_in(self, frame)?;
        let mut heads = Vec::with_capacity(ids.len());
        for head in frame.heads() {
            let head = head?;
            heads.push((head, recent_runs.advance(&head, log, |run| self.run_before(run, head.index))?));
        }
        recent_runs.trim();
        self.recent_runs = recent_runs;

        if heads.iter().any(|(head, _)| source_in(head.names.run).is_some()) {
            locked(&self.known_sources).is_current = false;
        }
        self.memtable.begin(frame);
        for ((head, run), &id) in heads.iter().zip(&*ids) {
            entry::terms_of(head, &NodeId(id), log, *run, |table, term| self.memtable.add(table, term));
            self.memtable.push(NodeId(id));
        }
        Ok(())
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.memtable.is_full() { self.flush() } else { Ok(()) }
    }

    /// Writes the memtable to an index file, and empties it.
    pub fn flush(&mut self) -> Result<()> {
        if self.memtable.nodes().is_empty() {
            return Ok(());
        }
        let directory = &self.folder.index;
        let file = match self.access {
            IndexAccess::Write => self.memtable.write(directory, Keep::InLog),
            IndexAccess::Mend => self
                .memtable
                .write(directory, Keep::InLog)
                .or_else(|_| self.memtable.write(directory, Keep::Outside)),
            IndexAccess::Inspect => self.memtable.write(directory, Keep::Outside),
        }?;
        self.files.push(file.into());
        self.memtable.restart();
        Ok(())
    }

    pub fn epochs(&self) -> &Epochs {
        &self.extent.epochs
    }

    pub fn segments(&self) -> &Segments {
        &self.extent.segments
    }

    pub fn size(&self) -> u64 {
        self.memtable.nodes().end
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &dyn IndexPart> {
        self.files.iter().map(|file| &**file as &dyn IndexPart).chain([&self.memtable as &dyn IndexPart])
    }

    /// Returns the position in `files` of the index file that covers node `index`, or `files.len()` if the memtable
    /// covers it.
    #[inline]
    pub fn part_number(&self, index: u64) -> usize {
        self.files.partition_point(|file| file.footer.end.size <= index)
    }

    #[inline]
    fn part(&self, index: u64) -> &dyn IndexPart {
        self.files.get(self.part_number(index)).map_or(&self.memtable, |file| &**file)
    }

    #[inline]
    pub fn id(&self, index: u64) -> Result<NodeId> {
        self.part(index).id(index)
    }

    /// Returns the ids of a range of nodes. It panics if any of them is beyond the view.
    pub fn ids(&self, mut nodes: Range<u64>) -> Result<Vec<NodeId>> {
        let mut ids = Vec::with_capacity(nodes.end.saturating_sub(nodes.start) as usize);
        while !nodes.is_empty() {
            let part = self.part(nodes.start);
            let end = nodes.end.min(part.nodes().end);
            assert!(end > nodes.start, "node @{} is beyond the view", nodes.start);
            part.add_ids(nodes.start..end, &mut ids)?;
            nodes.start = end;
        }
        Ok(ids)
    }

    /// Returns the start of the frame that holds node `index`, or of a frame shortly before that one.
    pub fn position_near(&self, index: u64) -> Result<Position> {
        let (size, offset) = self.part(index).frame_near(index)?;
        let active = self.extent.end.segment;
        let segment = if index >= active { active } else { self.closed_segment_of(index)? };
        // An index that was built from a merged file does not know where its segments start.
        Ok(if size < segment { Position::start_of(segment) } else { Position { segment, offset, size } })
    }

    /// Returns the first index of a closed segment's file, or of the segment within it, that holds node `index`.
    fn closed_segment_of(&self, index: u64) -> Result<u64> {
        // The epochs answer without listing the segments, which takes longer the more there are, but only once.
        if self.segments().is_worth_sparing_listing()
            && let Ok(Some(nodes)) = self.epochs().segment_of(index)
            && nodes.contains(&index)
        {
            return Ok(nodes.start);
        }
        Ok(self.segments().segment_of(index)?)
    }

    /// Fails if the `interrupt` flag is set, which means that the client has stopped waiting for the current read.
    pub fn check_wanted(&self) -> Result<()> {
        match &self.interrupt {
            Some(flag) if flag.load(Relaxed) => Err(NetworkError::ClientLeft.into()),
            _ => Ok(()),
        }
    }

    /// Returns the frame that holds node `index`. That node is sound, but others in the frame may be damaged.
    pub fn frame(&self, index: u64, depth: Depth) -> Result<Frame> {
        self.check_wanted()?;
        let near = self.position_near(index)?;
        self.segments().frame_of(index, near, depth).or_else(|error| self.salvage(index, near, error.into()))
    }

    /// Returns an iterator over the stored frames and cold blocks that hold a range of nodes, in order.
    pub fn scan(&self, nodes: Range<u64>) -> Result<impl Iterator<Item = Result<Span>> + Send> {
        self.check_wanted()?;
        let from = match nodes.is_empty() {
            true => self.memtable.end,
            false => self.segments().start_for(nodes.start, self.position_near(nodes.start)?)?,
        };
        let mut spans = self.segments().scan(from, self.memtable.end);
        let mut next = nodes.start;
        let until_end = std::iter::from_fn(move || {
            let span = if next < nodes.end { spans.next()? } else { return None };
            next = span.as_ref().map_or(nodes.end, |span| span.nodes().end.max(next));
            Some(span.map_err(Error::from))
        });
        Ok(until_end.filter(move |span| !matches!(span, Ok(span) if span.nodes().end <= nodes.start)))
    }

    /// Returns the roots of the complete subtrees over the first `size` nodes, largest first.
    pub fn frontier(&self, size: u64) -> Result<Vec<Hash>> {
        Ok(Tree::resume(self, TreeSize(size))?.frontier())
    }

    /// Returns the root over the first `size` nodes, computed from the hashes in the index.
    pub fn root(&self, size: u64) -> Result<Hash> {
        merkle::root(self, TreeSize(size))
    }

    /// Returns the root over all the nodes in the view, computed from the frontier in memory.
    pub fn latest_root(&self) -> Hash {
        self.memtable.tree.root()
    }

    /// Checks that the log once had this size and root.
    pub fn check_extends(&self, (size, root): (TreeSize, Hash)) -> Result<()> {
        if size.0 > self.size() {
            return Err(ConsistencyError::CutShort { signed: size, size: TreeSize(self.size()) }.into());
        }
        if self.root(size.0)? == root { Ok(()) } else { Err(ConsistencyError::Rewritten(size).into()) }
    }

    /// Returns the root over the first `size` nodes, which must be sealed, after proving that the last epoch extends
    /// it.
    pub fn proven_root(&self, size: TreeSize) -> Result<Hash> {
        let root = self.root(size.0)?;
        let sealed = self.epochs().last.tree();
        let proof = merkle::prove_consistency(self, size, sealed.0)?;
        merkle::check_consistency(&proof, (size, root), sealed).map_err(|_| self.wrong_tree(size.0))?;
        Ok(root)
    }

    /// Returns the error to report when the index's hashes near node `index` do not lead to the expected root.
    pub fn wrong_tree(&self, index: u64) -> Error {
        let cause = "its hashes do not lead to the tree's root";
        match self.files.get(self.part_number(index)).or(self.files.last()) {
            Some(file) => file.wrong(cause),
            None => Error::BadMemory,
        }
    }

    /// Computes a subtree's root from its nodes' ids, for a level below those that the index keeps.
    fn subtree_from_ids(&self, level: u32, position: u64) -> Result<Hash> {
        let mut leaves = [Hash([0; 32]); GROUP / 2];
        let leaves = &mut leaves[..1 << level];
        for (index, leaf) in (position << level..).zip(&mut *leaves) {
            *leaf = Hash::leaf(&self.id(index)?.0);
        }
        Ok(merkle::fold(leaves))
    }
}

impl Subtrees for View {
    type Error = Error;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash> {
        if level < KEPT_LEVEL {
            return self.subtree_from_ids(level, position);
        }
        self.part(((position + 1) << level) - 1).kept_hash(merkle::kept_position(level, position))
    }
}

/// The logs that nodes were adopted from.
#[derive(Default)]
pub(crate) struct Sources {
    pub(super) by_name: HashMap<Vec<u8>, Source>,
    /// The name of the source that each run of adoption records is of, if any, by the index of the run's first node.
    pub(super) names: HashMap<u64, Option<String>>,
}

/// A cache of the log's sources, which every commit needs.
#[derive(Default)]
pub(crate) struct KnownSources {
    pub(super) sources: Arc<Sources>,
    /// Whether no adoption record has been indexed since `sources` were found.
    pub(super) is_current: bool,
}

/// A cache of the log's erasure records.
#[derive(Default)]
pub(crate) struct KnownErasures {
    /// The log size for which `count` and `nearby` hold.
    pub(super) size: u64,
    /// The number of nodes in the run of erasure records.
    pub(super) count: u64,
    /// The cached erasure records among the log's first `all_below` nodes.
    pub(super) all: Arc<Erasures>,
    pub(super) all_below: u64,
    /// The range of nodes that was last looked up, and the erasure records that cover any of them.
    pub(super) nearby: (Range<u64>, Arc<Erasures>),
    /// The cost so far of filling `nearby`, in lookups made and records read. Once it reaches `count`, all the erasure
    /// records are loaded instead.
    pub(super) spent: u64,
}

impl KnownIds for View {
    fn count(&self) -> u64 {
        self.size()
    }

    #[inline]
    fn id(&self, index: u64) -> Result<NodeId> {
        View::id(self, index)
    }

    fn ids(&self, nodes: Range<u64>) -> Result<Vec<NodeId>> {
        View::ids(self, nodes)
    }
}
