//! What an open log and its background threads share, and each job that those do.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::readers::Readers;
use crate::{
    erasure,
    error::{Error, Result, warn},
    log::{FolderReader, FolderWriter, Location, config::Config, standby::head::Turn},
    merkle::TreeSize,
    parallel::locked,
    standby, witness,
};

/// The least time between two requests to the timestamp authority, which may charge for each or limit their rate.
const TIMESTAMP_PAUSE: Duration = Duration::from_secs(60);

/// The settings for an open log's background work, which differ between front ends such as the command and the server.
pub(crate) struct Options {
    /// Whether closed segments are compacted when they are due.
    pub compacts: AtomicBool,
    /// The interval between automatic snapshots while the log grows, or `None` to take none.
    pub snapshot_every: Option<Duration>,
    /// How long evidence that is about to be handed out waits for cosignatures.
    #[cfg(feature = "history")]
    pub witness_timeout: Duration,
    /// Whether every receipt waits until the log's standby store has its node.
    pub waits_for_standby: bool,
    /// A callback that receives the log's size at each tick, including the nodes that other processes have appended.
    pub on_tick: Box<dyn Fn(TreeSize) + Send + Sync>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            compacts: true.into(),
            snapshot_every: None,
            #[cfg(feature = "history")]
            witness_timeout: Duration::from_secs(2),
            waits_for_standby: false,
            on_tick: Box::new(|_| {}),
        }
    }
}

/// A background job of an open log. Failures are tracked and reported separately for each job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Seal,
    Cosign,
    Timestamp,
    Compact,
    FinishErasure,
    Snapshot,
    Offload,
    CheckStandby,
    #[cfg(feature = "net")]
    Health,
}

impl Job {
    fn failure(self) -> &'static str {
        match self {
            Self::Seal => "the log was not sealed",
            Self::Cosign => "no cosignature from a witness",
            Self::Timestamp => "no timestamp from the authority",
            Self::Compact => "a closed segment was left uncompacted",
            Self::FinishErasure => "an erasure was left unfinished",
            Self::Snapshot => "no snapshot was taken",
            #[cfg(feature = "net")]
            Self::Health => "the health check failed",
            Self::Offload => "closed segments were left in the standby store",
            Self::CheckStandby => "the standby store did not confirm this folder as the primary",
        }
    }
}

/// The state that an open log shares with its background threads, including its writer and readers, which are opened on
/// first use.
pub(crate) struct State {
    pub log: Location,
    pub options: Options,
    pub readers: Arc<Readers>,
    /// How many witnesses did not cosign when they were last asked.
    pub failing_witnesses: AtomicU64,
    writer: Mutex<Option<Arc<FolderWriter>>>,
    /// A lock that is held while the writer is being opened. It is separate from `writer`, so that `open_writer` never
    /// waits for the disk.
    opening: Mutex<()>,
    /// When the timestamp authority was last asked. It is locked while asking.
    timestamp_asked: Mutex<Option<Instant>>,
    /// The size of the last epoch, and when nodes beyond it were first seen.
    unsealed_since: Mutex<Option<(u64, Instant)>>,
    /// The head for which the standby store's garbage was last collected. It is locked while offloading.
    swept: Mutex<Option<Turn>>,
    /// The failure messages from each job's last run, kept so that a repeated failure is not reported again.
    reported: Mutex<HashMap<Job, Vec<String>>>,
}

impl State {
    pub(super) fn new(log: &Location, options: Options) -> Self {
        Self {
            log: log.clone(),
            options,
            readers: Readers::new(log).into(),
            failing_witnesses: AtomicU64::new(0),
            writer: Mutex::default(),
            opening: Mutex::default(),
            timestamp_asked: Mutex::default(),
            unsealed_since: Mutex::default(),
            swept: Mutex::default(),
            reported: Mutex::default(),
        }
    }

    /// Returns the writer, if one is open.
    pub fn open_writer(&self) -> Option<Arc<FolderWriter>> {
        locked(&self.writer).clone()
    }

    /// Returns the writer, after opening it if need be.
    pub(super) fn ensure_writer(&self) -> Result<Arc<FolderWriter>> {
        let _opening = locked(&self.opening);
        if let Some(writer) = self.open_writer() {
            return Ok(writer);
        }
        let writer = Arc::new(self.log.writer()?);
        if self.options.waits_for_standby {
            writer.wait_for_standby();
        }
        *locked(&self.writer) = Some(writer.clone());
        Ok(writer)
    }

    pub(super) fn take_writer(&self) -> Option<Arc<FolderWriter>> {
        locked(&self.writer).take()
    }

