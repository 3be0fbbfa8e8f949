//! The native module through which the Python package uses the engine. The GIL is released around all I/O.

mod capture;
mod commit;
mod credentials;
mod draft;
mod handle;
mod model_calls;
mod recording;
mod restore;

use std::{
    ffi::OsString,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use pyo3::{create_exception, exceptions::PyException, prelude::*, pybacked::PyBackedBytes, types::PyDict};
use stepseal::{
    Node, audit,
    error::{Fault, HistoryError, LookupError},
    import::Input,
    report::{self, Basis, Cited, Findings, Keep},
    verify::{Evidence, Times, Verdict, VerifierKey, VerifyOptions},
};

create_exception!(stepseal, Error, PyException, "Anything that Stepseal refuses or cannot do.");
create_exception!(stepseal, InputError, Error, "The request or its input is wrong.");
create_exception!(stepseal, NoPageError, InputError, "There is no such page.");
create_exception!(stepseal, NoRunError, InputError, "There is no such run.");
create_exception!(stepseal, ReplayError, Error, "A recording cannot give what the program asks for.");
create_exception!(stepseal, CheckError, Error, "Something is not what it claims to be.");
create_exception!(
    stepseal,
    ForkError,
    CheckError,
    "The evidence proves that a log's key signed two histories."
);
create_exception!(stepseal, StorageError, Error, "The disk, the key or the server has failed.");

fn raised(error: impl Into<stepseal::Error>) -> PyErr {
    let error = error.into();
    let message = stepseal::cli::explain(&error);
    match (&error, error.fault()) {
        (stepseal::Error::Lookup(LookupError::NoPage(_)), _) => NoPageError::new_err(message),
        (stepseal::Error::Lookup(LookupError::NoRun(_)), _) => NoRunError::new_err(message),
        (stepseal::Error::History(HistoryError::UnmatchableStep { .. }), _) => ReplayError::new_err(message),
        (stepseal::Error::History(HistoryError::AmbiguousCall { .. }), _) => ReplayError::new_err(format!(
            "{message}; record it with `log.record`, or give the replay a `take`"
        )),
        (_, Fault::Input) => InputError::new_err(message),
        (_, Fault::Check) => CheckError::new_err(message),
        (_, Fault::System) => StorageError::new_err(message),
    }
}

/// A Python exception that the library's errors convert to, for a callback that can fail in either way.
struct Raised(PyErr);

impl From<stepseal::Error> for Raised {
    fn from(error: stepseal::Error) -> Self {
        Self(raised(error))
    }
}

impl From<std::io::Error> for Raised {
    fn from(error: std::io::Error) -> Self {
        Self(error.into())
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> Self {
        error
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn verify_options(
    keys: Option<&str>,
    since: Option<&str>,
    policy: Option<&str>,
) -> stepseal::Result<VerifyOptions> {
    Ok(VerifyOptions {
        keys: keys.map(VerifierKey::parse_all).transpose()?.unwrap_or_default(),
        since: since.map(str::parse::<Evidence>).transpose()?.map(|evidence| evidence.checkpoint().clone()),
        policy: policy.map(str::parse).transpose()?,
        ..VerifyOptions::default()
    })
}

fn verdict<'py>(
    py: Python<'py>,
    basis: &Basis,
    findings: Findings,
    nodes: &[Node],
) -> PyResult<Bound<'py, PyDict>> {
    let report = PyDict::new(py);
    report.set_item("what", basis.what)?;
    report.set_item("summary", &findings.headline)?;
    report.set_item("warnings", findings.warnings().collect::<Vec<_>>())?;
    report.set_item("caveats", findings.caveats.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    report.set_item("unused_keys", basis.unused_keys.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    report.set_item("size", basis.size.0)?;
    report.set_item("root", basis.root.to_string())?;
    report
        .set_item("nodes", nodes.iter().map(|node| restore::item(py, node)).collect::<PyResult<Vec<_>>>()?)?;
    let cited = |Cited { citation, key_given, .. }: &Cited| {
        Ok((citation.index.0, citation.key.to_string(), *key_given, restore::item(py, &citation.node)?))
    };
    report.set_item("citations", basis.citations.iter().map(cited).collect::<PyResult<Vec<_>>>()?)?;
    report.set_item("false_citations", Vec::from_iter(basis.false_citations.iter().map(|index| index.0)))?;
    Ok(report)
}

/// A file's contents, or its path.
#[derive(FromPyObject)]
enum Given {
    Contents(PyBackedBytes),
    Path(PathBuf),
}

impl Given {
    fn open(self, name: &str) -> stepseal::Result<Input> {
        match self {
            Self::Contents(bytes) => Ok(Input::bytes(name, &*bytes)),
            Self::Path(path) => Input::open(&path),
        }
    }
}

#[pyfunction]
fn verify<'py>(
    py: Python<'py>,
    evidence: Vec<Given>,
    keys: Given,
    since: Option<&str>,
    policy: Option<&str>,
    tsa_root: Option<Vec<u8>>,
) -> PyResult<Bound<'py, PyDict>> {
    let check = || {
        let keys = keys.open("the key")?.read_evidence()?;
        let mut options = verify_options(Some(&keys), since, policy)?;
        tsa_root.iter().try_for_each(|roots| report::add_roots(&mut options.tsa_roots, roots))?;
        let files = evidence.into_iter().map(|file| file.open("the evidence")?.read_checkable());
        audit::check_together(files.collect::<Result<_, _>>()?, &options, Keep::ALL)
    };
    let proven = py.detach(check).map_err(raised)?;
    let findings = proven.findings();
    if findings.convicts {
        return Err(ForkError::new_err(findings.headline));
    }
    let report = verdict(py, &proven.basis, findings, proven.verdict.nodes())?;
    let Times { claimed, sealed, outside } = proven.dated.times;
    report.set_item("uncovered", proven.verdict.uncovered())?;
    let is_cut_short = matches!(&proven.verdict, Verdict::Period(period) if period.unproven_end.is_some());
    report.set_item("complete", !is_cut_short)?;
    for (name, time) in [("claimed", claimed), ("sealed", sealed), ("outside", outside)] {
        report.set_item(name, time.map(|time| time.to_string()))?;
    }
    Ok(report)
}

#[pyfunction]
fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| stepseal::cli::main(words))
}

/// Returns whether text from another program looks like an identifier, and so may go in a header.
#[pyfunction]
fn is_identifier(text: &str) -> bool {
    stepseal::node::is_identifier(text)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        CheckError, Error, ForkError, InputError, NoPageError, NoRunError, ReplayError, StorageError,
        capture::Captured,
        commit::{Commit, Wakeup},
        draft::Draft,
        handle::Handle,
        is_identifier, main,
        model_calls::{model_usage, stored_stream},
        recording::{Answer, NodeFile, Recording, Signature},
        verify,
    };
}
