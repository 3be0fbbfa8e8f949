//! The sparse Merkle tree of a log's state, on the disk. Records are only ever added, so every stored state can still
//! be walked.
//!
//! The file is neither synced nor trusted: each step down from a snapshot's root is checked against the hash above it.

use crate::{
    disk::{File, Lock, error::DiskError, interface::Access},
    error::Error,
    log::folder::Folder,
    merkle::{
        Tree,
        hash::Hash,
        sparse::{self, End, Key},
    },
    node::NodeId,
    verify::Entry,
};

const STATE: &str = "state";
/// The file's header. It keeps any record from starting at offset 0, which stands for an empty subtree.
const HEADER: &[u8] = b"stepseal state 1";
const BUFFER_BYTES: usize = 1 << 20;
/// The number of bytes first read for a record of the tree, which is enough for an inner node and for most leaves.
const FIRST_READ: usize = 256;

pub(super) enum StoreError {
    /// The file does not match its hashes, and must be rebuilt.
    Spoilt,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for StoreError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) type StoreResult<T> = Result<T, StoreError>;

/// A change to one key of the state.
pub(super) enum Change {
    /// These nodes are appended to a run.
    Extend(Vec<NodeId>),
    /// A tag or a page now points to this node or, with `None`, is removed.
    Set(Option<NodeId>),
}

#[derive(Clone)]
pub(super) struct Subtree {
    at: u64,
    pub hash: Hash,
    shape: Shape,
}

#[derive(Clone)]
enum Shape {
    Empty,
    /// A leaf: a key with a node's id, or with a run's node count and its tree's frontier.
    Entry(Key, Vec<u8>),
    Split([u64; 2]),
}

impl Subtree {
    pub const EMPTY: Self = Self { at: 0, hash: sparse::EMPTY, shape: Shape::Empty };

    fn entry(at: u64, key: Key, kept: Vec<u8>) -> StoreResult<Self> {
        Ok(Self {
            at,
            hash: sparse::entry(&key, &sparse::digest(&value_of(&kept)?)),
            shape: Shape::Entry(key, kept),
        })
    }
}

fn run_in(kept: &[u8]) -> StoreResult<Tree> {
    let resume = |(count, peaks): (&[u8; 8], &[u8])| {
        let peaks: Vec<_> = peaks.as_chunks().0.iter().copied().map(Hash).collect();
        Some(Tree { size: u64::from_le_bytes(*count), peaks })
            .filter(|run| run.size.count_ones() as usize == run.peaks.len())
    };
    kept.split_first_chunk().and_then(resume).ok_or(StoreError::Spoilt)
}

fn value_of(kept: &[u8]) -> StoreResult<Vec<u8>> {
    if kept.len() == size_of::<NodeId>() {
        return Ok(kept.into());
    }
    run_in(kept).map(|run| Entry::Run { nodes: run.size, root: run.root() }.encode())
}

pub(super) struct StateStore {
    /// The log's own tree file and its length, if this process can only read it. New records then go to a temporary
    /// file, at offsets that continue from that length.
    fixed: Option<(File, u64)>,
    open: File,
    /// The offset in the store at which the bytes in `buffer` will be written.
    end: u64,
    buffer: Vec<u8>,
    /// The file that holds the offset of each snapshot's root, in eight bytes for each snapshot. An offset that is not
    /// stored reads as zero.
    roots: Option<File>,
    lock: Option<Lock>,
}

impl StateStore {
    /// Opens the log's state store. If this process may not write there, new records go to a temporary file. `afresh`
    /// discards the stored contents.
    pub fn open(folder: &Folder, afresh: bool) -> Result<Self, DiskError> {
        let files = &folder.files;
        let dir = folder.path(STATE);
        let open = |name, access| files.open(&dir.join(name), access);
        let Ok(lock) = files.create_dir(&dir).and_then(|_| open("lock", Access::Create)) else {
            let fixed =
                open("tree", Access::Read).and_then(|file| Ok((file.size()?, file))).ok().filter(|_| !afresh);
            let roots = fixed.as_ref().and_then(|_| open("roots", Access::Read).ok());
            return Self::new(fixed.map(|(size, file)| (file, size)), files.scratch()?, roots, None);
        };
        let lock = lock.lock()?;
        if afresh {
            ["roots", "tree"].into_iter().try_for_each(|name| files.remove(&dir.join(name)))?;
        }
        Self::new(None, open("tree", Access::Create)?, Some(open("roots", Access::Create)?), Some(lock))
    }

