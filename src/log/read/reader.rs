//! The handle that reads nodes.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{Arc, Mutex, PoisonError, RwLock},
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
    merkle::size::TreeSize,
    node::{Index, Node, NodeId, qualified},
    segment::{Depth, Source, log_id::LogId},
    verify::VerifierKey,
};

/// How many nodes an error about an ambiguous id prefix lists.
const MAX_CANDIDATES: usize = 10;
/// A shorter id prefix counts only if nothing has that name, or most short keys would be ambiguous.
const SHORTEST_RIVAL_PREFIX: usize = 4;

/// Reads a log as it was when opened or last refreshed. It takes no lock and needs no key or write access.
///
/// Every node that it returns has been hashed again and compared with the tree.
pub struct FolderReader {
    pub(crate) folder: Arc<Folder>,
    view: RwLock<View>,
    /// The damage that kept later nodes out of the view.
    stuck: Mutex<Option<Error>>,
}

/// A line of history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Its name.
    #[serde(rename = "run")]
    pub name: String,
    /// How many nodes it has.
    pub nodes: u64,
    /// Its oldest node.
    pub first_index: Index,
    /// Its newest node.
    pub head_index: Index,
    /// The id of its newest node.
    pub head: NodeId,
}

impl FolderReader {
    pub(crate) fn open(folder: Arc<Folder>) -> Result<Self> {
        Self::open_as(folder, IndexAccess::Mend)
    }

    /// One that changes nothing in the log's folder.
    pub(crate) fn open_untouched(folder: Arc<Folder>) -> Result<Self> {
        Self::open_as(folder, IndexAccess::Inspect)
    }

    fn open_as(folder: Arc<Folder>, access: IndexAccess) -> Result<Self> {
        let reader =
            Self { view: RwLock::new(View::open(&folder, access)?), folder, stuck: Mutex::default() };
        reader.update(View::catch_up).map(|()| reader)
    }

    /// Takes in the commits made since.
    pub fn refresh(&self) -> Result<()> {
        self.update(View::refresh)
    }

    /// Changes the view. Damage does not fail that, since the nodes before it can still be read.
    fn update(&self, change: fn(&mut View) -> Result<()>) -> Result<()> {
        let mut view = self.view.write().unwrap_or_else(PoisonError::into_inner);
        let result = view.healing(change);
        let stuck =
            result.clone().err().filter(|error| matches!(error, Error::Damaged(_)) && !view.is_complete());
        *self.stuck.lock().unwrap_or_else(PoisonError::into_inner) = stuck.clone();
        if stuck.is_some() { Ok(()) } else { result }
    }

    /// How many nodes can be reached, and the damage that hides any more.
    pub(crate) fn in_sight(&self) -> (u64, Option<Error>) {
        self.peek(|view| {
            (if self.stuck().is_some() { view.size() } else { view.extent.end.size }, self.stuck())
        })
    }

