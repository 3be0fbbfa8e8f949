//! SWE-agent trajectories: a prompt, then an answer, a command and its result for each step, and an outcome.
//!
//! The file is rewritten after each step. Whatever changes from one version to the next goes in the last node.

use super::{
    content::OtherContent,
    part::{Part, list, meta},
    records::Records,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{
    error::Result,
    node::{Field, Status, Step, invalid::Invalid, measures::COST},
};

const SETUP: [&str; 2] = ["environment", "replay_config"];

pub(super) fn recognises(record: Part<'_>) -> bool {
    let steps = record.get("trajectory");
    steps.is_list()
        && steps.items().next().map_or(record.get("info").is_map(), |step| step.get("action").is_there())
}

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    while let Some(record) = sink.next(records)? {
        let run = if record.number == 0 { name.into() } else { format!("{name}.{}", record.number) };
        add_trajectory(record.part(), Thread::new(run), sink)?;
    }
    Ok(())
}

fn add_trajectory(file: Part<'_>, mut thread: Thread, sink: &mut Sink<'_>) -> Result<()> {
    if !file.get("trajectory").is_list() || !file.get("trajectory").items().all(Part::is_map) {
        return Err(Invalid::Shape(
            r#"not a trajectory: expected a list of steps under "trajectory""#.into(),
        )
        .into());
    }
    // Newer files hold the configuration as JSON in a string.
    let opened = file.get("replay_config").value().and_then(|config| config.opened());
    let model = Part::from(&opened).or(file.get("replay_config")).get("agent").get("model").get("name");
    let setup = meta(&SETUP.map(|name| (name, file.get(name))), Part::default());
    let mut last = thread.add(Step::new("conversation").with(Field::Meta, setup), "about", None, sink)?;

    let is_answer =
        |message: &Part<'_>| message.get("role").is("assistant") && !message.get("is_demo").is_true();
    let mut history = file.get("history").items().peekable();
    let prompt = std::iter::from_fn(|| history.next_if(|message| message.is_map() && !is_answer(message)));
    for (n, message) in prompt.enumerate() {
        let step = Step::new("message")
            .labelled(message.get("role").name(), None)
            .with(Field::Output, message.get("content").value())
            .with(
                Field::Meta,
                meta(&[("history", Part::from(&message.without(&["content"])))], Part::default()),
            );
        last = thread.add(step, &format!("prompt.{n}"), None, sink)?;
    }

    for (n, step) in file.get("trajectory").items().enumerate() {
        // The history repeats the same steps, in the form in which the model saw them.
        let mut shown: Vec<_> =
            std::iter::from_fn(|| history.next_if(|message| !is_answer(message))).collect();
        shown.extend(history.next());
        let shown = (!shown.is_empty()).then(|| list(shown));
        let rest = step.without(&["response", "action", "observation", "query"]);
        let mut other = OtherContent::default();
        // The thought repeats a part of the response, and the messages what the model was shown.
        let rest = other.take_from(Part::from(&rest), &["thought", "state", "messages", "extra_info"]);
        let answer = Step::new("llm_call")
            .labelled(Some("assistant"), model.name())
            .with(Field::Input, step.get("query").value())
            .with(Field::Meta, meta(&[("model", model), ("shown", Part::from(&shown))], Part::from(&rest)));
        let answer = other.put(answer, Field::Output, "response", step.get("response").value());
        thread.add(answer, &n.to_string(), None, sink)?;

        let command = step.get("action").text().map(command_of);
        let call = Step::new("tool_call").labelled(Some("assistant"), command);
        let call = call.with(Field::Meta, meta(&[("seconds", step.get("execution_time"))], Part::default()));
        thread.add(
            call.with(Field::Input, step.get("action").value()),
            &format!("{n}.action"),
            None,
            sink,
        )?;
        let result = Step::new("observation").labelled(Some("tool"), command);
        let result = result.with(Field::Output, step.get("observation").value());
        last = thread.add(result, &format!("{n}.observation"), None, sink)?;
    }

    let info = file.get("info");
    let unshown = list(history);
    let stats = info.get("model_stats");
    let exit = info.get("exit_status");
    let is_over = exit.is_given() || info.get("submission").is_given();
    // The counts are totals, so only the last version's are given.
    let stats = if is_over { stats } else { Part::default() };
    let has_failed = exit.text().is_some_and(|exit| exit != "submitted");
    let common = [
        ("model", if stats.is_given() { model } else { Part::default() }),
        (COST, stats.get("instance_cost")),
        ("input_tokens", stats.get("tokens_sent")),
        ("output_tokens", stats.get("tokens_received")),
        ("error", if has_failed { exit } else { Part::default() }),
    ];
    let mut rest = file.without(&["trajectory", SETUP[0], SETUP[1]]);
    for (name, left) in [
        ("info", info.is_map().then(|| info.with("submission", Part::default()))),
        ("history", file.get("history").is_list().then_some(unshown)),
    ] {
        rest = left.map(|left| Part::from(&rest).with(name, Part::from(&left))).or(rest);
    }
    let outcome = Step::new(if is_over { "outcome" } else { RECORD })
        .run(&thread.run)
        .parents([last])
        .status(Status::failed_if(has_failed))
        .with(Field::Output, info.get("submission").value().filter(|_| is_over))
        .with(Field::Meta, meta(&common, Part::from(&rest)));
    sink.place(&format!("{}/outcome", thread.run), outcome).map(drop)
}

/// Returns an action's first word if it looks like a command's name, and so is unlikely to be content. Otherwise
/// returns `bash`.
fn command_of(action: &str) -> &str {
    let is_name =
        |word: &&str| word.len() <= 32 && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    action.split_whitespace().next().filter(is_name).unwrap_or("bash")
}
