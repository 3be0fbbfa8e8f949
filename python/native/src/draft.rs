//! A step that is ready to be committed.

use std::sync::{Mutex, OnceLock};

use pyo3::prelude::*;
use stepseal::{
    Field, Receipt, Step,
    node::{Status, Time, limits},
};

use crate::{
    capture::{capture, too_large},
    locked,
};

/// A step that is ready to be committed, once.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Draft {
    step: Mutex<Option<Step<'static>>>,
    receipt: OnceLock<Receipt>,
    /// A description of the first part of the output that could not be stored, if any could not.
    #[pyo3(get)]
    unstored_output: Option<String>,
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
        let mut unstored_output = None;
        let mut room = limits::PAYLOAD_BYTES - 256;
        for field in [Field::Meta, Field::Input, Field::Output] {
            let given = &payloads[field as usize];
            if !given.is(given.py().Ellipsis()) {
                let mut captured = capture(given, field == Field::Input)?;
                match room.checked_sub(captured.value.as_msgpack().len()) {
                    Some(left) => room = left,
                    None => captured = too_large()?,
                }
                unstored_output = captured.unstored.filter(|_| field == Field::Output);
                step = step.with(field, Some(captured.value));
            }
        }
        Ok(Self { step: Mutex::new(Some(step)), receipt: OnceLock::new(), unstored_output })
    }

    /// The step's index, its id, and whether it was in the log already; or `None` until the step is committed.
    #[getter]
    fn answer(&self) -> Option<(u64, String, bool)> {
        self.receipt.get().map(|receipt| (receipt.index.0, receipt.id.to_string(), receipt.duplicate))
    }
}

/// Takes the steps out of drafts, to commit them.
pub fn steps_of(drafts: &[Py<Draft>]) -> impl Iterator<Item = Step<'static>> {
    drafts.iter().filter_map(|draft| locked(&draft.get().step).take())
}

/// Gives each draft of a commit its receipt.
pub fn give_receipts(drafts: &[Py<Draft>], receipts: &[Receipt]) {
    for (draft, &receipt) in drafts.iter().zip(receipts) {
        _ = draft.get().receipt.set(receipt);
    }
}
