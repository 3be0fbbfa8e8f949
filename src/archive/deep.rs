//! Auditing a log together with its archive.

use super::objects::{Archive, Object, companions, epochs_object};
use crate::{
    log::{Audit, AuditOptions, Lag, Log, Reader, Result},
    segment::Segment,
};

impl Log {
    /// As [`Self::audit`], and then fetches and checks every object that the log has archived, evicted or not.
    ///
    /// A primary must also extend the archive's newest checkpoint, and have every erasure record that an object carries.
    pub fn audit_deep(&self, options: &AuditOptions<'_>) -> Result<Audit> {
        let mut audit = self.audit(options)?;
        let folder = self.folder()?;
        let archived = folder.config.archive.as_ref().map(|archive| archive.nodes);
        let Some(through) = archived.max(audit.unread.last().map(|nodes| nodes.end)) else {
            return Ok(audit);
        };

        let (archive, reader) = (Archive((folder.archive)()?), Reader::open_untouched(folder.clone())?);
        let (epochs, segments, mut nodes) = (folder.epochs()?, folder.segments()?, 0..0);
        let erasers = reader.erasers(options.keys)?;
        archive.expect_of(&folder.config.birth())?;
        let listing = archive.list()?;
        archive.newest_claim(reader.id(), &listing)?;
        archive.settings(reader.id(), &listing)?;
        let (first_epoch, record) = epochs_object(&epochs, &nodes)?;
        archive.expect(first_epoch, &record)?;
        loop {
            options.progress.inspect(|report| report(nodes.end, through));
            match (nodes.end < through).then(|| segments.open(nodes.end)).transpose()? {
                Some(Segment::Cold(cold)) => {
                    nodes = cold.nodes();
                    // An erasure may be unfinished, or this may be a backup from before one.
                    let checked = match Archive::newest(&listing, nodes.start) {
                        Some(other)
                            if other > Object::of(&cold)
                                || other < Object::of(&cold) && !cold.is_evicted() =>
                        {
                            archive.check_object(&reader, other, &nodes)
                        }
                        _ => archive.read_back(&reader, &cold, None),
                    }?;
                    checked.cold.check_erasers(&erasers)?;
                    let lag = reader.lag_behind_erasures(audit.role, &checked.cold)?;
                    audit.has_later_erasures |= lag.is_some();
                    audit.lag = Lag::worst(audit.lag.take(), lag);
                    for (object, contents) in companions(&epochs, &nodes)? {
                        archive.expect(object, &contents)?;
                    }
                    audit.erased += if cold.is_evicted() { checked.erased } else { 0 };
                    let outdated = Archive::generations(&listing, nodes.start)
                        .filter(|&older| older < Object::of(&cold));
                    audit.outdated.extend(outdated.map(|object| object.to_string()));
                }
                // A backup may hold a segment in the form that it had before it was archived.
                Some(Segment::Hot(_)) | None => break,
            }
        }
        if let Some((object, newest)) = archive.newest_checkpoint(&listing, &reader.key())? {
            let lag = reader.lag_behind(audit.role, newest.tree(), &archive.0.path(&object.to_string()))?;
            audit.lag = Lag::worst(audit.lag.take(), lag);
        }
        let unread = audit.unread.iter().filter(|unread| unread.end > nodes.end).cloned().collect();
        Ok(Audit { unread, archived: nodes.end, ..audit })
    }
}
