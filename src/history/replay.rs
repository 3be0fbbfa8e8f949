//! Going through recorded steps again, and comparing new answers with the old.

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

/// What a step gives when it is done again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Its output.
    pub output: Option<Value<'static>>,
    /// Whether it succeeded.
    pub status: Status,
}

/// A step that was done again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replayed {
    /// The step as it was recorded.
    pub step: Node,
    /// How the answer differs from it.
    pub changes: Vec<Change>,
}

/// A node and the steps that led to it, each after its causes. With `from`, what led to that is left out.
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

/// Gives a tool call that has no output of its own the output and status of its observation.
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

/// Has `answer` do a step again, and compares. A step with no output is compared by its status.
/// Forks and merges are not steps to do, and give nothing.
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
    /// Gives it a step as one line of JSON. What it prints is the output: JSON, or else text.
    /// The step has failed if it ends with an error, or prints just what the step gave when it failed.
    pub fn answer(&self, step: &Node) -> Result<Answer> {
        let (ended, printed) = self.ask(&step.to_json())?;
        let (line, json) = (printed.strip_suffix('\n').unwrap_or(&printed), Value::from_json(&printed).ok());
        let output = match step.output() {
            // Bytes have no other spelling in JSON than the one that it was given.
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
