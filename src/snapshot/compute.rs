//! Computing a log's state from its headers, and checking its snapshots against that state.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    records::{read_record, record_indexes, records_run, snapshot_in},
    store::{Change, StateStore, StoreError, StoreResult, Subtree},
};
use crate::{
    error::{ConsistencyError, Error, Result},
    log::read::view::View,
    merkle::sparse::Key,
    node::{
        NodeId,
        header::{HeaderView, is_own_run},
        page,
    },
    segment::{Depth, Frame, Head, Source},
    verify::{Snapshot, Sort, snapshot::key_of},
};

/// The maximum number of nodes whose ids are held in memory at once.
const BATCH_NODES: u64 = 1 << 19;

/// A log's nodes, optionally with a `piece`: checked frames that are about to follow or replace the last stored nodes.
#[derive(Clone, Copy)]
pub(crate) struct Nodes<'a> {
    pub view: &'a View,
    pub piece: &'a [Frame],
    pub piece_ids: &'a [NodeId],
}

impl<'a> Nodes<'a> {
    pub fn of(view: &'a View) -> Self {
        Self { view, piece: &[], piece_ids: &[] }
    }

    fn piece_start(&self) -> u64 {
        self.piece.first().map_or(u64::MAX, |frame| frame.start.size)
    }

    fn id(&self, index: u64) -> Result<NodeId> {
        index
            .checked_sub(self.piece_start())
            .map_or_else(|| self.view.id(index), |n| Ok(self.piece_ids[n as usize]))
    }

    fn each_head(&self, nodes: Range<u64>, mut take: impl FnMut(Head<'_>) -> Result<()>) -> Result<()> {
        let mut of_frame = |frame: &Frame, nodes: &Range<u64>| {
            frame.check(Depth::Heads)?;
            frame.heads().try_for_each(|head| {
                Some(head?).filter(|head| nodes.contains(&head.index)).map_or(Ok(()), &mut take)
            })
        };
        let stored = nodes.start..nodes.end.min(self.piece_start());
        self.view.scan(stored.clone())?.try_for_each(|span| of_frame(&span?.load(Depth::Heads)?, &stored))?;
        let piece = &self.piece[self.piece.partition_point(|frame| frame.end.size <= nodes.start)..];
        piece
            .iter()
            .take_while(|frame| frame.start.size < nodes.end)
            .try_for_each(|frame| of_frame(frame, &nodes))
    }

    /// Returns the changes that these nodes make to the state of runs, tags and pages.
    fn changes(&self, nodes: Range<u64>) -> Result<Vec<(Key, Change)>> {
        let log = &self.view.folder.config.id.0;
        let tag_prefix = self.view.folder.tag_run("");
        let (mut set, mut runs) =
            (HashMap::default(), HashMap::<u64, HashMap<Vec<u8>, Vec<NodeId>>>::default());
        self.each_head(nodes, |head| {
            let run = head.names.run;
            let is_local = head.source == Source::LOCAL;
            if let Some(path) = run.strip_prefix(page::RUN_PREFIX.as_bytes()) {
                let is_there =
                    HeaderView::of(head.header).is_none_or(|header| header.kind != page::REMOVED.as_bytes());
                let version = is_there.then(|| self.id(head.index)).transpose()?;
                set.extend(is_local.then(|| (key_of(log, Sort::Page, 0, path), Change::Set(version))));
            } else if let Some(name) = run.strip_prefix(tag_prefix.as_bytes()) {
                let tagged = head.parents().next().map(|parent| self.id(parent)).transpose()?;
                set.insert(key_of(log, Sort::Tag, 0, name), Change::Set(tagged));
            } else if !is_own_run(run) {
                let of_source = runs.entry(head.source.0).or_default();
                let id = self.id(head.index)?;
                match of_source.get_mut(run) {
                    Some(ids) => ids.push(id),
                    None => _ = of_source.insert(run.into(), vec![id]),
                }
            }
            Ok(())
        })?;
        let extended = runs.into_iter().flat_map(|(source, runs)| {
            runs.into_iter()
                .map(move |(name, ids)| (key_of(log, Sort::Run, source, &name), Change::Extend(ids)))
        });
        Ok(set.into_iter().chain(extended).collect())
    }

    /// Checks each new snapshot in the incoming frames (`piece`) against the state computed from the nodes, and stores
    /// that state. It fails if a snapshot's root does not match.
    pub fn check_new_snapshots(&self) -> Result<()> {
        let view = self.view;
        let run = records_run(&self.view.folder);
        let mut new = Vec::new();
        self.each_head(view.size()..self.piece.last().map_or(0, |frame| frame.end.size), |head| {
            if head.names.run == run.as_bytes() {
                new.push(snapshot_in(&head, self.id(head.index)?)?);
            }
            Ok(())
        })?;
        if new.is_empty() {
            return Ok(());
        }
        let known = record_indexes(view)?;
        with_store(view, |store| {
            let mut state = State::nearest(store, view, &known)?;
            state.least =
                known.last().map(|&last| read_record(view, last)).transpose()?.map_or(0, |last| last.size.0);
            (known.len()..).zip(&new).try_for_each(|(n, snapshot)| state.reach(*self, n, snapshot))
        })
    }
}

/// The sparse Merkle tree of a log's runs, tags and pages, as of its first `size` nodes.
pub(super) struct State<'a> {
    pub store: &'a mut StateStore,
    pub tree: Subtree,
    size: u64,
    /// The minimum size that the next snapshot may cover, which is the size of the last snapshot.
    least: u64,
}

