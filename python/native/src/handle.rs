//! An open log or a connection to a server.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use pyo3::{prelude::*, types::PyDict};
use stepseal::{
    Error, Field, Log, Reader, Receipt, Result, Settings, Step, Writer,
    api::{self, Answers, Call, Emit, Local},
    log::Fault,
    net::{Client, ask_witnesses},
    node::{Status, Time, limits},
};

use crate::{
    capture::{capture, too_large},
    demands, raised,
    restore::restore,
    verdict,
};

const WITNESS_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);

/// A step that is ready to be committed, once.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Draft {
    step: Mutex<Option<Step<'static>>>,
    receipt: OnceLock<Receipt>,
}

/// A step's run, key, name, agent and `within`.
type Labels = (String, Option<String>, Option<String>, Option<String>, Option<String>);

#[pymethods]
impl Draft {
    /// The parents come with whether the user gave them. A payload that is `...` is left out.
    #[new]
    fn new(
        kind: String,
        labels: Labels,
        time: Option<i64>,
        has_failed: bool,
        parents: (Option<Vec<String>>, bool),
        payloads: [Bound<'_, PyAny>; 3],
    ) -> PyResult<Self> {
        let (run, key, name, agent, within) = labels;
        let mut step = Step::new(kind).run(run).status(Status::failed_if(has_failed));
        for (label, set) in [
            (key, Step::key as fn(_, _) -> _),
            (name, Step::name),
            (agent, Step::agent),
            (within, Step::within),
        ] {
            step = label.into_iter().fold(step, set);
        }
        step = time.map(Time).into_iter().fold(step, Step::time);
        step = match parents {
            (Some(given), true) => step.parents(given),
            (Some(inferred), false) => step.inferred_parents(inferred),
            (None, _) => step,
        };
        // Together they may be too large, and then the later give way.
        let mut room = limits::PAYLOAD_BYTES - 256;
        for field in [Field::Meta, Field::Input, Field::Output] {
            let given = &payloads[field as usize];
            if !given.is(given.py().Ellipsis()) {
                let value = capture(given, field == Field::Input)?;
                let fits = room.checked_sub(value.as_msgpack().len()).map(|left| room = left).is_some();
                step = step.with(field, Some(if fits { value } else { too_large()? }));
            }
        }
        Ok(Self { step: Mutex::new(Some(step)), receipt: OnceLock::new() })
    }

    /// Once it is committed: its index, its id, and whether it was there already.
    #[getter]
    fn answer(&self) -> Option<(u64, String, bool)> {
        self.receipt.get().map(|receipt| (receipt.index.0, receipt.id.to_string(), receipt.duplicate))
    }
}

#[pyclass(frozen, module = "stepseal._native")]
pub struct Handle {
    pub way: Arc<Way>,
    /// After a fork, the threads and locks in it are this other process's.
    opener: u32,
}

pub enum Way {
    Folder { log: Log, writer: Mutex<Option<Arc<Writer>>>, reader: Mutex<Option<Box<Reader>>> },
    Server(Client),
}

#[pymethods]
impl Handle {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        dir: Option<PathBuf>,
        origin: Option<String>,
        reproducible: bool,
        encrypt: bool,
    ) -> PyResult<Self> {
        let dir = dir.map_or_else(
            || std::env::current_dir().map(|here| Log::nearest(&here).dir().into()),
            std::path::absolute,
        )?;
        let (log, settings) =
            (Log::at(dir), Settings { origin, reproducible, encrypt, ..Settings::default() });
        py.detach(|| log.create_unless_there(&settings)).map_err(raised)?;
        Ok(Self::of(Way::folder(log)))
    }

    #[staticmethod]
    fn connect(url: &str, token: Option<&str>) -> PyResult<Self> {
        Client::new(url, token).map(Way::Server).map(Self::of).map_err(raised)
    }

    /// The log's folder and its signing key's file, unless it is at a server.
    fn paths(&self) -> PyResult<Option<(PathBuf, PathBuf)>> {
        self.way.log().map(|log| Ok((log.dir().into(), log.key_file().map_err(raised)?))).transpose()
    }

