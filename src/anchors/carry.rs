//! Adding to evidence the earliest times that are known of its nodes.

use super::store::{AnchorStore, is_of};
use crate::{
    error::{Result, warn},
    log::FolderReader,
    merkle::size::TreeSize,
    verify::{Anchor, Checkpoint, disclosure::joined, time::carried::CarriedTimes},
};

/// How many anchors are looked through for a sort that the log no longer collects.
const MAX_LOOKED_AT: usize = 256;

/// Returns the checkpoint `at` with the earliest times of the log's first `covering` nodes: the epoch that sealed them, a
/// cosigned checkpoint and a timestamp, as far as `at` extends those.
///
/// It fails if `at` is not this log's, or if the log cannot be read.
pub fn with_times(reader: &FolderReader, at: Checkpoint, covering: TreeSize) -> Result<Checkpoint> {
    reader.check_own(&at)?;
    let path_from = |size| reader.consistency_path(size, at.size()).map(|hashes| joined(&hashes));
    let mut times = CarriedTimes::default();
    if covering > at.size() {
        return Ok(at);
    }
    let (size, signed) = reader.with_view(|view| {
        let number = view.epochs().first_reaching(covering.0)?;
        Ok((view.epochs().get(number)?.tree().0, view.epochs().signed_bytes(number)?))
    })?;
    if size <= at.size() {
        let log = reader.folder.config.fixed_settings();
        times.epoch = Some((log.id.0.into(), [log.signed_bytes(), signed].concat().into(), path_from(size)?));
    }
    for anchor in earliest(reader, covering, at.size())? {
        let path = path_from(anchor.checkpoint.size())?;
        times.anchors.push((anchor, path));
    }
    Ok(at.carrying(&times))
}

/// Returns the first cosigned anchor and the first timestamp that have from `least` to `most` nodes.
fn earliest(reader: &FolderReader, least: TreeSize, most: TreeSize) -> Result<Vec<Anchor>> {
    let store = AnchorStore::open(&reader.folder)?;
    let sort = |anchor: &Anchor| usize::from(anchor.timestamp.is_some());
    let recent = store.recent()?;
    let is_collected = [0, 1].map(|wanted| recent.iter().any(|anchor| sort(anchor) == wanted));
    let mut found = [None, None];
    for (looked_at, anchor) in store.from(least).enumerate() {
        let is_settled =
            |sort: usize| found[sort].is_some() || !is_collected[sort] && looked_at >= MAX_LOOKED_AT;
        match anchor {
            _ if is_settled(0) && is_settled(1) => break,
            Err(error) if error.is_damage() => warn("some outside times are left out", &error),
            Err(error) => return Err(error),
            Ok(anchor) if anchor.checkpoint.size() > most => break,
            Ok(anchor) if found[sort(&anchor)].is_none() && is_of(reader, &anchor)? => {
                let sort = sort(&anchor);
                found[sort] = Some(anchor);
            }
            Ok(_) => {}
        }
    }
    Ok(found.into_iter().flatten().collect())
}
