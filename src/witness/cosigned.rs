//! The latest checkpoint that each of a log's witnesses has cosigned.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::{
    anchors::AnchorStore,
    disk::{absent_as_none, interface::Access},
    error::Result,
    log::{FolderReader, Witness, folder::Folder},
    merkle::size::TreeSize,
    verify::{Anchor, Checkpoint, WitnessKey},
};

const COSIGNED: &str = "cosigned";
const SOURCE: &str = "source";
const MAX_FILE_BYTES: usize = 64 << 10;

/// Returns the log's current witnesses, each with the last checkpoint that it cosigned, if any.
///
/// It fails if the log's settings or the stored checkpoints cannot be read.
pub fn list(reader: &FolderReader) -> Result<Vec<(Witness, Option<Checkpoint>)>> {
    let with_last =
        |witness: Witness| last_cosigned(&reader.folder, &witness.key).map(|last| (witness, last));
    reader.folder.current_config()?.witnesses.into_iter().map(with_last).collect()
}

/// Returns the last checkpoint that each witness cosigned and, in a replica, the one kept from its source.
fn all_cosigned(reader: &FolderReader) -> Result<Vec<Checkpoint>> {
    let own = list(reader)?.into_iter().filter_map(|(_, last)| last);
    Ok(own.chain(kept_checkpoint(&reader.folder, &reader.folder.path(COSIGNED).join(SOURCE))?).collect())
}

/// Returns the last cosigned checkpoints as anchors, for a copy of the log that will get no later ones.
pub(crate) fn latest_anchors(reader: &FolderReader) -> Result<Vec<Anchor>> {
    Ok(all_cosigned(reader)?.into_iter().map(|checkpoint| Anchor { checkpoint, timestamp: None }).collect())
}

/// Returns `checkpoint` with the cosignatures that the log has stored for it added.
///
/// It fails if the log's settings or the stored checkpoints cannot be read.
pub fn with_cosignatures(reader: &FolderReader, mut checkpoint: Checkpoint) -> Result<Checkpoint> {
    for last in all_cosigned(reader)?.iter() {
        checkpoint.gather(last);
    }
    if !checkpoint.is_cosigned()
        && let Some(Ok(kept)) = AnchorStore::open(&reader.folder)?.from(checkpoint.size()).next()
    {
        checkpoint.gather_missing(&kept.checkpoint);
    }
    Ok(checkpoint)
}

/// Picks, among the stored cosigned checkpoints that cover at least `covering` nodes, the one that the most witnesses
/// cosigned, or `latest` if there is none. Returns it with its cosignatures.
pub(crate) fn best_cosigned(
    reader: &FolderReader,
    covering: TreeSize,
    latest: Checkpoint,
) -> Result<Checkpoint> {
    let mut cosigned = all_cosigned(reader)?;
    // A key that was rotated away may have leaked.
    cosigned.retain(|last| last.size() >= covering && last.verify(reader.key()).is_ok());
    let support =
        |one: &&Checkpoint| (cosigned.iter().filter(|other| other.tree() == one.tree()).count(), one.size());
    with_cosignatures(reader, cosigned.iter().max_by_key(support).cloned().unwrap_or(latest))
}

/// Stores a checkpoint as the last that a witness cosigned, unless a later one is stored. If the one that it
/// replaces was the last of its hour, by the witness's clock, that one is kept for good as an anchor.
///
/// It fails if the log's `cosigned` folder cannot be read or written.
pub fn keep_cosigned(reader: &FolderReader, witness: &WitnessKey, checkpoint: &Checkpoint) -> Result<()> {
    let Folder { files, dir, .. } = &*reader.folder;
    files.create_dir(&dir.join(COSIGNED))?;
    let _lock = files.open(&dir.join(COSIGNED).join("lock"), Access::Create)?.lock()?;
    let last = last_cosigned(&reader.folder, witness)?;
    if last.as_ref().is_none_or(|last| last.size() <= checkpoint.size()) {
        let hour = |cosigned: &Checkpoint| {
            cosigned.cosignature(witness).ok().flatten().map(|found| found.time.hour())
        };
        if let Some(last) = last.filter(|last| hour(last) != hour(checkpoint)) {
            let checkpoint = with_cosignatures(reader, last)?;
            AnchorStore::add(&reader.folder, vec![Anchor { checkpoint, timestamp: None }])?;
        }
        files.replace(&cosigned_path(&reader.folder, witness), checkpoint.to_string().as_bytes())?;
    }
    Ok(())
}

fn cosigned_path(folder: &Folder, witness: &WitnessKey) -> PathBuf {
    // An ML-DSA key is too long for a file's name.
    let name = if witness.is_ml_dsa() {
        hex::encode(Sha256::digest(witness.bytes()))
    } else {
        hex::encode(witness.bytes())
    };
    folder.path(COSIGNED).join(name)
}

/// Returns the last checkpoint that a witness cosigned. A lost or damaged one gives `None`, so it is asked for again.
fn last_cosigned(folder: &Folder, witness: &WitnessKey) -> Result<Option<Checkpoint>> {
    let last = kept_checkpoint(folder, &cosigned_path(folder, witness))?;
    Ok(last.filter(|last| matches!(last.cosignature(witness), Ok(Some(_)))))
}

fn kept_checkpoint(folder: &Folder, path: &Path) -> Result<Option<Checkpoint>> {
    let text = absent_as_none(folder.files.read(path, MAX_FILE_BYTES))?;
    Ok(text.and_then(|text| String::from_utf8_lossy(&text).parse().ok()))
}

/// Stores the checkpoint of a replica's source, for its cosignatures. They are not checked here, but by whoever later
/// verifies the checkpoint.
pub(crate) fn keep_source_checkpoint(folder: &Folder, checkpoint: &Checkpoint) -> Result<()> {
    let path = folder.path(COSIGNED).join(SOURCE);
    if kept_checkpoint(folder, &path)?.as_ref() != Some(checkpoint) {
        folder.files.create_dir(&folder.path(COSIGNED))?;
        folder.files.replace(&path, checkpoint.to_string().as_bytes())?;
    }
    Ok(())
}
