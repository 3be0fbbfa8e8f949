//! A recorded run for replay. Its steps stay in Rust until a call needs one as a Python object.

use std::sync::Mutex;

use pyo3::prelude::*;
use stepseal::{
    Node, Result,
    api::{Answers, ListNodes, Trace},
    history::{self, Caller, Change},
};

use crate::{
    capture::Captured,
    handle::{Handle, locked},
    raised,
    restore::item,
};

const SHOWN_CHARS: usize = 200;

#[pyclass(frozen, module = "stepseal._native")]
pub struct Recording(Mutex<history::Recording>);

/// The recorded step that was matched to a call.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Answer(Node);

#[pymethods]
impl Answer {
    #[getter]
    fn index(&self) -> u64 {
        self.0.index.0
    }

    fn node<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        item(py, &self.0)
    }
}

fn lines(changes: &[Change]) -> Vec<String> {
    changes.iter().flat_map(|change| change.lines(SHOWN_CHARS)).collect()
}

#[pymethods]
impl Recording {
    /// Loads a run with all that it inherited or, if `until` is given, that node with its causes.
    #[new]
    fn new(py: Python<'_>, handle: &Handle, run: String, until: Option<String>) -> PyResult<Self> {
        let load = || {
            let steps = match until {
                Some(node) => handle
                    .service
                    .all(&Trace { node: node.into(), depth: None })?
                    .into_iter()
                    .map(|reached| reached.node)
                    .collect(),
                None => handle.service.all(&ListNodes {
                    run: Some(run),
                    inherited: true,
                    ..ListNodes::default()
                })?,
            };
            Result::<_>::Ok(Self(history::Recording::new(steps, handle.service.location().ok())?.into()))
        };
        py.detach(load).map_err(raised)
    }

    /// Returns an unused recorded step with this name and input, if there is one, and marks it as used. `caller` is the
    /// key of the enclosing step, the agent and the instance, which choose among equal steps.
    fn answer(&self, name: &str, input: Option<&Captured>, caller: [Option<String>; 3]) -> Option<Answer> {
        let [within, agent, instance] = caller.each_ref().map(Option::as_deref);
        locked(&self.0)
            .answer(name, input.map(|input| &input.0), Caller { within, agent, instance })
            .map(Answer)
    }

    fn skip_inside(&self, key: &str) {
        locked(&self.0).skip_inside(key);
    }

    fn changes(&self, answer: &Answer, output: Option<&Captured>) -> PyResult<Vec<String>> {
        Ok(lines(&locked(&self.0).changes(&answer.0, output.map(|output| &output.0)).map_err(raised)?))
    }

    /// Returns the index of the recorded step of this name whose input is closest, and lines that show how the input
    /// differs. Returns `None` if no step has the name.
    fn nearest(&self, name: &str, input: Option<&Captured>) -> Option<(u64, Vec<String>)> {
        locked(&self.0)
            .nearest(name, input.map(|input| &input.0))
            .map(|near| (near.step.index.0, lines(&near.changes)))
    }

    /// Returns the ids of the recorded steps that no call has used.
    fn unused(&self) -> Vec<String> {
        locked(&self.0).unused().map(|step| step.id.to_string()).collect()
    }
}
