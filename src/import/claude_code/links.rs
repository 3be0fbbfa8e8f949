//! Which lines of a session each line depends on.

use foldhash::HashMap;

use crate::import::{order::after_needs, part::Part, records::Record};

/// One record of a session, with the positions of the lines that it depends on among all the session's lines.
pub(super) struct Line<'a> {
    pub record: &'a Record,
    pub file: usize,
    pub uuid: Option<&'a str>,
    pub named_parent: Option<&'a str>,
    pub parent: Option<usize>,
    /// For a subagent's line: the id of the call that started the subagent.
    pub spawned_by: Option<&'a str>,
    /// For a result: the line of its call. For a subagent's first line: the line of the call that started the subagent.
    calls: Vec<usize>,
    /// The causes that the file does not state: a subagent's last line, or results parallel to the line's parent.
    pub other_causes: Vec<usize>,
    /// The previous line, if this line has no `parentUuid` field and is not the first in its file.
    follows: Option<usize>,
}

impl Line<'_> {
    pub fn needs(&self) -> impl Iterator<Item = usize> {
        [self.parent, self.follows]
            .into_iter()
            .flatten()
            .chain(self.calls.iter().chain(&self.other_causes).copied())
    }
}

pub(super) fn link(files: &[Vec<Record>]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut places = HashMap::default();
    for (file, record) in
        files.iter().enumerate().flat_map(|(n, file)| file.iter().map(move |line| (n, line)))
    {
        let fields = record.part();
        let place = lines.len();
        // After a compaction the chain restarts, and `logicalParentUuid` names the end of the old chain.
        let named_parent = fields.any(&["parentUuid", "logicalParentUuid"]).name();
        lines.push(Line {
            record,
            file,
            uuid: fields.get("uuid").name(),
            named_parent,
            parent: named_parent.and_then(|uuid| places.get(uuid).copied()),
            spawned_by: None,
            calls: Vec::new(),
            other_causes: Vec::new(),
            follows: (record.number > 0 && !fields.get("parentUuid").is_there()).then(|| place - 1),
        });
        places.extend(lines[place].uuid.map(|uuid| (uuid, place)));
    }
    let calls: HashMap<_, _> = (lines.iter().enumerate().rev())
        .flat_map(|(place, line)| {
            blocks(line, "tool_use").filter_map(move |call| Some((call.get("id").text()?, place)))
        })
        .collect();
    for line in &mut lines {
        line.parent = line.parent.or_else(|| places.get(line.named_parent?).copied());
        line.calls = blocks(line, "tool_result")
            .filter_map(|result| calls.get(result.get("tool_use_id").text()?).copied())
            .collect();
    }
    link_subagents(&mut lines, &calls);
    link_parallel_results(&mut lines);
    lines
}

/// Adds all the results of parallel calls as causes of the model's next message. That message names only one result as
/// its parent, but the model saw them all.
fn link_parallel_results(lines: &mut [Line<'_>]) {
    // For each line: the nearest model message among the line and its ancestors, and the nearest result since then.
    let (mut turns, mut results, mut starts) =
        (vec![(None, None); lines.len()], HashMap::<_, Vec<_>>::default(), Vec::new());
    for place in after_needs(lines.len(), |place| lines[place].parent.into_iter()) {
        let line = &lines[place];
        let fields = lines[place].record.part();
        let (message, result) = line.parent.map_or((None, None), |parent| turns[parent]);
        turns[place] =
            match fields.get("message").get("id").text().filter(|_| fields.get("type").is("assistant")) {
                own @ Some(_) if own != message => {
                    starts.push((place, message, result));
                    (own, None)
                }
                _ if message.is_some() && blocks(line, "tool_result").next().is_some() => {
                    results.entry(message).or_default().push(place);
                    (message, Some(place))
                }
                _ => (message, result),
            };
    }
    for (place, message, named) in starts {
        lines[place]
            .other_causes
            .extend(results.get(&message).into_iter().flatten().filter(|&&result| Some(result) != named));
    }
}

fn blocks<'a>(line: &Line<'a>, wanted: &'static str) -> impl Iterator<Item = Part<'a>> + use<'a> {
    line.record.part().get("message").get("content").items().filter(move |block| block.get("type").is(wanted))
}

/// Returns the positions of each subagent's lines. A subagent with no id is identified by its first line.
fn subagents(lines: &[Line<'_>]) -> Vec<Vec<usize>> {
    let mut subagents = Vec::<Vec<usize>>::new();
    let mut by_id = HashMap::default();
    let mut by_line = HashMap::default();
    for (place, line) in
        lines.iter().enumerate().filter(|(_, line)| line.record.part().get("isSidechain").is_true())
    {
        let number = match line.record.part().get("agentId").text() {
            Some(id) => *by_id.entry(id).or_insert(subagents.len()),
            None => line.parent.and_then(|parent| by_line.get(&parent).copied()).unwrap_or(subagents.len()),
        };
        subagents.resize(subagents.len().max(number + 1), Vec::new());
        subagents[number].push(place);
        by_line.insert(place, number);
    }
    subagents
}

/// Links each subagent to the call that started it: the call whose result names the subagent or, while there is no such
/// result, a call that gave its prompt.
fn link_subagents<'a>(lines: &mut [Line<'a>], calls: &HashMap<&'a str, usize>) {
    let (mut by_agent, mut by_prompt, mut results) =
        (HashMap::default(), HashMap::<_, Vec<_>>::default(), HashMap::default());
    for (place, line) in lines.iter().enumerate().rev() {
        let fields = line.record.part();
        let outcome = line.record.part().get("toolUseResult");
        for id in blocks(line, "tool_result").filter_map(|result| result.get("tool_use_id").text()) {
            by_agent.extend(outcome.get("agentId").text().map(|agent| (agent, id)));
            results.extend((!outcome.get("isAsync").is_true()).then_some((id, place)));
        }
        by_agent.extend(fields.get("data").get("agentId").text().zip(fields.get("parentToolUseID").text()));
        for call in blocks(line, "tool_use") {
            if let Some((prompt, id)) = call.get("input").get("prompt").text().zip(call.get("id").text()) {
                by_prompt.entry(prompt).or_default().push(id);
            }
        }
    }
    for places in subagents(lines) {
        let first = lines[places[0]].record.part();
        let content = first.get("message").get("content");
        let prompt = content.items().next().map_or(content, |block| block.get("text")).text();
        let named = first.get("agentId").text().and_then(|agent| by_agent.get(agent).copied());
        let Some(call) = named.or_else(|| by_prompt.get_mut(prompt?)?.pop()) else { continue };
        lines[places[0]].calls.extend(calls.get(call));
        for &place in places.iter() {
            lines[place].spawned_by = Some(call);
        }
        if let Some(&result) = results.get(call) {
            // A subagent may be given more to do after its result.
            let time = |place: usize| lines[place].record.part().get("timestamp").time();
            let limit = time(result);
            let end = places.iter().copied().rfind(|&place| limit.is_none() || time(place) <= limit);
            lines[result].other_causes.extend(end);
        }
    }
}
