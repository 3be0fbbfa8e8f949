//! The one owner of an open log on this machine: its writer, its readers and its background work.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use super::{
    maintenance::Maintenance,
    state::{Job, Options, State},
};
#[cfg(feature = "history")]
use crate::api::call::{Access, Answers, Call, Emit, Local};
use crate::{
    anchors,
    error::Result,
    log::{Epoch, FolderReader, FolderWriter, Location, config::Config},
    node::counted,
    parallel::locked,
    witness,
};

/// How long closing a log waits for the witnesses to cosign. The nodes are already stored by then, and the next writer
/// asks the witnesses again.
const WITNESS_TIMEOUT: Duration = Duration::from_secs(1);

/// A log that is open for reading and, once something is written, is sealed, cosigned and compacted in the background.
/// Dropping it closes it.
pub(crate) struct OpenLog {
    state: Arc<State>,
    maintenance: Mutex<Option<Maintenance>>,
}

impl OpenLog {
    /// Creates a handle that opens the log's files on first use, so the log need not exist yet.
    pub fn new(log: &Location, options: Options) -> Self {
        Self { state: State::new(log, options).into(), maintenance: Mutex::default() }
    }

    /// Returns the writer, after opening it and starting the background work if need be.
    pub fn writer(&self) -> Result<Arc<FolderWriter>> {
        let writer = self.state.ensure_writer()?;
        self.start_maintenance()?;
        Ok(writer)
    }

    /// Starts the background work, unless it is running or the log's environment allows no threads.
    pub fn start_maintenance(&self) -> Result<()> {
        let mut maintenance = locked(&self.maintenance);
        if maintenance.is_none()
            && let Some(tick) = self.log.env().tick
        {
            *maintenance = Some(Maintenance::start(&self.state, self.log.folder()?, tick));
        }
        Ok(())
    }

    /// Runs a request against the local log, and passes each answer to `emit`. A request for evidence that lacks
    /// cosignatures first waits for the witnesses.
    #[cfg(feature = "history")]
    pub fn answer<C: Call>(&self, call: &C, access: Access<'_>, emit: Emit<'_, C::Item>) -> Result<()> {
        let writer = if C::WRITES { Some(self.writer()?) } else { self.open_writer() };
        let ask_witnesses = |reader: &FolderReader| self.cosign_with(reader, self.options.witness_timeout);
        let ask_timestamp = |reader: &FolderReader| self.timestamp_with(reader);
        let Access { sees_payloads, token, sender, has_left } = access;
        // A snapshot that a read happens to need is the log's own doing.
        let on_behalf =
            writer.as_ref().zip(sender.filter(|_| C::CHANGES)).map(|(own, by)| own.on_behalf_of(by.clone()));
        self.readers.reading(|reader| {
            let local = Local {
                log: &self.log,
                reader,
                writer: on_behalf.as_ref().or(writer.as_deref()),
                sees_payloads,
                token,
                ask_witnesses: &ask_witnesses,
                ask_timestamp: &ask_timestamp,
            };
            // A change is carried through, whether or not anyone waits for its answer.
            reader.interruptible(has_left.filter(|_| !C::WRITES), || local.answer(call, emit))
        })?;
        writer.filter(|_| C::CHANGES && C::WRITES).map_or(Ok(()), |writer| writer.confirm_all())
    }

    /// Stops the background work, and commits and seals what is queued. Returns the last epoch, if a writer was open.
    #[cfg(feature = "cli")]
    pub fn close_writer(&self) -> Result<Option<Epoch>> {
        Ok(self.stop()?.map(|(_, epoch)| epoch))
    }

    /// Asks the witnesses to cosign, gets a timestamp if one is due, and finishes any interrupted erasure. Failures are reported as warnings.
    pub fn catch_up(&self) {
        self.cosign(WITNESS_TIMEOUT);
        self.timestamp_if_due();
        self.finish_erasure();
    }

    /// Moves closed segments from the standby store to the archive, if the folder is a primary that has such a store. Failures
    /// are reported as warnings.
    #[cfg(feature = "cli")]
    pub fn offload_if_primary(&self) {
        if self
            .log
            .folder()
            .is_ok_and(|folder| folder.config.standby.is_some() && folder.check_primary().is_ok())
        {
            match self.log.writer() {
                Ok(writer) => self.offload(&writer),
                Err(error) => self.report(Job::Offload, [error]),
            }
        }
    }

    /// Gets the cosignatures and the timestamp that the latest checkpoint lacks, and keeps them all as anchors. Failures
    /// are reported as warnings.
    pub(super) fn anchor_latest(&self) {
        self.cosign(WITNESS_TIMEOUT);
        let anchor = |reader: &FolderReader| {
            if witness::timestamped_size(reader)?
                .is_some_and(|size| size < reader.latest_epoch().checkpoint.size())
            {
                self.timestamp_with(reader);
            }
            anchors::keep(reader, witness::latest_anchors(reader)?)
        };
        let has_outsiders = self.log.folder().is_ok_and(|folder| {
            let Config { witnesses, timestamp, replica, .. } = &folder.config;
            !witnesses.is_empty() || timestamp.is_some() || replica.is_some()
        });
        if has_outsiders && let Err(error) = self.readers.reading(anchor) {
            self.report(Job::Cosign, [error]);
        }
    }

    /// Gets a timestamp of any sealed nodes that have none, since no writer may be left to do that when the hour is over.
    #[cfg(feature = "net")]
    pub(crate) fn timestamp_the_rest(&self) {
        let stamp = |reader: &FolderReader| match witness::timestamped_size(reader)? {
            Some(size) if size < reader.latest_epoch().checkpoint.size() => witness::ask_timestamp(reader),
            _ => Ok(()),
        };
        if self.log.timestamp_url().is_ok_and(|url| url.is_some()) {
            self.report(Job::Timestamp, self.readers.reading(stamp).err());
        }
    }

    /// Closes the log's files, which the next request opens again. If a writer is open, it first seals, asks the
    /// witnesses, finishes any erasure and compacts up to one segment, and returns the last epoch.
    pub fn close(&self) -> Result<Option<Epoch>> {
        let closed = self.stop();
        if let Ok(Some((writer, _))) = &closed {
            self.catch_up();
            self.compact(writer, || true);
        }
        self.readers.clear();
        Ok(closed?.map(|(_, epoch)| epoch))
    }

    fn stop(&self) -> Result<Option<(Arc<FolderWriter>, Epoch)>> {
        let maintenance = locked(&self.maintenance).take();
        if let Some(maintenance) = maintenance {
            // A segment that is being compacted must not delay the seal. If this fails, so does closing below.
            maintenance.stop(|| _ = self.open_writer().map(|writer| writer.seal_queued()));
        }
        let Some(writer) = self.take_writer() else { return Ok(None) };
        let closed = writer.close();
        for torn in writer.take_set_aside() {
            let bytes = counted(torn.bytes, "byte");
            tracing::info!(
                "A crash or a failed write had left {bytes} of an unfinished commit. They are now in {}.",
                torn.file.display()
            );
        }
        Ok(Some((writer, closed?)))
    }
}

impl Deref for OpenLog {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Drop for OpenLog {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.report(Job::Seal, self.close().err());
        }
    }
}
