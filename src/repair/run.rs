//! Repairing a log from the sources that the user and its settings name.

use std::path::Path;

use super::{
    job::{Repair, Repaired},
    settings::mend_settings,
    source::{ArchiveSource, RepairSource},
};
use crate::{
    archive::{
        objects::{Archive, Object},
        settings::OtherSettings,
        url::normalise,
    },
    audit::{self, Audit, AuditOptions},
    disk::interface::Access,
    erasure,
    error::{Error, FolderError, Result},
    log::{DEFAULT_FOLDER, FolderReader, Lag, Location, Progress, folder::Folder, layout::CONFIG},
    segment::{Affected, cold::Cold},
    verify::VerifierKey,
};

/// What a log is mended from.
#[derive(Clone, Copy)]
pub struct RepairOptions<'a> {
    /// Another copy's folder, or an archive's URL. If it has come further, the log catches up with it.
    /// That copy's archive and the log's own are used too.
    pub from: Option<&'a str>,
    /// Keys that may sign what is taken, besides the log's own and those in the key folder.
    pub keys: &'a [VerifierKey],
    /// Whether to fetch evicted segments too, and bring back from a copy those whose objects are bad.
    pub deep: bool,
    /// Told how far each pass has come.
    pub progress: Progress<'a>,
}

impl Default for RepairOptions<'_> {
    fn default() -> Self {
        Self { from: None, keys: &[], deep: false, progress: &|_, _| {} }
    }
}

/// Rebuilds bad derived files, and mends damaged ones with bytes that match the signed tree.
///
/// What it replaces is kept in `set-aside`, unless that has something erased. Writers wait while it mends. It can be stopped and run again.
pub fn run(log: &Location, options: &RepairOptions<'_>) -> Result<Repaired> {
    let mut sources = Vec::<Box<dyn RepairSource>>::new();
    let other = options.from.map(|from| open_source(log, from, &mut sources)).transpose()?;
    let lost_settings = mend_settings(log, other.as_ref())?;
    let folder = log.folder()?;
    sources.extend(ArchiveSource::of(Folder::new(log.dir(), &log.env, folder.config.clone())));

    let check_evicted = |stub: &Cold| {
        let (archive, file) = (Archive((folder.archive)()?), folder.files.scratch()?);
        archive.download(Object::of(stub), Affected::Among(stub.nodes()), &file)?;
        let object = archive.open_copy(Object::of(stub), file, &folder, stub.nodes().start)?;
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
    // Every file of a log that was rolled back is sound.
    repaired.verdict = repaired.verdict.and_then(|audit| {
        let lag = FolderReader::open_untouched(folder.clone())?.lag()?;
        Ok(Audit { lag: Lag::worst(lag, audit.lag), ..audit })
    });
    Ok(repaired)
}

/// Adds a copy and its archive to the sources, or an archive alone, and returns its settings.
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
                archive.settings_for_copy(archive.birth()?, &archive.list()?)?
            }
        };
    sources.extend(ArchiveSource::of(Folder::new(log.dir(), &log.env, other.config.clone())));
    Ok(other)
}
