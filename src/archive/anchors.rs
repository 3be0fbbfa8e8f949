//! The cosignatures and timestamps that an archive keeps for restores.

use super::{
    claim::OwnArchive,
    objects::{Archive, Listing, Object},
};
use crate::{
    anchors::{self, AnchorStore},
    error::{Result, top::unless_damaged, warn},
    log::folder::Folder,
    merkle::size::TreeSize,
    verify::Anchor,
};

/// The most anchors in one object.
const OBJECT_ANCHORS: usize = 1024;
const MAX_OBJECT_BYTES: u64 = 256 << 20;

fn objects(listing: &Listing) -> impl DoubleEndedIterator<Item = u64> {
    listing.keys().filter_map(|object| if let Object::Anchors(size) = *object { Some(size) } else { None })
}

impl OwnArchive {
    /// Uploads the folder's anchors that are newer than the archive's, and of at most `archived` nodes.
    pub fn keep_anchors(&self, listing: &Listing, folder: &Folder, archived: u64) -> Result<()> {
        let from = objects(listing).next_back().map_or(0, |last| last + 1);
        let mut new: Vec<Anchor> = Vec::new();
        let upload = |new: &[Anchor]| match new.last() {
            Some(last) => self
                .ensure(Object::Anchors(last.checkpoint.size().0), &anchors::encode(folder.config.id, new)),
            None => Ok(()),
        };
        for anchor in AnchorStore::open(folder)?.from(TreeSize(from)) {
            let Some(anchor) = unless_damaged(anchor)? else { continue };
            let size = anchor.checkpoint.size();
            if size.0 > archived {
                break;
            }
            if new.len() >= OBJECT_ANCHORS && new.iter().all(|earlier| earlier.checkpoint.size() < size) {
                upload(&std::mem::take(&mut new))?;
            }
            new.push(anchor);
        }
        upload(&new)
    }
}

impl Archive {
    /// Copies the archive's anchors of up to `size` nodes into a folder. A damaged object causes only a warning, since no
    /// node depends on it.
    pub(crate) fn restore_anchors(&self, listing: &Listing, folder: &Folder, size: u64) -> Result<()> {
        for object in objects(listing).map(Object::Anchors) {
            let bytes = self.read(object, MAX_OBJECT_BYTES)?.unwrap_or_default();
            match anchors::decode(folder.config.id, &bytes) {
                Some(mut anchors) => {
                    anchors.retain(|anchor| anchor.checkpoint.size().0 <= size);
                    AnchorStore::add(folder, anchors)?;
                }
                None => warn(
                    "some outside times are lost",
                    &self.damage(object, "the object is not what the log wrote"),
                ),
            }
        }
        Ok(())
    }
}
