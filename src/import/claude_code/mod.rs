//! Claude Code transcripts. A line names its parent by `uuid`, and a subagent's lines may be in a file of their own.

pub(super) mod files;
mod links;
mod steps;
mod tokens;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use self::{
    files::side_file,
    links::{Line, link},
    steps::Block,
    tokens::Tokens,
};
use super::{
    labels::opaque,
    order::after_needs,
    part::{Part, add_duration, meta},
    records::Records,
    sameness::PREVIEW,
    sink::Sink,
};
use crate::{
    error::{Error, Result},
    node::{Field, Precondition, Step, Time, Value},
};

pub(super) use files::{Subagents, is_subagent_file};

pub(super) fn recognises(line: Part<'_>) -> bool {
    let has = |name| line.get(name).is_there();
    line.get("type").text().is_some()
        && (has("uuid") && (has("parentUuid") || has("session_id") || has("sessionId"))
            || has("leafUuid")
            || has("messageId") && has("snapshot")
            || has("sessionId")
                && matches!(
                    line.get("type").text(),
                    Some("permission-mode" | "queue-operation" | "last-prompt")
                ))
}

/// Imports a session and its subagents. `session` is the name of the session's run, and its records, and `path` is its file.
pub(super) fn import(
    session: (String, Records),
    path: Option<&Path>,
    subagents: &[PathBuf],
    sink: &mut Sink<'_>,
) -> Result<()> {
    let mut runs = Vec::new();
    let mut records = Vec::new();
    let open = |path: &PathBuf| {
        let mut records = Records::of_session(path)?;
        Ok::<_, Error>((Subagents::run_of(path, &mut records), records))
    };
    for file in [Ok(session)].into_iter().chain(subagents.iter().map(open)) {
        let (run, mut file) = file?;
        runs.push(run);
        records.push(sink.all(&mut file)?);
    }
    let lines = link(&records);
    let ids: HashSet<_> = lines.iter().filter_map(|line| line.uuid).map(opaque).collect();
    for run in &runs {
        let is_own = |key: &str| key.split(['/', '#']).take(1).chain([key]).any(|id| ids.contains(id));
        let is_positional =
            |key: &str| key.strip_prefix(run.as_str()).is_some_and(|rest| rest.starts_with('/'));
        sink.claim(run, |key| (!is_positional(key)).then(|| is_own(key)))?;
    }

    let near_times = near_times(&lines);
    let mut session = Session {
        ends: vec![None; lines.len()],
        latest: vec![None; runs.len()],
        calls: HashMap::default(),
        tokens: Tokens::default(),
        path,
    };
    for place in after_needs(lines.len(), |place| lines[place].needs()) {
        let line = &lines[place];
        sink.origin = line.record.origin.clone();
        let key = session.add(
            line,
            &runs[line.file],
            near_times[place],
            line.parent.map(|parent| &lines[parent]),
            sink,
        )?;
        session.latest[line.file] = Some(key.clone());
        session.ends[place] = Some(key);
    }
    Ok(())
}

/// Returns, for each line, the latest timestamp so far in its file, or else the file's first timestamp. Bookkeeping
/// lines have no timestamp of their own.
fn near_times(lines: &[Line<'_>]) -> Vec<Option<Time>> {
    let time_of = |line: &Line<'_>| line.record.part().get("timestamp").time();
    let in_file = lines.chunk_by(|line, next| line.file == next.file).flat_map(|file| {
        file.iter().scan(file.iter().find_map(time_of), |last, line| {
            *last = time_of(line).or(*last);
            Some(*last)
        })
    });
    in_file.collect()
}

/// The keys of the nodes imported so far from a Claude Code session, from which later lines get their parents.
struct Session<'a> {
    /// For each line of the session's files, the key of the last node that was made from it.
    ends: Vec<Option<String>>,
    /// The key of each file's latest node.
    latest: Vec<Option<String>>,
    calls: HashMap<&'a str, Call<'a>>,
    tokens: Tokens<'a>,
    path: Option<&'a Path>,
}

struct Call<'a> {
    key: String,
    tool: Option<&'a str>,
    caller: Option<String>,
    timestamp: Part<'a>,
}

