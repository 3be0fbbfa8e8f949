//! The cosignatures and timestamps that an archive keeps for restores.

use super::{claim::OwnArchive, objects::Archive};
use crate::{
    anchors::{self, AnchorStore},
    error::{Result, top::unless_damaged, warn},
    log::{compact::tiers::FAN_IN, folder::Folder},
    merkle::size::TreeSize,
    segment::{Affected, Listing, LogId, Object},
    verify::Anchor,
};

/// The most anchors in one object.
const OBJECT_ANCHORS: usize = 1024;
const MAX_OBJECT_BYTES: u64 = 256 << 20;
/// The most bytes of older objects that one upload takes in.
const MAX_MERGED_BYTES: u64 = 8 << 20;

fn objects(listing: &Listing) -> impl DoubleEndedIterator<Item = u64> {
    listing.objects().filter_map(|object| if let Object::Anchors(size) = object { Some(size) } else { None })
}

impl OwnArchive {
    /// Uploads the folder's anchors that are newer than the archive's, and of at most `archived` nodes. If `may_delete`
    /// allows, the upload takes in the small objects before it, which it then deletes.
    pub fn keep_anchors(
        &self,
        listing: &Listing,
        folder: &Folder,
        archived: u64,
        may_delete: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        let from = objects(listing).next_back().map_or(0, |last| last + 1);
        let mut new: Vec<Anchor> = Vec::new();
        let mut is_first_upload = true;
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
                is_first_upload = false;
            }
            new.push(anchor);
        }
        let small = due_for_merge(listing);
        if !is_first_upload || new.is_empty() || small.is_empty() || !may_delete()? {
            return upload(&new);
        }
        let mut merged = Vec::new();
        for &object in &small {
            match unless_damaged(self.anchors_in(folder.config.id, object))? {
                Some(anchors) => merged.extend(anchors),
                None => return upload(&new),
            }
        }
        upload(&[merged, new].concat())?;
        self.delete(&small.iter().map(Object::to_string).collect::<Vec<_>>())?.into_iter().collect()
    }
}

/// Returns the newest objects of anchors, from the first that those after it outweigh several times.
fn due_for_merge(listing: &Listing) -> Vec<Object> {
    let all: Vec<_> = objects(listing).map(Object::Anchors).collect();
    let mut total = 0;
    let mut start = all.len();
    for (place, object) in all.iter().enumerate().rev() {
        total += listing.sizes[object];
        if total <= MAX_MERGED_BYTES && total >= FAN_IN as u64 * listing.sizes[object] {
            start = place;
        }
    }
    all[start..].into()
}

impl Archive {
    fn anchors_in(&self, log: LogId, object: Object) -> Result<Vec<Anchor>> {
        let bytes =
            self.read(object, MAX_OBJECT_BYTES)?.ok_or_else(|| self.missing(object, Affected::None))?;
        anchors::decode(log, &bytes)
            .ok_or_else(|| self.damage(object, "the object is not what the log wrote"))
    }

    /// Calls `take` with the anchors of each object, oldest first, leaving out those of more than `size` nodes. Some may
    /// come twice. A damaged object causes only a warning, since no node depends on it.
    pub(crate) fn each_anchors(
        &self,
        listing: &mut Listing,
        log: LogId,
        size: u64,
        mut take: impl FnMut(Vec<Anchor>) -> Result<()>,
    ) -> Result<()> {
        let mut from = 0;
        loop {
            let mut next = None;
            let read = self.beside_changes(listing, |listing| {
                next = objects(listing).find(|&last| last >= from);
                next.map(|last| self.anchors_in(log, Object::Anchors(last))).transpose()
            });
            match read {
                Ok(None) => return Ok(()),
                Ok(Some(mut anchors)) => {
                    anchors.retain(|anchor| anchor.checkpoint.size().0 <= size);
                    take(anchors)?;
                }
                Err(error) if error.is_damage() => warn("some outside times are lost", &error),
                Err(error) => return Err(error),
            }
            from = next.map_or(u64::MAX, |last| last + 1);
        }
    }
}
