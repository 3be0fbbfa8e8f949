//! Where a repair gets its bytes: another copy of the log, and archives.

use std::{cell::OnceCell, path::Path, sync::Arc};

use super::{
    objects::{Archive, Listing, Object},
    url::normalise,
};
use crate::{
    disk::{Access, File, absent_as_none},
    log::{
        Audit, AuditOptions, DEFAULT_FOLDER, Error, Lag, Log, Progress, Reader, Repaired, Result,
        epochs::Sealed,
        folder::{CONFIG, EPOCHS, Folder},
        repair::{Repair, Source, settings::OtherSettings},
    },
    segment::{Affected, Tier, cold::Cold},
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

impl Log {
    /// Rebuilds bad derived files, and mends damaged ones with bytes that match the signed tree.
    ///
    /// What it replaces is kept in `set-aside`, unless that has something erased. Writers wait while it mends. It can be stopped and run again.
    pub fn repair(&self, options: &RepairOptions<'_>) -> Result<Repaired> {
        let mut sources = Vec::<Box<dyn Source>>::new();
        let other = options.from.map(|from| self.open_source(from, &mut sources)).transpose()?;
        let lost_settings = self.mend_settings(other.as_ref())?;
        let folder = self.folder()?;
        sources.extend(ArchiveSource::of(Folder::new(self.dir(), &self.env, folder.config.clone())));

        let check_evicted = |stub: &Cold| {
            let (archive, file) = (Archive((folder.archive)()?), folder.files.scratch()?);
            archive.download(Object::of(stub), Affected::Among(stub.nodes()), &file)?;
            let object = archive.open_copy(Object::of(stub), file, &folder, stub.nodes().start)?;
            let is_whole = stub.is_stub_of(&object.check()?.cold)?;
            if is_whole { Ok(()) } else { Err(object.damage("it is not what its stub describes").into()) }
        };
        let is_trusted = |key: &VerifierKey| {
            options.keys.contains(key) || self.key_folder().and_then(|keys| keys.has(key)).unwrap_or(false)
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
        if repaired.verdict.is_ok() && self.is_erasing()? {
            let finished = self.finish_erasures()?;
            repaired.set_aside.retain(|file| folder.files.open(file, Access::Read).is_ok());
            if finished.rewritten > 0 {
                repaired.verdict =
                    self.audit(&AuditOptions { keys: options.keys, ..AuditOptions::default() });
            }
        }
        // Every file of a log that was rolled back is sound.
        repaired.verdict = repaired.verdict.and_then(|audit| {
            let lag = Reader::open_untouched(folder.clone())?.lag()?;
            Ok(Audit { lag: Lag::worst(lag, audit.lag), ..audit })
        });
        Ok(repaired)
    }

    /// Adds a copy and its archive to the sources, or an archive alone, and returns its settings.
    fn open_source(&self, from: &str, sources: &mut Vec<Box<dyn Source>>) -> Result<OtherSettings> {
        let url = normalise(from)?;
        let places = [Path::new(&url).join(DEFAULT_FOLDER), url.clone().into()];
        let mut opened = places.iter().map(|dir| Folder::open(dir, &self.env));
        let other = match opened.find(|copy| !matches!(copy, Err(Error::NoLog(_)))).transpose()? {
            Some(copy) => {
                let config = copy.config.clone();
                sources.push(Box::new(copy));
                OtherSettings { place: url, are_whole: config.replica.is_none(), config }
            }
            None => {
                let archive = Archive(self.env.remote(&url)?);
                archive.settings_for_copy(archive.birth()?, &archive.list()?)?
            }
        };
        sources.extend(ArchiveSource::of(Folder::new(self.dir(), &self.env, other.config.clone())));
        Ok(other)
    }
}

impl Folder {
    fn whole(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let file = absent_as_none(self.files.open(path, Access::Read))?;
        Ok(file.map(|file| file.read_all()).transpose()?)
    }
}

impl Source for Folder {
    fn name(&self) -> String {
        self.dir.display().to_string()
    }

    fn epochs(&self) -> Result<Vec<u8>> {
        Ok(self.whole(&self.path(EPOCHS))?.unwrap_or_default())
    }

    fn hot(&self, first: u64) -> Result<Option<Vec<u8>>> {
        self.whole(&self.segment_path(Tier::Hot, first))
    }

    fn cold(&self, first: u64, file: &File) -> Result<bool> {
        let bytes = self.whole(&self.segment_path(Tier::Cold, first))?;
        Ok(bytes.map(|bytes| file.write(0, &bytes)).transpose()?.is_some())
    }
}

/// The archive that a log's settings name. It is reached only if it is needed.
struct ArchiveSource {
    folder: Arc<Folder>,
    url: String,
    opened: OnceCell<Result<(Archive, Listing)>>,
}

impl ArchiveSource {
    fn of(folder: Folder) -> Option<Box<dyn Source>> {
        let url = folder.config.archive.clone()?.url;
        Some(Box::new(Self { folder: folder.into(), url, opened: OnceCell::new() }))
    }

    fn opened(&self) -> Result<&(Archive, Listing)> {
        let open = || {
            let archive = Archive(self.folder.env.remote(&self.url)?);
            let listing = match archive.is_of(&self.folder.config.birth())? {
                true => archive.list()?,
                false => Listing::new(),
            };
            Ok((archive, listing))
        };
        self.opened.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}

impl Source for ArchiveSource {
    fn name(&self) -> String {
        self.url.clone()
    }

    /// As far as the objects follow on one another, and have their segments.
    fn epochs(&self) -> Result<Vec<u8>> {
        let ((archive, listing), mut epochs) = (self.opened()?, Vec::<Sealed>::new());
        for size in listing.keys().filter_map(Object::end_of_epochs) {
            if epochs.last().is_some_and(|last| Archive::newest(listing, last.end.size).is_none()) {
                break;
            }
            match archive.epochs(size, &self.folder.config.birth(), epochs.last()) {
                Err(Error::Damaged(_)) => break,
                more => epochs.extend(more?),
            }
        }
        Ok(epochs.into_iter().flat_map(|epoch| epoch.record).collect())
    }

    fn hot(&self, _: u64) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn cold(&self, first: u64, file: &File) -> Result<bool> {
        let (archive, listing) = self.opened()?;
        let object = Archive::newest(listing, first);
        Ok(object.map(|object| archive.download(object, Affected::From(first), file)).transpose()?.is_some())
    }
}
