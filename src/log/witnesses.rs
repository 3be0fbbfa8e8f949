//! A log's witnesses, and the latest checkpoint that each has cosigned.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Error, Log, Reader, Result, folder::Folder};
use crate::{
    disk::{Access, absent_as_none},
    merkle::TreeSize,
    verify::{Checkpoint, WitnessKey},
};

const COSIGNED: &str = "cosigned";
/// A checkpoint has room for about twice as many signatures, and `log.json` too.
const MOST_WITNESSES: usize = 32;
const SOURCE: &str = "source";
const MOST_FILE_BYTES: usize = 8 << 10;

/// Someone who cosigns a log's checkpoints, as long as each extends the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// What comes before `/add-checkpoint`.
    pub url: String,
    /// Its name and key.
    pub key: WitnessKey,
}

impl Log {
    /// Those whose cosignatures it collects.
    pub fn witnesses(&self) -> Result<Vec<Witness>> {
        Ok(self.folder()?.config.witnesses.clone())
    }

    /// Has the log collect a witness's cosignatures. One with the same key is replaced.
    pub fn add_witness(&self, witness: Witness) -> Result<()> {
        let folder = self.folder()?;
        if folder.config.witnesses.len() >= MOST_WITNESSES || witness.url.len() > 512 {
            return Err(Error::BadSetting(format!(
                "a log has at most {MOST_WITNESSES} witnesses, with URLs of at most 512 bytes"
            )));
        }
        folder.change_config(|config| {
            config.witnesses.retain(|known| known.key.bytes() != witness.key.bytes());
            config.witnesses.push(witness);
        })
    }

    /// Stops asking the witness with this name, URL or key.
    pub fn remove_witness(&self, which: &str) -> Result<()> {
        let is_meant =
            |known: &Witness| [known.key.name(), &known.url, &known.key.to_string()].contains(&which);
        let folder = self.folder()?;
        if !folder.config.witnesses.iter().any(is_meant) {
            return Err(Error::BadRequest(format!(
                "there is no witness {which:?}; `stepseal witness list` lists them"
            )));
        }
        folder.change_config(|config| config.witnesses.retain(|known| !is_meant(known)))
    }
}

impl Reader {
    /// The log's witnesses as they are now, each with the last checkpoint that it cosigned.
    pub fn witnesses(&self) -> Result<Vec<(Witness, Option<Checkpoint>)>> {
        let with_last = |witness: Witness| self.folder.cosigned(&witness.key).map(|last| (witness, last));
        self.folder.current_config()?.witnesses.into_iter().map(with_last).collect()
    }

    /// The last checkpoint of each witness and, in a replica, of its source.
    fn cosigned(&self) -> Result<Vec<Checkpoint>> {
        let own = self.witnesses()?.into_iter().filter_map(|(_, last)| last);
        Ok(own.chain(self.folder.kept_checkpoint(&self.folder.path(COSIGNED).join(SOURCE))?).collect())
    }

    /// A checkpoint with those cosignatures of it that the log has.
    pub fn with_cosignatures(&self, mut checkpoint: Checkpoint) -> Result<Checkpoint> {
        self.cosigned()?.iter().for_each(|last| checkpoint.gather(last));
        Ok(checkpoint)
    }

    /// Of the checkpoints that cover so many nodes, the one that most witnesses have cosigned, or else `latest`.
    pub(crate) fn best_cosigned(&self, covering: TreeSize, latest: Checkpoint) -> Result<Checkpoint> {
        let mut cosigned = self.cosigned()?;
        // A key that was rotated away may have leaked.
        cosigned.retain(|last| last.size() >= covering && last.verify(self.key()).is_ok());
        let support = |one: &&Checkpoint| {
            (cosigned.iter().filter(|other| other.tree() == one.tree()).count(), one.size())
        };
        self.with_cosignatures(cosigned.iter().max_by_key(support).cloned().unwrap_or(latest))
    }

    /// Keeps a checkpoint as the last that a witness cosigned, unless a later one is there.
    pub fn keep_cosigned(&self, witness: &WitnessKey, checkpoint: &Checkpoint) -> Result<()> {
        let Folder { files, dir, .. } = &*self.folder;
        files.create_dir(&dir.join(COSIGNED))?;
        let _lock = files.open(&dir.join(COSIGNED).join("lock"), Access::Create)?.lock()?;
        if self.folder.cosigned(witness)?.is_none_or(|last| last.size() <= checkpoint.size()) {
            files.replace(&self.folder.cosigned_path(witness), checkpoint.to_string().as_bytes())?;
        }
        Ok(())
    }
}

impl Folder {
    fn cosigned_path(&self, witness: &WitnessKey) -> PathBuf {
        self.path(COSIGNED).join(hex::encode(witness.bytes()))
    }

    /// One that is lost or damaged is simply asked for again.
    fn cosigned(&self, witness: &WitnessKey) -> Result<Option<Checkpoint>> {
        let last = self.kept_checkpoint(&self.cosigned_path(witness))?;
        Ok(last.filter(|last| matches!(last.cosignature(witness), Ok(Some(_)))))
    }

    fn kept_checkpoint(&self, path: &Path) -> Result<Option<Checkpoint>> {
        let text = absent_as_none(self.files.read(path, MOST_FILE_BYTES))?;
        Ok(text.and_then(|text| String::from_utf8_lossy(&text).parse().ok()))
    }

    /// Keeps a replica's source's checkpoint, for the cosignatures in it. Their verifiers check them.
    pub(crate) fn keep_source_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        let path = self.path(COSIGNED).join(SOURCE);
        if self.kept_checkpoint(&path)?.as_ref() != Some(checkpoint) {
            self.files.create_dir(&self.path(COSIGNED))?;
            self.files.replace(&path, checkpoint.to_string().as_bytes())?;
        }
        Ok(())
    }
}
