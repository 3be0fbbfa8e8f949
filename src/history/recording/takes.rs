//! Telling apart the executions of a program that were recorded in one run.
//!
//! A recorder gives each step a key of the form `py/EXECUTION/NUMBER`, or `proxy/EXECUTION/NUMBER`. A *take* is an execution that begins with a
//! `run_start` node.

use foldhash::HashSet;

use crate::{
    error::{HistoryError, Result},
    history::kinds::{FORK, MERGE, RUN_END, RUN_RESUME, RUN_START},
    node::{Index, Node, Status},
};

/// A choice among the executions that a run holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Take {
    /// The latest take. In a run without takes, whichever execution the program's calls show it to mean.
    #[default]
    Latest,
    /// The take with this number, counted from 1. In a run without takes, the execution with this number.
    Number(usize),
    /// All the run's steps, as one execution.
    All,
}

/// The use to which a recording is put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To repeat what happened, including the failure that ended it.
    Replay,
    /// To go on from where the program stopped. A failure that nothing followed answers no call.
    Resume,
}

/// A test of which steps belong to one take of a run, in that run and in the runs that were opened inside it.
#[derive(Clone, Debug)]
pub struct TakeFilter {
    pub(super) purpose: Purpose,
    pub(super) run: String,
    pub(super) is_one_execution: bool,
    /// Whether the run goes on from steps of other runs, through a fork or a merge.
    pub(super) inherits: bool,
    /// The agent of the block that began the take or, without a take, that of the run's last step.
    agent: Option<String>,
    /// The take's `run_start` node, and the next take's.
    bounds: (Option<Index>, Option<Index>),
    /// The execution in which a resumed program goes on.
    execution: Option<String>,
    other_executions: HashSet<String>,
    /// The take's `run_resume` nodes, oldest first.
    pub(super) resumed_at: Vec<Index>,
    /// The last `run_resume` node after which the take finished. The intents before it have been dealt with.
    pub(super) settled_at: Option<Index>,
}

impl TakeFilter {
    /// Returns the filter for a take of `run`, given that run's steps with their causes, oldest first. It fails if the
    /// run has no take with the number that was asked for.
    pub fn new(steps: &[Node], run: &str, take: Take, purpose: Purpose) -> Result<Self> {
        let own: Vec<_> = steps.iter().filter(|step| step.run() == run).collect();
        let mut filter = Self {
            purpose,
            run: run.into(),
            is_one_execution: take == Take::All,
            inherits: own.iter().any(|step| [FORK, MERGE].contains(&&*step.header.kind)),
            agent: own.last().and_then(|last| last.header.agent.as_deref()).map(Into::into),
            bounds: (None, None),
            execution: own.iter().rev().find_map(|step| execution_of(step)).map(Into::into),
            other_executions: HashSet::default(),
            resumed_at: Vec::new(),
            settled_at: None,
        };
        // A fork goes on from a take of another run.
        let is_fork = own.first().is_some_and(|first| first.header.kind == FORK);
        let has_takes = own.iter().any(|step| step.header.kind == RUN_START);
        let marked = if is_fork && !has_takes && take == Take::Latest { steps.iter().collect() } else { own };
        if take != Take::All {
            filter.choose(&marked, run, take)?;
        }
        for step in marked {
            match &*step.header.kind {
                _ if !filter.accepts(step) => {}
                RUN_RESUME => filter.resumed_at.push(step.index),
                RUN_END if step.header.status == Status::Ok => {
                    filter.settled_at = filter.resumed_at.last().copied()
                }
                _ => {}
            }
        }
        Ok(filter)
    }

    fn choose(&mut self, steps: &[&Node], run: &str, take: Take) -> Result<()> {
        let mut firsts: Vec<_> = steps.iter().filter(|step| step.header.kind == RUN_START).collect();
        let has_takes = !firsts.is_empty();
        if !has_takes {
            let mut seen = HashSet::default();
            firsts.extend(steps.iter().filter(|step| execution_of(step).is_some_and(|one| seen.insert(one))));
        }
        let place = match take {
            Take::Number(number) if (1..=firsts.len()).contains(&number) => number - 1,
            Take::Number(number) => {
                return Err(HistoryError::NoTake { run: run.into(), number, takes: firsts.len() }.into());
            }
            _ if has_takes => firsts.len() - 1,
            _ => return Ok(()),
        };
        let chosen = firsts.remove(place);
        self.execution = execution_of(chosen).map(Into::into);
        self.other_executions =
            firsts.iter().filter_map(|first| execution_of(first)).map(Into::into).collect();
        if has_takes {
            self.agent = chosen.header.agent.as_deref().map(Into::into);
            self.bounds = (Some(chosen.index), firsts.get(place).map(|next| next.index));
        }
        Ok(())
    }

    /// Returns the name of the execution in which a resumed program goes on, or `None` if no step names one.
    pub fn execution(&self) -> Option<&str> {
        self.execution.as_deref()
    }

    /// Returns the agent that the take's block gave to its steps, as far as that is known.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// Returns whether the take began with a `run_start` node.
    pub fn is_marked(&self) -> bool {
        self.bounds.0.is_some()
    }

    /// Returns whether a step is in the take. A step of one take may end after the next has begun, so its key decides
    /// before its position does.
    pub(crate) fn accepts(&self, step: &Node) -> bool {
        let (start, end) = self.bounds;
        match execution_of(step) {
            Some(execution) if Some(execution) == self.execution() => true,
            Some(execution) if self.other_executions.contains(execution) => false,
            // Other programs may use the same inner run.
            Some(_) if self.is_marked() && !self.inherits && step.run() != self.run => false,
            _ => start.is_none_or(|start| start <= step.index) && end.is_none_or(|end| step.index < end),
        }
    }
}

/// Returns the execution that a step's key names, if it names one.
pub(super) fn execution_of(step: &Node) -> Option<&str> {
    let (recorder, rest) = step.header.key.as_deref()?.split_once('/')?;
    Some(rest.split_once('/')?.0).filter(|_| ["py", "proxy"].contains(&recorder))
}
