//! An open log folder: its files, its settings and its secret.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use super::{
    config::{Config, MAX_CONFIG_BYTES, from_json},
    env::Env,
    index::IndexDirectory,
    key_folder::KeyFolder,
    layout::{CONFIG, INDEX, RESERVE, SEGMENTS, SPARE_CONFIG},
    lock::WriteLock,
};
use crate::{
    disk::{File, Files, error::DiskError, interface::Access},
    error::{Error, KeyError, Result},
    masking::{apply::Masks, rules::Rule},
    node::header::own_run_of,
    segment::{
        self, Affected, Connect, Damage, Listed, Remote, Secrecy, SegmentName, Segments, Tier, cold::Cold,
    },
};

/// The size of the reserve, which is enough to change the settings, seal an epoch and begin a segment.
const RESERVE_BYTES: usize = 28 << 10;
/// The size of a segment from which its log keeps a reserve.
pub(crate) const RESERVE_FROM_BYTES: u64 = 256 << 10;

/// A folder that is known to hold a log.
pub(crate) struct Folder {
    pub dir: PathBuf,
    pub env: Env,
    pub files: Files,
    /// The settings as they were when the folder was opened.
    pub config: Config,
    pub archive: Connect,
    /// The run name under which the log stores its own records.
    pub own_run: String,
    /// Whether payloads are encrypted, and the cipher for them. An encrypted log has no cipher until
    /// [`Location::unlocked`](super::Location::unlocked) has loaded its secret.
    pub secrecy: Secrecy,
    /// The log's key folder. It is `None` until [`Location::unlocked`](super::Location::unlocked) sets it, and if the
    /// user has no key folder.
    pub keys: Option<KeyFolder>,
    pub(crate) known_masks: Mutex<Option<KnownMasks>>,
    pub index: Arc<IndexDirectory>,
    /// The connection to the standby store, which is kept between seals.
    pub standby_connection: Mutex<Option<Remote>>,
    /// When the standby store last failed after a long wait, and how.
    pub standby_outage: Mutex<Option<(Instant, Error)>>,
}

impl Folder {
    pub fn open(dir: &Path, env: &Env) -> Result<Self> {
        Ok(Self::new(dir, env, Config::read(&Files(env.disk.clone()), dir)?))
    }

