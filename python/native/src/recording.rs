//! A recorded run for replay. Its steps stay in Rust until a call needs one as a Python object.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use pyo3::prelude::*;
use stepseal::{
    Field, Node, Result, Service,
    api::{Answers, ListNodes, Trace},
    history::{self, Caller, Change, Purpose, Take, TakeFilter, unpack_events},
    import::Input,
    node::Payload,
};

use crate::{
    capture::Captured,
    handle::Handle,
    locked, raised,
    restore::{item, restore},
};

const SHOWN_CHARS: usize = 200;

/// The nodes of an export or a bundle.
#[pyclass(frozen, module = "stepseal._native")]
pub struct NodeFile(Arc<history::NodeFile>);

#[pymethods]
impl NodeFile {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self(py.detach(|| history::NodeFile::read(Input::open(&path)?)).map_err(raised)?.into()))
    }
}

/// The function that a call is made to, as far as matching needs to know it.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Signature(history::Signature);

#[pymethods]
impl Signature {
    #[new]
    fn new(name: String, ignored: Vec<String>, defaults: Option<&Captured>, needs_result: bool) -> Self {
        Self(history::Signature {
            name,
            ignored,
            defaults: defaults.map(|defaults| defaults.value.clone()),
            needs_result,
        })
    }
}

/// The recorded step that was matched to a call.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Answer(Node);

#[pymethods]
impl Answer {
    #[getter]
    fn id(&self) -> String {
        self.0.id.to_string()
    }

    fn node<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        item(py, &self.0)
    }

    /// Returns the node without its input, which a replayed call does not need.
    fn result<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut node = self.0.clone();
        node.payloads[Field::Input] = Payload::Absent;
        item(py, &node)
    }

    /// Returns the events of the SDK stream that the step recorded, or `None` if it recorded none.
    fn events<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let stream = self.0.meta().and_then(|meta| meta.get("stream"));
        let packed = stream.as_ref().and_then(|stream| stream.get("packed"));
        packed.map(|packed| restore(py, &unpack_events(&packed).map_err(raised)?)).transpose()
    }
}

/// The place from which a recording's steps are read.
#[derive(Clone)]
enum Source {
    Log(Arc<Service>),
    File(Arc<history::NodeFile>),
}

impl Source {
    fn of(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(match given.cast::<NodeFile>() {
            Ok(file) => Self::File(file.get().0.clone()),
            Err(_) => Self::Log(given.cast::<Handle>()?.get().service.clone()),
        })
    }

    /// Returns a run's steps, with all their causes if `inherited` is set, or in a log the step `until` with its causes.
    fn steps(&self, run: &str, inherited: bool, until: Option<String>) -> Result<Vec<Node>> {
        match (self, until) {
            (Self::File(file), _) => file.run(run, inherited),
            (Self::Log(log), Some(node)) => Ok(log
                .all(&Trace { node: node.into(), depth: None })?
                .into_iter()
                .map(|reached| reached.node)
                .collect()),
            (Self::Log(log), None) => {
                log.all(&ListNodes { run: Some(run.into()), inherited, ..ListNodes::default() })
            }
        }
    }
}

#[pyclass(frozen, module = "stepseal._native")]
pub struct Recording {
    steps: Mutex<history::Recording>,
    source: Source,
    take: TakeFilter,
}

impl Recording {
    fn of(source: Source, steps: Vec<Node>, take: TakeFilter) -> Result<Self> {
        let log = if let Source::Log(log) = &source { log.location().ok() } else { None };
        Ok(Self { steps: history::Recording::new(steps, &take, log)?.into(), source, take })
    }
}

fn lines(changes: &[Change]) -> Vec<String> {
    changes.iter().flat_map(|change| change.lines(SHOWN_CHARS)).collect()
}

#[pymethods]
impl Recording {
    /// Loads one take of a run from a `Handle` or a `NodeFile`, up to the step `until` if that is given. `take` is a
    /// number from 1, `None` for the latest, or 0 for all.
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        run: &str,
        until: Option<String>,
        take: Option<usize>,
        resumes: bool,
    ) -> PyResult<Self> {
        let py = source.py();
        let source = Source::of(source)?;
        let take =
            take.map_or(Take::Latest, |number| if number == 0 { Take::All } else { Take::Number(number) });
        let load = || {
            let steps = source.steps(run, true, until)?;
            let take =
                TakeFilter::new(&steps, run, take, if resumes { Purpose::Resume } else { Purpose::Replay })?;
            Self::of(source, steps, take)
        };
        py.detach(load).map_err(raised)
    }

    /// Loads the steps that this recording's take has in `run`, with all their causes if `inherited` is set.
    fn part(&self, py: Python<'_>, run: &str, inherited: bool) -> PyResult<Self> {
        py.detach(|| {
            Self::of(self.source.clone(), self.source.steps(run, inherited, None)?, self.take.clone())
        })
        .map_err(raised)
    }

    #[getter]
    fn execution(&self) -> Option<&str> {
        self.take.execution()
    }

    #[getter]
    fn agent(&self) -> Option<&str> {
        self.take.agent()
    }

    #[getter]
    fn is_take(&self) -> bool {
        self.take.is_marked()
    }

    /// Returns an unused recorded step with this name and input, if there is one, and marks it as used. `caller` is the
    /// inner run, the key of the enclosing step, the agent and the instance, which choose among equal steps.
    fn answer(
        &self,
        signature: &Signature,
        input: Option<&Captured>,
        caller: [Option<String>; 4],
    ) -> PyResult<Option<Answer>> {
        let [run, within, agent, instance] = caller.each_ref().map(Option::as_deref);
        let found = locked(&self.steps).answer(
            &signature.0,
            input.map(|input| &input.value),
            Caller { run, within, agent, instance },
        );
        Ok(found.map_err(raised)?.map(Answer))
    }

    fn skip_inside(&self, key: &str) -> Vec<String> {
        locked(&self.steps).skip_inside(key)
    }

    fn enclosing_keys(&self) -> Vec<String> {
        locked(&self.steps).enclosing_keys().map(Into::into).collect()
    }

    fn changes(&self, answer: &Answer, output: Option<&Captured>) -> PyResult<Vec<String>> {
        Ok(lines(
            &locked(&self.steps).changes(&answer.0, output.map(|output| &output.value)).map_err(raised)?,
        ))
    }

    /// Returns the index of the recorded step of this name whose input is closest, and lines that show how the input
    /// differs. Returns `None` if no step has the name.
    fn nearest(&self, signature: &Signature, input: Option<&Captured>) -> Option<(u64, Vec<String>)> {
        locked(&self.steps)
            .nearest(&signature.0, input.map(|input| &input.value))
            .map(|near| (near.step.index.0, lines(&near.changes)))
    }

    fn has_unused(&self, name: &str) -> bool {
        locked(&self.steps).has_unused(name)
    }

    /// Returns the recorded steps that no call has used.
    fn unused(&self) -> Vec<Answer> {
        locked(&self.steps).unused().cloned().map(Answer).collect()
    }

    /// Returns the intents that have no recorded outcome.
    fn unfinished(&self) -> Vec<Answer> {
        locked(&self.steps).unfinished().iter().cloned().map(Answer).collect()
    }

    /// Returns whether the step with this id is still unused.
    fn is_unused(&self, id: &str) -> bool {
        let id = id.parse().ok();
        locked(&self.steps).unused().any(|step| Some(step.id) == id)
    }
}
