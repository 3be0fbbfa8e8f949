//! Auditing a log together with its archive.

use std::{ops::Range, sync::Arc};

use super::folder::{Audit, AuditOptions, run};
use crate::{
    archive::objects::Archive,
    error::{Error, Result},
    log::{
        FolderReader, Lag, Location,
        epoch::record::EpochRecord,
        read::{recheck::check_nodes, view::View},
    },
    parallel::try_each,
    segment::{
        Affected, Listing, Object, Segment,
        cold::{Checked, Cold},
    },
    verify::VerifierKey,
};

/// Audits the log's own files, and then fetches and checks every object that the log has archived, evicted or not.
///
/// It fails if the local audit ([`run`]) fails, if the archive is unreachable, or if an object is missing or damaged. A
/// primary must also extend the archive's newest checkpoint, and have every erasure record that an object carries.
pub fn run_deep(log: &Location, options: &AuditOptions<'_>) -> Result<Audit> {
    let audit = run(log, options)?;
    let folder = log.folder()?;
    let archived = folder.config.archive.as_ref().map(|archive| archive.nodes);
    let Some(through) = archived.max(audit.unread.last().map(|nodes| nodes.end)) else {
        return Ok(audit);
    };

    let archive = Archive((folder.archive)()?);
    let reader = FolderReader::open_untouched(folder.clone())?;
    let format = archive.expect_of(&folder.config.fixed_settings())?;
    let mut listing = archive.list()?;
    let mut deep =
        DeepAudit { archive: &archive, format, erasers: reader.erasers(options.keys)?, reader, audit };
    deep.check_small_objects(&listing)?;
    let mut checked = 0;
    while checked < through {
        checked = archive.beside_changes(&mut listing, |listing| deep.check_segment(listing, checked))?;
        if let Some(report) = options.progress {
            report(checked.min(through), through);
        }
    }
    let mut last = deep.reader.with_view(|view| view.epochs().get(0))?;
    while last.end.size < through {
        last = archive.beside_changes(&mut listing, |listing| deep.check_epochs_after(listing, &last))?;
    }
    archive.beside_changes(&mut listing, |listing| deep.check_checkpoints(listing, through))?;
    deep.note_outdated(&listing)?;
    Ok(Audit { unread: Vec::new(), archived: checked.min(deep.audit.size.0), ..deep.audit })
}

struct DeepAudit<'a> {
    archive: &'a Archive,
    format: u32,
    reader: FolderReader,
    erasers: Vec<VerifierKey>,
    audit: Audit,
}

