//! Reading an archive's nodes where it is, without its log.

use std::path::Path;

use super::{epochs::EpochChain, objects::Archive, url::normalise};
use crate::{
    disk::Files,
    error::{Error, KeyError, Result, top::unless_damaged},
    log::{Location, config::FixedSettings},
    node::HeaderFilter,
    segment::{
        Listing, Object,
        cold::{Cold, RemoteCold},
    },
    verify::{DatedNode, VerifierKey, VerifyError},
};

/// Returns whether `place` names an archive: any `s3://` URL, or a folder that has an archive's first objects.
pub fn is_archive(place: &str) -> bool {
    let is_bucket = place.to_ascii_lowercase().starts_with("s3:");
    let has =
        |object: Object| normalise(place).is_ok_and(|url| Path::new(&url).join(object.to_string()).exists());
    is_bucket || has(Object::FixedSettings) || has(Object::Epochs(0))
}

/// Calls `take` with the nodes in the archive at `url`, in order, each with its time of sealing unless the archive has lost
/// that. One segment at a time is downloaded to the temporary
/// folder, and checked against its checkpoint before any of its nodes is given out. `secrets` names the key folder that has
/// an encrypted log's secret.
///
/// With `keys`, one of them must have signed each checkpoint or the archive's last epoch. With none, nothing shows who
/// wrote the archive, and a segment is not downloaded if its directory says that no header in it passes `filter`.
///
/// A missing or damaged segment is given to `take` as an error, in place of its nodes. It fails if the archive is
/// unreachable, if a signer is not trusted, if the log's secret is missing, or if `take` fails.
pub fn each_node<E: From<Error>>(
    secrets: &Location,
    url: &str,
    keys: &[VerifierKey],
    filter: &HeaderFilter,
    mut take: impl FnMut(Result<DatedNode>) -> Result<(), E>,
) -> Result<(), E> {
    let archive = Archive(secrets.env.remote(&normalise(url)?).map_err(Error::from)?);
    let fixed = archive.fixed_settings()?;
    let (secrecy, secret_file) = secrets.secrecy(fixed.id, fixed.encryption)?;
    if secrecy.is_locked() {
        return Err(Error::from(KeyError::SecretMissing(secret_file)).into());
    }
    let files = Files(secrets.env.disk.clone());
    let mut listing = archive.list()?;
    let mut trusted = keys.to_vec();
    let mut chain = unless_damaged(EpochChain::start(&archive, fixed.clone()))?;
    let mut next = 0;
    loop {
        let fetched = archive.beside_changes(&mut listing, |listing| {
            loop {
                let Some(object) = archive.segment_at(listing, next)? else { return Ok(None) };
                if keys.is_empty() && !filter.is_empty() {
                    let unread = RemoteCold::fetch(&archive.0, object, listing.sizes[&object])?;
                    if !unread.outline().may_pass(filter) {
                        next = unread.identity().nodes().end;
                        continue;
                    }
                }
                return Ok(Some(archive.fetch(object, &files, fixed.id, &secrecy)?.check()?));
            }
        });
        let checked = match fetched {
            Ok(Some(checked)) => checked,
            Ok(None) => return Ok(()),
            Err(damage) if damage.is_damage() => {
                take(Err(damage))?;
                let Some(later) = listing.segment_after(next) else { return Ok(()) };
                next = later;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let cold = &checked.cold;
        if !keys.is_empty() && check_signers(cold, &trusted).is_err() {
            trusted = keys_vouched_for(&archive, &mut listing, &fixed, keys)?;
            check_signers(cold, &trusted).map_err(Error::from)?;
        }
        let mut epochs = Vec::new();
        if let Some(chain) = &mut chain {
            let read =
                archive.beside_changes(&mut listing, |listing| chain.through(listing, cold.nodes().end));
            epochs = unless_damaged(read)?.unwrap_or_default();
        }
        // Times count only if the key of the segment's checkpoint signed them too.
        if epochs.last().is_none_or(|last| cold.identity().checkpoint.verify(&last.key).is_err()) {
            epochs.clear();
        }
        // A merge may have joined this segment with some that were given out already.
        for block in cold.blocks().filter(|block| block.end > next) {
            let nodes = checked.nodes(block).map_err(Error::from)?;
            for node in nodes.into_iter().filter(|node| node.index.0 >= next && filter.passes(&node.header)) {
                let sealer = epochs.get(epochs.partition_point(|epoch| epoch.end.size <= node.index.0));
                let mut step = DatedNode::from(node);
                step.times.sealed = sealer.map(|epoch| epoch.time);
                take(Ok(step))?;
            }
        }
        next = cold.nodes().end;
    }
}

fn check_signers(cold: &Cold, keys: &[VerifierKey]) -> Result<(), VerifyError> {
    cold.identity().checkpoint.verify(keys)?;
    cold.check_erasers(keys)
}

/// Returns `keys`, and every key of the archive's epochs up to the last that one of them signed.
fn keys_vouched_for(
    archive: &Archive,
    listing: &mut Listing,
    fixed: &FixedSettings,
    keys: &[VerifierKey],
) -> Result<Vec<VerifierKey>> {
    let mut chain = EpochChain::start(archive, fixed.clone())?;
    let mut seen = vec![chain.last.key.clone()];
    for end in listing.epoch_objects().filter_map(|object| object.end_of_epochs()).collect::<Vec<_>>() {
        let epochs = archive.beside_changes(listing, |listing| chain.through(listing, end))?;
        seen.extend(epochs.into_iter().map(|epoch| epoch.key));
        seen.dedup();
    }
    let vouched = seen.iter().rposition(|key| keys.contains(key)).unwrap_or(0);
    Ok([keys, &seen[..vouched]].concat())
}
