//! Uploading cold segments to an archive, and evicting them from the local disk.

use std::{collections::BTreeSet, ops::Range, slice, sync::Arc};

use super::{claim::OwnArchive, epochs::tree_contents, objects::Archive, place::evicted_to};
use crate::{
    error::{ArchiveError, Result},
    log::{
        ArchiveState, Select, TierUsage,
        compact::{Closed, ClosedSegments},
        epoch::record::RECORD_BYTES,
    },
    parallel::{pieces, try_each},
    segment::{
        ID_BYTES, Listing, Object, Segment, Tier,
        cold::{Checked, Cold},
    },
};

/// One run of uploads to an archive that this folder may write to.
pub(crate) struct Upload {
    pub archive: OwnArchive,
    pub listing: Listing,
    pub uploaded: TierUsage,
    pub evicted: TierUsage,
    /// The number of nodes, from the first on, that the archive is known to hold.
    pub archived: u64,
    /// Whether any segment seen so far also has an older generation in the archive.
    pub has_outdated: bool,
    /// The objects that this run has read back and checked.
    pub checked: BTreeSet<Object>,
    /// The archive's state as `log.json` records it.
    pub remembered: Option<ArchiveState>,
    /// Whether `remembered` is known to be durable. A killed process may have written it without syncing it.
    is_synced: bool,
    /// The end of the last evicted segment. The log keeps its old archive until the new one reaches this far.
    evicted_to: u64,
}

impl Upload {
    pub fn new(closed: &ClosedSegments, archive: OwnArchive, listing: Listing) -> Result<Self> {
        let remembered = closed.folder.current_config()?.archive;
        Ok(Self {
            archived: remembered.as_ref().filter(|old| old.url == archive.0.url).map_or(0, |old| old.nodes),
            evicted_to: evicted_to(closed)?,
            listing,
            archive,
            uploaded: TierUsage::default(),
            evicted: TierUsage::default(),
            has_outdated: false,
            checked: BTreeSet::new(),
            remembered,
            is_synced: false,
        })
    }

    /// Returns the selected segments, and any evicted ones that a new archive still needs.
    pub(super) fn select(&self, closed: &ClosedSegments, select: Select) -> Result<Vec<Closed>> {
        let selected = closed.select(select)?;
        let mut all = closed.select(Select::Closed)?;
        all.retain(|one| self.archived < self.evicted_to && one.nodes.start < self.evicted_to);
        Ok(if all.len() > selected.len() { all } else { selected })
    }

    /// Merges the log's files wherever the archive has merged them already, as it has if this folder was once a copy.
    pub fn follow_archive(&mut self, closed: &mut ClosedSegments) -> Result<()> {
        let all = closed.select(Select::Closed)?;
        let mut has_merged = false;
        for nodes in self.listing.segments.current.iter().map(Object::known_nodes).collect::<Vec<_>>() {
            let place = |index| all.partition_point(|one| one.nodes.start < index);
            let parts = &all[place(nodes.start)..place(nodes.end)];
            if let [first, .., last] = parts
                && (first.nodes.start..last.nodes.end) == nodes
            {
                self.put(closed, &closed.rewrite(parts)?, parts.iter().any(Closed::is_evicted))?;
                has_merged = true;
            }
        }
        if has_merged {
            closed.relist();
            self.listing = self.archive.confirm()?;
        }
        Ok(())
    }

    /// Archives the closed segments that the archive lacks, after compacting those that are hot.
    pub fn take_the_rest(&mut self, closed: &ClosedSegments) -> Result<()> {
        for one in closed.select(Select::Closed)? {
            if one.nodes.end <= self.archived {
                continue;
            }
            match one.listed.tier() {
                Tier::Hot => self.put(closed, &closed.rewrite(slice::from_ref(&one))?, false)?,
                _ => self.take(closed, &one, false, false)?,
            }
        }
        Ok(())
    }

    /// Archives one closed segment. If the disk `lacks_room` for its cold file, that is made in the temporary folder.
    pub(super) fn take(
        &mut self,
        closed: &ClosedSegments,
        one: &Closed,
        evict: bool,
        lacks_room: bool,
    ) -> Result<()> {
        let parts = slice::from_ref(one);
        let cold = match closed.segments().open(one.nodes.start)? {
            Segment::Cold(cold) if !closed.is_stale(&cold)? => cold,
            _ if lacks_room => closed.rewrite_to_scratch(parts)?,
            Segment::Cold(_) => closed.rewrite(parts)?,
            // It failed to be compacted, which was reported.
            Segment::Hot(_) => return Ok(()),
        };
        self.put(closed, &cold, evict)
    }

