//! Rebuilding a log from its archive, trusting nothing but the key.

use std::path::Path;

use super::staging::StagingFolder;
use crate::{
    anchors::AnchorStore,
    archive::{epochs::EpochChain, objects::Archive, settings::OtherSettings, url::normalise},
    audit::{self, Audit, AuditOptions, check_trusted},
    disk::{File, absent_as_none, interface::Access},
    error::{Error, Fault, KeyError, Result},
    log::{
        ArchiveState, Location, Progress, Select,
        epoch::{evict::evict_epochs, record::RECORD_BYTES},
        folder::Folder,
        identity::CopyMark,
        layout::EPOCHS,
    },
    segment::{
        Affected, Hot, Listing, Object, SegmentName, Tier,
        cold::{Checked, Identity, RemoteCold},
    },
    verify::{Checkpoint, VerifierKey, error::VerifyError},
};

/// The trusted keys and old checkpoint that a restored log is checked against, and the progress callback.
#[derive(Clone, Copy)]
pub struct RestoreOptions<'a> {
    /// The trusted keys, one of which must have signed the last epoch. That epoch vouches for the earlier ones.
    pub keys: &'a [VerifierKey],
    /// A checkpoint kept from earlier, which the restored log must extend. Without one, an archive that has lost all of
    /// its newest objects goes unnoticed.
    pub since: Option<&'a Checkpoint>,
    /// A callback that receives the progress of downloading, and then of the audit.
    pub progress: Progress<'a>,
}

/// The result of restoring a log from its archive: the new log's audit, and what the archive lacked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The audit of the new log.
    pub audit: Audit,
    /// The URLs of objects that are missing in a way that an interrupted upload explains. No restored node needs them.
    pub absent: Vec<String>,
    /// Whether the archive had the masks, the witnesses and `compact_after`. If not, the new log has the defaults.
    pub has_settings: bool,
}

/// Rebuilds a log from the archive at `url`, in the new or empty folder that `log` names. Each object is checked as it
/// arrives, and then the whole log is audited. If a restore is interrupted, running it again keeps the segments already
/// downloaded.
///
/// The folder is marked as a copy, so it signs nothing unless it is promoted.
///
/// It fails if the folder holds other files, if the archive is unreachable, damaged or lacks a needed object, or if the
/// log does not match the keys or the checkpoint in `options`. At least one key must be given.
pub fn restore(log: &Location, url: &str, options: &RestoreOptions<'_>) -> Result<Restored> {
    restore_to(Tier::Cold, log, url, options)
}

/// Rebuilds a log as [`restore`] does, but with every segment evicted, so that its payloads stay in the archive. Only the
/// nodes' ids are checked against the key. From an archive of format 2, it fetches only ids, headers and epochs.
///
/// It fails as [`restore`] does.
pub fn restore_evicted(log: &Location, url: &str, options: &RestoreOptions<'_>) -> Result<Restored> {
    restore_to(Tier::Evicted, log, url, options)
}

fn restore_to(tier: Tier, log: &Location, url: &str, options: &RestoreOptions<'_>) -> Result<Restored> {
    let archive = Archive(log.env.remote(&normalise(url)?)?);
    let fixed = archive.fixed_settings()?;
    let format = fixed.format;
    let chain = EpochChain::start(&archive, fixed.clone())?;
    // The last epoch's key decides. So far, only a key for another log can be ruled out.
    match check_trusted(&chain.last, options.keys) {
        Ok(()) | Err(Error::Key(KeyError::Untrusted(_))) if !options.keys.is_empty() => {}
        other => return Err(other.err().unwrap_or(VerifyError::Unsigned.into())),
    }
    let mut listing = archive.list()?;
    let OtherSettings { mut config, are_whole: has_settings, .. } =
        archive.settings_for_copy(fixed, &listing)?;
    config.copy = Some(CopyMark::Restored);

    let mut temporary =
        StagingFolder::begin(log.unlocked(Folder::new(log.dir(), &log.env, config.clone()))?, |name| {
            tier == Tier::Cold && name.ends_with(".cold")
        })?;
    let folder = temporary.folder.clone();
    audit::forget_audits(log, &folder);
    let mut download =
        Download { archive: &archive, format, tier, folder: &folder, names: Vec::new(), absent: Vec::new() };
    let fill = |epochs: &File| download.all(&mut listing, epochs, chain, options.progress);
    let size = folder.files.replace_with(&folder.path(EPOCHS), fill, |_, size| Ok(size))?;
    // A merge may have replaced some of the files, and an earlier attempt may have used another archive of this log.
    let found = folder.segments();
    let all = found.listed()?.iter().chain(found.replaced()?);
    folder.remove_segments(all.filter(|listed| download.names.binary_search(&listed.name).is_err()))?;
    folder.files.replace(&folder.segment_path(Tier::Hot, size), &Hot::header(config.id, size))?;

    archive.each_anchors(&mut listing, config.id, size, |anchors| AnchorStore::add(&folder, anchors))?;
    config.archive = Some(ArchiveState { url: archive.0.url.clone(), nodes: size, inherited: true });
    temporary.folder = log.unlocked(Folder::new(log.dir(), &log.env, config))?;
    let &RestoreOptions { keys, since, progress } = options;
    let audit = temporary.finish(&AuditOptions { keys, since, progress: Some(progress) })?;
    // An erasure may not have reached the archive. Apply it to this folder, and leave the archive unchanged.
    let mut closed = log.lock_segments(Select::Closed)?;
    closed.resume_erasing()?;
    if tier == Tier::Evicted && format > 1 {
        evict_epochs(&closed.folder, size)?;
    }
    Ok(Restored { audit, absent: download.absent, has_settings })
}

