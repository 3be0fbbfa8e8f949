//! An open log or a connection to a server.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use pyo3::{prelude::*, types::PyDict};
use stepseal::{
    Field, Log, Receipt, Service, Settings, Step, api,
    node::{Status, Time, limits},
};

use crate::{
    capture::{capture, too_large},
    raised,
    restore::restore,
    verdict, verify_options,
};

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
    /// Builds a step. `parents` is the list of parents, and whether the user gave it or it was inferred. `payloads` is
    /// the input, output and meta, of which any that is `...` is left out.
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
        // If the payloads are too large together, the later ones in this order are replaced by a description.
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

    /// The step's index, its id, and whether it was in the log already; or `None` until the step is committed.
    #[getter]
    fn answer(&self) -> Option<(u64, String, bool)> {
        self.receipt.get().map(|receipt| (receipt.index.0, receipt.id.to_string(), receipt.duplicate))
    }
}

#[pyclass(frozen, module = "stepseal._native")]
pub struct Handle {
    pub service: Arc<Service>,
    /// The id of the process that opened the handle. In a forked child, the service's threads and locks still belong to
    /// that process.
    opener: u32,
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
        let log = Log::at(dir);
        let settings = Settings { origin, reproducible, encrypt, ..Settings::default() };
        py.detach(|| log.create_unless_there(&settings)).map_err(raised)?;
        stepseal::cli::forward_events(log_event);
        Ok(Self::of(Service::open(&log)))
    }

    #[staticmethod]
    fn connect(url: &str, token: Option<&str>) -> PyResult<Self> {
        Service::connect(url, token).map(Self::of).map_err(raised)
    }

    /// Returns the paths of the log's folder and of its signing key, or `None` if the log is at a server.
    fn paths(&self) -> PyResult<Option<(PathBuf, PathBuf)>> {
        self.service
            .location()
            .ok()
            .map(|log| Ok((log.dir().into(), log.key_file().map_err(raised)?)))
            .transpose()
    }

    fn commit(&self, py: Python<'_>, drafts: Vec<Bound<'_, Draft>>) -> PyResult<()> {
        let drafts: Vec<_> = drafts.iter().map(Bound::get).collect();
        let steps = drafts.iter().filter_map(|draft| locked(&draft.step).take());
        let receipts = py.detach(|| self.service.commit(steps)).map_err(raised)?;
        for (draft, receipt) in drafts.iter().zip(receipts) {
            _ = draft.receipt.set(receipt);
        }
        Ok(())
    }

    fn ask<'py>(&self, path: &str, parameters: &Bound<'py, PyDict>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = parameters.py();
        let parameters = capture(parameters, false)?;
        let answers = py.detach(|| api::ask(&*self.service, path, &parameters)).map_err(raised)?;
        answers.iter().map(|answer| restore(py, answer)).collect()
    }

    fn audit<'py>(
        &self,
        py: Python<'py>,
        keys: Option<&str>,
        since: Option<&str>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let audit = || verify_options(keys, since, None)?.audit(self.service.location()?, false, None);
        let audited = py.detach(audit).map_err(raised)?;
        verdict(py, &audited.basis, audited.findings(), &[])
    }

    /// Starts sealing in the background whatever any process appends.
    fn start_maintenance(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.service.start_maintenance()).map_err(raised)
    }

    /// Seals the log, and closes its files until the handle is used again.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.service.close()).map_err(raised)
    }
}

impl Handle {
    fn of(service: Service) -> Self {
        Self { service: service.into(), opener: std::process::id() }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.opener != std::process::id() {
            return std::mem::forget(self.service.clone());
        }
        // Closing waits for the background threads, and one of those may need the GIL to log a warning.
        let service = &self.service;
        if let Some(Err(error)) = Python::try_attach(|py| py.detach(|| service.close())) {
            log_event(&format!("the log was not sealed: {}", stepseal::cli::explain(&error)), true);
        }
    }
}

/// Passes one of the library's notes or warnings to the `stepseal` logger.
fn log_event(text: &str, is_warning: bool) {
    let logged = Python::try_attach(|py| {
        let logger = py.import("logging")?.call_method1("getLogger", ("stepseal",))?;
        logger.call_method1(if is_warning { "warning" } else { "info" }, ("%s", text)).map(drop)
    });
    if is_warning && !matches!(logged, Some(Ok(()))) {
        eprintln!("stepseal: warning: {}", stepseal::node::printable(text));
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
