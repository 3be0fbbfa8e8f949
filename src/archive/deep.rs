//! Auditing a log together with its archive.

use super::objects::{Archive, Object, companions};
use crate::{
    log::{Audit, AuditOptions, Log, Reader, Result, folder::to_json},
    segment::Segment,
};

impl Log {
    /// As [`Self::audit`], and then fetches and checks every object that the log has archived, evicted or not.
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
        let listing =
            archive.expect(Object::Birth, &to_json(&folder.config.birth())?).and_then(|()| archive.list())?;
        loop {
            for (object, contents) in companions(&folder.config, &epochs, &nodes)? {
                archive.expect(object, &contents)?;
            }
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
                    audit.erased += if cold.is_evicted() { checked.erased } else { 0 };
                    let outdated = Archive::generations(&listing, nodes.start)
                        .filter(|&older| older < Object::of(&cold));
                    audit.outdated.extend(outdated.map(|object| object.to_string()));
                }
                // A backup may hold a segment in the form that it had before it was archived.
                Some(Segment::Hot(_)) | None => break,
            }
        }
        let unread = audit.unread.iter().filter(|unread| unread.end > nodes.end).cloned().collect();
        Ok(Audit { unread, archived: nodes.end, ..audit })
    }
}
