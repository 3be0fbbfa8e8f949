//! Comparing two logs that adopt from each other, as sets of steps. A step has the same id in every log that holds it.

use serde::{Deserialize, Serialize};

use super::{
    ids::{Indexes, each_id},
    last_look::{LastLook, check_grew},
    peer::Peer,
};
use crate::{
    api::{Answers, Export, lists::Show},
    error::{ConsistencyError, Error, Result},
    history::FORK,
    log::FolderReader,
    merkle::size::TreeSize,
    node::{Header, Index, Node},
    verify::VerifiedCheckpoint,
};

/// The number of headers that are read at once.
const HEADERS_AT_ONCE: usize = 4096;
/// The number of nodes after the first difference among which a step is sought to ask the peer about.
const SAMPLE_WINDOW: u64 = 256;

/// The steps that only one of two logs has.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StepSets {
    pub only_here: Indexes,
    pub only_there: Indexes,
}

/// One look at another log.
pub(super) struct Look<'a> {
    pub reader: &'a FolderReader,
    /// The number of this log's nodes that count.
    pub size: TreeSize,
    pub peer: &'a Peer,
    pub theirs: &'a VerifiedCheckpoint,
}

/// Returns whether a node is something that an agent did. A log's own records are not, and nor is the fork that adopting adds
/// to give a run a second name.
fn is_step(header: &Header<'_>) -> bool {
    let is_log_id = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    !header.is_record() && (header.kind != FORK || !header.within.as_deref().is_some_and(is_log_id))
}

impl Look<'_> {
    fn note_name(&self) -> String {
        format!("{:.32}.compared", blake3::hash(self.theirs.key().to_string().as_bytes()).to_hex())
    }

    /// Brings the last look's result up to date, or returns `None` if there was no such look.
    pub fn resume(&self) -> Result<Option<StepSets>> {
        let Some((last, seen)) = LastLook::<StepSets>::read(self.reader, &self.note_name())? else {
            return Ok(None);
        };
        match check_grew(self.peer, self.theirs, &seen) {
            // This may be a replica that lags, or a cache.
            Err(Error::Consistency(ConsistencyError::RolledBack { .. })) => Ok(None),
            Ok(()) if last.size > self.size => Ok(None),
            Ok(()) if (last.size, seen.size()) == (self.size, self.theirs.size()) => Ok(Some(last.found)),
            checked => checked.and_then(|()| self.update(last.found, [last.size.0, seen.size().0], false)),
        }
    }

    /// Compares the logs' nodes from their first difference on, or returns `None` if neither has adopted a step of the
    /// other's.
    pub fn begin(&self, first_difference: Index) -> Result<Option<StepSets>> {
        let has_adopted = self.reader.with_view(|view| Ok(!view.sources()?.is_empty()))?;
        if !has_adopted && !self.peer_has_step_near(first_difference)? {
            return Ok(None);
        }
        self.update(StepSets::default(), [first_difference.0; 2], true)
    }

    fn peer_has_step_near(&self, Index(start): Index) -> Result<bool> {
        let window: Vec<_> = (start..self.size.0.min(start + SAMPLE_WINDOW)).map(Index).collect();
        let step = self.reader.links_at(&window)?.into_iter().find(|link| is_step(&link.header));
        Ok(step.is_some_and(|step| self.peer.one(&Show { node: step.id.to_string() }).is_ok()))
    }

    /// Adds to `sets` the nodes of this log and of the peer from these indexes on, and takes out those that both now have.
    /// If it `needs_shared` nodes and finds none, it returns `None` without fetching any.
    fn update(
        &self,
        sets: StepSets,
        [from_here, from_there]: [u64; 2],
        needs_shared: bool,
    ) -> Result<Option<StepSets>> {
        let StepSets { only_here: mut here, only_there: mut there } = sets;
        here.add(from_here..self.size.0);
        there.add(from_there..self.theirs.size().0);
        let mut shared = Vec::new();
        let mut only_there = Indexes::default();
        let mut unknown = Indexes::default();
        if there.count() > 0 {
            let tree = self.peer.tree(self.theirs)?;
            each_id(&tree, &there, |index, id| {
                match self.reader.find_id(&id)?.filter(|own| own.0 < self.size.0) {
                    Some(own) => shared.push(own.0),
                    None if index < from_there => only_there.add(index..index + 1),
                    None => unknown.add(index..index + 1),
                }
                Ok(())
            })?;
            if needs_shared && shared.is_empty() {
                return Ok(None);
            }
            for range in unknown.covering_ranges() {
                let export = Export { from: range.start, to: Some(range.end), ..Export::default() };
                self.peer.proven_nodes(&export, &tree, |node| {
                    if unknown.contains(node.index.0) && is_step(&node.header) {
                        only_there.add(node.index.0..node.index.0 + 1);
                    }
                    Ok(true)
                })?;
            }
        }

        shared.sort_unstable();
        let unshared: Indexes = here.iter().filter(|index| shared.binary_search(index).is_err()).collect();
        let mut only_here: Indexes = unshared.iter().take_while(|&index| index < from_here).collect();
        let new: Vec<_> = unshared.iter().filter(|&index| index >= from_here).map(Index).collect();
        for some in new.chunks(HEADERS_AT_ONCE) {
            for link in self.reader.links_at(some)?.iter().filter(|link| is_step(&link.header)) {
                only_here.add(link.index.0..link.index.0 + 1);
            }
        }
        let sets = StepSets { only_here, only_there };
        LastLook::write(self.reader, &self.note_name(), self.size, self.theirs, sets.clone())?;
        Ok(Some(sets))
    }

    /// Returns the first `count` steps that only this log has, and those that only the peer has.
    pub fn first_of(&self, sets: &StepSets, count: usize) -> Result<[Vec<Node>; 2]> {
        let here = self
            .reader
            .nodes_at(sets.only_here.iter().take(count).map(Index))
            .filter_map(Result::ok)
            .collect();
        let wanted: Indexes = sets.only_there.iter().take(count).collect();
        let mut there = Vec::new();
        for range in wanted.covering_ranges() {
            there.append(&mut self.peer.all(&Export {
                from: range.start,
                to: Some(range.end),
                ..Export::default()
            })?);
        }
        there.retain(|node| wanted.contains(node.index.0));
        Ok([here, there])
    }
}