    /// Ensures that the archive has this generation of a segment. A segment that was evicted stays evicted. It fails if
    /// the archive has a newer generation, or if the upload or its check fails.
    pub fn put(&mut self, closed: &ClosedSegments, cold: &Arc<Cold>, evict: bool) -> Result<()> {
        let object = cold.object();
        let nodes = &cold.nodes();
        self.check_may_take(closed, cold)?;
        let segments = &self.listing.segments;
        let is_within = |other: &&Object| nodes.contains(&other.known_nodes().start) && **other != object;
        let others: Vec<_> =
            segments.among(nodes).iter().chain(&segments.replaced).filter(is_within).collect();
        let has_outdated = others.iter().any(|other| other.name() == object.name());
        self.has_outdated |= has_outdated;
        // The objects that a merged one replaces may go only after it has been checked.
        let replaces_parts = others.iter().any(|other| other.name() != object.name());

        let listed = closed.segments().holder(nodes.start)?;
        let has_stub = listed.is_some_and(|listed| listed.name == cold.name() && listed.has(Tier::Evicted));
        let evicts = (evict || has_stub) && !cold.is_evicted();
        if nodes.end <= self.archived && !evicts && !replaces_parts && self.looks_whole(closed, cold)? {
            return Ok(());
        }

        let is_there = self.listing.sizes.contains_key(&object);
        // Epochs that the archive has lost must not keep an erased payload there.
        let is_only_erasing = has_outdated && !is_there && nodes.end <= self.archived;
        if !is_only_erasing {
            // In this order, a restore can tell an upload that was stopped from an object that was lost.
            self.ensure_epochs(closed, nodes)?;
        }
        let uploaded = (!is_there).then(|| self.send(closed, cold)).transpose()?;
        let checked = self.archive.read_back(closed.reader()?, cold, uploaded)?;
        if self.needs_checkpoint(nodes.end) {
            self.archive
                .ensure(Object::Checkpoint(nodes.end), cold.identity().checkpoint.to_string().as_bytes())?;
        } else if is_there {
            // An object may not be durable yet, if its writer died. Any upload makes it durable.
            self.archive.ensure_first_epoch()?;
        }
        self.checked.insert(object);

        if nodes.start <= self.archived {
            self.archived = self.archived.max(nodes.end);
        }
        if self.remember(closed)? && evicts && nodes.end <= self.archived {
            self.evict(closed, &checked)?;
        }
        Ok(())
    }

    /// Fails if the archive has something newer than `cold`, or is of a format that cannot hold it.
    fn check_may_take(&self, closed: &ClosedSegments, cold: &Cold) -> Result<()> {
        let is_newer = |held: &Object| *held > cold.object() || held.known_nodes().start < cold.nodes().start;
        if let Some(newer) = self.listing.segments.holding(cold.nodes().start).filter(is_newer) {
            let cause = "it is of an erasure or a merge that this log does not know; catch up by a deep repair from a newer copy";
            return Err(self.archive.damage(newer, cause));
        }
        if self.archive.format < 2 && (cold.name().end.is_some() || closed.epochs().first_local() > 0) {
            return Err(ArchiveError::OldFormat(self.archive.0.url.clone()).into());
        }
        Ok(())
    }

    /// Returns whether a segment's objects are all listed, with the sizes that they should have.
    fn looks_whole(&self, closed: &ClosedSegments, cold: &Cold) -> Result<bool> {
        let nodes = &cold.nodes();
        let has = |object, size| self.listing.sizes.get(&object) == Some(&size);
        let record_bytes =
            || closed.epochs().sealing(nodes).map(|numbers| numbers.count() as u64 * RECORD_BYTES);
        let has_epochs = match self.listing.trees.among(nodes) {
            _ if self.archive.format < 2 => has(Object::Epochs(nodes.end), record_bytes()?),
            &[own] if own == Object::tree(nodes) => {
                has(own, record_bytes()? + ID_BYTES * (nodes.end - nodes.start))
            }
            _ => self.has_trees_of(nodes),
        };
        let checkpoint_bytes = cold.identity().checkpoint.to_string().len() as u64;
        Ok(has_epochs
            && has(cold.object(), cold.cold_bytes())
            && (!self.needs_checkpoint(nodes.end) || has(Object::Checkpoint(nodes.end), checkpoint_bytes)))
    }

