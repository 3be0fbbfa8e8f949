//! An open log or a connection to a server.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::PathBuf,
    sync::Arc,
};

use pyo3::{prelude::*, types::PyDict};
use stepseal::{Log, Service, Settings, api, export};

use crate::{
    Raised,
    capture::capture,
    commit::Commit,
    draft::{Draft, give_receipts, steps_of},
    raised,
    restore::restore,
    verdict, verify_options,
};

#[pyclass(frozen, module = "stepseal._native")]
pub struct Handle {
    pub service: Arc<Service>,
    /// The id of the process that opened the handle. In a forked child, the service's threads and locks still belong to
    /// that process.
    opener: u32,
    /// Whether opening the handle created the log.
    #[pyo3(get)]
    is_new: bool,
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
        let is_new = py.detach(|| log.create_unless_there(&settings)).map_err(raised)?;
        stepseal::cli::forward_events(log_event);
        Ok(Self::of(Service::open(&log), is_new))
    }

    #[staticmethod]
    fn connect(url: &str, token: Option<&str>) -> PyResult<Self> {
        Service::connect(url, token).map(|service| Self::of(service, false)).map_err(raised)
    }

    /// Returns the paths of the log's folder and of its signing key, or `None` if the log is at a server.
    fn paths(&self) -> PyResult<Option<(PathBuf, PathBuf)>> {
        self.service
            .location()
            .ok()
            .map(|log| Ok((log.dir().into(), log.key_file().map_err(raised)?)))
            .transpose()
    }

    fn commit(&self, py: Python<'_>, drafts: Vec<Py<Draft>>) -> PyResult<()> {
        give_receipts(&drafts, &py.detach(|| self.service.commit(steps_of(&drafts))).map_err(raised)?);
        Ok(())
    }

    /// Queues a commit, and returns without waiting for it.
    fn submit(&self, py: Python<'_>, drafts: Vec<Py<Draft>>) -> Commit {
        Commit::submit(py, &self.service, drafts)
    }

    /// Makes a request. Returns its answers, up to the one that reaches `max_bytes`, and whether any did reach that.
    #[pyo3(signature = (path, parameters, max_bytes = usize::MAX))]
    fn ask<'py>(
        &self,
        path: &str,
        parameters: &Bound<'py, PyDict>,
        max_bytes: usize,
    ) -> PyResult<(Vec<Bound<'py, PyAny>>, bool)> {
        let py = parameters.py();
        let parameters = capture(parameters, false)?.value;
        let answers = py.detach(|| api::ask(&*self.service, path, &parameters, max_bytes)).map_err(raised)?;
        let is_cut = answers.iter().map(|answer| answer.as_msgpack().len()).sum::<usize>() >= max_bytes;
        Ok((answers.iter().map(|answer| restore(py, answer)).collect::<PyResult<_>>()?, is_cut))
    }

    /// Writes the nodes that a request for an export selects to a file, and returns their number. Unless the format is
    /// given, it is the one for the file's final name, `target`.
    fn export(
        &self,
        py: Python<'_>,
        path: PathBuf,
        format: Option<&str>,
        target: PathBuf,
        request: &Bound<'_, PyAny>,
    ) -> PyResult<u64> {
        let format = format.map_or_else(|| export::Format::of_file(&target), str::parse).map_err(raised)?;
        let request =
            capture(request, false)?.value.decode().map_err(|error| raised(stepseal::Error::from(error)))?;
        py.detach(|| {
            let mut out = BufWriter::new(File::create(path)?);
            let mut count = 0;
            export::write_log(&*self.service, request, format, &mut out, |written| {
                count += written?;
                Ok::<_, Raised>(())
            })?;
            out.flush()?;
            Ok(count)
        })
    }

    fn audit<'py>(
        &self,
        py: Python<'py>,
        keys: Option<&str>,
        since: Option<&str>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let audit = || {
            stepseal::audit::check_log(
                self.service.location()?,
                &verify_options(keys, since, None)?,
                false,
                None,
            )
        };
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
    fn of(service: Service, is_new: bool) -> Self {
        Self { service: service.into(), opener: std::process::id(), is_new }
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
