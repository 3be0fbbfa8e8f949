//! What all requests have in common.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Semaphore, watch};

use super::counters::Counters;
use crate::{
    error::{Error, KeyError, Result, RoleError},
    http::Limits,
    log::{Receipt, folder::Folder},
    merkle::TreeSize,
    service::{Log, Options, open_log::OpenLog},
    tokens,
};

/// The state that all of a server's requests share: the open log, the limits and the metrics.
pub(super) struct Shared {
    pub log: OpenLog,
    pub folder: Arc<Folder>,
    pub limits: Limits,
    /// Whether the server was already unable to append when it started.
    pub is_read_only: bool,
    pub size: KnownSize,
    pub reads: Arc<Semaphore>,
    pub public_reads: Arc<Semaphore>,
    pub body_bytes: Arc<Semaphore>,
    /// The lock that runs imports one at a time, because each looks for duplicates in the log before it appends.
    pub importing: Arc<tokio::sync::Mutex<()>>,
    pub counters: Counters,
}

/// How many nodes the log is known to have, for requests that wait for more. It is `None` once the server is stopping.
#[derive(Clone)]
pub(super) struct KnownSize(pub watch::Sender<Option<u64>>);

impl KnownSize {
    /// Raises the known size to at least `size`, which wakes the requests that wait for up to that many nodes.
    pub fn raise_to(&self, size: u64) {
        self.0.send_if_modified(|known| match known {
            Some(known) if *known < size => {
                *known = size;
                true
            }
            _ => false,
        });
    }

    /// Raises the known size to cover the nodes of these receipts, which wakes the requests that wait for them.
    pub fn raise_past(&self, receipts: &[Receipt]) {
        self.raise_to(receipts.iter().map(|receipt| receipt.index.0 + 1).max().unwrap_or(0));
    }
}

impl Shared {
    pub fn open(log: &Log, limits: Limits, snapshot_every: Option<Duration>) -> Result<Self> {
        let size = KnownSize(watch::Sender::new(Some(0)));
        let ticking = size.clone();
        let on_tick = Box::new(move |size: TreeSize| ticking.raise_to(size.0));
        let open = OpenLog::new(log, Options { snapshot_every, on_tick, ..log.options() });
        let is_read_only = match open.writer() {
            Ok(writer) => tokens::record(log, Some(&writer)).map(|()| false)?,
            Err(error) if is_only_readable(&error) => true,
            Err(error) => return Err(error),
        };
        open.start_maintenance()?;
        size.raise_to(open.readers.reading(|reader| Ok(reader.size().0))?);
        let permits = |count| Arc::new(Semaphore::new(count));
        Ok(Self {
            log: open,
            folder: log.folder()?,
            limits,
            is_read_only,
            size,
            reads: permits(limits.reads),
            public_reads: permits(limits.reads),
            body_bytes: permits(limits.total_body_bytes),
            importing: Arc::default(),
            counters: Counters::default(),
        })
    }
}

/// Returns whether a writer failed to open for a reason that leaves the log fit to be served for reading.
pub(super) fn is_only_readable(error: &Error) -> bool {
    matches!(
        error,
        Error::Role(RoleError::Replica(_) | RoleError::Copy { .. })
            | Error::Key(KeyError::Missing(_) | KeyError::SecretMissing(_))
    )
}