struct Download<'a> {
    archive: &'a Archive,
    format: u32,
    /// The tier that the segments are to have: cold or evicted.
    tier: Tier,
    folder: &'a Folder,
    /// The name of each segment's file so far.
    names: Vec<SegmentName>,
    absent: Vec<String>,
}

impl Download<'_> {
    /// Downloads the segments from node 0 on, writes their epoch records to `epochs`, and returns the number of nodes.
    fn all(
        &mut self,
        listing: &mut Listing,
        epochs: &File,
        mut chain: EpochChain<'_>,
        progress: Progress<'_>,
    ) -> Result<u64> {
        let archive = self.archive;
        let total =
            |listing: &Listing| listing.epoch_objects().next_back().and_then(|last| last.end_of_epochs());
        let mut size = 0;
        let mut lacks_checkpoint = None;
        epochs.write(0, &chain.last.record)?;
        loop {
            progress(size, total(listing).unwrap_or(0));
            let next = |listing: &Listing| {
                archive.segment_at(listing, size)?.map(|object| self.segment(listing, object)).transpose()
            };
            let Some(file) = archive.beside_changes(listing, next)? else { break };
            size = file.nodes().end;
            let offset = (chain.last.number + 1) * RECORD_BYTES;
            let sealed = archive.beside_changes(listing, |listing| chain.through(listing, size))?;
            epochs.write(offset, &sealed.into_iter().flat_map(|epoch| epoch.record).collect::<Vec<_>>())?;
            if chain.last.checkpoint() != file.checkpoint {
                let cause = format!(
                    "its checkpoint is not the last in {}",
                    archive.epochs_after(listing, size - 1, self.format)?
                );
                return Err(archive
                    .0
                    .damage(&file.object().to_string(), Affected::Among(file.nodes()), cause)
                    .into());
            }
            // Format 2 keeps only the newest checkpoint.
            self.absent.extend(lacks_checkpoint.take().filter(|_| self.format < 2));
            let checkpoint = Object::Checkpoint(size);
            let has_checkpoint =
                |_: &Listing| archive.holds(checkpoint, file.checkpoint.to_string().as_bytes());
            if !archive.beside_changes(listing, has_checkpoint)? {
                lacks_checkpoint = Some(format!("{}/{checkpoint}", archive.0.url));
            }
            self.names.retain(|name| name.first < file.first);
            self.names.push(file.name());
        }
        // A later job may have replaced the checkpoint that was the newest.
        let is_replaced = self.format > 1
            && lacks_checkpoint.is_some()
            && archive.list()?.checkpoints().any(|newer| newer > size);
        self.absent.extend(lacks_checkpoint.filter(|_| !is_replaced));
        if total(listing) > Some(size) {
            self.absent.push(format!(
                "{}/{}",
                archive.0.url,
                Object::Segment { name: size.into(), generation: 0 }
            ));
        }
        Ok(size)
    }

    /// Stores a segment's cold file or stub in the folder, and returns what the file says of itself.
    fn segment(&self, listing: &Listing, object: Object) -> Result<Identity> {
        let name = object.name().unwrap_or(0.into());
        let path = self.folder.segment_path(self.tier, name);
        let files = &self.folder.files;
        if self.tier == Tier::Cold {
            return Ok(self.cold_file(object, &path)?.cold.identity().clone());
        }
        if self.format < 2 {
            // Such an archive has no ids, so they are computed from the payloads.
            let checked = self.archive.fetch_for(self.folder, object)?.check()?;
            files.replace_with(&path, |file| checked.write_stub(file), |_, ()| Ok(()))?;
            return Ok(checked.cold.identity().clone());
        }
        let cold = RemoteCold::fetch(&self.archive.0, object, listing.sizes[&object])?;
        let ids = self.archive.ids(listing, cold.identity().nodes())?;
        files.replace_with(&path, |file| cold.write_stub(file, &ids), |_, ()| Ok(()))?;
        Ok(cold.identity().clone())
    }

    /// Downloads a segment to `path`, once its nodes are shown to lead to its checkpoint's root. A sound file from an
    /// earlier attempt is reused.
    fn cold_file(&self, object: Object, path: &Path) -> Result<Checked> {
        let Folder { files, config, secrecy, .. } = self.folder;
        let check = |file: &File, ()| {
            Ok::<_, Error>(self.archive.open_copy(object, file.clone(), config.id, secrecy)?.check()?)
        };
        match absent_as_none(files.open(path, Access::Read))?.map(|earlier| check(&earlier, ())) {
            Some(Err(error)) if error.fault() != Fault::Check => Err(error),
            Some(Ok(checked)) => Ok(checked),
            _ => files.replace_with(
                path,
                |file| self.archive.download(object, Affected::From(object.known_nodes().start), file),
                check,
            ),
        }
    }
}
