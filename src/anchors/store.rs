//! The files of a log's anchors. Each holds a few, in the order of their sizes, and is named by the least size that it is
//! for.

use std::path::PathBuf;

use crate::{
    disk::{absent_as_none, interface::Access},
    error::{Result, top::unless_damaged},
    log::{FolderReader, folder::Folder},
    merkle::size::TreeSize,
    segment::{
        Affected, Damage,
        fields::{checked, with_checksum},
        log_id::LogId,
    },
    verify::{Anchor, disclosure},
};

const ANCHORS: &str = "anchors";
/// The number of anchors after which a new file is begun.
const FILE_ANCHORS: usize = 64;
const MAX_FILE_BYTES: usize = 64 << 20;

/// Returns the log's anchors of at least `from` nodes, in the order of their sizes. A damaged file is an `Err` item, and
/// the later anchors follow. It fails if the log's folder cannot be read.
pub fn list(reader: &FolderReader, from: TreeSize) -> Result<impl Iterator<Item = Result<Anchor>>> {
    Ok(AnchorStore::open(&reader.folder)?.from(from))
}

/// Stores the anchors that are of this log's history, and passes over the others. Their signatures are checked by whoever
/// verifies the evidence that carries them. It fails if the log cannot be read or the files cannot be written.
pub fn keep(reader: &FolderReader, anchors: impl IntoIterator<Item = Anchor>) -> Result<()> {
    let mut own = Vec::new();
    for anchor in anchors {
        if is_of(reader, &anchor)? {
            own.push(anchor);
        }
    }
    AnchorStore::add(&reader.folder, own)
}

/// Returns whether an anchor's checkpoint is a state of the log's history.
pub(crate) fn is_of(reader: &FolderReader, anchor: &Anchor) -> Result<bool> {
    let (size, root) = anchor.checkpoint.tree();
    Ok(size <= reader.size()
        && anchor.checkpoint.origin() == reader.folder.config.key.origin()
        && reader.root(size)? == root)
}

/// Encodes anchors as the contents of a file or of an archive's object.
pub(crate) fn encode(log: LogId, anchors: &[Anchor]) -> Vec<u8> {
    with_checksum(&[&log.0], disclosure::encode(&anchors))
}

/// Decodes what [`encode`] wrote, or returns `None` if it is damaged.
pub(crate) fn decode(log: LogId, bytes: &[u8]) -> Option<Vec<Anchor>> {
    disclosure::decode_exactly(checked(&[&log.0], bytes, bytes.len().max(4))?)
}

/// A log's files of anchors, as they were listed.
pub(crate) struct AnchorStore<'a> {
    folder: &'a Folder,
    /// The least size that each file is for, ascending.
    starts: Vec<u64>,
}

impl<'a> AnchorStore<'a> {
    pub fn open(folder: &'a Folder) -> Result<Self> {
        let names = absent_as_none(folder.files.list(&folder.path(ANCHORS)))?.unwrap_or_default();
        let mut starts: Vec<u64> = names.iter().filter_map(|name| name.parse().ok()).collect();
        starts.sort_unstable();
        Ok(Self { folder, starts })
    }

    /// Returns the anchors of at least `size` nodes, in order.
    pub fn from(self, size: TreeSize) -> impl Iterator<Item = Result<Anchor>> + 'a {
        let files =
            self.starts[self.starts.partition_point(|&start| start <= size.0).saturating_sub(1)..].to_vec();
        files.into_iter().flat_map(move |start| match self.read(start) {
            Ok(anchors) => {
                anchors.into_iter().filter(|anchor| anchor.checkpoint.size() >= size).map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        })
    }

    /// Returns the anchors in the last two files that are not damaged, in order.
    pub fn recent(&self) -> Result<Vec<Anchor>> {
        let mut recent = Vec::new();
        for &start in &self.starts[self.starts.len().saturating_sub(2)..] {
            recent.extend(unless_damaged(self.read(start))?.unwrap_or_default());
        }
        Ok(recent)
    }

    /// Stores anchors. One of the same size and sort as a stored one only adds the cosignatures that this lacks.
    pub fn add(folder: &'a Folder, mut anchors: Vec<Anchor>) -> Result<()> {
        if anchors.is_empty() {
            return Ok(());
        }
        folder.files.create_dir(&folder.path(ANCHORS))?;
        let _lock = folder.files.open(&folder.path(ANCHORS).join("lock"), Access::Create)?.lock()?;
        let mut store = Self::open(folder)?;
        anchors.sort_by_key(order);
        let mut anchors = anchors.into_iter().peekable();
        while let Some(size) = anchors.peek().map(|first| first.checkpoint.size().0) {
            let (start, stored) = store.file_for(size)?;
            let end = store.starts.iter().copied().find(|&next| next > start);
            let mut file = stored.clone();
            let fits = |anchor: &Anchor, file: &[Anchor]| match end {
                Some(end) => anchor.checkpoint.size().0 < end,
                None => !is_full_before(file, anchor.checkpoint.size().0),
            };
            while let Some(anchor) = anchors.next_if(|anchor| fits(anchor, &file)) {
                insert(&mut file, anchor);
            }
            if file != stored {
                folder.files.replace(&store.path(start), &encode(folder.config.id, &file))?;
            }
        }
        Ok(())
    }

    /// Returns the start and the contents of the file in which an anchor of `size` nodes belongs, which may be a new one.
    fn file_for(&mut self, size: u64) -> Result<(u64, Vec<Anchor>)> {
        let place = self.starts.partition_point(|&start| start <= size);
        if let Some(&start) = self.starts[..place].last() {
            match unless_damaged(self.read(start))? {
                Some(file) if place < self.starts.len() || !is_full_before(&file, size) => {
                    return Ok((start, file));
                }
                None if start == size => return Ok((start, Vec::new())),
                _ => {}
            }
        }
        self.starts.insert(place, size);
        Ok((size, Vec::new()))
    }

    fn path(&self, start: u64) -> PathBuf {
        self.folder.path(ANCHORS).join(format!("{start:012}"))
    }

    fn read(&self, start: u64) -> Result<Vec<Anchor>> {
        let path = self.path(start);
        let damaged =
            || Damage::new(&path, 0, Affected::None, "its cosignatures and timestamps are damaged").into();
        decode(self.folder.config.id, &self.folder.files.read(&path, MAX_FILE_BYTES)?).ok_or_else(damaged)
    }
}

fn order(anchor: &Anchor) -> (TreeSize, bool) {
    (anchor.checkpoint.size(), anchor.timestamp.is_some())
}

/// Returns whether a file has enough anchors, all of fewer than `size` nodes.
fn is_full_before(file: &[Anchor], size: u64) -> bool {
    file.len() >= FILE_ANCHORS && file.iter().all(|anchor| anchor.checkpoint.size().0 < size)
}

fn insert(file: &mut Vec<Anchor>, anchor: Anchor) {
    match file.binary_search_by_key(&order(&anchor), order) {
        Err(place) => file.insert(place, anchor),
        // A timestamp is of its checkpoint's exact text.
        Ok(_) if anchor.timestamp.is_some() => {}
        Ok(place) => file[place].checkpoint.gather_missing(&anchor.checkpoint),
    }
}
