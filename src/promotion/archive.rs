//! The archive's part in a promotion: checking that the folder is not behind it, and claiming the new term in it.

use std::path::PathBuf;

use crate::{
    archive::{
        claim::{OwnArchive, newest_term},
        objects::Archive,
    },
    error::{ConsistencyError, Error, Result},
    log::{FolderReader, Role, config::Config},
    merkle::size::TreeSize,
    segment::Listing,
};

/// What an archive knows of its log's primary.
pub(crate) struct ArchiveReport {
    /// The highest term (the sequence number of a promotion) that has been claimed in the archive, or 0 if there is no
    /// claim.
    pub term: u64,
    /// The folder that made the newest claim, if it is another primary and can be found on this machine.
    pub claimant: Option<PathBuf>,
    /// The settings that the primary last archived.
    pub settings: Option<Config>,
}

/// Checks that the log has every node and erasure that the archive at `url` shows to have been signed, and returns what
/// the archive knows of the primary.
pub(crate) fn check_archive(reader: &FolderReader, url: &str) -> Result<ArchiveReport> {
    let folder = &reader.folder;
    let archive = Archive(folder.env.remote(url)?);
    archive.expect_of(&folder.config.fixed_settings())?;
    let listing = archive.list()?;
    archive.check_not_ahead(&listing, folder)?;
    archive.check_erasures_known(&listing, reader)?;
    archived_size(&archive, &listing, reader)?;
    // Promotion is also the way past a damaged claim.
    let claim = match archive.newest_claim(folder.config.id, &listing) {
        Err(Error::Damaged(_)) => None,
        claim => claim?.filter(|claim| claim.role == Role::Primary),
    };
    Ok(ArchiveReport {
        term: newest_term(&listing).unwrap_or(0),
        claimant: claim.map_or(Ok(None), |claim| folder.find_other(claim.folder, &[claim.place]))?,
        settings: archive.settings_of_primary(folder.config.fixed_settings(), &listing)?,
    })
}

/// Makes this folder the writer of the archive at `url`, under the new `term`. It then checks again that the archive
/// has no node or erasure that the log lacks, since the old primary may have been writing until the claim. Returns the
/// number of nodes that the archive has epochs of.
pub(crate) fn claim_archive(reader: &FolderReader, url: &str, term: u64) -> Result<u64> {
    let folder = &reader.folder;
    let archive = OwnArchive::claim(folder, Archive(folder.env.remote(url)?), Role::Primary, term)?;
    let listing = archive.confirm()?;
    archive.check_erasures_known(&listing, reader)?;
    archived_size(&archive, &listing, reader)
}

/// Returns the number of nodes that the archive has epochs of. It fails if the folder lacks the last of those epochs, since
/// it would sign another in its place.
fn archived_size(archive: &Archive, listing: &Listing, reader: &FolderReader) -> Result<u64> {
    let Some(object) = listing.epoch_objects().next_back() else { return Ok(0) };
    let signed = TreeSize(object.end_of_epochs().unwrap_or(0));
    let size = reader.latest_epoch().checkpoint.size();
    if size < signed {
        return Err(
            ConsistencyError::Behind { size, signed, file: archive.0.path(&object.to_string()) }.into()
        );
    }
    Ok(signed.0)
}
