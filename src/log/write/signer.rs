//! Deciding whether the log may be signed. Only a primary that extends the key folder's last checkpoint gets a
//! signature.

use crate::{
    disk::Watch,
    error::{ConsistencyError, Error, KeyError, Result, RoleError, top::unless_damaged},
    log::{
        epoch::record::{EpochRecord, UnsignedEpoch},
        index::entry::Name,
        layout::CONFIG,
        read::view::View,
        role::Primary,
        secret_key::SecretKey,
    },
    merkle::size::TreeSize,
    node::Header,
    segment::{Depth, Source},
    verify::VerifierKey,
};

pub(crate) struct Signer {
    primary: Primary,
    /// The log's signing key, once [`Self::check`] has found it.
    key: Option<SecretKey>,
    /// Whether the signer's checks pass when the key folder lacks the signing key, even if it lacks the last checkpoint
    /// too. Rotating a lost key needs this.
    may_lack_key: bool,
    /// The text of the key folder's last checkpoint, as of when the log was last found to extend it.
    extended: Option<Vec<u8>>,
    /// The files that decide the folder's role, as they were when it was last found to be the primary.
    role_files: Vec<Watch>,
    /// Whether the key folder named this folder as the primary at the last check.
    is_recorded: bool,
    /// The log's current key, once all its earlier signing keys are known to be deleted.
    sole_key: Option<VerifierKey>,
    /// Whether the settings named a standby store at the last check.
    pub has_standby: bool,
}

impl Signer {
    pub fn new(primary: Primary, may_lack_key: bool) -> Self {
        Self {
            primary,
            key: None,
            may_lack_key,
            extended: None,
            role_files: Vec::new(),
            is_recorded: false,
            sole_key: None,
            has_standby: false,
        }
    }

    pub fn key(&self) -> &SecretKey {
        self.key.as_ref().expect("a check finds the key before anything is signed")
    }

    /// Returns whether anything was signed, or the folder's role may have changed, since [`Self::check`] last passed.
    pub fn has_moved(&self) -> Result<bool> {
        for file in &self.role_files {
            if file.has_changed()? {
                return Ok(true);
            }
        }
        Ok(self.role_files.is_empty() || self.primary.keys().last_text()? != self.extended)
    }

    /// Checks that the folder is the primary, that the log extends everything that its keys have signed, and that its
    /// current signing key is in the key folder.
    pub fn check(&mut self, view: &View) -> Result<()> {
        let folder = self.primary.folder();
        let keys = self.primary.keys();
        self.role_files.clear();
        let role_files =
            vec![folder.files.watch(folder.path(CONFIG))?, folder.files.watch(keys.primary_path())?];
        let config = folder.current_config()?;
        self.is_recorded = folder.check_primary_under(&config)?;
        self.has_standby = config.standby.is_some();

        let public = view.signing_key()?;
        let text = keys.last_text()?;
        if let Some(text) = text.as_ref().filter(|&text| self.extended.as_ref() != Some(text)) {
            let last = keys.parse_last(text, &public)?;
            view.check_extends(last.tree()).map_err(|error| match error {
                Error::Consistency(ConsistencyError::CutShort { .. })
                | Error::Consistency(ConsistencyError::Rewritten(_)) => {
                    Error::Consistency(ConsistencyError::Behind {
                        size: TreeSize(view.size()),
                        signed: last.size(),
                        file: keys.last_path(),
                    })
                }
                other => other,
            })?;
        }
        // If the last checkpoint is gone, the whole key folder may be, and then the error should say so.
        if text.is_none() || self.key.as_ref().is_none_or(|key| key.public != public) {
            let key = keys.secret(&public)?;
            if let Some(key) = key.as_ref().filter(|_| !self.may_lack_key) {
                key.check_available(&folder.env)?;
            }
            self.key = key;
        }
        match (&self.key, &text) {
            (None, _) if !self.may_lack_key => return Err(KeyError::Missing(keys.key_path(&public)).into()),
            (None, _) if !self.is_recorded => return Err(RoleError::NotPromoted(folder.dir.clone()).into()),
            (Some(_), None) => return Err(KeyError::LastCheckpointMissing(keys.last_path()).into()),
            _ => self.extended = text,
        }
        self.role_files = role_files;
        Ok(())
    }

