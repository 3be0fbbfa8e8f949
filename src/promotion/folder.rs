//! The part of a promotion that is done on this machine: in the folder itself, and in the key folder.

use crate::{
    disk::interface::Access,
    error::{ConsistencyError, FolderError, Result},
    log::{
        FolderReader, Role,
        config::Config,
        epoch::extent::DurableMark,
        identity::Term,
        layout::{LOCK_COMPACT, MARK},
        lock::WriteLock,
        read::view::View,
        recovery::start_next_segment,
    },
    merkle::size::TreeSize,
    segment::{Segment, Tier},
};

/// Checks that the folder is undamaged, has an active segment, and has every erasure record that its cold files carry.
pub(crate) fn check_fit_to_promote(reader: &FolderReader) -> Result<()> {
    reader.damage().map_or(Ok(()), Err)?;
    reader.with_view(|view| {
        view.epochs().check_signed(0)?;
        if view.segments().holder(view.extent.end.segment)?.is_none_or(|active| active.tier() != Tier::Hot) {
            return Err(FolderError::Interrupted.into());
        }
        for listed in view.segments().listed()?.iter().filter(|listed| listed.tier() != Tier::Hot) {
            if let Segment::Cold(cold) = view.segments().open(listed.first())?
                && let Some(lag) = view.lag_behind_erasures(Role::Copy, &cold)?
            {
                return Err(ConsistencyError::Behind {
                    size: TreeSize(view.size()),
                    signed: lag.signed,
                    file: lag.found_in.into(),
                }
                .into());
            }
        }
        Ok(())
    })
}

/// Makes the folder the primary for `term`, and adds the `inherited` settings that it lacks. `log.json` changes last,
/// so this can be run again after a crash. `closed_at` is a size at which the old primary may have closed a segment.
pub(crate) fn become_primary(
    reader: &FolderReader,
    term: u64,
    inherited: &Config,
    closed_at: u64,
) -> Result<()> {
    let folder = &reader.folder;
    let _tiers = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
    let _writing = WriteLock::open(&folder.files, &folder.dir)?.take()?;
    reader.refresh()?;
    check_fit_to_promote(reader)?;
    if folder.current_config()?.replica.is_some() {
        reader.with_view(drop_unfinished_pull)?;
    }
    let end = reader.with_view(|view| Ok(view.extent.end))?;
    // The old primary may have closed this segment after the copy was made, so it must not grow here.
    if end.segment < closed_at && closed_at == end.size {
        let active = folder.files.open(&folder.segment_path(Tier::Hot, end.segment), Access::Write)?;
        let end = start_next_segment(folder, &active, end)?;
        let epochs = reader.latest_epoch().number + 1;
        folder
            .files
            .replace(&folder.path(MARK), &DurableMark { boot_id: [0xff; 16], end, epochs }.encode(folder))?;
    }

    let keys = folder.keys()?;
    keys.create()?;
    let _signing = keys.lock()?;
    let own = reader.latest_epoch().checkpoint;
    let last = keys.last_if_intact(&reader.key())?;
    if let Some(last) = &last {
        reader.lag_behind(Role::Primary, last.tree(), &keys.last_path())?;
    }
    if last.is_none_or(|last| last.size() < own.size()) {
        keys.remember(&own)?;
    }
    let record = folder.record_as_primary(keys.primary()?.as_ref(), term)?;
    keys.set_primary(&record)?;
    folder.change_locked_config(|config| {
        config.term = Some(Term { number: record.term, folder: record.folder });
        config.inherit(inherited);
        config.standby.clone_from(&inherited.standby);
        config.copy = None;
        config.replica = None;
        if let Some(archive) = &mut config.archive {
            archive.inherited = false;
        }
    })
}

/// Removes what an interrupted pull left beyond a replica's durable end. A writer's recovery would take some of it for
/// damage.
fn drop_unfinished_pull(view: &View) -> Result<()> {
    let folder = &view.folder;
    let end = view.extent.end;
    let later: Vec<_> =
        view.segments().listed()?.iter().filter(|listed| listed.first() > end.segment).collect();
    for listed in &later {
        folder.files.remove(&folder.segment_path(Tier::Hot, listed.first()))?;
    }
    // Replacing this file also makes those removals durable.
    folder.cut(&folder.segment_path(Tier::Hot, end.segment), end.offset)?;
    for (name, file, length) in view.epochs().files()? {
        if file.size()? > length {
            folder.cut(&folder.path(name), length)?;
        }
    }
    Ok(())
}
