//! The addresses of the views that link to one another.

use serde::{Deserialize, Serialize};

use super::site::View;
use crate::node::{Index, Node};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) name: String,
    /// The log index of the step that is selected in the run's graph, if any.
    pub(super) step: Option<u64>,
    /// The position of a row in the run's graph. If no step is selected, the page of rows that contains it is shown.
    pub(super) from: Option<usize>,
}

impl Run {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(super) fn with(&self, step: Index) -> String {
        Self { step: Some(step.0), ..Self::named(&self.name) }.address()
    }
}

/// Returns the URL of a step in its run's graph or, if it is in no run, the URL of the step's own page.
pub(super) fn place_of(node: &Node) -> String {
    if node.header.is_in_a_run() {
        Run::named(&node.run()).with(node.index)
    } else {
        Step::at(node.index).address()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) node: String,
}

impl Step {
    pub fn at(index: Index) -> Self {
        Self { node: format!("@{index}") }
    }
}
