//! Trajectories in the Agent Trajectory Interchange Format. Each of its steps has a message, and an agent's also its reasoning,
//! its tool calls and their results.

use super::{
    content::{Entry, OtherContent},
    part::{Part, meta, with_tokens},
    records::Records,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{
    error::Result,
    history::ModelUsage,
    node::{Field, Status, Step, invalid::Invalid},
};

pub(super) fn recognises(record: Part<'_>) -> bool {
    record.get("schema_version").text().is_some_and(|version| version.starts_with("ATIF"))
}

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    while let Some(record) = sink.next(records)? {
        let run = if record.number == 0 { name.into() } else { format!("{name}.{}", record.number) };
        add_trajectory(record.part(), &mut Thread::new(run), sink)?;
    }
    Ok(())
}

fn add_trajectory(file: Part<'_>, thread: &mut Thread, sink: &mut Sink<'_>) -> Result<()> {
    if !file.get("steps").is_list() || !file.get("steps").items().all(Part::is_map) {
        return Err(
            Invalid::Shape(r#"not a trajectory: expected a list of steps under "steps""#.into()).into()
        );
    }
    let subagents = file.get("subagent_trajectories").items().enumerate().collect();
    let mut trajectory = Trajectory { thread, model: file.get("agent").get("model_name"), subagents };
    let agent = Entry::new(file.get("agent"), &[], &[]).step("conversation", None, &[]);
    let began = file.get("steps").items().find_map(|step| step.get("timestamp").time());
    trajectory.thread.add(agent.at(began), "about", None, sink)?;
    for (place, step) in (1..).zip(file.get("steps").items()) {
        trajectory.add_step(step, &place.to_string(), sink)?;
    }
    for (place, unnamed) in trajectory.subagents {
        add_trajectory(unnamed, &mut Thread::new(format!("{}/agent-{place}", thread.run)), sink)?;
    }
    // The file is written again after each step, with new totals.
    let rest = file.without(&["agent", "steps", "subagent_trajectories"]);
    let mut other = OtherContent::default();
    let rest =
        other.take_from(Part::from(&rest), &["schema_version", "final_metrics", "continued_trajectory_ref"]);
    let ended = file.get("steps").items().filter_map(|step| step.get("timestamp").time()).last();
    let step = Step::new(RECORD).name("outcome").at(ended).with(Field::Meta, Some(rest));
    thread.add_latest(other.put(step, Field::Output, "", None), "outcome", sink)
}

struct Trajectory<'a, 't> {
    thread: &'t mut Thread,
    model: Part<'a>,
    /// The subagents in the file that no result has named yet, with their positions.
    subagents: Vec<(usize, Part<'a>)>,
}

impl Trajectory<'_, '_> {
    fn add_step(&mut self, given: Part<'_>, place: &str, sink: &mut Sink<'_>) -> Result<()> {
        let time = given.get("timestamp").time();
        if !["system", "user", "agent"].iter().any(|source| given.get("source").is(source)) {
            return Err(
                Invalid::Shape(format!("the source of step {place} is not system, user or agent")).into()
            );
        }
        let is_agents = given.get("source").is("agent");
        let model = if is_agents { given.get("model_name").or(self.model) } else { Part::default() };
        if !given.get("reasoning_content").is_empty() {
            let step = Step::new("reasoning").labelled(Some("assistant"), model.name()).at(time);
            self.thread.add(
                step.with(Field::Output, given.get("reasoning_content").value()),
                &format!("{place}.reasoning"),
                None,
                sink,
            )?;
        }
        let (kind, agent) =
            if is_agents { ("llm_call", Some("assistant")) } else { ("message", given.get("source").name()) };
        let results = given.get("observation").get("results");
        let taken = [
            "reasoning_content",
            if given.get("tool_calls").is_list() { "tool_calls" } else { "" },
            if results.is_list() { "observation" } else { "" },
        ];
        let mut step = Entry::new(given, &[], &["message"])
            .step(kind, given.get("message").value(), &taken)
            .labelled(agent, model.name())
            .at(time);
        // A step that is copied from an earlier trajectory was paid for there.
        let counts = given.get("metrics").value().filter(|_| !given.get("is_copied_context").is_true());
        let rest = with_tokens(
            &counts.as_ref().map(ModelUsage::of_counts).unwrap_or_default(),
            Part::from(&step.payloads[Field::Meta]),
        );
        step.payloads[Field::Meta] = meta(&[("model", model)], Part::from(&rest));
        let speaker = self.thread.add(step, place, None, sink)?;

        let mut calls = Vec::new();
        for (n, call) in given.get("tool_calls").items().enumerate() {
            let tool = call.get("function_name").name();
            let taken = [if tool.is_some() { "function_name" } else { "" }];
            let step = Entry::new(call, &[], &["arguments"]).step(
                "tool_call",
                call.get("arguments").value(),
                &taken,
            );
            let key = self.thread.add(
                step.labelled(Some("assistant"), tool).at(time),
                &format!("{place}.{n}"),
                Some(&speaker),
                sink,
            )?;
            calls.push((call, key));
        }
        for (n, result) in results.items().enumerate() {
            let id = result.get("source_call_id");
            let call = calls.iter().find(|(call, _)| {
                if id.is_given() { call.get("tool_call_id") == id } else { calls.len() == 1 }
            });
            let cause = call.map_or(&speaker, |(_, key)| key);
            let mut other = OtherContent::default();
            let rest =
                other.take_from(Part::from(&result.without(&["content"])), &["subagent_trajectory_ref"]);
            let step = Step::new("observation")
                .labelled(Some("tool"), call.and_then(|(call, _)| call.get("function_name").name()))
                .at(time)
                .status(Status::failed_if(result.get("extra").get("is_error").is_true()))
                .with(Field::Meta, meta(&[("call_id", id)], Part::from(&rest)));
            let step = other.put(step, Field::Output, "content", result.get("content").value());

            let mut others = std::mem::replace(&mut self.thread.loose_ends, [cause.clone()].into());
            others.remove(cause);
            for reference in result.get("subagent_trajectory_ref").items() {
                self.add_subagent(reference, cause, sink)?;
            }
            self.thread.add(step, &format!("{place}.result.{n}"), None, sink)?;
            self.thread.loose_ends.append(&mut others);
        }
        Ok(())
    }

    /// Adds the steps of the subagent that a result names, if the file has them. The thread's next step then follows from them.
    fn add_subagent(&mut self, reference: Part<'_>, call: &str, sink: &mut Sink<'_>) -> Result<()> {
        let id = reference.get("trajectory_id");
        if let Some(found) =
            self.subagents.iter().position(|(_, file)| id.is_given() && file.get("trajectory_id") == id)
        {
            let (place, file) = self.subagents.remove(found);
            let mut own = Thread::new(format!("{}/agent-{place}", self.thread.run));
            own.within = Some(call.into());
            own.loose_ends.insert(call.into());
            add_trajectory(file, &mut own, sink)?;
            self.thread.loose_ends.append(&mut own.loose_ends);
        }
        Ok(())
    }
}
