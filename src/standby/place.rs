//! Starting to use a standby store, moving to another, and stopping.

use super::offload::offload;
use crate::{
    archive::{self, ArchiveOptions, job, url::normalise},
    error::{Error, Result, StandbyError, top::unless_damaged},
    log::{
        Location, Select,
        folder::Folder,
        standby::{
            head::{State, Turn},
            notes::Notes,
            session::{self, Session},
            store::{HEAD, StandbyStore, StoredHead},
        },
    },
    object_store::Locked,
};

/// The folder or prefix, within a standby store, of the archive of a log that has no other.
const OWN_ARCHIVE: &str = "archive";
const PROBE: &str = "probe";

/// What to do about the standby store that a log stops using.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leave {
    /// Close its head, so that nobody can take over from it, and delete its objects. That needs the store.
    AfterClosing,
    /// Leave it as it is, because it is lost or was rolled back. A takeover from it would fork the log. This is refused if the
    /// store can be read and shows that another folder has taken over.
    Abandoned,
}

/// Returns the URL of the log's standby store, if it has one. It fails if the log cannot be opened.
pub fn url(log: &Location) -> Result<Option<String>> {
    Ok(log.folder()?.config.standby.clone())
}

/// Makes the log seal through the standby store at `url`, which is a folder or `s3://BUCKET/PREFIX`, or through none.
/// It returns once the store and the archive hold the whole log. A log with no archive gets one within the store.
///
/// It fails in a copy or a replica, if a store cannot be reached, or if the new store ignores conditions on writes, locks
/// its objects, or is in use by another log or another folder. If it is interrupted, running it again completes it.
pub fn set_url(log: &Location, url: Option<&str>, leave: Leave) -> Result<()> {
    let url = url.map(normalise).transpose()?;
    let writer = log.writer()?;
    let folder = &*writer.folder;
    if let Some(url) = &url {
        check_suitable(log, &StandbyStore::of(folder, url)?)?;
        if folder.config.archive.is_none() {
            archive::set_url(log, &format!("{url}/{OWN_ARCHIVE}"))?;
        }
    }
    if leave == Leave::AfterClosing {
        writer.seal()?;
    }

    let lock = session::lock(folder)?;
    let old = folder.current_config()?.standby;
    if old != url || leave == Leave::Abandoned {
        match (&old, leave) {
            (None, _) => {}
            (Some(old), Leave::AfterClosing) => {
                let session = Session::new(folder, old)?;
                let current = session.settle()?;
                write_closed_head(
                    folder,
                    &session,
                    Some(&current),
                    current.signed.head.turn.term,
                    url.clone(),
                )?;
            }
            // The store may have been out of reach only from here, and have been taken over from meanwhile.
            (Some(old), Leave::Abandoned) => {
                if let Err(replaced @ Error::Role(_)) = Session::new(folder, old).and_then(|old| old.check())
                {
                    return Err(replaced);
                }
            }
        }
        if let Some(url) = &url {
            begin(folder, &Session::new(folder, url)?, leave)?;
        }
        folder.change_config(|config| config.standby.clone_from(&url))?;
        if let Some(old) = old.filter(|old| leave == Leave::Abandoned && Some(old) != url.as_ref()) {
            Notes(folder).forget(&old)?;
        }
        Notes(folder).set_failure(None)?;
    }
    drop(lock);

    writer.seal()?;
    if folder.current_config()?.archive.is_some() && url.is_some() {
        // This also claims the archive, and tells whoever restores from it that there is a standby store.
        job::run(log, &ArchiveOptions { select: Select::Closed, ..ArchiveOptions::default() }, &|| {})?;
        writer.seal()?;
    }
    offload(log, &writer, &mut None)?;
    writer.close().map(drop)
}

/// Writes a folder's first head to a store. That head is closed, since the log signs without the store until its settings
/// name it.
fn begin(folder: &Folder, session: &Session<'_>, leave: Leave) -> Result<()> {
    let term = folder.current_config()?.term_number();
    let current = session.store.head()?;
    if let Some(current) = &current {
        let found = &current.signed.head;
        let own = Notes(folder).intent(&session.store.url())?;
        let is_own = own.is_some_and(|own| {
            own.signed.text == current.signed.text
                || leave == Leave::Abandoned && found.turn < own.signed.head.turn
        });
        if found.turn.term > term || found.contents().is_some() && !is_own {
            return Err(unsuitable(&session.store, "another folder of this log is using it"));
        }
    }
    Notes(folder).prepare()?;
    write_closed_head(folder, session, current.as_ref(), term, None)
}

/// Replaces the `current` head with a closed one, and deletes the objects that earlier heads referred to.
fn write_closed_head(
    folder: &Folder,
    session: &Session<'_>,
    current: Option<&StoredHead>,
    term: u64,
    next_store: Option<String>,
) -> Result<()> {
    let turn = current.map_or(Turn { term, counter: 0 }, |current| current.signed.next_turn(term));
    let closed = session.write(current, turn, &folder.epochs()?.last.key, State::Closed(next_store))?;
    session.store.collect_garbage(&closed.signed.head, true)
}

/// Checks that a store is outside the log and is no other log's, that it honours the conditions of writes, and that it lets
/// objects be deleted.
fn check_suitable(log: &Location, store: &StandbyStore) -> Result<()> {
    let folder = log.folder()?;
    let url = store.url();
    if url.starts_with('/') && log.contains(url.as_ref()) {
        return Err(unsuitable(store, "it is inside the log's folder"));
    }
    match unless_damaged(store.head())? {
        None => {
            return Err(unsuitable(store, &format!("it has an object named {HEAD} that is no log's head")));
        }
        Some(Some(found)) if found.signed.head.log != folder.config.id => {
            return Err(unsuitable(store, "it is another log's"));
        }
        Some(_) => {}
    }
    let objects = &store.0.store;
    let name = format!("{PROBE}-{}", hex::encode(folder.env.random_bytes::<8>()));
    let honours_conditions = || {
        let Some(first) = objects.replace(&name, "1".into(), None)? else {
            // The first attempt may have landed, and a second been refused for that.
            return objects.read_tagged(&name, 1).map(|_| true);
        };
        objects.replace(&name, "2".into(), Some(&first))?;
        let stale_writes =
            [objects.replace(&name, "3".into(), Some(&first))?, objects.replace(&name, "4".into(), None)?];
        Ok(stale_writes == [None, None] && objects.read_tagged(&name, 1)?.0 == "2")
    };
    match honours_conditions().and_then(|honours| objects.remove(&name).map(|()| honours)) {
        Ok(true) => Ok(()),
        Ok(false) => Err(unsuitable(store, "it does not honour If-Match and If-None-Match on writes")),
        Err(error) if Locked::cause_of(&error).is_some() => {
            Err(unsuitable(store, "it locks its objects, which erasures must be able to delete"))
        }
        Err(error) => Err(StandbyError::Unreachable(format!("cannot try out {url}: {error}")).into()),
    }
}

fn unsuitable(store: &StandbyStore, cause: &str) -> Error {
    StandbyError::Unsuitable { url: store.url(), cause: cause.into() }.into()
}