    /// Asks the log's witnesses, if it has any, to cosign the latest checkpoint. A witness that fails causes only a
    /// warning.
    pub fn cosign(&self, timeout: Duration) {
        match witness::configured(&self.log) {
            Ok(witnesses) if witnesses.is_empty() => self.failing_witnesses.store(0, Relaxed),
            Ok(_) => {
                let asked = self.readers.reading(|reader| {
                    self.cosign_with(reader, timeout);
                    Ok(())
                });
                if let Err(error) = asked {
                    self.report(Job::Cosign, [error]);
                }
            }
            Err(error) => self.report(Job::Cosign, [error]),
        }
    }

    /// Asks the witnesses to cosign the latest checkpoint of `reader`, and counts and warns of those that fail.
    pub fn cosign_with(&self, reader: &FolderReader, timeout: Duration) {
        let failures = witness_failures(reader, timeout);
        self.failing_witnesses.store(failures.len() as u64, Relaxed);
        self.report(Job::Cosign, failures);
    }

    /// Gets a timestamp if the log has an authority, has grown, and has had none in this hour.
    pub(super) fn timestamp_if_due(&self) {
        let stamp = |reader: &FolderReader| {
            if witness::is_timestamp_due(reader)? {
                self.timestamp_with(reader);
            }
            Ok(())
        };
        if let Err(error) =
            self.log.timestamp_url().and_then(|url| url.map_or(Ok(()), |_| self.readers.reading(stamp)))
        {
            self.report(Job::Timestamp, [error]);
        }
    }

    /// Gets a timestamp of the latest checkpoint of `reader`, unless the authority was asked within the last minute. A
    /// failure causes only a warning.
    pub(super) fn timestamp_with(&self, reader: &FolderReader) {
        let mut asked = locked(&self.timestamp_asked);
        if asked.is_none_or(|asked| asked.elapsed() >= TIMESTAMP_PAUSE) {
            *asked = Some(Instant::now());
            self.report(Job::Timestamp, witness::ask_timestamp(reader).err());
        }
    }

    /// Finishes an erasure that was stopped, if there is one.
    pub(super) fn finish_erasure(&self) {
        let finish = || {
            if erasure::is_unfinished(&self.log)? {
                tracing::info!("Finishing an erasure that was stopped.");
                erasure::finish(&self.log)?;
            }
            Ok(())
        };
        self.report(Job::FinishErasure, finish().err());
    }

    /// Compacts the segments that are due, if compaction is enabled, until `should_stop` returns true.
    pub(super) fn compact(&self, writer: &FolderWriter, should_stop: impl Fn() -> bool) {
        if self.options.compacts.load(Relaxed) {
            self.report(Job::Compact, writer.compact_due(should_stop).err());
            self.offload(writer);
        }
    }

    /// Logs why a server's health check failed, unless the last one failed alike.
    #[cfg(feature = "net")]
    pub fn report_health(&self, failure: Option<&Error>) {
        self.report(Job::Health, failure.cloned());
    }

    /// Returns for how long the nodes after the first `sealed` have been seen to wait for a seal.
    pub fn unsealed_for(&self, sealed: u64) -> Duration {
        let mut seen = locked(&self.unsealed_since);
        seen.take_if(|(size, _)| *size != sealed);
        seen.get_or_insert_with(|| (sealed, Instant::now())).1.elapsed()
    }

    /// Moves closed segments from the log's standby store, if it has one, to its archive.
    pub fn offload(&self, writer: &FolderWriter) {
        self.report(
            Job::Offload,
            standby::offload::offload(&self.log, writer, &mut locked(&self.swept)).err(),
        );
    }

    /// Asks the log's standby store, if it has one, whether this folder is still the primary. If not, the folder becomes a
    /// copy.
    pub fn check_standby(&self, writer: &FolderWriter) {
        let check = || match writer.folder.current_config()? {
            Config { standby: Some(_), copy: None, replica: None, .. } => {
                writer.with_standby(|session| session.check()).map(drop)
            }
            _ => Ok(()),
        };
        self.report(Job::CheckStandby, check().err());
    }

    /// Logs a warning for each of a job's failures that its previous run did not have, so that a failure which repeats
    /// every second is reported once.
    pub(super) fn report(&self, job: Job, failures: impl IntoIterator<Item = Error>) {
        let failures = Vec::from_iter(failures);
        let messages = failures.iter().map(ToString::to_string).collect();
        let known = locked(&self.reported).insert(job, messages).unwrap_or_default();
        for failure in failures {
            if !known.contains(&failure.to_string()) {
                warn(job.failure(), &failure);
            }
        }
    }
}

#[cfg(feature = "net")]
fn witness_failures(reader: &FolderReader, timeout: Duration) -> Vec<Error> {
    match witness::ask_witnesses(reader, timeout) {
        Ok(asked) => asked.into_iter().filter_map(|one| one.answer.err()).collect(),
        Err(error) => vec![error],
    }
}

#[cfg(not(feature = "net"))]
fn witness_failures(_: &FolderReader, _: Duration) -> Vec<Error> {
    vec![crate::error::NetworkError::NotBuilt.into()]
}
