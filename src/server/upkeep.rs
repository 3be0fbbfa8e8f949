//! The server's own threads: one commits, one seals, one asks the witnesses, and one takes snapshots.

use std::{
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{
    append::{Job, keep_committing},
    shared::Shared,
};
use crate::{erasure, error::Result, log::FolderReader, snapshot, witness::ask_witnesses};

const BEAT: Duration = Duration::from_secs(1);
const WITNESS_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Upkeep {
    stop: [Sender<()>; 2],
    threads: [JoinHandle<()>; 4],
}

impl Upkeep {
    pub fn start(
        shared: &Arc<Shared>,
        jobs: Receiver<Option<Job>>,
        snapshot_every: Option<Duration>,
    ) -> Self {
        let ((stop, stopped), (wake, woken)) = (mpsc::channel(), mpsc::sync_channel(1));
        let (stop_taking, has_stopped) = mpsc::channel();
        let [committer, sealer, asker, taker] = [(); 4].map(|()| shared.clone());
        let seal = move || {
            let mut last_failure = None;
            while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                sealer.tell_if_new(sealer.seal().err().into_iter().collect(), &mut last_failure);
                let _ = wake.try_send(());
            }
        };
        let ask = move || {
            let mut last_failure = None;
            woken.iter().for_each(|()| asker.tell_if_new(asker.ask_witnesses(), &mut last_failure));
        };
        let take = move || {
            taker.tell_if_new(taker.finish_erasing().err().into_iter().collect(), &mut None);
            let mut last_failure = None;
            while snapshot_every.is_some_and(|every| {
                has_stopped.recv_timeout(every.max(BEAT / 10)) == Err(RecvTimeoutError::Timeout)
            }) {
                taker.tell_if_new(taker.snapshot().err().into_iter().collect(), &mut last_failure);
            }
        };
        Self {
            stop: [stop, stop_taking],
            threads: [
                thread::spawn(move || keep_committing(&committer, &jobs)),
                thread::spawn(seal),
                thread::spawn(ask),
                thread::spawn(take),
            ],
        }
    }

    /// Commits what is queued, and seals it.
    pub fn finish(self, shared: &Shared) -> Result<()> {
        let _ = shared.queue.send(None);
        drop(self.stop);
        self.threads
            .into_iter()
            .try_for_each(JoinHandle::join)
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if let Some(writer) = shared.take_writer() {
            Arc::try_unwrap(writer).map_or_else(|writer| writer.seal(), crate::log::FolderWriter::close)?;
            shared.tell_if_new(shared.ask_witnesses(), &mut None);
        }
        Ok(())
    }
}

impl Shared {
    /// Seals what any writer has appended.
    fn seal(&self) -> Result<()> {
        self.readers.rotate();
        let is_due = self
            .reading(|reader: &FolderReader| Ok(reader.size() > reader.latest_epoch().checkpoint.size()))?;
        if is_due {
            self.writer()?.seal().map(drop).inspect_err(|error| self.note_write_failure(error))
        } else {
            Ok(())
        }
    }

    fn finish_erasing(&self) -> Result<()> {
        if erasure::is_unfinished(&self.log)? { erasure::finish(&self.log).map(drop) } else { Ok(()) }
    }

    fn snapshot(&self) -> Result<()> {
        let writer = self.open_writer().filter(|_| *self.size.borrow() > Some(0));
        writer.map_or(Ok(()), |writer| {
            snapshot::take(&writer, None).map(drop).inspect_err(|error| self.note_write_failure(error))
        })
    }

    fn ask_witnesses(&self) -> Vec<crate::error::Error> {
        let asked = self.reading(|reader| ask_witnesses(reader, WITNESS_TIMEOUT));
        let failures: Vec<_> = asked.map_or_else(
            |error| vec![error],
            |all| all.into_iter().filter_map(|one| one.answer.err()).collect(),
        );
        self.metrics.failing_witnesses.store(failures.len() as u64, Relaxed);
        failures
    }

    /// What fails once a second is worth one warning.
    fn tell_if_new(&self, failures: Vec<crate::error::Error>, last: &mut Option<Vec<String>>) {
        let messages: Vec<_> = failures.iter().map(ToString::to_string).collect();
        let known = last.replace(messages.clone()).unwrap_or_default();
        let new = failures.iter().zip(&messages).filter(|(_, message)| !known.contains(message));
        new.for_each(|(failure, _)| (self.folder.env.warn)(failure));
    }
}
