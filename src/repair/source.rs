//! The places from which a repair gets its bytes: other copies of the log, and archives.

use std::{
    cell::{OnceCell, RefCell},
    path::Path,
    sync::Arc,
};

use crate::{
    archive::objects::Archive,
    disk::{absent_as_none, interface::Access},
    error::{Result, top::unless_damaged},
    log::{folder::Folder, layout::EPOCHS},
    segment::{Listing, Object, Secrecy, Segment, Tier, cold::Cold},
};

/// A place to get a log's files from. Everything that a source gives is verified before it is used.
pub(crate) trait RepairSource {
    /// Returns the source's name, for messages.
    fn name(&self) -> String;
    /// Returns the source's epoch records, concatenated. Some may be left out, since each has its number.
    fn epochs(&self) -> Result<Vec<u8>>;
    /// Returns the hot segment that starts with node `first`, if the source has it.
    fn hot(&self, first: u64) -> Result<Option<Vec<u8>>>;
    /// Opens the cold file that holds the segment which starts with node `first`, if the source has one.
    fn cold(&self, first: u64, secrecy: &Secrecy) -> Result<Option<Arc<Cold>>>;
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

    fn cold(&self, first: u64, secrecy: &Secrecy) -> Result<Option<Arc<Cold>>> {
        match unless_damaged(self.segments().open(first).map_err(Into::into))? {
            Some(Segment::Cold(cold)) if !cold.is_evicted() => {
                Ok(Some(Cold::open_alone(cold.file().clone(), None, secrecy)?))
            }
            _ => Ok(None),
        }
    }
}

/// The archive that a log's settings name. It is contacted only if it is needed.
pub(super) struct ArchiveSource {
    folder: Arc<Folder>,
    url: String,
    opened: OnceCell<Result<(Archive, Listing)>>,
    /// The object that was last downloaded, of which a repair may want several segments.
    last: RefCell<Option<(Object, Arc<Cold>)>>,
}

impl ArchiveSource {
    pub(super) fn of(folder: Folder) -> Option<Box<dyn RepairSource>> {
        let url = folder.config.archive.clone()?.url;
        Some(Box::new(Self { folder: folder.into(), url, opened: OnceCell::new(), last: RefCell::default() }))
    }

    fn opened(&self) -> Result<&(Archive, Listing)> {
        let open = || {
            let archive = Archive(self.folder.env.remote(&self.url)?);
            let listing = match archive.format_for(&self.folder.config.fixed_settings())? {
                Some(_) => archive.list()?,
                None => Listing::default(),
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

    /// Returns the records in the archive's intact objects. One whose segment is missing is left out, since an upload was
    /// stopped before it, unless the log has evicted that epoch.
    fn epochs(&self) -> Result<Vec<u8>> {
        let (archive, listing) = self.opened()?;
        let log = self.folder.config.fixed_settings();
        let evicted = self.folder.epochs().map_or(0, |epochs| epochs.first_local());
        let mut records = Vec::new();
        for object in [Object::Epochs(0)].into_iter().chain(listing.epoch_objects()) {
            for epoch in unless_damaged(archive.epochs_in(object, &log))?.unwrap_or_default() {
                if epoch.number <= evicted || listing.segments.holding(epoch.end.segment).is_some() {
                    records.extend(epoch.record);
                }
            }
        }
        Ok(records)
    }

    fn hot(&self, _: u64) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn cold(&self, first: u64, secrecy: &Secrecy) -> Result<Option<Arc<Cold>>> {
        let (archive, listing) = self.opened()?;
        let Some(object) = listing.segments.holding(first) else { return Ok(None) };
        let mut last = self.last.borrow_mut();
        if last.as_ref().is_none_or(|(downloaded, _)| *downloaded != object) {
            *last =
                Some((object, archive.fetch(object, &self.folder.files, self.folder.config.id, secrecy)?));
        }
        Ok(last.as_ref().map(|(_, cold)| cold.clone()))
    }
}
