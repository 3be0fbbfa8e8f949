//! Making room on a full disk for the work that frees it.
//!
//! Evicting and erasing each write a little before they delete anything. The room for that comes from two files that the log
//! can do without for a while: a small reserve, and its index, which is then rebuilt in memory.

use std::sync::Arc;

use super::{
    env::Env,
    folder::Folder,
    layout::{INDEX, RESERVE},
    location::Location,
};
use crate::{
    disk::{Sparing, absent_as_none, interface::Access},
    error::Result,
};

/// Runs `work`, which frees space and can be repeated. If it finds the disk full, it runs again after room has been made.
pub(crate) fn with_room<T>(log: &Location, mut work: impl FnMut(&Location) -> Result<T>) -> Result<T> {
    match work(log) {
        Err(error) if error.is_full_disk() => {}
        done => return done,
    }
    let folder = log.folder()?;
    make_room(&folder)?;
    let disk =
        Sparing { disk: log.env.disk.clone(), refused: vec![folder.path(INDEX), folder.path(RESERVE)] };
    let done = work(&log.clone().with_env(Env { disk: Arc::new(disk), ..log.env.clone() }));
    folder.keep_reserve(u64::MAX);
    done
}

/// Deletes the reserve, and as many of the newest index files as two segments take.
fn make_room(folder: &Folder) -> Result<()> {
    let files = &folder.files;
    files.remove(&folder.path(RESERVE))?;
    let mut names = absent_as_none(files.list(&folder.path(INDEX)))?.unwrap_or_default();
    names.sort_unstable();
    let mut freed = 0;
    while let Some(name) = names.pop().filter(|_| freed < 2 * folder.config.segment_size) {
        let path = folder.path(INDEX).join(name);
        freed += absent_as_none(files.open(&path, Access::Read))?.map_or(Ok(0), |file| file.size())?;
        files.remove(&path)?;
    }
    Ok(())
}
