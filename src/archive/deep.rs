//! Auditing a log together with its archive.

use super::objects::{Archive, Object, companions};
use crate::{
    log::{Audit, AuditOptions, Log, Reader, Result, folder::to_json},
    segment::Segment,
};

impl Log {
    /// As [`Self::audit`], and then fetches and checks every object that the log has archived, evicted or not.
    pub fn audit_deep(&self, options: &AuditOptions<'_>) -> Result<Audit> {
        let audit = self.audit(options)?;
        let folder = self.folder()?;
        let archived = folder.config.archive.as_ref().map(|archive| archive.nodes);
        let Some(through) = archived.max(audit.unread.last().map(|nodes| nodes.end)) else {
            return Ok(audit);
        };

        let (archive, reader) = (Archive((folder.archive)()?), Reader::open_untouched(folder.clone())?);
        let (epochs, segments, mut nodes) = (folder.epochs()?, folder.segments()?, 0..0);
        let listing =
            archive.expect(Object::Birth, &to_json(&folder.config.birth())?).and_then(|()| archive.list())?;
        loop {
            for (object, contents) in companions(&folder.config, &epochs, &nodes)? {
                archive.expect(object, &contents)?;
            }
            options.progress.inspect(|report| report(nodes.end, through));
            match (nodes.end < through).then(|| segments.open(nodes.end)).transpose()? {
                Some(Segment::Cold(cold)) => match Archive::newest(&listing, nodes.end) {
                    Some(newer) if newer > Object::of(&cold) => {
                        return Err(
                            archive.damage(newer, "a restore would take it, and the log never wrote it")
                        );
                    }
                    _ => nodes = archive.read_back(&reader, &cold, None)?.cold.nodes(),
                },
                // A backup may hold a segment in the form that it had before it was archived.
                Some(Segment::Hot(_)) | None => break,
            }
        }
        let unread = audit.unread.iter().filter(|unread| unread.end > nodes.end).cloned().collect();
        Ok(Audit { unread, archived: nodes.end, ..audit })
    }
}
