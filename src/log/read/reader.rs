//! The handle that reads nodes.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{Arc, Mutex, PoisonError, RwLock, atomic::AtomicBool},
};

use serde::{Deserialize, Serialize};

use super::{
    lookup::RunStarts,
    view::{IndexAccess, View},
};
use crate::{
    error::{Error, LookupError, Result},
    log::{
        epoch::record::Epoch,
        folder::Folder,
        index::entry::{Name, Starts},
        role::Role,
        validate::rehash::Rehashed,
    },
    merkle::{hash::Hash, size::TreeSize},
    node::{Index, Node, NodeId, Time, qualified},
    segment::{Depth, Source, log_id::LogId},
    verify::VerifierKey,
};

/// The most candidates that are looked up for an ambiguous id prefix.
const MAX_CANDIDATES: usize = 10;
/// The length from which an id prefix makes a key or run of the same name ambiguous. A shorter prefix counts only if
/// nothing has that name, or else most short keys would be ambiguous.
const SHORTEST_RIVAL_PREFIX: usize = 4;

/// A handle that reads a log as it was when opened or last refreshed. It takes no lock and needs no signing key or
/// write access. A [`Reader`](crate::Reader) dereferences to this type.
///
/// Every node that it returns has been hashed again and compared with the tree.
pub struct FolderReader {
    pub(crate) folder: Arc<Folder>,
    view: RwLock<View>,
    /// The damage, if any, that keeps this reader from seeing the log's later nodes.
    stuck: Mutex<Option<Error>>,
}

/// A summary of a run, which is a named line of history such as one conversation or task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The run's name.
    #[serde(rename = "run")]
    pub name: String,
    /// The number of the run's own nodes.
    pub nodes: u64,
    /// The index of the run's oldest node.
    pub first_index: Index,
    /// The index of the run's newest node.
    pub head_index: Index,
    /// The id of the run's newest node.
    pub head: NodeId,
}

impl FolderReader {
    pub(crate) fn open(folder: Arc<Folder>) -> Result<Self> {
        Self::open_as(folder, IndexAccess::Mend)
    }

    /// Opens a reader that changes nothing in the log's folder, not even the index files.
    pub(crate) fn open_untouched(folder: Arc<Folder>) -> Result<Self> {
        Self::open_as(folder, IndexAccess::Inspect)
    }

    fn open_as(folder: Arc<Folder>, access: IndexAccess) -> Result<Self> {
        let reader =
            Self { view: RwLock::new(View::open(&folder, access)?), folder, stuck: Mutex::default() };
        reader.update(View::catch_up).map(|()| reader)
    }

    /// Brings the reader up to date with the commits made since it was opened or last refreshed.
    ///
    /// It fails if the log's files cannot be read. Damage that only hides the newest nodes is reported by
    /// [`Self::damage`] instead.
    pub fn refresh(&self) -> Result<()> {
        self.update(View::refresh)
    }

    /// Applies `change` to the view. Damage that hides later nodes is stored and not returned, since the nodes before
    /// it can still be read.
    fn update(&self, change: fn(&mut View) -> Result<()>) -> Result<()> {
        let mut view = self.view.write().unwrap_or_else(PoisonError::into_inner);
        let result = view.healing(change);
        let stuck =
            result.clone().err().filter(|error| matches!(error, Error::Damaged(_)) && !view.is_complete());
        *self.stuck.lock().unwrap_or_else(PoisonError::into_inner) = stuck.clone();
        if stuck.is_some() { Ok(()) } else { result }
    }

    /// Returns how many nodes can be read, and the damage that hides any later ones.
    pub(crate) fn in_sight(&self) -> (u64, Option<Error>) {
        self.peek(|view| {
            (if self.stuck().is_some() { view.size() } else { view.extent.end.size }, self.stuck())
        })
    }