impl<'a> Session<'a> {
    /// Imports one transcript line as one or more nodes, and returns the last one's key.
    fn add(
        &mut self,
        line: &Line<'a>,
        run: &str,
        near: Option<Time>,
        parent: Option<&Line<'a>>,
        sink: &mut Sink<'_>,
    ) -> Result<String> {
        let fields = line.record.part();
        let (mut causes, mut missing) = self.causes(line, sink)?;
        let id =
            line.uuid.map_or_else(|| format!("{run}/{}", line.record.number), |uuid| opaque(uuid).into());
        let within = line.spawned_by.and_then(|id| self.calls.get(id)).map(|call| call.key.clone());
        // The file may have had no time at all when the line was first imported.
        let is_new = line.uuid.is_none() && sink.reader.find_key(&id)?.is_none();
        let time = fields.get("timestamp").time().or(near.filter(|_| is_new));
        let mut blocks = steps::of(fields, &self.tokens.new_in(fields));
        if blocks.is_empty() {
            blocks.push(steps::record_of(fields));
        } else if fields.get("message").get("parts").is_there() && sink.has_whole(&id, fields)? {
            return Ok(id);
        }
        let mut key = String::new();
        for (n, Block { mut step, call_id, tool }) in blocks.into_iter().enumerate() {
            let answered = call_id.filter(|_| step.header.kind == "observation");
            let call = answered.and_then(|id| self.calls.get(id));
            missing.extend(answered.filter(|_| call.is_none() && line.parent.is_some()));
            causes.extend(call.map(|call| call.key.clone()));
            step.header.name = step.header.name.or(call.and_then(|call| call.tool).map(Into::into));
            step.header.within = within.clone().map(Into::into);
            // A subagent's prompts come from the agent that started it.
            if let Some(call) =
                line.spawned_by.and_then(|id| self.calls.get(id)).filter(|_| step.header.kind == "message")
            {
                step.header.agent = call.caller.clone().map(Into::into);
            }
            let start = match &*step.header.kind {
                "llm_call" | "reasoning" if n == 0 => parent.map(|line| line.record.part().get("timestamp")),
                _ => call.map(|call| call.timestamp),
            };
            add_duration(&mut step, start.unwrap_or_default(), fields);
            if let Some(preview) = answered.and_then(|id| self.read_side_file(id, &mut step, &mut missing)) {
                let rest = Part::from(&step.payloads[Field::Meta]);
                step.payloads[Field::Meta] = meta(&[(PREVIEW, Part::from(&preview))], rest);
            }

            let caller = step.header.agent.as_deref().map(Into::into);
            let is_call = step.header.kind == "tool_call";
            let step = step.run(run).at(time).parents(causes);
            let id = if n == 0 { id.clone() } else { format!("{id}#{n}") };
            key = match line.uuid {
                Some(_) => sink.place(&id, step)?.key,
                None => sink.push(step.key(&id).on(Precondition::InferredParents)).map(|()| id.clone())?,
            };
            for missing in missing.drain(..) {
                sink.report_gap(&key, missing);
            }
            if let Some(id) = call_id.filter(|_| is_call) {
                self.calls
                    .insert(id, Call { key: key.clone(), tool, caller, timestamp: fields.get("timestamp") });
            }
            causes = vec![key.clone()];
        }
        Ok(key)
    }

    /// Gives a result its whole text, if the transcript has only a preview of it, and returns that preview.
    fn read_side_file(
        &self,
        call: &'a str,
        result: &mut Step<'a>,
        missing: &mut Vec<&'a str>,
    ) -> Option<Value<'a>> {
        let output = Part::from(&result.payloads[Field::Output]);
        let preview = output.items().next().map_or(output, |block| block.get("text")).text()?;
        if !preview.starts_with("<persisted-output>") {
            return None;
        }
        let whole = self.path.and_then(|path| side_file(path, call, preview));
        missing.extend(whole.is_none().then_some("tool-results"));
        result.payloads[Field::Output].replace(whole?)
    }

    /// Returns the keys of a line's causes, and the id of its parent if that cannot be found. The file's latest node
    /// replaces a missing parent, so that the run stays connected.
    fn causes(&self, line: &Line<'a>, sink: &Sink<'_>) -> Result<(Vec<String>, Vec<&'a str>)> {
        let end_of = |place: Option<usize>| self.ends[place?].clone();
        let latest = self.latest[line.file].clone();
        let mut missing = Vec::new();
        let parent = match (end_of(line.parent), line.named_parent) {
            (Some(parent), _) => Some(parent),
            (None, Some(uuid)) if line.parent.is_none() && sink.reader.find_key(&opaque(uuid))?.is_some() => {
                Some(opaque(uuid).into())
            }
            (None, Some(uuid)) => {
                missing.push(uuid);
                latest
            }
            (None, None) if !line.record.part().get("parentUuid").is_there() => latest,
            (None, None) => line.spawned_by.and_then(|id| self.calls.get(id)).map(|call| call.key.clone()),
        };
        Ok((
            parent
                .into_iter()
                .chain(line.other_causes.iter().filter_map(|&cause| end_of(Some(cause))))
                .collect(),
            missing,
        ))
    }
}