    pub fn new(dir: &Path, env: &Env, config: Config) -> Self {
        let archive = connect_lazily(dir.to_owned(), env.clone());
        Self {
            dir: dir.to_owned(),
            env: env.clone(),
            files: Files(env.disk.clone()),
            own_run: own_run_of(&config.id.0),
            secrecy: Secrecy::without_secret(config.encryption),
            keys: None,
            known_masks: Mutex::default(),
            standby_connection: Mutex::default(),
            standby_outage: Mutex::default(),
            index: IndexDirectory::new(dir.join(INDEX), config.id, env).into(),
            config,
            archive,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Fails if the log is encrypted and its secret is missing, so that payloads cannot be read.
    pub fn check_unlocked(&self) -> Result<()> {
        if self.secrecy.is_locked() {
            Err(Error::Key(KeyError::SecretMissing(self.keys()?.secret_path())))
        } else {
            Ok(())
        }
    }

    pub fn keys(&self) -> Result<&KeyFolder> {
        self.keys.as_ref().ok_or_else(no_key_folder)
    }

    /// Opens `file`, at any path, as this log's cold segment that starts at node `first`.
    pub fn open_cold(&self, file: File, first: u64) -> Result<Arc<Cold>> {
        Ok(Cold::open_alone(file, Some((self.config.id, first)), &self.secrecy)?)
    }

    /// Returns the run name under which a tag's records are stored.
    pub fn tag_run(&self, name: &str) -> String {
        format!("{}/tag/{name}", self.own_run)
    }

    pub fn segment_path(&self, tier: Tier, name: impl Into<SegmentName>) -> PathBuf {
        tier.path(&self.path(SEGMENTS), name)
    }

    pub fn segments(&self) -> Segments {
        Segments::new(
            &self.files,
            self.path(SEGMENTS),
            self.config.id,
            self.secrecy.clone(),
            self.archive.clone(),
        )
    }

    /// Deletes all the files of these segments. The removals are not synced.
    pub fn remove_segments<'a>(&self, segments: impl IntoIterator<Item = &'a Listed>) -> Result<()> {
        let dir = self.path(SEGMENTS);
        for path in segments.into_iter().flat_map(|listed| listed.paths(&dir)) {
            self.files.remove(&path)?;
        }
        Ok(())
    }

    /// Deletes the files that merged ones have replaced in this listing, once those are durable.
    pub fn remove_replaced(&self, segments: &Segments) -> Result<()> {
        if !segments.replaced()?.is_empty() {
            self.files.sync_dir(&self.path(SEGMENTS))?;
        }
        self.remove_segments(segments.replaced()?)
    }

    /// Replaces a file by its first `length` bytes, durably.
    pub fn cut(&self, path: &Path, length: u64) -> Result<()> {
        let old = self.files.open(path, Access::Read)?;
        Ok(self.files.replace_with(path, |new| new.copy_from(&old, length), |_, ()| Ok(()))?)
    }

    /// Writes the reserve that is deleted when the disk is full, if a segment of this size makes one worth having. A
    /// failure is ignored, since nothing depends on it yet.
    pub fn keep_reserve(&self, segment_bytes: u64) {
        let write = || {
            let file = self.files.open(&self.path(RESERVE), Access::Create)?;
            if file.size()? < RESERVE_BYTES as u64 {
                // Zeros would take no room on a file system that compresses.
                let mut noise = vec![0; RESERVE_BYTES];
                blake3::Hasher::new().finalize_xof().fill(&mut noise);
                file.write(0, &noise)?;
            }
            Ok::<_, DiskError>(())
        };
        if segment_bytes >= RESERVE_FROM_BYTES {
            let _ = write();
        }
    }

    /// Makes `log.json` declare format 2, before the folder gets a file that a reader of format 1 would take for damage.
    pub fn declare_format_2(&self) -> Result<()> {
        if self.config.fixed_settings().format < 2 && self.current_config()?.fixed_settings().format < 2 {
            self.change_config(Config::declare_format_2)?;
        }
        Ok(())
    }

    /// Does what [`Self::declare_format_2`] does, for a caller that holds the write lock.
    pub fn declare_locked_format_2(&self) -> Result<()> {
        if self.config.fixed_settings().format < 2 && self.current_config()?.fixed_settings().format < 2 {
            self.change_locked_config(Config::declare_format_2)?;
        }
        Ok(())
    }

    /// Reads the current settings from `log.json`.
    pub fn current_config(&self) -> Result<Config> {
        Config::read(&self.files, &self.dir)
    }

    pub fn change_config(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        let _lock = WriteLock::open(&self.files, &self.dir)?.take()?;
        self.change_locked_config(change)
    }

    /// Applies `change` to the current settings and stores them. The caller must hold the write lock.
    pub fn change_locked_config(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        let mut config = self.current_config()?;
        change(&mut config);
        self.store_config(&config)
    }

    /// Replaces the spare settings and then `log.json`. The caller must hold the write lock.
    pub fn store_config(&self, config: &Config) -> Result<()> {
        let text = config.encode()?;
        self.files.replace(&self.path(SPARE_CONFIG), &text)?;
        Ok(self.files.replace(&self.path(CONFIG), &text)?)
    }

    /// Writes the spare settings if they are missing or unreadable, as in a log of format 1, which had none. The caller
    /// must hold the write lock.
    pub fn ensure_spare_config(&self) -> Result<()> {
        if self.spare_config()?.is_none() {
            self.files.replace(&self.path(SPARE_CONFIG), &self.current_config()?.encode()?)?;
        }
        Ok(())
    }

    /// Returns whether `log.json` differs from its spare copy, as it does after it was edited or damaged.
    pub fn differs_from_spare(&self) -> Result<bool> {
        self.spare_config()?.map_or(Ok(false), |spare| Ok(spare.encode()? != self.config.encode()?))
    }

    fn spare_config(&self) -> Result<Option<Config>> {
        Config::read_spare(&self.files, &self.dir)
    }
}

pub(crate) fn no_key_folder() -> Error {
    Error::from(KeyError::NoKeyFolder)
}

/// Returns a connector that reads the archive's URL from `log.json` on each use, since a segment may be evicted after
/// the folder was opened.
fn connect_lazily(dir: PathBuf, env: Env) -> Connect {
    let last = Mutex::new(None::<Remote>);
    Arc::new(move || {
        let file = dir.join(CONFIG);
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        let config = Config::read(&Files(env.disk.clone()), &dir)
            .map_err(|error| DiskError::at("read", &file)(io::Error::other(error)))?;
        let unnamed =
            || Damage::new(&file, 0, Affected::None, "it names no archive, and a segment is evicted");
        let url = config.archive.ok_or_else(unnamed)?.url;
        let remote = last.take().filter(|last| last.url == url).map_or_else(|| env.remote(&url), Ok)?;
        segment::Result::Ok(last.insert(remote).clone())
    })
}

/// The compiled masking rules, and the open `log.json` that they were read from.
pub(crate) type KnownMasks = (File, Arc<Masks>);

impl Folder {
    /// Returns the current masking rules. They are read again whenever `log.json` is replaced, so that a running writer
    /// applies a new rule at once.
    pub fn masks(&self) -> Result<Arc<Masks>> {
        let mut known = self.known_masks.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((file, masks)) = &*known
            && self.files.is_current(file)?
        {
            return Ok(masks.clone());
        }
        let file = self.files.open(&self.path(CONFIG), Access::Read)?;
        let config: Config = from_json(&file.path, &file.read(0, MAX_CONFIG_BYTES)?)?;
        let masks = Masks(config.masks.iter().map(Rule::of).collect::<Result<_>>()?);
        Ok(known.insert((file, masks.into())).1.clone())
    }
}