    fn stuck(&self) -> Option<Error> {
        self.stuck.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the damage that was found on opening or refreshing, if any. Such damage may hide the newest nodes or
    /// epochs.
    pub fn damage(&self) -> Option<Error> {
        self.stuck().or_else(|| self.peek(|view| view.extent.any_damage()))
    }

    /// Runs `query` on a view of the whole log. It fails if damage hides some of the nodes.
    pub(crate) fn with_view<T>(&self, query: impl Fn(&View) -> Result<T>) -> Result<T> {
        let answer = self.find(|view| view.is_complete().then(|| query(view)).transpose());
        Ok(answer?.expect("only damage leaves a view incomplete"))
    }

    /// Runs `query` on the nodes that can be read, and again after rebuilding any index file that turns out to be bad.
    /// If the query finds nothing while damage hides later nodes, the damage is returned as the error.
    pub(crate) fn find<T>(&self, query: impl Fn(&View) -> Result<Option<T>>) -> Result<Option<T>> {
        let answer = self.peek(|view| match query(view) {
            Ok(None) if !view.is_complete() => self.stuck().map(Err),
            Err(Error::BadIndex { .. }) => None,
            answer => Some(answer),
        });
        answer.unwrap_or_else(|| {
            let mut view = self.view.write().unwrap_or_else(PoisonError::into_inner);
            view.healing(|view| view.catch_up().and_then(|()| query(view)))
        })
    }

    /// Runs `work`, whose reads through this reader fail once `flag` is set.
    pub(crate) fn interruptible<T>(&self, flag: Option<&Arc<AtomicBool>>, work: impl FnOnce() -> T) -> T {
        let watch = |flag| self.view.write().unwrap_or_else(PoisonError::into_inner).interrupt = flag;
        watch(flag.cloned());
        let result = work();
        watch(None);
        result
    }

    fn peek<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        look(&self.view.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns the log's random id.
    pub fn id(&self) -> LogId {
        self.folder.config.id
    }

    /// Returns the current verifier key, as the log's own files state it. A verifier should get the key from a source
    /// that it trusts instead.
    pub fn key(&self) -> VerifierKey {
        self.peek(|view| view.epochs().last.key.clone())
    }

    /// Returns every verifier key that the log's epochs name, oldest first. It fails if an epoch record is damaged or
    /// cannot be read.
    pub fn keys(&self) -> Result<Vec<VerifierKey>> {
        self.peek(|view| view.epochs().keys())
    }

    /// Returns whether the log was created with [`Settings::reproducible`](crate::Settings::reproducible).
    pub fn is_reproducible(&self) -> bool {
        self.folder.config.reproducible
    }

    /// Returns whether the log's payloads are encrypted.
    pub fn is_encrypted(&self) -> bool {
        self.folder.secrecy.is_encrypted()
    }

    /// Returns whether the log's payloads are encrypted and the secret is missing. Headers and proofs can still be
    /// read.
    pub fn is_locked(&self) -> bool {
        self.folder.secrecy.is_locked()
    }

    /// Returns the number of nodes in the log, sealed or not.
    pub fn size(&self) -> TreeSize {
        TreeSize(self.peek(|view| view.extent.end.size))
    }

    /// Returns the node at an index. It fails if there is no such node, the node is damaged or cannot be read, or the
    /// log is encrypted and its secret is missing.
    pub fn node(&self, index: Index) -> Result<Node> {
        self.folder.check_unlocked().and_then(|()| self.node_to_prove(index))
    }

    /// Returns the node at an index, for making a proof. If the log is encrypted and its secret is missing, the
    /// payloads are withheld, whereas [`Self::node`] fails.
    pub(crate) fn node_to_prove(&self, index: Index) -> Result<Node> {
        self.with_record(index, |view, rehashed| view.node_from(&rehashed, 0))
    }

    pub(crate) fn with_record<T>(
        &self,
        index: Index,
        take: impl Fn(&View, Rehashed<'_>) -> Result<T>,
    ) -> Result<T> {
        let found = self.find(|view| {
            let frame = (index.0 < view.size()).then(|| view.frame(index.0, Depth::Whole)).transpose()?;
            frame.map(|frame| take(view, Rehashed::records(view, vec![frame.record(index.0)?])?)).transpose()
        });
        found?.ok_or_else(|| Error::Lookup(LookupError::NoNode(format!("@{index}"))))
    }

    /// Returns the index of the node with this id, or `None` if there is none. It fails if the log cannot be read, or
    /// damage may hide the node.
    pub fn find_id(&self, id: &NodeId) -> Result<Option<Index>> {
        self.find(|view| Ok(view.find_id(id)?.map(Index)))
    }

    /// Returns the index of the node with this key, or `None` if there is none. Adopted nodes are not searched. It
    /// fails if the log cannot be read, or damage may hide the node.
    pub fn find_key(&self, key: &str) -> Result<Option<Index>> {
        self.find(|view| Ok(view.find_name(Name::key(Source::LOCAL, key.as_bytes()))?.map(Index)))
    }

    /// Returns the index of the node that `name` refers to. The name may be an id or the start of one, `@INDEX`, a key,
    /// a run (meaning its head) or a tag. An adopted key or run is written `SOURCE:NAME`.
    ///
    /// A whole id, an index and a tag each win over any other meaning, so that no later node can take them away.
    /// Otherwise it fails with [`LookupError::Ambiguous`] if the name fits several nodes. It also fails if the name
    /// fits no node, or the log cannot be read.
    pub fn resolve(&self, name: &str) -> Result<Index> {
        Ok(self.resolve_how(name)?.0)
    }

    /// Returns the index of the node that an id, `@INDEX`, key, run or tag refers to, and whether the name matched only
    /// as a run, meaning its head. The rules are those of [`Self::resolve`].
    pub(crate) fn resolve_how(&self, name: &str) -> Result<(Index, bool)> {
        let resolved = self.find(|view| {
            if let Some(index) = name.parse().map_or(Ok(None), |id| view.find_id(&id))? {
                return Ok(Some((Index(index), false)));
            }
            let by_index = name.strip_prefix('@').and_then(|digits| digits.parse().ok());
            if let Some(index) = by_index.filter(|&index| index < view.size()) {
                return Ok(Some((Index(index), false)));
            }
            if let Some(index) = view.tagged(name)?.filter(|_| view.is_complete()) {
                return Ok(Some((Index(index), false)));
            }
            let named = [
                (view.find_name(Name::key(Source::LOCAL, name.as_bytes()))?, "key"),
                (view.run_head(name.as_bytes())?.filter(|_| view.is_complete()), "run"),
            ];
            let (source, own_name) = view.split_source(name)?.unzip();
            let adopted = source.zip(own_name).map_or(Ok::<_, Error>([None; 2]), |(source, name)| {
                Ok([
                    view.find_name(Name::key(source, name.as_bytes()))?,
                    view.head_in(Name::run(source, name.as_bytes()))?,
                ])
            })?;
            let named = named.into_iter().chain(adopted.into_iter().zip(["adopted key", "adopted run"]));
            let mut found: Vec<_> = named.filter_map(|(index, how)| Some((index?, how))).collect();
            if found.is_empty() || name.len() >= SHORTEST_RIVAL_PREFIX {
                found.extend(
                    view.find_id_prefix(name, MAX_CANDIDATES)?.into_iter().map(|index| (index, "id")),
                );
            }
            let is_only_run = found.iter().all(|(_, how)| how.ends_with("run"));
            found.sort_by_key(|&(index, _)| index);
            found.dedup_by_key(|&mut (index, _)| index);
            match found[..] {
                [] => Ok(None),
                [(index, _)] => Ok(Some((Index(index), is_only_run))),
                _ => {
                    let candidates =
                        found.iter().map(|&(index, how)| Ok((Index(index), view.id(index)?, how.to_owned())));
                    Err(LookupError::Ambiguous {
                        name: name.to_owned(),
                        candidates: candidates.collect::<Result<_>>()?,
                    }
                    .into())
                }
            }
        });
        resolved?.ok_or_else(|| Error::Lookup(LookupError::NoNode(name.to_owned())))
    }

    /// Returns whether `name` is a prefix of some node's id, and long enough to make a key or run of that name
    /// ambiguous.
    pub(crate) fn is_rival_id(&self, name: &str) -> Result<bool> {
        self.with_view(|view| {
            Ok(name.len() >= SHORTEST_RIVAL_PREFIX && !view.find_id_prefix(name, 1)?.is_empty())
        })
    }

    /// Returns the indexes of the nodes that have node `index` as a parent, oldest first. It fails if there is no such
    /// node, or the log is damaged or unreadable.
    pub fn children(&self, index: Index) -> Result<Vec<Index>> {
        self.children_in_walk(index, &RefCell::default())
    }

    /// Returns the children of node `index`, except for the next node of the same run. It reads only the index files.
    #[cfg(feature = "net")]
    pub(crate) fn branches(&self, index: Index) -> Result<Vec<Index>> {
        self.with_view(|view| Ok(view.branches(index.0)?.iter().map(Index).collect()))
    }

    pub(crate) fn children_in_walk(&self, index: Index, starts: &RefCell<RunStarts>) -> Result<Vec<Index>> {
        let children =
            self.with_view(|view| view.children(existing(view, index)?, &mut starts.borrow_mut()))?;
        Ok(children.into_iter().map(Index).collect())
    }

    /// Returns every run, in the order in which the runs began. The call or an item fails if the log is damaged or
    /// unreadable.
    pub fn runs(&self) -> Result<impl Iterator<Item = Result<Run>>> {
        let starts = self.with_view(|view| run_starts(view, 0..view.size()))?;
        Ok(starts.into_iter().map(|first| self.run_from(first)))
    }

    /// Returns the runs that began before an index, newest first. The iterator is lazy, so only the runs that are taken
    /// cost anything. An item is an error if the log is damaged or unreadable.
    pub fn runs_before(&self, Index(end): Index) -> impl Iterator<Item = Result<Run>> {
        let back =
            |nodes: &Range<u64>| nodes.start.saturating_sub(2 * (nodes.end - nodes.start))..nodes.start;
        let end = end.min(self.size().0);
        let stretches =
            std::iter::successors(Some(end.saturating_sub(4096)..end), move |nodes| Some(back(nodes)));
        stretches.take_while(|nodes| !nodes.is_empty()).flat_map(move |nodes| {
            let starts = self.with_view(|view| run_starts(view, nodes.clone()));
            let failure = starts.as_ref().err().cloned().map(Err);
            starts.into_iter().flatten().rev().map(|first| self.run_from(first)).chain(failure)
        })
    }

    /// Returns the run that begins with node `first`.
    pub(crate) fn run_from(&self, first: u64) -> Result<Run> {
        self.with_view(|view| {
            let frame = view.frame(first, Depth::Heads)?;
            let oldest = frame.head(first)?;
            let name =
                qualified(view.source_name(&oldest)?.as_deref(), &String::from_utf8_lossy(oldest.names.run));
            let members = view.members(first)?;
            let head = members.iter().next_back().unwrap_or(first);
            let first_index = Index(first);
            let head_index = Index(head);
            Ok(Run { name, nodes: members.count(), first_index, head_index, head: view.id(head)? })
        })
    }

    /// Returns the index of a run's newest node, or `None` if there is no such run. It fails if the log is damaged or
    /// unreadable.
    pub fn head(&self, run: &str) -> Result<Option<Index>> {
        self.with_view(|view| Ok(view.head_in(view.run_named(run)?)?.map(Index)))
    }

    /// Returns the first node of each run of records that a log wrote about itself, whether this log or another.
    pub(crate) fn own_run_starts(&self) -> Result<Vec<Index>> {
        self.with_view(|view| Ok(view.starts(Starts::Records)?.into_iter().map(Index).collect()))
    }

    /// Returns the last version of each page among the first `size` nodes, with the number of versions up to it.
    /// Adopted pages count too.
    pub(crate) fn page_heads(&self, size: TreeSize) -> Result<Vec<(Index, usize)>> {
        self.with_view(|view| {
            let mut heads = Vec::new();
            for first in view.starts(Starts::Pages)? {
                heads.extend(
                    view.members(first)?
                        .iter()
                        .take_while(|&index| index < size.0)
                        .map(Index)
                        .zip(1..)
                        .last(),
                );
            }
            Ok(heads)
        })
    }

    /// Returns the indexes of a run's own nodes, oldest first. It fails if there is no such run, or the log is damaged
    /// or unreadable.
    pub fn run(&self, name: &str) -> Result<Vec<Index>> {
        self.with_view(|view| {
            let first = view.find_name(view.run_named(name)?)?;
            Ok(view
                .members(first.ok_or_else(|| LookupError::NoRun(name.to_owned()))?)?
                .iter()
                .map(Index)
                .collect())
        })
    }

    /// Returns the newest epoch. Every log has one, since epoch 0 is the empty log.
    pub fn latest_epoch(&self) -> Epoch {
        self.peek(|view| view.epochs().last.epoch())
    }

    /// Returns the epoch with this number, from the archive if it was evicted. It fails if there is no such epoch, or its record is damaged or cannot be
    /// read.
    pub fn epoch(&self, number: u64) -> Result<Epoch> {
        self.peek(|view| Ok(view.epochs().get(number)?.epoch()))
    }

    /// Returns the epoch that ended at exactly `size` nodes, or `None` if none did. It fails if an epoch record is
    /// damaged or cannot be read.
    pub fn epoch_of_size(&self, size: TreeSize) -> Result<Option<Epoch>> {
        let stamp = self.peek(|view| view.epochs().stamp_within(size.0))?;
        (stamp.size == size.0).then(|| self.epoch(stamp.sealed.epoch)).transpose()
    }

    /// Returns the time, size and root of an epoch, without the archive even if the epoch's record was evicted.
    pub(crate) fn epoch_summary(&self, number: u64) -> Result<(Time, TreeSize, Hash)> {
        if let Some(epoch) = self.peek(|view| view.epochs().local(number))? {
            return Ok((epoch.time, epoch.tree().0, epoch.root));
        }
        self.with_view(|view| {
            let stamp = view.epochs().stamp(number)?;
            Ok((stamp.sealed.time, TreeSize(stamp.size), view.root(stamp.size.min(view.size()))?))
        })
    }
}

fn existing(view: &View, index: Index) -> Result<u64> {
    if index.0 < view.size() { Ok(index.0) } else { Err(LookupError::NoNode(format!("@{index}")).into()) }
}

/// Returns the first node of each run that begins within `among`. Logs' own records and pages do not count as runs.
pub(crate) fn run_starts(view: &View, among: Range<u64>) -> Result<Vec<u64>> {
    let mut starts = Vec::new();
    for part in view.parts() {
        let nodes = part.nodes().start.max(among.start)..part.nodes().end.min(among.end);
        if !nodes.is_empty() {
            starts.append(&mut part.run_starts(nodes)?);
        }
    }
    for others in [view.starts(Starts::Records)?, view.starts(Starts::Pages)?] {
        starts.retain(|start| others.binary_search(start).is_err());
    }
    Ok(starts)
}

impl FolderReader {
    /// Returns whether the reader's folder is now the log's primary, a copy or a replica. It fails if `log.json` or the
    /// key folder's record of the primary cannot be read.
    pub fn role(&self) -> Result<Role> {
        self.folder.role()
    }
}

impl AsRef<Self> for FolderReader {
    fn as_ref(&self) -> &Self {
        self
    }
}
