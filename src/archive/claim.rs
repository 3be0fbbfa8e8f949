//! Claims, which decide which of a log's folders may write to an archive.
//!
//! The archive's newest claim names that folder. Claims are numbered by term. A folder makes a claim by creating the
//! term's object, which the store lets only one folder do, and then reading the object back.

use std::{cell::Cell, ops::Deref, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::objects::{Archive, checksummed};
use crate::{
    disk::DiskError,
    error::{ArchiveError, ConsistencyError, Error, Result},
    log::{
        FolderReader, Role,
        config::{Config, FORMAT, FixedSettings, to_json},
        folder::Folder,
        identity::{CopyMark, FolderId, StoredPath},
    },
    merkle::size::TreeSize,
    segment::{Affected, Listing, Object, log_id::LogId},
};

/// A record in an archive that names the one folder allowed to write there. Claims are numbered by term, and the newest
/// one counts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    term: u64,
    /// A random value that tells this claim apart from one that another folder made at the same moment.
    #[serde(with = "hex")]
    nonce: [u8; 16],
    pub role: Role,
    pub folder: FolderId,
    /// The folder's path when it made the claim.
    pub place: StoredPath,
}

/// The reason why a folder wants to write to an archive. It helps decide whether the folder may claim the archive: an
/// erasure is the weakest reason, and a URL that the user named is the strongest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The folder is carrying out an erasure, which any operation may find unfinished.
    Erase,
    /// The folder is archiving to the URL that the log's settings already hold.
    ArchiveAgain,
    /// The folder is archiving to a URL that the user has just named.
    ArchiveToNamed,
}

/// An archive that this folder may write to, because the archive's newest claim names it. Only this type creates or
/// deletes an archive's objects.
pub(crate) struct OwnArchive {
    archive: Archive,
    folder: Arc<Folder>,
    term: u64,
    /// The archive's format. Only one of format 2 may have merged segments.
    pub format: u32,
    sent_bytes: Cell<u64>,
}

impl Deref for OwnArchive {
    type Target = Archive;

    fn deref(&self) -> &Archive {
        &self.archive
    }
}

impl OwnArchive {
    /// Opens an existing archive for writing, and returns it with its listing. If the archive names no writer yet, this
    /// folder claims that role.
    ///
    /// It fails if the folder is a copy, if another folder holds the claim, or if the archive is ahead of the log. A
    /// primary that finds that it has been replaced is demoted to a copy.
    pub fn open(folder: &Arc<Folder>, archive: Archive, purpose: Purpose) -> Result<(Self, Listing)> {
        let config = folder.current_config()?;
        let role = folder.check_not_copy()?;
        let format = archive.expect_of(&config.fixed_settings())?;
        let listing = archive.list()?;
        let own_id = folder.id()?;
        let was_promoted = config.term.is_some_and(|term| term.folder == own_id);
        let new_term = match (archive.newest_claim(config.id, &listing)?, role) {
            (Some(claim), _) if (claim.folder, claim.role) == (own_id, role) => {
                archive.check_not_ahead(&listing, folder)?;
                return Ok((
                    Self {
                        archive,
                        folder: folder.clone(),
                        term: claim.term,
                        format,
                        sent_bytes: Cell::new(0),
                    },
                    listing,
                ));
            }
            // This archive was out of reach when the folder was promoted.
            (Some(claim), Role::Primary) if was_promoted && claim.term < config.term_number() => {
                config.term_number()
            }
            (Some(claim), Role::Primary) if claim.role == role && claim.term > config.term_number() => {
                folder.demote()?;
                return Err(folder.refusal_as_copy(CopyMark::Replaced.to_string()));
            }
            // A replica that was moved is not promoted, so it takes its archive along by naming the URL again.
            (Some(claim), Role::Replica)
                if claim.role == role
                    && purpose == Purpose::ArchiveToNamed
                    && folder.find_other(claim.folder, std::slice::from_ref(&claim.place))?.is_none() =>
            {
                claim.term + 1
            }
            (Some(claim), _) => {
                // Report first that the folder is behind, since such a folder should not be advised to seek promotion.
                archive.check_not_ahead(&listing, folder)?;
                return Err(archive.claimed_by(&claim));
            }
            (None, _) if may_be_first(folder, &config, &archive, &listing, purpose)? => config.term_number(),
            (None, _) => {
                return Err(ArchiveError::Claimed {
                    url: archive.0.url,
                    owner: "another folder of this log".into(),
                }
                .into());
            }
        };
        let reader = FolderReader::open(folder.clone())?;
        archive.check_not_ahead(&listing, folder)?;
        archive.check_erasures_known(&listing, &reader)?;
        if was_promoted
            && let Some(settings) = archive.settings_of_primary(config.fixed_settings(), &listing)?
        {
            folder.change_config(|config| config.inherit(&settings))?;
        }
        let own = Self::claim(folder, archive, role, new_term)?;
        let listing = own.confirm()?;
        own.check_erasures_known(&listing, &reader)?;
        if role == Role::Primary {
            folder.record_if_unrecorded()?;
        }
        Ok((own, listing))
    }