    fn commit(&self, py: Python<'_>, drafts: Vec<Bound<'_, Draft>>) -> PyResult<()> {
        let drafts: Vec<_> = drafts.iter().map(Bound::get).collect();
        let steps = drafts.iter().filter_map(|draft| locked(&draft.step).take());
        let commit = || match &*self.way {
            Way::Folder { log, writer, .. } => writing(log, writer, |writer| writer.commit(steps)),
            Way::Server(client) => client.commit(steps),
        };
        let receipts = py.detach(commit).map_err(raised)?;
        drafts.iter().zip(receipts).for_each(|(draft, receipt)| _ = draft.receipt.set(receipt));
        Ok(())
    }

    fn ask<'py>(&self, path: &str, parameters: &Bound<'py, PyDict>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, parameters) = (parameters.py(), capture(parameters, false)?);
        let answers = py.detach(|| api::ask(&*self.way, path, &parameters)).map_err(raised)?;
        answers.iter().map(|answer| restore(py, answer)).collect()
    }

    fn audit<'py>(
        &self,
        py: Python<'py>,
        keys: Option<&str>,
        since: Option<&str>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let audit = || {
            let log =
                self.way.log().ok_or_else(|| Error::BadRequest("an audit needs the log's folder".into()))?;
            demands(keys, since, None)?.audit(log, false, None)
        };
        let audited = py.detach(audit).map_err(raised)?;
        verdict(py, &audited.basis, audited.findings(), &[])
    }

    /// Seals, and lets go of the files until it is used again.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Way::Folder { writer, reader, .. } = &*self.way else { return Ok(()) };
        let close = || {
            locked(reader).take();
            let writer = locked(writer).take();
            writer
                .map(|writer| Arc::try_unwrap(writer).map_or_else(|shared| shared.seal(), Writer::close))
                .transpose()
        };
        py.detach(close).map(drop).map_err(raised)
    }
}

impl Handle {
    fn of(way: Way) -> Self {
        Self { way: way.into(), opener: std::process::id() }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.opener != std::process::id() {
            std::mem::forget(self.way.clone());
        }
    }
}

impl Way {
    fn folder(log: Log) -> Self {
        Self::Folder { log, writer: Mutex::default(), reader: Mutex::default() }
    }

    pub fn log(&self) -> Option<&Log> {
        if let Self::Folder { log, .. } = self { Some(log) } else { None }
    }
}

/// A writer stops after a failed write. The next call gets a new one, which recovers.
fn writing<T>(
    log: &Log,
    kept: &Mutex<Option<Arc<Writer>>>,
    work: impl FnOnce(&Writer) -> Result<T>,
) -> Result<T> {
    let writer = {
        let mut kept = locked(kept);
        let writer = kept.take().map_or_else(|| log.writer().map(Arc::new), Ok)?;
        kept.insert(writer).clone()
    };
    work(&writer).inspect_err(|error| drop(locked(kept).take_if(|_| error.fault() == Fault::System)))
}

impl Answers for Way {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        let (log, writer, kept) = match self {
            Self::Folder { log, writer, reader } => (log, writer, reader),
            Self::Server(client) => return client.answer(call, emit),
        };
        let idle = locked(kept).take();
        let reader =
            idle.map_or_else(|| log.reader().map(Box::new), |reader| reader.refresh().map(|()| reader))?;
        let ask = |reader: &Reader| _ = ask_witnesses(reader, WITNESS_TIMEOUT);
        let answer = |writer: Option<&Writer>| {
            Local { writer, ask_witnesses: &ask, ..Local::new(log, &reader) }.answer(call, emit)
        };
        let open = locked(writer).clone();
        let answered = if C::WRITES {
            writing(log, writer, |writer| answer(Some(writer)))
        } else {
            answer(open.as_deref())
        };
        *locked(kept) = Some(reader);
        answered
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
