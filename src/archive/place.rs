//! Which URLs a log archives to, and has archived to before.

use std::sync::Arc;

use super::{
    claim::{OwnArchive, Purpose},
    objects::Archive,
    url::normalise,
};
use crate::{
    error::{ArchiveError, Result},
    log::{
        ArchiveState, Location, Role, Select, compact::ClosedSegments, config::FixedSettings, folder::Folder,
    },
    segment::{Object, Tier},
};

/// Changes the URL that the log reads from and archives to, and creates an empty archive there if there is none.
///
/// No segment is copied or checked, so evicted nodes whose objects are not at `url` cannot be read. It fails if `url`
/// is invalid, unreachable, inside the log's folder or another log's archive, or if the folder is a copy and no archive
/// exists at `url`.
pub fn set_url(log: &Location, url: &str) -> Result<()> {
    let url = normalise(url)?;
    let closed = log.lock_segments(Select::Closed)?;
    let archive = archive_at(log, &url)?;
    if archive.format_for(&closed.folder.config.fixed_settings())?.is_none() {
        if closed.folder.role()? == Role::Copy {
            return Err(ArchiveError::NotArchive(url).into());
        }
        OwnArchive::open_or_begin(&closed.folder, archive, Purpose::ArchiveToNamed)?
            .0
            .ensure_first_epoch()?;
    }
    let evicted_to = evicted_to(&closed)?;
    closed.folder.change_config(|config| {
        for old in config.archive.iter() {
            _ = config.other_archives.remove(&old.url);
        }
        let (nodes, inherited) = config.archive.take().map_or((0, false), |old| (old.nodes, old.inherited));
        config.archive = Some(ArchiveState { url, nodes: nodes.min(evicted_to), inherited });
    })?;
    log.update_standby()
}

/// Makes the log forget an earlier archive, so that erasures stop looking for copies of payloads there.
///
/// It fails if `url` is not one of [`other_urls`], or if it still has this log's segments, even as hidden versions.
pub fn forget(log: &Location, url: &str) -> Result<()> {
    let url = normalise(url)?;
    let _closed = log.lock_segments(Select::Closed)?;
    if !other_urls(log)?.contains(&url) {
        return Err(ArchiveError::NotEarlier(url).into());
    }
    // An archive that is gone for good cannot be asked, so only an answer that it has segments is a fault.
    if let Ok(remote) = log.env.remote(&url) {
        check_gone(&Archive(remote), &log.folder()?.config.fixed_settings(), &url)?;
    }
    log.change_settings(|config| _ = config.other_archives.remove(&url))
}

fn check_gone(archive: &Archive, log: &FixedSettings, url: &str) -> Result<()> {
    let is_segment = |name: &str| matches!(Object::named(name), Some(Object::Segment { .. }));
    let hidden = archive.0.list_hidden(&is_segment).unwrap_or_default();
    if let Some(name) = hidden.first() {
        let commands = archive.0.store.how_to_remove(name);
        return Err(
            ArchiveError::KeepsVersions { url: url.into(), objects: hidden.len() as u64, commands }.into()
        );
    }
    // Another log may have taken the place over. A damaged `archive.json` does not show that.
    if archive.fixed_settings().is_ok_and(|theirs| theirs != *log) {
        return Ok(());
    }
    match archive.0.list(&is_segment).unwrap_or_default().len() as u64 {
        0 => Ok(()),
        objects => Err(ArchiveError::NotGone { url: url.into(), objects }.into()),
    }
}

/// Returns the URLs that the log has uploaded to, other than its current archive.
///
/// It fails if the log's settings cannot be read.
pub fn other_urls(log: &Location) -> Result<Vec<String>> {
    Ok(log.folder()?.current_config()?.others().cloned().collect())
}

pub(super) fn archive_at(log: &Location, url: &str) -> Result<Archive> {
    if url.starts_with('/') && log.contains(url.as_ref()) {
        return Err(ArchiveError::InsideLog.into());
    }
    Ok(Archive(log.env.remote(url)?))
}

/// Records `url` in the log's settings. This happens before any payload is sent there, since an upload can be
/// interrupted and an erasure must find what it left.
pub(super) fn note_destination(folder: &Folder, url: &str) -> Result<()> {
    if folder.current_config()?.archive.is_some_and(|own| own.url == url && own.nodes > 0) {
        return Ok(());
    }
    folder.change_config(|config| match &config.archive {
        None => config.archive = Some(ArchiveState { url: url.into(), nodes: 0, inherited: false }),
        Some(own) if own.url == url => {}
        Some(own) => config.other_archives.extend([own.url.clone(), url.into()]),
    })
}

/// Records the new archive's URL in the old archive, so that a folder restored from the old one learns of it. Failures
/// are ignored, since the old archive may be gone and that must not prevent the move.
pub(super) fn leave_forwarding_note(folder: &Arc<Folder>, url: &str) -> Result<()> {
    let config = folder.current_config()?;
    if config.archive.as_ref().is_some_and(|own| own.url != url)
        && let Ok(remote) = (folder.archive)()
        && let Ok((old, listing)) = OwnArchive::open(folder, Archive(remote), Purpose::ArchiveAgain)
    {
        let _ = old.keep_settings(&listing, config);
    }
    Ok(())
}

/// Returns the index at which the last segment ends of which the payloads or epochs are evicted, or 0 if there is none.
pub(crate) fn evicted_to(closed: &ClosedSegments) -> Result<u64> {
    let epochs_to = closed.epochs().stamp(closed.epochs().first_local())?.size;
    let all = closed.select(Select::Closed)?;
    let last = all.iter().rfind(|one| one.listed.has(Tier::Evicted) || one.nodes.start < epochs_to);
    Ok(last.map_or(0, |last| last.nodes.end))
}