    fn has_trees_of(&self, nodes: &Range<u64>) -> bool {
        let mut covered_to = nodes.start;
        for tree in self.listing.trees.among(nodes).iter().map(Object::known_nodes) {
            if tree.start <= covered_to {
                covered_to = tree.end;
            }
        }
        covered_to >= nodes.end
    }

    /// Returns whether the archive must have the checkpoint of this size. Format 2 needs only the newest.
    fn needs_checkpoint(&self, size: u64) -> bool {
        self.archive.format < 2 || self.listing.checkpoints().next_back().is_none_or(|newest| newest <= size)
    }

    /// Uploads the records of the epochs that sealed `nodes`, unless other objects than their own have them.
    fn ensure_epochs(&mut self, closed: &ClosedSegments, nodes: &Range<u64>) -> Result<()> {
        let epochs = closed.epochs();
        let object = if self.archive.format < 2 { Object::Epochs(nodes.end) } else { Object::tree(nodes) };
        if self.has_trees_of(nodes) && self.listing.trees.among(nodes) != [object] {
            return Ok(());
        }
        let numbers = epochs.sealing(nodes)?;
        if !self.listing.sizes.contains_key(&object) {
            // A name can be used only once, so nothing goes up unchecked.
            try_each(pieces(numbers.clone(), 64), |mut some| {
                some.try_for_each(|number| epochs.check_signed(number))
            })?;
        }
        let contents = match object {
            Object::Epochs(_) => epochs.records(numbers)?,
            _ => tree_contents(epochs, closed.reader()?, nodes)?,
        };
        self.archive.ensure(object, &contents)?;
        self.checked.insert(object);
        Ok(())
    }

    fn send(&mut self, closed: &ClosedSegments, cold: &Arc<Cold>) -> Result<Checked> {
        let reader = closed.reader()?;
        let nodes = &cold.nodes();
        let checked = match cold.is_evicted() {
            true => Archive((closed.folder.archive)()?).read_back(reader, cold, None)?,
            false => reader.check_cold(cold, nodes)?,
        };
        if cold.name().end.is_some() {
            // A merged object takes the place of others, so a primary that was replaced meanwhile must not add one.
            self.archive.confirm()?;
        }
        self.archive.create(cold.object(), checked.cold.file().read_all()?.into())?;
        self.uploaded.add(nodes.end - nodes.start, cold.cold_bytes(), cold.hot_bytes());
        Ok(checked)
    }

    /// Records in `log.json` how many nodes this archive holds, once it has every evicted segment. Returns whether it
    /// is now the archive that the log reads from.
    pub(super) fn remember(&mut self, closed: &ClosedSegments) -> Result<bool> {
        let state =
            Some(ArchiveState { url: self.archive.0.url.clone(), nodes: self.archived, inherited: false });
        if self.archived >= self.evicted_to && !(self.is_synced && self.remembered == state) {
            closed.folder.change_config(|config| config.archive.clone_from(&state))?;
            (self.remembered, self.is_synced) = (state.clone(), true);
        }
        Ok(self.remembered == state)
    }

    fn evict(&mut self, closed: &ClosedSegments, archived: &Checked) -> Result<()> {
        let folder = &closed.folder;
        let cold = &archived.cold;
        let files = &folder.files;
        files.replace_with(
            &folder.segment_path(Tier::Evicted, cold.name()),
            |file| archived.write_stub(file),
            |file, ()| {
                file.release_cache();
                let archive = Some(folder.archive.clone());
                archived.check_stub(&*Cold::open(
                    file.clone(),
                    None,
                    &folder.secrecy,
                    archive,
                    Arc::default(),
                )?)
            },
        )?;
        files.remove(&folder.segment_path(Tier::Cold, cold.name()))?;
        files.remove(&folder.segment_path(Tier::Hot, cold.name()))?;
        closed.segments().close_files();
        self.evicted.add(cold.nodes().count() as u64, cold.cold_bytes(), cold.hot_bytes());
        Ok(())
    }
}