    fn stuck(&self) -> Option<Error> {
        self.stuck.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Damage that was met on opening, because of which the newest nodes or epochs may be out of sight.
    pub fn damage(&self) -> Option<Error> {
        self.stuck().or_else(|| self.peek(|view| view.extent.any_damage()))
    }

    /// Answers from a view of the whole log.
    pub(crate) fn with_view<T>(&self, query: impl Fn(&View) -> Result<T>) -> Result<T> {
        let answer = self.find(|view| view.is_complete().then(|| query(view)).transpose());
        Ok(answer?.expect("only damage leaves a view incomplete"))
    }

    /// Looks among the nodes that are in sight, after rebuilding any index file that turns out to be bad.
    /// If damage hides later nodes, finding nothing is no answer, and the damage is returned.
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

    fn peek<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        look(&self.view.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The log's random id.
    pub fn id(&self) -> LogId {
        self.folder.config.id
    }

    /// The key that the log says is its own. A verifier should get it by a way that it trusts.
    pub fn key(&self) -> VerifierKey {
        self.peek(|view| view.epochs().last.key.clone())
    }

    /// Every key that the log says it has had, oldest first.
    pub fn keys(&self) -> Result<Vec<VerifierKey>> {
        self.peek(|view| view.epochs().keys())
    }

    /// Whether the log was created with [`Settings::reproducible`](super::Settings::reproducible).
    pub fn is_reproducible(&self) -> bool {
        self.folder.config.reproducible
    }

    /// Whether the log's payloads are encrypted.
    pub fn is_encrypted(&self) -> bool {
        self.folder.secrecy.is_encrypted()
    }

    /// Whether they are, and the secret is not at hand. Headers and proofs can still be read.
    pub fn is_locked(&self) -> bool {
        self.folder.secrecy.is_locked()
    }

    /// How many nodes there are, sealed or not.
    pub fn size(&self) -> TreeSize {
        TreeSize(self.peek(|view| view.extent.end.size))
    }

    /// The node at an index.
    pub fn node(&self, index: Index) -> Result<Node> {
        self.folder.check_unlocked().and_then(|()| self.node_to_prove(index))
    }

    /// Likewise, but without the secret of an encrypted log its payloads are withheld.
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

    /// Where the node with this id is.
    pub fn find_id(&self, id: &NodeId) -> Result<Option<Index>> {
        self.find(|view| Ok(view.find_id(id)?.map(Index)))
    }

    /// Where the node with this key is.
    pub fn find_key(&self, key: &str) -> Result<Option<Index>> {
        self.find(|view| Ok(view.find_name(Name::key(Source::LOCAL, key.as_bytes()))?.map(Index)))
    }

    /// The node that a person means by an id or the start of one, `@INDEX`, a key, a run (its head) or a tag.
    /// An adopted key or run is `SOURCE:NAME`.
    ///
    /// A whole id, an index and a tag each win over any other meaning, so that no later node can take them away.
    /// Otherwise a name that fits several nodes is [`LookupError::Ambiguous`].
    pub fn resolve(&self, name: &str) -> Result<Index> {
        let resolved = self.find(|view| {
            if let Some(index) = name.parse().map_or(Ok(None), |id| view.find_id(&id))? {
                return Ok(Some(Index(index)));
            }
            let by_index = name.strip_prefix('@').and_then(|digits| digits.parse().ok());
            if let Some(index) = by_index.filter(|&index| index < view.size()) {
                return Ok(Some(Index(index)));
            }
            if let Some(index) = view.tagged(name)?.filter(|_| view.is_complete()) {
                return Ok(Some(Index(index)));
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
            found.sort_by_key(|&(index, _)| index);
            found.dedup_by_key(|&mut (index, _)| index);
            match found[..] {
                [] => Ok(None),
                [(index, _)] => Ok(Some(Index(index))),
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

    /// Whether a name would be taken for the start of an id too.
    pub(crate) fn is_rival_id(&self, name: &str) -> Result<bool> {
        self.with_view(|view| {
            Ok(name.len() >= SHORTEST_RIVAL_PREFIX && !view.find_id_prefix(name, 1)?.is_empty())
        })
    }

    /// The nodes that name this one as a parent, oldest first.
    pub fn children(&self, index: Index) -> Result<Vec<Index>> {
        self.children_in_walk(index, &RefCell::default())
    }

    /// Those of them that are not simply the next node of its own run. It reads only the index.
    #[cfg(feature = "net")]
    pub(crate) fn branches(&self, index: Index) -> Result<Vec<Index>> {
        self.with_view(|view| Ok(view.branches(index.0)?.iter().map(Index).collect()))
    }

    pub(crate) fn children_in_walk(&self, index: Index, starts: &RefCell<RunStarts>) -> Result<Vec<Index>> {
        let children =
            self.with_view(|view| view.children(existing(view, index)?, &mut starts.borrow_mut()))?;
        Ok(children.into_iter().map(Index).collect())
    }

    /// Every run, in the order in which they began.
    pub fn runs(&self) -> Result<impl Iterator<Item = Result<Run>>> {
        let starts = self.with_view(|view| run_starts(view, 0..view.size()))?;
        Ok(starts.into_iter().map(|first| self.run_from(first)))
    }

    /// The runs that began before an index, newest first. Only those that are taken cost anything.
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

    fn run_from(&self, first: u64) -> Result<Run> {
        self.with_view(|view| {
            let frame = view.frame(first, Depth::Heads)?;
            let oldest = frame.head(first)?;
            let name =
                qualified(view.source_name(&oldest)?.as_deref(), &String::from_utf8_lossy(oldest.names.run));
            let members = view.members(first)?;
            let head = members.iter().next_back().unwrap_or(first);
            let (first_index, head_index) = (Index(first), Index(head));
            Ok(Run { name, nodes: members.count(), first_index, head_index, head: view.id(head)? })
        })
    }

    /// A run's newest node, if there is such a run.
    pub fn head(&self, run: &str) -> Result<Option<Index>> {
        self.with_view(|view| Ok(view.head_in(view.run_named(run)?)?.map(Index)))
    }

    /// The first of each kind of own record, of any log.
    pub(crate) fn own_run_starts(&self) -> Result<Vec<Index>> {
        self.with_view(|view| Ok(view.starts(Starts::Records)?.into_iter().map(Index).collect()))
    }

    /// The last version of each page among the first `size` nodes, and how many it had. Adopted ones count too.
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

    /// The indexes of a run's nodes, oldest first.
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

    /// The newest epoch. There always is one.
    pub fn latest_epoch(&self) -> Epoch {
        self.peek(|view| view.epochs().last.epoch())
    }

    /// An epoch by its number.
    pub fn epoch(&self, number: u64) -> Result<Epoch> {
        self.peek(|view| Ok(view.epochs().get(number)?.epoch()))
    }

    /// The epoch that ended at exactly this size, if one did.
    pub fn epoch_of_size(&self, size: TreeSize) -> Result<Option<Epoch>> {
        let epoch = self.peek(|view| view.epochs().newest_within(size.0))?;
        Ok((epoch.end.size == size.0).then(|| epoch.epoch()))
    }
}

fn existing(view: &View, index: Index) -> Result<u64> {
    if index.0 < view.size() { Ok(index.0) } else { Err(LookupError::NoNode(format!("@{index}")).into()) }
}

/// The first node of each run. Logs' own records and pages are in none.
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
    /// Whether the folder that is read is now the log's primary, a copy or a replica.
    pub fn role(&self) -> Result<Role> {
        self.folder.role()
    }
}

impl AsRef<Self> for FolderReader {
    fn as_ref(&self) -> &Self {
        self
    }
}
