//! Answering a program's calls from the steps that the proxy recorded, by the matching that all replays share.

use std::{collections::BTreeSet, path::Path};

use super::call::{Call, Outcome};
use crate::{
    api::{Answers, ListNodes},
    error::{HistoryError, Result},
    history::{
        Caller, NodeFile, Purpose, Recording, Signature, Take, TakeFilter, calls::check_kept,
        kinds::RUN_START,
    },
    ingest::Input,
    node::{Field, Node, Payload, Status, Value},
    service::Service,
};

/// The most differences, and the most characters of each, that a miss shows.
const SHOWN_CHANGES: usize = 10;
const SHOWN_CHARS: usize = 200;

/// The options of a replay.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplayOptions<'a> {
    /// The execution to replay, if the run holds several.
    pub take: Take,
    /// The fields of a request that are not compared, each by a path such as `metadata.user_id` or `messages[*].id`.
    pub ignored: &'a [String],
    /// The new run in which to go on live from the first call that the recording lacks.
    pub fork: Option<&'a str>,
    /// An export or a bundle to read the run from, in place of the log.
    pub file: Option<&'a Path>,
}

pub(super) struct Replayer {
    recording: Recording,
    ignored: Vec<String>,
    /// The kind and the name of every recorded call.
    names: BTreeSet<(String, String)>,
    /// The id of the step that began the take.
    pub start: String,
}

/// Returns whether the proxy recorded a step as a call. Its other steps are what it read out of those.
fn is_call(step: &Node) -> bool {
    let meta = &step.payloads[Field::Meta];
    let is_hidden = !matches!(meta, Payload::Present(_) | Payload::Absent)
        && step.payloads[Field::Input] != Payload::Absent;
    step.header.key.as_deref().is_some_and(|key| key.starts_with("proxy/"))
        && (is_hidden || step.meta().is_some_and(|meta| meta.get("http").or(meta.get("mcp")).is_some()))
}

impl Replayer {
    /// Reads a take of `run`. It fails if there is no such run or take, or if the proxy did not record it.
    pub fn load(service: &Service, run: &str, options: &ReplayOptions<'_>) -> Result<Self> {
        let mut steps = match options.file {
            Some(file) => NodeFile::read(Input::open(file)?)?.run(run, true)?,
            None => {
                service.all(&ListNodes { run: Some(run.into()), inherited: true, ..ListNodes::default() })?
            }
        };
        let take = TakeFilter::new(&steps, run, options.take, Purpose::Replay)?;
        let is_start = |step: &&Node| step.header.kind == RUN_START && take.accepts(step);
        let start = steps
            .iter()
            .find(is_start)
            .filter(|start| start.header.key.iter().any(|key| key.starts_with("proxy/")));
        let start = start.ok_or_else(|| HistoryError::NotProxied(run.into()))?.id.to_string();
        steps.retain(is_call);
        let name_of = |step: &Node| step.header.name.as_deref().unwrap_or(&step.header.kind).to_owned();
        let names = steps.iter().map(|step| (step.header.kind.to_string(), name_of(step))).collect();
        let log = service.location().ok().filter(|_| options.file.is_none());
        // A miss shows paths that start with the payload's name.
        let own =
            |path: &String| path.strip_prefix("input.").unwrap_or(path).trim_start_matches('.').to_owned();
        let ignored = options.ignored.iter().map(own).collect();
        Ok(Self { recording: Recording::new(steps, &take, log)?, ignored, names, start })
    }

    fn signature(&self, name: &str) -> Signature {
        Signature { name: name.into(), ignored: self.ignored.clone(), defaults: None, needs_result: true }
    }

    /// Returns the next unused step that answers a call, and its outcome. It fails if that has been erased.
    pub fn answer(&mut self, call: &Call) -> Result<Option<(Node, Outcome)>> {
        let caller = Caller { instance: Some(&call.instance), ..Caller::default() };
        let signature = self.signature(call.name.as_ref().unwrap_or(&call.kind));
        let Some(step) = self.recording.answer(&signature, Some(&call.input), caller)? else {
            return Ok(None);
        };
        for field in [Field::Output, Field::Meta] {
            check_kept(&step, field)?;
            if step.payloads[field] == Payload::Withheld {
                let why = format!("is there, but its {} is withheld", field.name());
                return Err(HistoryError::UnmatchableStep { index: step.index, why }.into());
            }
        }
        let outcome = Outcome {
            has_failed: step.header.status == Status::Error,
            output: step.output().cloned(),
            meta: step.meta().cloned().unwrap_or_else(Value::null),
        };
        Ok(Some((step, outcome)))
    }

    /// Says how a call that has no answer differs from the nearest recorded one.
    pub fn explain_miss(&self, call: &Call) -> String {
        let own_name = call.name.as_ref().unwrap_or(&call.kind);
        let has_name = self.names.contains(&(call.kind.clone(), own_name.clone()));
        let names =
            self.names.iter().filter(|(kind, name)| *kind == call.kind && (!has_name || name == own_name));
        let nearest = names
            .filter_map(|(_, name)| {
                Some((name, self.recording.nearest(&self.signature(name), Some(&call.input))?))
            })
            .min_by_key(|(_, nearest)| nearest.changes.len());
        let missed = format!("this {} of {own_name} was not recorded", call.kind);
        let Some((name, nearest)) = nearest else {
            return format!("{missed}, and no other call of its kind in this take has an answer");
        };
        let index = nearest.step.index;
        if nearest.changes.is_empty() {
            return match has_name {
                true => format!("{missed} as often as it is made; @{index} has answered one already"),
                false => format!("{missed}; @{index} is one of {name} with the same input"),
            };
        }
        let lines = nearest.changes.iter().take(SHOWN_CHANGES).flat_map(|change| change.lines(SHOWN_CHARS));
        let mut text = format!("{missed}. The nearest is @{index}, of {name}, from which it differs in:");
        text.extend(lines.map(|line| format!("\n    {line}")));
        if let more @ 1.. = nearest.changes.len().saturating_sub(SHOWN_CHANGES) {
            text += &format!("\n    and {more} more");
        }
        text
    }

    /// Returns the number of recorded calls that the program has not made.
    pub fn unused(&self) -> u64 {
        self.recording.unused().count() as u64
    }
}