impl DeepAudit<'_> {
    fn check_small_objects(&self, listing: &Listing) -> Result<()> {
        self.archive.newest_claim(self.reader.id(), listing)?;
        self.archive.settings(self.reader.id(), listing)?;
        self.archive.expect(Object::Epochs(0), &self.reader.with_view(|view| view.epochs().get(0))?.record)
    }

    /// Checks the object with the segment that starts at node `first`, and returns the index at which it ends.
    fn check_segment(&mut self, listing: &Listing, first: u64) -> Result<u64> {
        let reader = &self.reader;
        let local = match reader.folder.segments().open(first)? {
            Segment::Cold(cold) => Some(cold),
            Segment::Hot(_) => None,
        };
        let own = local.as_ref().map(|cold| cold.object());
        let Some(object) = listing.segments.holding(first) else {
            let nodes = local.map_or(Affected::From(first), |cold| Affected::Among(first..cold.nodes().end));
            return Err(self
                .archive
                .missing(own.unwrap_or(Object::Segment { name: first.into(), generation: 0 }), nodes));
        };
        // An erasure or a merge may be unfinished, or this may be a backup from before one.
        let checked = match local.filter(|_| own == Some(object)) {
            Some(same) => self.archive.read_back(reader, &same, None)?,
            None => self.check_other(&self.archive.fetch_for(&reader.folder, object)?)?,
        };
        let cold = &checked.cold;
        cold.check_erasers(&self.erasers).or_else(|_| {
            // The key may have been rotated since the audit began.
            let now = FolderReader::open_untouched(reader.folder.clone())?.erasers(&self.erasers)?;
            Ok::<_, Error>(cold.check_erasers(&now)?)
        })?;
        let lag = reader.lag_behind_erasures(self.audit.role, cold)?;
        let new = first..cold.nodes().end;
        for unread in
            self.audit.unread.iter().map(|unread| unread.start.max(new.start)..unread.end.min(new.end))
        {
            if own != Some(object) && !unread.is_empty() {
                reader.with_view(|view| check_nodes(view, view.scan(unread.clone())?))?;
            }
            self.audit.erased += checked.erased_among(&unread)?;
        }
        self.audit.has_later_erasures |= lag.is_some();
        self.audit.lag = Lag::worst(self.audit.lag.take(), lag);
        Ok(new.end)
    }

    /// Checks an object that is not the twin of a local file. It may reach beyond a copy's end.
    fn check_other(&self, cold: &Arc<Cold>) -> Result<Checked> {
        let nodes = cold.nodes();
        let sealed = self.reader.latest_epoch().checkpoint.size().0;
        if nodes.end <= sealed {
            return self.reader.check_cold(cold, &nodes);
        }
        let checked = cold.check()?;
        let is_ours = self.reader.with_view(|view| {
            Ok(cold.identity().frontier == view.frontier(nodes.start)?
                && checked.ids.starts_with(&view.ids(nodes.start..sealed)?))
        })?;
        if is_ours { Ok(checked) } else { Err(cold.damage("it is of another history than the log's").into()) }
    }

    /// Checks the object with the epochs after `last`, as far as the log has them, and returns its last epoch.
    fn check_epochs_after(&self, listing: &Listing, last: &EpochRecord) -> Result<EpochRecord> {
        let fixed = self.reader.folder.config.fixed_settings();
        let object = self.archive.epochs_after(listing, last.end.size, self.format)?;
        let mut epochs = self.archive.epochs_in(object, &fixed)?;
        epochs.retain(|epoch| epoch.end.size > last.end.size);
        if epochs[0].number > last.number + 1 {
            let lost = self.reader.with_view(|view| view.epochs().stamp(epochs[0].number - 1))?;
            return Err(self.archive.missing(Object::Epochs(lost.size), Affected::None));
        }
        let wrong = || self.archive.damage(object, "the object is not what the log signed");
        self.reader.with_view(|view| {
            let keys = view.epochs().key_changes()?;
            let pairs = epochs.iter().zip([last].into_iter().chain(&epochs));
            try_each(
                pairs.take_while(|(epoch, _)| epoch.number < view.epochs().count()),
                |(epoch, previous)| {
                    let is_linked =
                        epoch.number > view.epochs().first_local() || epoch.is_signed(&fixed, Some(previous));
                    if is_linked && is_own(view, &keys, epoch)? { Ok(()) } else { Err(wrong()) }
                },
            )?;
            let nodes = object.known_nodes();
            let shared: Range<u64> = nodes.start..nodes.end.min(view.epochs().last.end.size);
            if self.archive.ids(listing, shared.clone())? == view.ids(shared)? {
                Ok(())
            } else {
                Err(wrong())
            }
        })?;
        Ok(epochs.swap_remove(epochs.len() - 1))
    }

    /// Checks the archive's checkpoints of up to `through` nodes, and how far the log is behind the newest.
    fn check_checkpoints(&mut self, listing: &Listing, through: u64) -> Result<()> {
        let mut sizes: Vec<_> = listing.checkpoints().take_while(|&size| size <= through).collect();
        if self.format < 2 {
            sizes.extend(
                listing
                    .epoch_objects()
                    .filter_map(|object| object.end_of_epochs())
                    .filter(|&size| size <= through),
            );
        } else if through > 0 && listing.checkpoints().all(|size| size < through) {
            sizes.push(through);
        }
        sizes.sort_unstable();
        sizes.dedup();
        for size in sizes {
            let checkpoint = self.reader.with_view(|view| view.epochs().newest_within(size))?.checkpoint();
            self.archive.expect(Object::Checkpoint(size), checkpoint.to_string().as_bytes())?;
        }
        let lag = self.archive.lag_of(&self.reader, self.audit.role, listing)?;
        self.audit.lag = Lag::worst(self.audit.lag.take(), lag);
        Ok(())
    }

    /// Adds to the audit's `outdated` list each object in which one of the log's erasures has yet to be carried out, and
    /// each such object that was deleted but of which the bucket still keeps a version.
    fn note_outdated(&mut self, listing: &Listing) -> Result<()> {
        let erasures = self.reader.erasures()?;
        let segments = self.reader.folder.segments();
        let is_outdated = |name: &str| {
            let Some(Object::Segment { name, generation }) = Object::named(name) else { return false };
            let end = name.end.or_else(|| match segments.open(name.first) {
                Ok(Segment::Cold(cold)) => Some(cold.identity().segment_of(name.first).end),
                _ => None,
            });
            let touching =
                |end| erasures.records.iter().filter(move |record| record.touches(&(name.first..end)));
            end.is_some_and(|end| generation < touching(end).count() as u64)
        };
        if erasures.records.is_empty() {
            return Ok(());
        }
        let all = listing.segments.replaced.iter().chain(&listing.segments.current);
        let mut outdated: Vec<_> = all.map(Object::to_string).filter(|name| is_outdated(name)).collect();
        let unknown = |_| vec!["perhaps versions that these credentials may not list".into()];
        outdated.extend(self.archive.0.list_hidden(&is_outdated).unwrap_or_else(unknown));
        outdated.retain(|name| !self.audit.outdated.contains(name));
        self.audit.outdated.extend(outdated);
        Ok(())
    }
}

/// Returns whether an epoch from the archive is the log's own. One whose record was evicted is compared with all that the
/// log still knows of it. `keys` has the first epoch of each key.
fn is_own(view: &View, keys: &[EpochRecord], epoch: &EpochRecord) -> Result<bool> {
    if let Some(local) = view.epochs().local(epoch.number)? {
        return Ok(local.record == epoch.record);
    }
    let first_of_key = &keys[keys.partition_point(|first| first.number <= epoch.number) - 1];
    Ok(view.epochs().stamp(epoch.number)? == epoch.stamp()
        && view.root(epoch.end.size)? == epoch.root
        && first_of_key.key == epoch.key
        && (first_of_key.number < epoch.number || first_of_key.record == epoch.record))
}