    /// Creates an empty store in a temporary file outside the log.
    pub fn temporary(folder: &Folder) -> Result<Self, DiskError> {
        Self::new(None, folder.files.scratch()?, None, None)
    }

    fn new(
        fixed: Option<(File, u64)>,
        open: File,
        roots: Option<File>,
        lock: Option<Lock>,
    ) -> Result<Self, DiskError> {
        let end = fixed.as_ref().map_or_else(|| open.size(), |&(_, size)| Ok(size))?;
        Ok(Self { fixed, open, end, buffer: if end == 0 { HEADER.into() } else { Vec::new() }, roots, lock })
    }

    /// Returns the number of snapshots for which the `roots` file has a slot.
    pub fn slots(&self) -> StoreResult<usize> {
        Ok(self.roots.as_ref().map_or(Ok(0), File::size)? as usize / 8)
    }

    /// Returns the tree that was stored for the `n`th snapshot, if its root is `hash`.
    pub fn root(&self, n: usize, hash: Hash) -> StoreResult<Option<Subtree>> {
        let slot = self.roots.as_ref().map(|roots| roots.read(8 * n as u64, 8)).transpose()?;
        match slot.and_then(|slot| slot.try_into().ok()).map(|slot| self.load(u64::from_le_bytes(slot))) {
            Some(Err(StoreError::Spoilt)) => Ok(None),
            found => Ok(found.transpose()?.filter(|tree| tree.hash == hash)),
        }
    }

    pub fn keep_root(&self, n: usize, tree: &Subtree) -> StoreResult<()> {
        let roots = self.roots.as_ref().filter(|_| self.lock.is_some());
        Ok(roots.map_or(Ok(()), |roots| roots.write(8 * n as u64, &tree.at.to_le_bytes()))?)
    }

    /// Returns what is at the end of a key's path, and the sibling hashes along the path, top first.
    pub fn path(&self, mut tree: Subtree, key: &Key) -> StoreResult<(End, Vec<Hash>)> {
        let mut siblings = Vec::new();
        loop {
            let end = match &tree.shape {
                Shape::Empty => End::Empty,
                Shape::Entry(own, kept) if own == key => End::Value(value_of(kept)?),
                Shape::Entry(other, kept) => End::Other(*other, sparse::digest(&value_of(kept)?)),
                Shape::Split(_) => {
                    let mut halves = self.halves(tree, siblings.len())?;
                    halves.rotate_left(sparse::goes_right(key, siblings.len()).into());
                    let sibling;
                    [tree, sibling] = halves;
                    siblings.push(sibling.hash);
                    continue;
                }
            };
            return Ok((end, siblings));
        }
    }

    /// Applies changes to distinct keys, and returns the new tree. Only the paths to those keys are written.
    pub fn change(&mut self, tree: Subtree, mut changes: Vec<(Key, Change)>) -> StoreResult<Subtree> {
        changes.sort_unstable_by_key(|(key, _)| *key);
        let changed = self.apply(tree, 0, &changes)?;
        self.flush().map(|()| changed)
    }

