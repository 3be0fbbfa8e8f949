//! The addresses of the views that link to one another.

use serde::{Deserialize, Serialize};

use super::site::View;
use crate::node::{Index, Node, page::RUN_PREFIX};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) name: String,
    /// The log index of the step that is selected in the run's graph, if any.
    pub(super) step: Option<u64>,
    /// The position of a row in the run's graph, whose page is shown. By default that is the selected step's page.
    pub(super) from: Option<usize>,
    /// The text to bring into view in the selected step's payloads.
    pub(super) find: Option<String>,
}

impl Run {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(super) fn with(&self, step: Index) -> String {
        Self { step: Some(step.0), ..Self::named(&self.name) }.address()
    }
}

/// Returns the URL of a step in its run's graph or, if it is in no run, the URL of its own page.
pub(super) fn place_of(node: &Node) -> String {
    place_showing(node, None)
}

/// Returns the URL that [`place_of`] does, with a text to bring into view there.
pub(super) fn place_showing(node: &Node, text: Option<&str>) -> String {
    let find = text.map(Into::into);
    let step = Some(node.index.0);
    match node.header.run.strip_prefix(RUN_PREFIX).filter(|_| node.source.is_none()) {
        Some(path) => Page { path: path.into(), step, find, ..Page::default() }.address(),
        None if node.header.is_in_a_run() => Run { step, find, ..Run::named(&node.run()) }.address(),
        None => Step { find, ..Step::at(node.index) }.address(),
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) node: String,
    /// The text to bring into view in the step's payloads.
    pub(super) find: Option<String>,
}

impl Step {
    pub fn at(index: Index) -> Self {
        Self { node: format!("@{index}"), find: None }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Page {
    pub(super) path: String,
    pub(super) version: Option<u64>,
    /// The log index of the version, in place of its number.
    pub(super) step: Option<u64>,
    /// The version or snapshot to compare the page with, by default the version that it was written from.
    pub(super) against: Option<String>,
    /// The text to bring into view.
    pub(super) find: Option<String>,
}

impl Page {
    pub fn of(page: &crate::pages::Page) -> Self {
        Self { path: page.path.clone(), version: Some(page.version), ..Self::default() }
    }
}
