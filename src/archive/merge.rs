//! Merging the small segments of a log that has an archive, and the archive's small objects.

use std::ops::Range;

use super::{
    claim::{OwnArchive, Purpose},
    epochs::tree_contents,
    objects::Archive,
    upload::Upload,
};
use crate::{
    error::{Error, Result, warn},
    log::{
        Hindrance, Merged, Role, Select,
        compact::{
            Closed, ClosedSegments,
            merge::Home,
            tiers::{FAN_IN, Fit, groups_due},
        },
    },
    object_store::Locked,
    segment::Object,
};

/// Merges the small files among a log's selected segments, in its archive too. A store that cannot be used causes only a
/// warning, since compacting does not depend on it.
///
/// It fails if a file cannot be read or written, or if a segment is damaged.
pub(crate) fn merge_small(closed: &mut ClosedSegments, select: Select) -> Result<Merged> {
    let folder = closed.folder.clone();
    let mut merging = Merging::default();
    let state = folder.current_config()?.archive;
    let archived = state.as_ref().map_or(0, |state| state.nodes);
    let groups = closed.merges_due(&closed.select(select)?, |one| Some(home_of(one, archived)))?;
    let Some(state) = state else {
        return closed.merge_all(&groups, &mut merging.merged).map(|()| merging.merged);
    };
    if groups.is_empty() || state.inherited || folder.role()? == Role::Copy {
        return Ok(merging.merged);
    }
    let open = || OwnArchive::open(&folder, Archive((folder.archive)()?), Purpose::ArchiveAgain);
    match open() {
        Ok((archive, listing)) => {
            let mut upload = Upload::new(closed, archive, listing)?;
            upload.follow_archive(closed)?;
            merging.unarchived(closed, &upload, select)?;
            merging.archived(closed, &mut upload, select)?;
        }
        Err(error) => warn("small segments were not merged", &error),
    }
    Ok(merging.merged)
}

fn home_of(one: &Closed, archived: u64) -> Home {
    if one.is_evicted() {
        Home::Archive
    } else if one.nodes.start < archived {
        Home::LocalAndArchive
    } else {
        Home::Local
    }
}

/// The merges of one job.
#[derive(Default)]
pub(super) struct Merging {
    pub merged: Merged,
    /// Whether the archive lets new objects be deleted, once that has been tried.
    may_delete: Option<bool>,
}

impl Merging {
    /// Merges the small files that no archive has yet.
    pub fn unarchived(&mut self, closed: &mut ClosedSegments, upload: &Upload, select: Select) -> Result<()> {
        let archived = upload.remembered.as_ref().map_or(0, |state| state.nodes);
        let is_new = |one: &Closed| {
            home_of(one, archived) == Home::Local && upload.listing.segments.among(&one.nodes).is_empty()
        };
        let groups = closed.merges_due(&closed.select(select)?, |one| is_new(one).then_some(Home::Local))?;
        if groups.is_empty() {
            return Ok(());
        }
        if upload.archive.format < 2 {
            self.merged.hindered_by = Some(Hindrance::OldArchive);
            return Ok(());
        }
        closed.merge_all(&groups, &mut self.merged)
    }

    /// Merges the small files that the archive has, and its small tree objects. Then it deletes the objects that merged
    /// ones have replaced, in this job or in one that was stopped.
    pub fn archived(
        &mut self,
        closed: &mut ClosedSegments,
        upload: &mut Upload,
        select: Select,
    ) -> Result<()> {
        upload.listing = upload.archive.confirm()?;
        let archived = upload.archived;
        let home = |one: &Closed| (one.nodes.end <= archived).then(|| home_of(one, archived));
        let groups = closed.merges_due(&closed.select(select)?, home)?;
        let trees = trees_due(upload, closed.folder.config.segment_size);
        let has_leftovers = !replaced_parts(upload).is_empty() || !upload.listing.trees.replaced.is_empty();
        if groups.is_empty() && trees.is_empty() && !has_leftovers || !self.may_delete(&upload.archive)? {
            return Ok(());
        }
        for group in &groups {
            let Some(cold) = closed.merge(group, &mut self.merged)? else { break };
            // The totals that are reported are those of the segments that the job was asked to archive.
            let totals = (upload.uploaded, upload.evicted);
            upload.put(closed, &cold, group[0].is_evicted())?;
            (upload.uploaded, upload.evicted) = totals;
        }
        closed.relist();
        for nodes in &trees {
            upload
                .archive
                .ensure(Object::tree(nodes), &tree_contents(closed.epochs(), closed.reader()?, nodes)?)?;
            upload.checked.insert(Object::tree(nodes));
        }
        upload.listing = upload.archive.confirm()?;
        self.delete_replaced(closed, upload)
    }