    /// Applies sorted changes to a subtree. The recursion goes no deeper than a key has bits.
    fn apply(&mut self, tree: Subtree, depth: usize, changes: &[(Key, Change)]) -> StoreResult<Subtree> {
        match (&tree.shape, changes) {
            (_, []) => return Ok(tree),
            (Shape::Empty, [(key, change)]) => return self.put(*key, None, change),
            (Shape::Entry(own, kept), [(key, change)]) if own == key => {
                return self.put(*key, Some(kept), change);
            }
            _ => {}
        }
        let [left, right] = self.halves(tree, depth)?;
        let sides = changes.split_at(changes.partition_point(|(key, _)| !sparse::goes_right(key, depth)));
        let left = self.apply(left, depth + 1, sides.0)?;
        let right = self.apply(right, depth + 1, sides.1)?;
        Ok(match (&left.shape, &right.shape) {
            (Shape::Empty | Shape::Entry(..), Shape::Empty) => left,
            (Shape::Empty, Shape::Entry(..)) => right,
            _ => {
                let hash = sparse::split(&left.hash, &right.hash);
                let halves = [left.at, right.at];
                let at = self.add(&[&[0; 2], &hash.0, halves.map(u64::to_le_bytes).as_flattened()])?;
                Subtree { at, hash, shape: Shape::Split(halves) }
            }
        })
    }

    fn put(&mut self, key: Key, before: Option<&[u8]>, change: &Change) -> StoreResult<Subtree> {
        let kept: Vec<u8> = match change {
            Change::Set(None) => return Ok(Subtree::EMPTY),
            Change::Set(Some(id)) => id.0.into(),
            Change::Extend(ids) => {
                let mut run = before.map_or(Ok(Tree::default()), run_in)?;
                for id in ids.iter() {
                    run.push(Hash::leaf(&id.0), drop);
                }
                run.size.to_le_bytes().into_iter().chain(run.peaks.iter().flat_map(|peak| peak.0)).collect()
            }
        };
        let at = self.add(&[&(kept.len() as u16).to_le_bytes(), &key, &kept])?;
        Subtree::entry(at, key, kept)
    }

    fn halves(&self, tree: Subtree, depth: usize) -> StoreResult<[Subtree; 2]> {
        Ok(match tree.shape {
            _ if depth >= 8 * size_of::<Key>() => return Err(StoreError::Spoilt),
            Shape::Entry(key, _) if sparse::goes_right(&key, depth) => [Subtree::EMPTY, tree],
            Shape::Empty | Shape::Entry(..) => [tree, Subtree::EMPTY],
            Shape::Split([left, right]) => {
                let halves = [self.load(left)?, self.load(right)?];
                Some(halves)
                    .filter(|[left, right]| sparse::split(&left.hash, &right.hash) == tree.hash)
                    .ok_or(StoreError::Spoilt)?
            }
        })
    }

    fn load(&self, at: u64) -> StoreResult<Subtree> {
        if at == 0 {
            return Ok(Subtree::EMPTY);
        }
        let mut bytes = self.read(at, FIRST_READ)?;
        let length = usize::from(u16::from_le_bytes(*bytes.first_chunk().ok_or(StoreError::Spoilt)?));
        if 34 + length > FIRST_READ {
            bytes = self.read(at, 34 + length)?;
        }
        let (&first, rest) = bytes.get(2..).and_then(<[u8]>::split_first_chunk).ok_or(StoreError::Spoilt)?;
        match (length, rest.as_chunks().0) {
            (0, &[left, right, ..]) => Ok(Subtree {
                at,
                hash: Hash(first),
                shape: Shape::Split([left, right].map(u64::from_le_bytes)),
            }),
            _ => Subtree::entry(at, first, rest.get(..length).ok_or(StoreError::Spoilt)?.into()),
        }
    }

    fn read(&self, at: u64, length: usize) -> StoreResult<Vec<u8>> {
        match &self.fixed {
            _ if at >= self.end => Err(StoreError::Spoilt),
            Some((file, size)) if at < *size => Ok(file.read(at, length)?),
            _ => Ok(self.open.read(at - self.fixed_bytes(), length)?),
        }
    }

    fn fixed_bytes(&self) -> u64 {
        self.fixed.as_ref().map_or(0, |&(_, size)| size)
    }

    fn add(&mut self, parts: &[&[u8]]) -> StoreResult<u64> {
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        let at = self.end + self.buffer.len() as u64;
        for part in parts.iter() {
            self.buffer.extend_from_slice(part);
        }
        Ok(at)
    }

    fn flush(&mut self) -> StoreResult<()> {
        self.open.write(self.end - self.fixed_bytes(), &self.buffer)?;
        self.end += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
