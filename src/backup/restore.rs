//! Rebuilding a log from its archive, trusting nothing but the key.

use std::sync::Arc;

use super::staging::StagingFolder;
use crate::{
    archive::{
        objects::{Archive, Listing, Object},
        settings::OtherSettings,
        url::normalise,
    },
    audit::{self, Audit, AuditOptions, check_trusted},
    disk::{File, absent_as_none, interface::Access},
    error::{Error, Fault, KeyError, Result},
    log::{
        ArchiveState, Location, Progress, Select,
        epoch::record::{EpochRecord, RECORD_BYTES},
        folder::Folder,
        identity::CopyMark,
        layout::EPOCHS,
    },
    segment::{Affected, Hot, Tier, cold::Cold},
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
    let archive = Archive(log.env.remote(&normalise(url)?)?);
    let fixed = archive.fixed_settings()?;
    let first_epoch = archive.epochs(0, &fixed, None)?.remove(0);
    // The last epoch's key decides. So far, only a key for another log can be ruled out.
    match check_trusted(&first_epoch, options.keys) {
        Ok(()) | Err(Error::Key(KeyError::Untrusted(_))) if !options.keys.is_empty() => {}
        other => return Err(other.err().unwrap_or(VerifyError::Unsigned.into())),
    }
    let listing = archive.list()?;
    let OtherSettings { mut config, are_whole: has_settings, .. } =
        archive.settings_for_copy(fixed, &listing)?;
    config.copy = Some(CopyMark::Restored);

    let mut temporary =
        StagingFolder::begin(log.unlocked(Folder::new(log.dir(), &log.env, config.clone()))?, |name| {
            name.ends_with(".cold")
        })?;
    let folder = temporary.folder.clone();
    audit::forget_audits(log, &folder);
    let mut download =
        Download { archive: &archive, listing, folder: &folder, firsts: Vec::new(), absent: Vec::new() };
    let fill = |epochs: &File| download.all(epochs, first_epoch, options.progress);
    let size = folder.files.replace_with(&folder.path(EPOCHS), fill, |_, size| Ok(size))?;
    // An earlier attempt may have used another archive of this log.
    for listed in folder
        .segments()?
        .listed()
        .iter()
        .filter(|listed| download.firsts.binary_search(&listed.first).is_err())
    {
        folder.files.remove(&folder.segment_path(Tier::Cold, listed.first))?;
    }
    folder.files.replace(&folder.segment_path(Tier::Hot, size), &Hot::header(config.id, size))?;

    archive.restore_anchors(&download.listing, &folder, size)?;
    config.archive = Some(ArchiveState { url: archive.0.url.clone(), nodes: size, inherited: true });
    temporary.folder = log.unlocked(Folder::new(log.dir(), &log.env, config))?;
    let &RestoreOptions { keys, since, progress } = options;
    let audit = temporary.finish(&AuditOptions { keys, since, progress: Some(progress) })?;
    // An erasure may not have reached the archive. Apply it to this folder, and leave the archive unchanged.
    log.lock_segments(Select::Closed)?.resume_erasing()?;
    Ok(Restored { audit, absent: download.absent, has_settings })
}

struct Download<'a> {
    archive: &'a Archive,
    listing: Listing,
    folder: &'a Folder,
    /// The first index of each segment so far.
    firsts: Vec<u64>,
    absent: Vec<String>,
}

impl Download<'_> {
    /// Downloads the segments from node 0 on, writes their epoch records to `epochs`, and returns the number of nodes.
    fn all(&mut self, epochs: &File, mut last: EpochRecord, progress: Progress<'_>) -> Result<u64> {
        let archive = self.archive;
        let config = &self.folder.config;
        let sizes = self.listing.keys().filter_map(Object::end_of_epochs);
        let total = sizes.max().unwrap_or(0);
        let mut size = 0;
        epochs.write(0, &last.record)?;
        while let Some(object) = Archive::newest(&self.listing, size) {
            progress(size, total);
            let cold = self.segment(object, size)?;
            let nodes = cold.nodes();
            let checkpoint = &cold.identity().checkpoint;
            let mut sealed = archive.epochs(nodes.end, &config.fixed_settings(), Some(&last))?;
            let records: Vec<_> = sealed.iter().flat_map(|epoch| &epoch.record).copied().collect();
            epochs.write((last.number + 1) * RECORD_BYTES, &records)?;
            last = sealed.pop().unwrap_or(last);
            if last.checkpoint() != *checkpoint {
                return Err(cold
                    .damage(format!("its checkpoint is not the last in {}", Object::Epochs(nodes.end)))
                    .into());
            }
            if !archive.holds(Object::Checkpoint(nodes.end), checkpoint.to_string().as_bytes())? {
                self.absent.push(format!("{}/{}", archive.0.url, Object::Checkpoint(nodes.end)));
            }
            self.firsts.push(size);
            size = nodes.end;
        }

        // A segment's epochs are uploaded before it, and every later object is uploaded after it.
        let next = Object::Segment { first: size, generation: 0 };
        let shows_loss = |object: &Object| matches!(*object, Object::Segment { first: at, .. } | Object::Checkpoint(at) if at > size);
        if self.listing.keys().any(shows_loss) {
            return Err(archive.missing(next, Affected::From(size)));
        }
        self.absent.extend((total > size).then(|| format!("{}/{next}", archive.0.url)));
        Ok(size)
    }

    /// Downloads a segment into the folder, once its nodes are shown to lead to its checkpoint's root. A sound file
    /// from an earlier attempt is reused.
    fn segment(&self, object: Object, first: u64) -> Result<Arc<Cold>> {
        let Folder { files, .. } = self.folder;
        let path = self.folder.segment_path(Tier::Cold, first);
        let check = |file: &File, ()| {
            let cold = self.archive.open_copy(object, file.clone(), self.folder, first)?;

            Ok::<_, Error>(cold.check()?.cold)
        };
        match absent_as_none(files.open(&path, Access::Read))?.map(|earlier| check(&earlier, ())) {
            Some(Err(error)) if error.fault() != Fault::Check => Err(error),
            Some(Ok(cold)) => Ok(cold),
            _ => files.replace_with(
                &path,
                |file| self.archive.download(object, Affected::From(first), file),
                check,
            ),
        }
    }
}