    fn delete_replaced(&mut self, closed: &ClosedSegments, upload: &mut Upload) -> Result<()> {
        let mut replaced = replaced_parts(upload);
        for &part in &upload.listing.trees.replaced {
            let Some(whole) = upload.listing.trees.holding(part.known_nodes().start) else { continue };
            if upload.checked.insert(whole) {
                upload.archive.expect(
                    whole,
                    &tree_contents(closed.epochs(), closed.reader()?, &whole.known_nodes())?,
                )?;
            }
            replaced.push(part);
        }
        replaced.extend(upload.listing.checkpoints().rev().skip(1).map(Object::Checkpoint));
        let names: Vec<_> = replaced.iter().map(Object::to_string).collect();
        for outcome in upload.archive.delete(&names)? {
            self.note_refusal(outcome)?;
        }
        Ok(())
    }

    /// Returns whether merging in the archive would free anything, which it finds out by deleting an object of its own.
    /// That needs no right to read the bucket's settings.
    pub fn may_delete(&mut self, archive: &OwnArchive) -> Result<bool> {
        if archive.format < 2 {
            self.merged.hindered_by = Some(Hindrance::OldArchive);
            return Ok(false);
        }
        if self.may_delete.is_none() {
            let mut delete =
                || self.note_refusal(archive.0.remove(&Object::Probe.to_string()).map_err(Error::from));
            // An old probe's lock may have ended, so only a new one tells.
            let is_deleted =
                delete()? && archive.create(Object::Probe, Default::default()).and_then(|()| delete())?;
            self.may_delete = Some(is_deleted);
        }
        Ok(self.may_delete == Some(true))
    }

    /// Returns whether a deletion succeeded. A store's refusal is noted, and any other failure is returned.
    fn note_refusal(&mut self, deletion: Result<()>) -> Result<bool> {
        let hindrance = match &deletion {
            Err(Error::Disk(error)) if Locked::cause_of(&error.cause).is_some() => Hindrance::LockedBucket,
            Err(Error::Disk(error)) if error.cause.kind() == std::io::ErrorKind::PermissionDenied => {
                Hindrance::MayNotDelete
            }
            _ => return deletion.map(|()| true),
        };
        self.merged.hindered_by = Some(hindrance);
        Ok(false)
    }
}

/// Returns the segments' objects that a merged one has replaced, if this job has checked that one.
fn replaced_parts(upload: &Upload) -> Vec<Object> {
    let segments = &upload.listing.segments;
    let is_part = |part: &&Object| {
        let whole = segments.holding(part.known_nodes().start);
        whole.is_some_and(|whole| whole.name() != part.name() && upload.checked.contains(&whole))
    };
    segments.replaced.iter().filter(is_part).copied().collect()
}

/// Returns the nodes of each tree object that is due to take the place of several.
fn trees_due(upload: &Upload, max_bytes: u64) -> Vec<Range<u64>> {
    let mut trees = Vec::new();
    let mut end = 0;
    for &tree in &upload.listing.trees.current {
        if tree.known_nodes().start != end || tree.known_nodes().end > upload.archived {
            break;
        }
        end = tree.known_nodes().end;
        trees.push(tree);
    }
    let starts: Vec<_> = trees.iter().map(|tree| tree.known_nodes().start).collect();
    let fit = |places: Range<usize>| {
        let bytes: u64 = trees[places].iter().map(|tree| upload.listing.sizes[tree]).sum();
        if bytes > max_bytes { Fit::TooLarge } else { Fit::Mergeable }
    };
    let nodes = |places: Range<usize>| starts[places.start]..trees[places.end - 1].known_nodes().end;
    groups_due(&starts, end, FAN_IN, fit).into_iter().map(nodes).collect()
}
