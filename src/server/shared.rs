//! What all requests have in common.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use axum::http::{HeaderMap, StatusCode};
use tokio::sync::{Semaphore, watch};

use super::{append::Job, metrics::Metrics, upkeep::Upkeep};
use crate::{
    error::{Error, Fault, KeyError, Result, RoleError},
    http::{Limits, bearer::bearer, problem::Problem},
    ingest::bulk::BatchTarget,
    log::{FolderReader, FolderWriter, Location, folder::Folder},
    parallel::locked,
    service::readers::Readers,
    tokens::{self, Rights},
};

pub(super) struct Shared {
    pub log: Location,
    pub folder: Arc<Folder>,
    pub recipe: BatchTarget,
    pub limits: Limits,
    /// Whether it could not append even when it started.
    pub is_read_only: bool,
    /// None once it has failed, until a new one can be opened.
    writer: Mutex<Option<Arc<FolderWriter>>>,
    pub readers: Arc<Readers>,
    /// Appends on their way to the one thread that commits. None tells it to end.
    pub queue: mpsc::SyncSender<Option<Job>>,
    /// How many nodes the log is known to have, or None once the server is stopping.
    pub size: watch::Sender<Option<u64>>,
    pub reads: Arc<Semaphore>,
    pub public_reads: Arc<Semaphore>,
    pub body_bytes: Arc<Semaphore>,
    /// An import looks at what is there before it adds, so they take turns.
    pub importing: Arc<tokio::sync::Mutex<()>>,
    pub metrics: Metrics,
}

impl Shared {
    pub fn open(
        log: &Location,
        limits: Limits,
        snapshot_every: Option<Duration>,
    ) -> Result<(Arc<Self>, Upkeep)> {
        let (folder, (queue, jobs)) = (log.folder()?, mpsc::sync_channel(2 * limits.connections));
        let writer = match log.writer() {
            Err(
                Error::Role(RoleError::Replica(_))
                | Error::Role(RoleError::Copy { .. })
                | Error::Key(KeyError::Missing(_))
                | Error::Key(KeyError::SecretMissing(_)),
            ) => None,
            opened => Some(Arc::new(opened?)),
        };
        let (reader, permits) = (log.reader()?, |count| Arc::new(Semaphore::new(count)));
        let shared = Arc::new(Self {
            log: log.clone(),
            recipe: BatchTarget::Of(folder.clone()),
            folder,
            limits,
            is_read_only: writer.is_none(),
            writer: Mutex::new(writer),
            size: watch::Sender::new(Some(reader.size().0)),
            readers: Readers::of(reader).into(),
            queue,
            reads: permits(limits.reads),
            public_reads: permits(limits.reads),
            body_bytes: permits(limits.total_body_bytes),
            importing: Arc::default(),
            metrics: Metrics::default(),
        });
        Ok((shared.clone(), Upkeep::start(&shared, jobs, snapshot_every)))
    }

    /// What the request's token allows, which must be at least `needed`.
    pub fn authorise(&self, headers: &HeaderMap, needed: Rights) -> Result<Rights, Problem> {
        let rights = bearer(headers)
            .map(|token| tokens::rights_of(&self.folder, token))
            .transpose()
            .map_err(Problem::interrupted)?;
        match rights {
            Some(Some(rights)) if rights.allow(needed) => Ok(rights),
            Some(Some(rights)) => {
                let error = format!("this needs a token with the role {needed}, and this one has {rights}");
                Err(Problem::new(StatusCode::FORBIDDEN, error))
            }
            Some(None) => Err(Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown or was revoked")),
            None => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs a bearer token; the log's owner creates those",
            )),
        }
    }

    pub fn writer(&self) -> Result<Arc<FolderWriter>> {
        let mut writer = locked(&self.writer);
        let open = writer.take().map_or_else(|| self.log.writer().map(Arc::new), Ok)?;
        Ok(writer.insert(open).clone())
    }

    pub fn open_writer(&self) -> Option<Arc<FolderWriter>> {
        locked(&self.writer).clone()
    }

    pub fn take_writer(&self) -> Option<Arc<FolderWriter>> {
        locked(&self.writer).take()
    }

    /// A writer stops after a failed write. The next request gets a new one, which recovers.
    pub fn note_write_failure(&self, error: &Error) {
        if error.fault() == Fault::System || matches!(error, Error::Role(RoleError::Copy { .. })) {
            drop(self.take_writer());
        }
    }

    pub fn note_size(&self, size: u64) {
        self.size.send_if_modified(|known| {
            known.as_mut().filter(|known| **known < size).map(|known| *known = size).is_some()
        });
    }

    pub fn reading<T>(&self, work: impl FnOnce(&FolderReader) -> Result<T>) -> Result<T> {
        self.readers.reading(|reader| {
            self.note_size(reader.size().0);
            work(reader)
        })
    }
}