    /// Opens an archive for writing, after creating an empty one if there is none, and returns it with its listing. It
    /// fails if the folder is a copy, if the archive is another log's or is claimed by another folder, or if it is
    /// ahead of the log.
    pub fn open_or_begin(
        folder: &Arc<Folder>,
        archive: Archive,
        purpose: Purpose,
    ) -> Result<(Self, Listing)> {
        folder.check_not_copy()?;
        folder.epochs()?.check_signed(0)?;
        let fixed = folder.config.fixed_settings();
        if archive.format_for(&fixed)?.is_none() {
            // An archive of format 1 that has lost only this object stays what it is.
            let is_old = archive.0.size(&Object::Epochs(0).to_string())?.is_some()
                && archive.list()?.objects().any(|object| matches!(object, Object::Epochs(1..)));
            let format = if is_old { 1 } else { FORMAT };
            archive.0.create(Object::NAMEPLATE, to_json(&FixedSettings { format, ..fixed })?.into())?;
        }
        Self::open(folder, archive, purpose)
    }

    /// Uploads the record of epoch 0, unless the archive has it. It fails if the archive has a different record.
    pub fn ensure_first_epoch(&self) -> Result<()> {
        self.ensure(Object::Epochs(0), &self.folder.epochs()?.get(0)?.record)
    }

    /// Fails if the store lets an object be overwritten, since claims would then decide nothing.
    pub fn check_refuses_overwrites(&self) -> Result<()> {
        let record = self.folder.epochs()?.get(0)?.record;
        let name = Object::Epochs(0).to_string();
        let refuses = self.0.store.refuses_to_overwrite(&name, record.into());
        if refuses.map_err(DiskError::at("upload", &self.0.path(&name)))? {
            return Ok(());
        }
        Err(ArchiveError::Overwrites(self.0.url.clone()).into())
    }

    /// Makes this folder the archive's writer, by creating the claim object numbered `term` and reading it back. It
    /// fails if another folder claimed that term first.
    pub fn claim(folder: &Arc<Folder>, archive: Archive, role: Role, term: u64) -> Result<Self> {
        let own = Claim {
            term,
            nonce: folder.env.random_bytes(),
            role,
            folder: folder.id()?,
            place: folder.place(),
        };
        let log = folder.config.id;
        let format = archive.expect_of(&folder.config.fixed_settings())?;
        let object = Object::Claim(term);
        archive.0.create(&object.to_string(), checksummed(log, object, &own)?.into())?;
        let stored: Claim = archive.read_checksummed(log, object)?;
        // Another process in this very folder may have been first.
        if stored == own || (stored.folder, &stored.place) == (own.folder, &own.place) {
            Ok(Self { archive, folder: folder.clone(), term, format, sent_bytes: Cell::new(0) })
        } else {
            Err(archive.claimed_by(&stored))
        }
    }

    /// Checks that this folder is still the archive's writer, and returns a fresh listing. It fails if a later term has
    /// been claimed or the archive is ahead of the log.
    pub fn confirm(&self) -> Result<Listing> {
        let listing = self.list()?;
        if newest_term(&listing) != Some(self.term) {
            let claim = self.newest_claim(self.folder.config.id, &listing)?;
            let lost = || self.missing(Object::Claim(self.term), Affected::None);
            return Err(claim.map_or_else(lost, |claim| self.claimed_by(&claim)));
        }
        self.check_not_ahead(&listing, &self.folder)?;
        Ok(listing)
    }

    /// Uploads an object, unless one of that name exists. It fails if the store cannot be written.
    pub fn create(&self, object: Object, contents: Bytes) -> Result<()> {
        self.sent_bytes.update(|sent| sent + contents.len() as u64);
        Ok(self.0.create(&object.to_string(), contents)?)
    }

    /// Returns the size of all that [`Self::create`] has uploaded.
    pub fn sent_bytes(&self) -> u64 {
        self.sent_bytes.get()
    }

