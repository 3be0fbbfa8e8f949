//! Choosing among the recorded steps that match a call, which may come from several executions of the program.

use std::{cell::OnceCell, collections::VecDeque};

use foldhash::HashSet;

use super::takes::execution_of;
use crate::{
    error::{HistoryError, Result},
    history::changes::digest,
    node::{Node, Status},
};

/// The steps that match one call, as a queue of positions for each execution in each run.
#[derive(Default)]
pub(super) struct Queues(Vec<VecDeque<usize>>);

/// A recording's steps in the order in which they began, and how far a program has got through them.
pub(super) struct Progress {
    pub steps: Vec<Node>,
    pub is_used: Vec<bool>,
    outcomes: Vec<OnceCell<Outcome>>,
    is_one_execution: bool,
    /// The last step that was chosen from one execution alone. The program is taken to be repeating that execution.
    anchor: Option<usize>,
    /// The steps that may count as used, since an equal step of another execution answered in their place.
    twins: HashSet<usize>,
}

impl Progress {
    pub fn new(steps: Vec<Node>, is_one_execution: bool) -> Self {
        Self {
            is_used: vec![false; steps.len()],
            outcomes: vec![OnceCell::new(); steps.len()],
            steps,
            is_one_execution,
            anchor: None,
            twins: HashSet::default(),
        }
    }

    /// Adds the step at `place` to the end of its execution's queue.
    pub fn enqueue(&self, queues: &mut Queues, place: usize) {
        let is_own = |queue: &&mut VecDeque<usize>| {
            self.share_run(queue[0], place) && self.share_execution(queue[0], place)
        };
        match queues.0.iter_mut().rfind(is_own) {
            Some(queue) => queue.push_back(place),
            None => queues.0.push([place].into()),
        }
    }

    /// Marks the step that answers next as used, and returns its position. If `run` is given, only its
    /// steps answer. With `needs_result`, it fails if the program could mean either of two executions whose steps ended differently.
    pub fn take(
        &mut self,
        queues: &mut Queues,
        run: Option<&str>,
        needs_result: bool,
    ) -> Result<Option<usize>> {
        for queue in &mut queues.0 {
            while queue.pop_front_if(|place| self.is_used[*place]).is_some() {}
        }
        queues.0.retain(|queue| !queue.is_empty());
        let is_in_run = |&place: &usize| run.is_none_or(|run| self.steps[place].run() == run);
        let Some(earliest) = queues.0.iter().map(|queue| queue[0]).filter(is_in_run).min() else {
            return Ok(None);
        };
        // What a run inherited came before its own steps, so only the executions of one run are rivals.
        let rivals: Vec<_> = queues.0.iter().filter(|queue| self.share_run(queue[0], earliest)).collect();
        let anchored = rivals
            .iter()
            .find(|queue| self.anchor.is_some_and(|anchor| self.share_execution(anchor, queue[0])));
        let place = anchored.map_or(earliest, |queue| queue[0]);
        if anchored.is_none() {
            let candidates: Vec<_> = rivals.iter().flat_map(|queue| self.possibly_next(queue)).collect();
            let differs = |&&other: &&usize| self.outcome(place) != self.outcome(other);
            if needs_result && let Some(&other) = candidates.iter().find(differs) {
                let [first, second] = [place, other].map(|place| &self.steps[place]);
                let name = first.header.name.as_deref().unwrap_or(&first.header.kind).into();
                return Err(
                    HistoryError::AmbiguousCall { name, first: first.index, second: second.index }.into()
                );
            }
            if rivals.len() > 1 {
                self.twins.extend(candidates);
            } else if execution_of(&self.steps[place]).is_some() {
                self.anchor_at(place);
            }
        }
        self.is_used[place] = true;
        Ok(Some(place))
    }

    /// Returns the steps of a queue that would answer next, depending on which of the twins count as used.
    fn possibly_next(&self, queue: &VecDeque<usize>) -> impl Iterator<Item = usize> {
        let twins = queue.iter().take_while(|place| self.twins.contains(place)).count();
        queue.iter().take(twins + 1).copied()
    }

    fn anchor_at(&mut self, place: usize) {
        for twin in std::mem::take(&mut self.twins) {
            self.is_used[twin] |= twin < place && self.share_execution(twin, place);
        }
        self.anchor = Some(place);
    }

    fn outcome(&self, place: usize) -> &Outcome {
        self.outcomes[place].get_or_init(|| {
            let step = &self.steps[place];
            let error = step.meta().and_then(|meta| meta.get("error"));
            (step.header.status, step.output().map(digest), error.as_ref().map(digest))
        })
    }

    fn share_run(&self, one: usize, other: usize) -> bool {
        self.steps[one].header.run == self.steps[other].header.run
    }

    fn share_execution(&self, one: usize, other: usize) -> bool {
        self.is_one_execution || execution_of(&self.steps[one]) == execution_of(&self.steps[other])
    }
}

/// A step's status, and the hashes of its output and its error.
type Outcome = (Status, Option<[u8; 32]>, Option<[u8; 32]>);