impl<'a> State<'a> {
    /// Returns the state at the last of `snapshots` that the store has, or the empty state if it has none. `snapshots`
    /// lists the indexes of the log's first snapshot records.
    pub fn nearest(store: &'a mut StateStore, view: &View, snapshots: &[u64]) -> StoreResult<Self> {
        for (n, &index) in snapshots.iter().enumerate().take(store.slots()?).rev() {
            let snapshot = read_record(view, index)?;
            if let Some(tree) = store.root(n, snapshot.state)? {
                return Ok(Self { store, tree, size: snapshot.size.0, least: 0 });
            }
        }
        Ok(Self { store, tree: Subtree::EMPTY, size: 0, least: 0 })
    }

    pub fn advance(&mut self, nodes: Nodes<'_>, size: u64) -> StoreResult<()> {
        while self.size < size {
            let end = size.min(self.size + BATCH_NODES);
            self.tree = self.store.change(self.tree.clone(), nodes.changes(self.size..end)?)?;
            self.size = end;
        }
        Ok(())
    }

    /// Advances the state to the size of the `n`th snapshot, and stores its root. It fails if the snapshot claims
    /// another root, or covers fewer nodes than an earlier one.
    pub fn reach(&mut self, nodes: Nodes<'_>, n: usize, snapshot: &Snapshot) -> StoreResult<()> {
        self.advance(nodes, snapshot.size.0)?;
        if snapshot.size.0 < self.size.max(self.least) || self.tree.hash != snapshot.state {
            return Err(ConsistencyError::FalseSnapshot(snapshot.index).into());
        }
        self.store.keep_root(n, &self.tree)
    }
}

/// Runs `work` on the log's state store, and runs it again on an empty store if the stored tree turns out to be
/// corrupt.
pub(super) fn with_store<T>(view: &View, work: impl Fn(&mut StateStore) -> StoreResult<T>) -> Result<T> {
    let first = work(&mut StateStore::open(&view.folder, false)?);
    match first {
        Err(StoreError::Spoilt) => settled(work(&mut StateStore::open(&view.folder, true)?)),
        first => settled(first),
    }
}

fn settled<T>(found: StoreResult<T>) -> Result<T> {
    found.map_err(|trouble| if let StoreError::Failed(error) = trouble { error } else { Error::BadMemory })
}

/// Recomputes and checks every snapshot from the nodes alone, and returns the number of snapshots.
pub(crate) fn audit_all(view: &View) -> Result<u64> {
    let snapshots = record_indexes(view)?;
    if snapshots.is_empty() {
        return Ok(0);
    }
    let store = &mut StateStore::temporary(&view.folder)?;
    let mut state = settled(State::nearest(store, view, &[]))?;
    for (n, &index) in snapshots.iter().enumerate() {
        settled(state.reach(Nodes::of(view), n, &read_record(view, index)?))?;
    }
    Ok(snapshots.len() as u64)
}
