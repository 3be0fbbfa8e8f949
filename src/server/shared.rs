//! What all requests have in common.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

use super::{counters::Counters, options::ServerOptions};
use crate::{
    error::{Error, KeyError, Result, RoleError, StandbyError},
    http::{Limits, blocking::Lanes, problem::Problem, shares::Shares},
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
    /// Whether a takeover has replaced this folder, whose answers would then be stale.
    pub is_replaced: Arc<AtomicBool>,
    pub waits_for_standby: bool,
    /// The requests with a token that are in progress. No token may have all the connections.
    pub requests: Shares,
    pub lanes: Arc<Lanes>,
    pub body_bytes: Shares,
    /// The bytes of memory for the large appends and imports in progress.
    append_memory: Arc<Semaphore>,
    /// The lock that runs health checks one at a time, so that they do not pile up behind a commit that is stuck.
    pub checking_health: Arc<tokio::sync::Mutex<()>>,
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
    pub fn open(log: &Log, limits: Limits, options: &ServerOptions) -> Result<Self> {
        let &ServerOptions { snapshot_every, waits_for_standby } = options;
        let folder = log.folder()?;
        if waits_for_standby && folder.config.standby.is_none() && folder.config.replica.is_none() {
            return Err(StandbyError::NotSet.into());
        }
        let size = KnownSize(watch::Sender::new(Some(0)));
        let is_replaced = Arc::new(AtomicBool::new(false));
        let on_tick = {
            let size = size.clone();
            let is_replaced = is_replaced.clone();
            let folder = folder.clone();
            move |nodes: TreeSize| {
                size.raise_to(nodes.0);
                if let Ok(is_so) = folder.current_config().and_then(|config| folder.was_taken_over(&config)) {
                    is_replaced.store(is_so, Relaxed);
                }
            }
        };
        let open = OpenLog::new(
            log,
            Options { snapshot_every, waits_for_standby, on_tick: Box::new(on_tick), ..log.options() },
        );
        // A machine that comes back after a failover must not serve what it has.
        if let Ok(writer) = open.writer() {
            open.check_standby(&writer);
        }
        let is_read_only = match open.writer().and_then(|writer| folder.check_primary().map(|_| writer)) {
            Ok(writer) => tokens::record(log, Some(&writer)).map(|()| false)?,
            Err(error) if is_only_readable(&error) => true,
            Err(error) => return Err(error),
        };
        open.start_maintenance()?;
        (open.options.on_tick)(open.readers.reading(|reader| Ok(reader.size()))?);
        let own_body_bytes =
            (limits.total_body_bytes / 2).max(limits.body_bytes.min(limits.total_body_bytes));
        Ok(Self {
            log: open,
            folder,
            limits,
            is_read_only,
            size,
            is_replaced,
            waits_for_standby,
            requests: Shares::new(limits.connections, limits.connections - limits.connections / 4),
            lanes: Lanes::new(&limits).into(),
            body_bytes: Shares::new(limits.total_body_bytes, own_body_bytes),
            append_memory: Semaphore::new(limits.append_bytes() as usize).into(),
            checking_health: Arc::default(),
            importing: Arc::default(),
            counters: Counters::default(),
        })
    }

    /// Waits until this much of the memory for appends is free, or all of it. It fails with status 429 at the time limit.
    pub async fn reserve_for_append(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
        let bytes = bytes.min(self.limits.append_bytes() as usize) as u32;
        let reserved =
            timeout(self.limits.time_limit, self.append_memory.clone().acquire_many_owned(bytes)).await;
        reserved.ok().and_then(Result::ok).ok_or_else(Problem::busy)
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
