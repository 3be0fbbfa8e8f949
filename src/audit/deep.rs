//! Auditing a log together with its archive.

use std::ops::Range;

use super::folder::{Audit, AuditOptions, run};
use crate::{
    archive::objects::{Archive, Listing, Object, companions, epochs_object},
    error::{Error, Result},
    log::{FolderReader, Lag, Location, epoch::record::Epochs},
    segment::{Segment, Segments},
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
    archive.expect_of(&folder.config.fixed_settings())?;
    let mut deep = DeepAudit {
        listing: archive.list()?,
        epochs: folder.epochs()?,
        segments: folder.segments()?,
        erasers: reader.erasers(options.keys)?,
        archive,
        reader,
        audit,
    };
    deep.check_small_objects()?;
    let mut checked = 0;
    while checked < through
        && let Some(nodes) = deep.check_segment_beside_erasures(checked)?
    {
        checked = nodes.end;
        if let Some(report) = options.progress {
            report(checked, through);
        }
    }
    deep.check_newest_checkpoint()?;
    deep.note_hidden_versions();
    let unread = deep.audit.unread.iter().filter(|unread| unread.end > checked).cloned().collect();
    Ok(Audit { unread, archived: checked, ..deep.audit })
}

struct DeepAudit {
    archive: Archive,
    listing: Listing,
    reader: FolderReader,
    epochs: Epochs,
    segments: Segments,
    erasers: Vec<VerifierKey>,
    audit: Audit,
}

impl DeepAudit {
    fn check_small_objects(&self) -> Result<()> {
        self.archive.newest_claim(self.reader.id(), &self.listing)?;
        self.archive.settings(self.reader.id(), &self.listing)?;
        let (first_epoch, record) = epochs_object(&self.epochs, &(0..0))?;
        self.archive.expect(first_epoch, &record)
    }

    /// Checks a segment's objects, and tries again if a concurrent erasure has replaced them since the archive was
    /// listed.
    fn check_segment_beside_erasures(&mut self, first: u64) -> Result<Option<Range<u64>>> {
        loop {
            let damage = match self.check_segment(first) {
                Err(damage @ Error::Damaged(_)) => damage,
                checked => return checked,
            };
            let listed = Archive::newest(&self.listing, first);
            self.listing = self.archive.list()?;
            if Archive::newest(&self.listing, first) <= listed {
                return Err(damage);
            }
            self.segments = self.reader.folder.segments()?;
        }
    }

    /// Checks the objects of the segment that starts with node `first`, and returns its node range, or `None` if the
    /// local segment is hot.
    fn check_segment(&mut self, first: u64) -> Result<Option<Range<u64>>> {
        let archive = &self.archive;
        let reader = &self.reader;
        // A backup may hold a segment in the form that it had before it was archived.
        let Segment::Cold(cold) = self.segments.open(first)? else { return Ok(None) };
        let nodes = cold.nodes();
        let own = Object::of(&cold);
        // An erasure may be unfinished, or this may be a backup from before one.
        let checked = match Archive::newest(&self.listing, first) {
            Some(other) if other > own || other < own && !cold.is_evicted() => {
                archive.check_object(reader, other, &nodes)
            }
            _ => archive.read_back(reader, &cold, None),
        }?;
        checked.cold.check_erasers(&self.erasers).or_else(|_| {
            // The key may have been rotated since the audit began.
            let now = FolderReader::open_untouched(reader.folder.clone())?.erasers(&self.erasers)?;
            Ok::<_, Error>(checked.cold.check_erasers(&now)?)
        })?;
        let lag = reader.lag_behind_erasures(self.audit.role, &checked.cold)?;
        for (object, contents) in companions(&self.epochs, &nodes)? {
            archive.expect(object, &contents)?;
        }

        self.audit.has_later_erasures |= lag.is_some();
        self.audit.lag = Lag::worst(self.audit.lag.take(), lag);
        self.audit.erased += if cold.is_evicted() { checked.erased } else { 0 };
        let outdated = Archive::generations(&self.listing, first).filter(|&older| older < own);
        self.audit.outdated.extend(outdated.map(|object| object.to_string()));
        Ok(Some(nodes))
    }

    /// Adds to the audit's `outdated` list each object that an erasure replaced and deleted, but of which the bucket
    /// still keeps a version.
    fn note_hidden_versions(&mut self) {
        let is_replaced = |name: &str| match Object::named(name) {
            Some(object @ Object::Segment { first, .. }) => {
                Archive::newest(&self.listing, first) > Some(object)
            }
            _ => false,
        };
        if self.audit.erased > 0 {
            let unknown = |_| vec!["perhaps versions that these credentials may not list".into()];
            self.audit.outdated.extend(self.archive.0.list_hidden(&is_replaced).unwrap_or_else(unknown));
        }
    }

    fn check_newest_checkpoint(&mut self) -> Result<()> {
        let lag = self.archive.lag_of(&self.reader, self.audit.role, &self.listing)?;
        self.audit.lag = Lag::worst(self.audit.lag.take(), lag);
        Ok(())
    }
}
