//! What the Python package needs of the engine. The GIL is released around all I/O.

mod capture;
mod handle;
mod recording;
mod restore;

use std::ffi::OsString;

use pyo3::{create_exception, exceptions::PyException, prelude::*, types::PyDict};
use stepseal::{
    Log,
    import::{Checkable, Input},
    log::Fault,
    verify::{Checkpoint, Evidence, Policy, VerifierKey},
};

create_exception!(stepseal, Error, PyException, "Anything that Stepseal refuses or cannot do.");
create_exception!(stepseal, InputError, Error, "The request or its input is wrong.");
create_exception!(stepseal, CheckError, Error, "Something is not what it claims to be.");
create_exception!(stepseal, StorageError, Error, "The disk, the key or the server has failed.");

fn raised(error: impl Into<stepseal::Error>) -> PyErr {
    let error = error.into();
    match error.fault() {
        Fault::Input => InputError::new_err(error.to_string()),
        Fault::Check => CheckError::new_err(error.to_string()),
        Fault::System => StorageError::new_err(error.to_string()),
    }
}

/// What a user demands of evidence or of a log: keys, and perhaps an old checkpoint.
fn demands(keys: &str, since: Option<&str>) -> stepseal::Result<(Vec<VerifierKey>, Option<Checkpoint>)> {
    let since = since.map(str::parse::<Evidence>).transpose()?;
    Ok((VerifierKey::parse_all(keys)?, since.map(|evidence| evidence.checkpoint().clone())))
}

#[pyfunction]
fn verify<'py>(
    py: Python<'py>,
    evidence: Vec<u8>,
    keys: &str,
    since: Option<&str>,
    policy: Option<&str>,
) -> PyResult<Bound<'py, PyDict>> {
    let check = || {
        let (keys, since) = demands(keys, since)?;
        let (evidence, cold) = match Input::bytes("the evidence", evidence).read_checkable()? {
            Checkable::Evidence(read) => (read?, None),
            Checkable::Cold(cold) => (Evidence::Checkpoint(cold.checkpoint().clone()), Some(cold)),
        };
        let verdict = evidence.verify(&keys, since.as_ref())?;
        policy.map(|policy| policy.parse::<Policy>()?.check(evidence.checkpoint())).transpose()?;
        let range = cold.map(|cold| cold.unlocked(&Log::at(""))?.verify(&keys)).transpose()?;
        Ok::<_, stepseal::Error>((verdict, range))
    };
    let ((verdict, range), report) = (py.detach(check).map_err(raised)?, PyDict::new(py));
    report.set_item("what", range.as_ref().map_or(verdict.name(), |_| "segment"))?;
    report.set_item("summary", range.map_or_else(|| verdict.headline(), |range| range.headline()))?;
    report.set_item("size", verdict.checkpoint().size().0)?;
    report.set_item("root", verdict.checkpoint().root().to_string())?;
    report.set_item(
        "nodes",
        verdict.nodes().iter().map(|node| restore::item(py, node)).collect::<PyResult<Vec<_>>>()?,
    )?;
    Ok(report)
}

#[pyfunction]
fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| stepseal::cli::main(words))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        CheckError, Error, InputError, StorageError,
        capture::Captured,
        handle::{Draft, Handle},
        main,
        recording::{Answer, Recording},
        verify,
    };
}
