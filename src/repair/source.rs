//! The places from which a repair gets its bytes: other copies of the log, and archives.

use std::{cell::OnceCell, path::Path, sync::Arc};

use crate::{
    archive::objects::{Archive, Listing, Object},
    disk::{File, absent_as_none, interface::Access},
    error::{Error, Result},
    log::{epoch::record::EpochRecord, folder::Folder, layout::EPOCHS},
    segment::{Affected, Tier},
};

/// A place to get a log's files from. Everything that a source gives is verified before it is used.
pub(crate) trait RepairSource {
    /// Returns the source's name, for messages.
    fn name(&self) -> String;
    /// Returns the source's epoch records, concatenated.
    fn epochs(&self) -> Result<Vec<u8>>;
    /// Returns the hot segment that starts with node `first`, if the source has it.
    fn hot(&self, first: u64) -> Result<Option<Vec<u8>>>;
    /// Writes the cold segment that starts with node `first` into `file`, and returns whether the source had it.
    fn cold(&self, first: u64, file: &File) -> Result<bool>;
}

fn read_whole(folder: &Folder, path: &Path) -> Result<Option<Vec<u8>>> {
    let file = absent_as_none(folder.files.open(path, Access::Read))?;
    Ok(file.map(|file| file.read_all()).transpose()?)
}

impl RepairSource for Folder {
    fn name(&self) -> String {
        self.dir.display().to_string()
    }

    fn epochs(&self) -> Result<Vec<u8>> {
        Ok(read_whole(self, &self.path(EPOCHS))?.unwrap_or_default())
    }

    fn hot(&self, first: u64) -> Result<Option<Vec<u8>>> {
        read_whole(self, &self.segment_path(Tier::Hot, first))
    }

    fn cold(&self, first: u64, file: &File) -> Result<bool> {
        let bytes = read_whole(self, &self.segment_path(Tier::Cold, first))?;
        Ok(bytes.map(|bytes| file.write(0, &bytes)).transpose()?.is_some())
    }
}

/// The archive that a log's settings name. It is contacted only if it is needed.
pub(super) struct ArchiveSource {
    folder: Arc<Folder>,
    url: String,
    opened: OnceCell<Result<(Archive, Listing)>>,
}

impl ArchiveSource {
    pub(super) fn of(folder: Folder) -> Option<Box<dyn RepairSource>> {
        let url = folder.config.archive.clone()?.url;
        Some(Box::new(Self { folder: folder.into(), url, opened: OnceCell::new() }))
    }

    fn opened(&self) -> Result<&(Archive, Listing)> {
        let open = || {
            let archive = Archive(self.folder.env.remote(&self.url)?);
            let listing = match archive.is_of(&self.folder.config.fixed_settings())? {
                true => archive.list()?,
                false => Listing::new(),
            };
            Ok((archive, listing))
        };
        self.opened.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}

impl RepairSource for ArchiveSource {
    fn name(&self) -> String {
        self.url.clone()
    }

    /// Returns the archived epoch records, up to the first gap, damaged object or missing segment.
    fn epochs(&self) -> Result<Vec<u8>> {
        let (archive, listing) = self.opened()?;
        let mut epochs = Vec::<EpochRecord>::new();
        for size in listing.keys().filter_map(Object::end_of_epochs) {
            if epochs.last().is_some_and(|last| Archive::newest(listing, last.end.size).is_none()) {
                break;
            }
            match archive.epochs(size, &self.folder.config.fixed_settings(), epochs.last()) {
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