    /// Records this folder as the primary before it gets new nodes, so that its copies are recognised as copies.
    ///
    /// A folder that only signs the nodes which it already has is not recorded, so it does not displace an original
    /// that cannot be found.
    pub fn record_as_primary(&mut self, view: &View) -> Result<()> {
        if self.is_recorded {
            return Ok(());
        }
        let _lock = self.primary.keys().lock()?;
        self.check(view)?;
        self.primary.record()?;
        self.check(view)
    }

    /// Signs the epoch that follows the last one in `view`, with `key`. Returns `None` if that key has been lost and rotated
    /// away from since the epoch was proposed.
    ///
    /// The key folder stores the checkpoint first: a signed checkpoint that it lacked could be contradicted later.
    pub fn sign(
        &mut self,
        view: &View,
        epoch: UnsignedEpoch,
        key: &VerifierKey,
    ) -> Result<Option<EpochRecord>> {
        let keys = self.primary.keys().clone();
        let _lock = keys.lock()?;
        self.check(view)?;
        let current = self.key.as_ref().filter(|current| current.public == *key);
        let earlier = if current.is_none() { keys.secret(key)? } else { None };
        let Some(key) = current.or(earlier.as_ref()) else { return Ok(None) };
        let checkpoint = key.checkpoint(&view.folder.env, TreeSize(epoch.end.size), epoch.root)?;
        self.extended = Some(keys.remember(&checkpoint)?);
        EpochRecord::sign(&view.folder, key, Some(&view.epochs().last), epoch).map(Some)
    }

    /// Stores the new signing key of a rotation in the key folder. If the key folder has no last checkpoint, it also
    /// stores the last epoch's checkpoint there.
    pub fn prepare(&mut self, view: &View, key: &SecretKey) -> Result<()> {
        self.primary.keys().add(key)?;
        let _lock = self.primary.keys().lock()?;
        self.check(view)?;
        if self.extended.is_none() {
            self.extended = Some(self.primary.keys().remember(&view.epochs().last.checkpoint())?);
        }
        Ok(())
    }

    /// Deletes every signing key that is older than the last epoch's key. That epoch must be durable. Every writer does
    /// this, since the writer that rotated the key may have been killed.
    pub fn delete_retired_keys(&mut self, view: &View) -> Result<()> {
        let current = &view.epochs().last.key;
        if self.sole_key.as_ref() != Some(current) && *current != view.folder.config.key {
            // A damaged epoch record hides which keys there were, and must not stop appends.
            let keys = unless_damaged(view.epochs().keys())?.unwrap_or_default();
            for retired in keys.iter().filter(|&key| key != current) {
                self.primary.keys().remove(retired)?;
            }
            self.sole_key = Some(current.clone());
        }
        Ok(())
    }

    /// Makes later checks fail if the signing key is not in the key folder.
    pub fn require_key(&mut self) {
        self.may_lack_key = false;
    }
}

pub(crate) const ROTATION: &str = "stepseal.rotation";

impl View {
    /// Returns the key that is to sign the next epoch: the last epoch's key, or the new key of a rotation that is not
    /// sealed yet.
    pub(crate) fn signing_key(&self) -> Result<VerifierKey> {
        let last = &self.epochs().last;
        let records = self.find_name(Name::run(Source::LOCAL, self.folder.own_run.as_bytes()))?;
        for index in
            records.map(|first| self.members(first)).transpose()?.iter().flat_map(|all| all.iter().rev())
        {
            if index < last.end.size {
                break;
            }
            let frame = self.frame(index, Depth::Heads)?;
            let header = Header::decode(frame.head(index)?.header)?;
            let named = header.name.filter(|_| header.kind == ROTATION);
            if let Some(key) = named.and_then(|name| last.key.sibling(&hex::FromHex::from_hex(&*name).ok()?))
            {
                return Ok(key);
            }
        }
        Ok(last.key.clone())
    }
}
