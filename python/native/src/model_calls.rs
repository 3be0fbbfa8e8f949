//! The library's knowledge of model APIs' responses and streams.

use pyo3::prelude::*;
use stepseal::{
    Value,
    history::{ModelUsage, assemble_stream, pack_events},
};

use crate::{capture::Captured, raised, restore::restore};

/// Returns the entries for a model call's `meta`: the model and the token counts, as far as they are known.
#[pyfunction]
pub fn model_usage<'py>(
    py: Python<'py>,
    request: &Captured,
    response: &Captured,
) -> PyResult<Bound<'py, PyAny>> {
    restore(py, &Value::encode(&ModelUsage::of(&request.value, &response.value)).map_err(raised)?)
}

/// Returns the two stored forms of a stream: its output, and its events for a replay. The output is the assembled
/// response or, for a stream of an unknown kind, the list of events.
#[pyfunction]
pub fn stored_stream(events: Vec<Bound<'_, Captured>>) -> PyResult<(Captured, Captured)> {
    let each = || events.iter().map(|event| event.get().value.borrowed());
    let output = assemble_stream(each()).map_or_else(|| Value::list(each()), Ok).map_err(raised)?;
    Ok((output.into(), pack_events(each()).map_err(raised)?.into()))
}