    /// Uploads a small object unless it exists, and reads it back. It fails if the stored bytes differ from `contents`.
    pub fn ensure(&self, object: Object, contents: &[u8]) -> Result<()> {
        // An existing object may not be durable yet, if its writer died. Creating it again makes it durable.
        let was_there = self.holds(object, contents)?;
        self.create(object, contents.to_vec().into())?;
        if was_there { Ok(()) } else { self.expect(object, contents) }
    }

    /// Deletes objects whose replacements have been written, and returns the result of each deletion. It fails,
    /// deleting nothing, if this folder is no longer the archive's writer or the archive is ahead of the log.
    ///
    /// The term is checked first. A promotion claims first and lists after, so either this deletes nothing, or the
    /// promotion sees the replacements and refuses a folder that lacks their erasure records.
    pub fn delete(&self, names: &[String]) -> Result<Vec<Result<()>>> {
        self.confirm()?;
        Ok(names.iter().map(|name| Ok(self.0.remove(name)?)).collect())
    }
}

/// Returns whether a folder may claim an unclaimed archive, which is either new or was written only by format 1.
fn may_be_first(
    folder: &Folder,
    config: &Config,
    archive: &Archive,
    listing: &Listing,
    purpose: Purpose,
) -> Result<bool> {
    if listing.segments.current.is_empty() {
        return Ok(true);
    }
    if config.replica.is_some() {
        let is_own = config.archive.as_ref().is_some_and(|own| {
            own.url == archive.0.url
                && own.nodes > 0
                && (!own.inherited || purpose == Purpose::ArchiveToNamed)
        });
        return Ok(is_own);
    }
    // A copy that is only being repaired must not take the archive from an original that is out of sight.
    match &folder.keys {
        _ if purpose != Purpose::Erase => Ok(true),
        Some(keys) => keys.has(&folder.epochs()?.last.key),
        None => Ok(false),
    }
}

/// Returns the term (sequence number) of the newest claim to write to the archive, or `None` if there is no claim.
pub(crate) fn newest_term(listing: &Listing) -> Option<u64> {
    listing
        .objects()
        .rev()
        .find_map(|object| if let Object::Claim(term) = object { Some(term) } else { None })
}

impl Archive {
    pub(crate) fn newest_claim(&self, log: LogId, listing: &Listing) -> Result<Option<Claim>> {
        newest_term(listing).map(|term| self.read_checksummed(log, Object::Claim(term))).transpose()
    }

    fn claimed_by(&self, claim: &Claim) -> Error {
        let owner =
            format!("another folder, the {} that was at {}", claim.role.name(), claim.place.path().display());
        Error::Archive(ArchiveError::Claimed { url: self.0.url.clone(), owner })
    }

    /// Fails if the archive has nodes that the folder lacks, or is of another history.
    pub(crate) fn check_not_ahead(&self, listing: &Listing, folder: &Arc<Folder>) -> Result<()> {
        let reader = FolderReader::open(folder.clone())?;
        if let Some(object) = listing.epoch_objects().next_back()
            && let Some(signed) =
                object.end_of_epochs().map(TreeSize).filter(|&signed| signed > reader.size())
        {
            let file = self.0.path(&object.to_string());
            return Err(ConsistencyError::Behind { size: reader.size(), signed, file }.into());
        }
        self.lag_of(&reader, Role::Primary, listing).map(drop)
    }

    /// Fails if the archive has carried out an erasure whose record the log lacks.
    ///
    /// An erasure replaces an object at once, but its record may not be archived for a long time. An object's
    /// generation is the number of erasure records applied to it, so an object is fetched only if its generation
    /// exceeds the number of records that the log has for its nodes.
    pub(crate) fn check_erasures_known(&self, listing: &Listing, reader: &FolderReader) -> Result<()> {
        let erasures = reader.erasures()?;
        let segments = &listing.segments.current;
        for (place, &object) in segments.iter().enumerate() {
            let Object::Segment { name, generation: generation @ 1.. } = object else { continue };
            let next = segments.get(place + 1).map(|next| next.known_nodes().start);
            let last = listing.epoch_objects().next_back().and_then(|last| last.end_of_epochs());
            let nodes = name.first..name.end.or(next).or(last).unwrap_or(reader.size().0);
            if (erasures.records.iter().filter(|record| record.touches(&nodes)).count() as u64) < generation {
                let cold = self.fetch_for(&reader.folder, object)?;
                reader.check_cold(&cold, &cold.nodes())?;
                if let Some(lag) = reader.lag_behind_erasures(Role::Copy, &cold)? {
                    return Err(ConsistencyError::Behind {
                        size: reader.size(),
                        signed: lag.signed,
                        file: lag.found_in.into(),
                    }
                    .into());
                }
            }
        }
        Ok(())
    }
}
