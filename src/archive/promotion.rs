//! The archive's part in a promotion: showing that the folder is not behind it, and giving it the new term.

use super::{
    claim::{OwnArchive, newest_term},
    objects::{Archive, Listing, Object},
};
use crate::log::{Error, Reader, Result, Role};

/// Checks that the log has all that its archive shows to have been signed. Returns the highest term claimed there.
pub(crate) fn check(reader: &Reader) -> Result<u64> {
    let archive = Archive((reader.folder.archive)()?);
    archive.expect_of(&reader.folder.config.birth())?;
    let listing = archive.list()?;
    archive.check_not_ahead(&listing, &reader.folder)?;
    check_erasures(reader, &archive, &listing)?;
    Ok(newest_term(&listing).unwrap_or(0))
}

/// Claims a term in the log's archive, and checks again, since the old primary may have been writing until then.
pub(crate) fn claim(reader: &Reader, term: u64) -> Result<()> {
    let folder = &reader.folder;
    let archive = OwnArchive::claim(folder, Archive((folder.archive)()?), Role::Primary, term)?;
    check_erasures(reader, &archive, &archive.confirm()?)
}

/// An erasure replaces an object at once, and its record may not be archived for a long time. An object's generation
/// is the number of records that it has carried out, so the log must have as many.
fn check_erasures(reader: &Reader, archive: &Archive, listing: &Listing) -> Result<()> {
    let erasures = reader.erasures()?;
    for &object in listing.keys() {
        let Object::Segment { first, generation: generation @ 1.. } = object else { continue };
        let end =
            listing.range(Object::Epochs(first + 1)..).next().and_then(|(next, _)| next.end_of_epochs());
        let nodes = first..end.unwrap_or(reader.size().0);
        if (erasures.records.iter().filter(|record| record.touches(&nodes)).count() as u64) < generation {
            let cold = archive.check_object(reader, object, &nodes)?.cold;
            if let Some(lag) = reader.lag_behind_erasures(Role::Copy, &cold)? {
                return Err(Error::Behind {
                    size: reader.size(),
                    signed: lag.signed,
                    file: lag.found_in.into(),
                });
            }
        }
    }
    Ok(())
}
