//! Repairing a log from the sources that the user and its settings name.

use std::path::Path;

use super::{
    job::{Repair, Repaired},
    settings::mend_settings,
    source::{ArchiveSource, RepairSource},
};
use crate::{
    archive::{objects::Archive, settings::OtherSettings, url::normalise},
    audit::{self, Audit, AuditOptions},
    disk::interface::Access,
    erasure,
    error::{Error, FolderError, Result},
    log::{DEFAULT_FOLDER, FolderReader, Lag, Location, Progress, folder::Folder, layout::CONFIG},
    segment::cold::Cold,
    verify::VerifierKey,
};

/// The options for a repair: where to get intact files, and which keys to trust.
#[derive(Clone, Copy)]
pub struct RepairOptions<'a> {
    /// Another copy's folder, or an archive's URL, to repair from. If that source is ahead, the log catches up with it.
    /// The copy's archive and the log's own archive are used too.
    pub from: Option<&'a str>,
    /// Extra keys that may sign the data taken from a source, besides the log's own keys and those in the key folder.
    /// If any are given, one must have signed the repaired log's last epoch.
    pub keys: &'a [VerifierKey],
    /// Whether to fetch and check evicted segments too, and to recover from a copy any whose archive object is bad.
    pub deep: bool,
    /// A callback that receives the progress of each pass.
    pub progress: Progress<'a>,
}

impl Default for RepairOptions<'_> {
    fn default() -> Self {
        Self { from: None, keys: &[], deep: false, progress: &|_, _| {} }
    }
}

/// Repairs a log: rebuilds bad derived files, and replaces damaged files with bytes that match the signed tree.
///
/// Replaced files are kept in `set-aside`, unless they hold something erased. Writers wait while files are replaced. A
/// repair can be interrupted and run again.
///
/// It fails if the log's settings cannot be recovered, if `options.from` cannot be opened or is of another log, or if a
/// pending erasure cannot be finished. Damage that could not be repaired is reported in [`Repaired::verdict`].
pub fn run(log: &Location, options: &RepairOptions<'_>) -> Result<Repaired> {
    let mut sources = Vec::<Box<dyn RepairSource>>::new();
    let other = options.from.map(|from| open_source(log, from, &mut sources)).transpose()?;
    let lost_settings = mend_settings(log, other.as_ref())?;
    let folder = log.folder()?;
    sources.extend(ArchiveSource::of(Folder::new(log.dir(), &log.env, folder.config.clone())));

    let check_evicted = |stub: &Cold| {
        let archive = Archive((folder.archive)()?);
        let object = archive.fetch_for(&folder, stub.object())?;
        let is_whole = stub.is_stub_of(&object.check()?.cold)?;
        if is_whole { Ok(()) } else { Err(object.damage("it is not what its stub describes").into()) }
    };
    let is_trusted = |key: &VerifierKey| {
        options.keys.contains(key) || log.key_folder().and_then(|keys| keys.has(key)).unwrap_or(false)
    };
    let repair = Repair {
        folder: folder.clone(),
        role: folder.role()?,
        sources: &sources,
        catches_up: options.from.is_some(),
        keys: options.keys,
        is_trusted: &is_trusted,
        check_evicted: options.deep.then_some(&check_evicted),
        progress: options.progress,
    };
    let mut repaired = repair.run()?;
    if let Some(lost) = lost_settings {
        repaired.mended.push(folder.path(CONFIG));
        repaired.lost_settings = lost;
    }
    if repaired.verdict.is_ok() && erasure::is_unfinished(log)? {
        let finished = erasure::finish(log)?;
        repaired.set_aside.retain(|file| folder.files.open(file, Access::Read).is_ok());
        if finished.rewritten > 0 {
            repaired.verdict =
                audit::run(log, &AuditOptions { keys: options.keys, ..AuditOptions::default() });
        }
    }
    // A log that was rolled back has only sound files, so check separately whether it is behind.
    repaired.verdict = repaired.verdict.and_then(|audit| {
        let lag = FolderReader::open_untouched(folder.clone())?.lag()?;
        Ok(Audit { lag: Lag::worst(lag, audit.lag), ..audit })
    });
    Ok(repaired)
}

/// Adds a copy and its archive, or an archive alone, to `sources`, and returns the settings found there.
fn open_source(
    log: &Location,
    from: &str,
    sources: &mut Vec<Box<dyn RepairSource>>,
) -> Result<OtherSettings> {
    let url = normalise(from)?;
    let places = [Path::new(&url).join(DEFAULT_FOLDER), url.clone().into()];
    let mut opened = places.iter().map(|dir| Folder::open(dir, &log.env));
    let other =
        match opened.find(|copy| !matches!(copy, Err(Error::Folder(FolderError::NoLog(_))))).transpose()? {
            Some(copy) => {
                let config = copy.config.clone();
                sources.push(Box::new(copy));
                OtherSettings { place: url, are_whole: config.replica.is_none(), config }
            }
            None => {
                let archive = Archive(log.env.remote(&url)?);
                archive.settings_for_copy(archive.fixed_settings()?, &archive.list()?)?
            }
        };
    sources.extend(ArchiveSource::of(Folder::new(log.dir(), &log.env, other.config.clone())));
    Ok(other)
}
