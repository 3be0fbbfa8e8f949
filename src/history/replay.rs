//! Replaying recorded steps, and comparing the new results with the recorded ones.

use foldhash::HashSet;

use super::{
    calls::{check_kept, result_of},
    changes::{Change, changes},
    kinds::{FORK, MERGE},
    program::Program,
    walk::trace,
};
use crate::{
    error::{HistoryError, Result},
    log::FolderReader,
    node::{Field, Index, Node, Payload, Status, Value},
};

/// The result of executing a step again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// The output that executing the step again produced, if any.
    pub output: Option<Value<'static>>,
    /// The new status, which says whether the step succeeded.
    pub status: Status,
}

/// A step that was executed again, with the differences in its result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replayed {
    /// The step as it was recorded.
    pub step: Node,
    /// The differences between the recorded result and the new one.
    pub changes: Vec<Change>,
}

/// Returns the indexes of a node and of the steps that led to it, each after its causes. If `from` is given, the causes
/// of `from` are left out.
///
/// It fails if `from` is neither the node nor one of its causes, or if a node cannot be read.
pub fn replay(reader: &FolderReader, node: Index, from: Option<Index>) -> Result<Vec<Index>> {
    let mut steps: Vec<_> = trace(reader, node, None)?.into_iter().map(|reached| reached.index).collect();
    if let Some(from) = from {
        if steps.binary_search(&from).is_err() {
            return Err(HistoryError::NotAStep { from, node }.into());
        }
        let before: HashSet<_> =
            trace(reader, from, None)?.into_iter().map(|reached| reached.index).collect();
        steps.retain(|step| *step == from || !before.contains(step));
    }
    Ok(steps)
}

/// Fills in a tool call that has no output with the output and status of its observation. Any other step is returned
/// unchanged. It fails if the call's children cannot be read.
pub fn with_result(reader: &FolderReader, mut step: Node) -> Result<Node> {
    if step.header.kind == "tool_call"
        && step.payloads[Field::Output] == Payload::Absent
        && let Some(result) = result_of(reader, &step)?
    {
        step.payloads[Field::Output] = result.payloads[Field::Output].clone();
        step.header.status = result.header.status;
    }
    Ok(step)
}

/// Calls `answer` to execute a step again, and compares the result with the recorded one. A step with no recorded
/// output is compared only by its status. Returns `None` for forks and merges, which cannot be executed.
///
/// It fails if the step's input or output was erased, or if `answer` fails.
pub fn redo(step: Node, answer: impl FnOnce(&Node) -> Result<Answer>) -> Result<Option<Replayed>> {
    if [FORK, MERGE].contains(&&*step.header.kind) {
        return Ok(None);
    }
    [Field::Input, Field::Output].into_iter().try_for_each(|field| check_kept(&step, field))?;
    let Answer { output, status } = answer(&step)?;
    let [recorded, found] = [step.header.status, status].map(|status| Value::from(status.name()));
    let mut found = changes("status", Some(&recorded), Some(&found));
    if step.output().is_some() && (output.is_some() || found.is_empty()) {
        found.extend(changes("output", step.output(), output.as_ref()));
    }
    Ok(Some(Replayed { step, changes: found }))
}

impl Program {
    /// Runs the program with a step as one line of JSON, and takes what it prints as the output: JSON, or else text.
    /// The answer's status is an error if the program exits with an error, or prints exactly the output of a step that
    /// was recorded as failed.
    ///
    /// It fails if the program cannot be run, or prints more than a payload can hold.
    pub fn answer(&self, step: &Node) -> Result<Answer> {
        let (ended, printed) = self.ask(&step.to_json())?;
        let line = printed.strip_suffix('\n').unwrap_or(&printed);
        let json = Value::from_json(&printed).ok();
        let output = match step.output() {
            // JSON cannot mark a value as bytes, so output with the same JSON counts as the recorded value.
            Some(recorded) if json.as_ref().is_some_and(|json| json.to_string() == recorded.to_string()) => {
                Some(recorded.clone())
            }
            Some(recorded) if recorded.as_str().is_some_and(|text| text == printed || text == line) => {
                Some(recorded.clone())
            }
            // Text that happens to be JSON is still text, if that is what the step gave.
            Some(recorded) if recorded.as_str().is_some() => {
                json.filter(|json| json.as_str().is_some()).or((!printed.is_empty()).then(|| line.into()))
            }
            _ => json.or((!printed.is_empty()).then(|| line.into())),
        };
        let has_failed =
            !ended.success() || step.header.status == Status::Error && output.as_ref() == step.output();
        Ok(Answer { output, status: Status::failed_if(has_failed) })
    }
}
