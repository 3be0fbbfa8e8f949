use crate::{
    api::{self, Answers},
    cli::{
        change_text,
        child::{self, pass_on},
        failure::{Failure, Outcome},
        filters::{Filters, NO_MATCH},
        node_text,
        notes::note,
        output::{Json, Output},
        place::Place,
        writing::WritingOptions,
    },
    error::Fault,
    history::{Program, Query, Replayed, Take, redo},
    node::{Field, Node, counted},
    proxy::{ReplayOptions, Session},
};
use std::path::PathBuf;

/// Run a recorded program again with its calls answered from the log; or print or redo the steps that led to a node
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("live").args(["command", "mcp"]).multiple(true).conflicts_with_all(["from", "exec", "Json", "Filters"]))]
pub struct Replay {
    /// The run that `record` made or, without COMMAND, the node at which the replay ends
    #[arg(value_name = "RUN|NODE")]
    node: String,
    /// Leave this field of a request out of the comparison, such as metadata.user_id or messages[*].id
    #[arg(long, value_name = "PATH", requires = "live")]
    ignore: Vec<String>,
    /// From the first call that was not recorded, make real calls and record them in this new run
    #[arg(long, value_name = "NAME", requires = "command")]
    fork: Option<String>,
    /// The take to replay, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", requires = "live")]
    take: Option<usize>,
    /// Read the run from this export or bundle, and use no log
    #[arg(long, value_name = "FILE", requires = "live", conflicts_with = "fork")]
    file: Option<PathBuf>,
    #[command(flatten)]
    program: child::Program,
    /// The node at which the replay starts; its own causes are left out
    #[arg(long, value_name = "NODE")]
    from: Option<String>,
    /// A shell command that gets each step as JSON on standard input, and prints its output
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    /// Continue after a step whose new result differs from the recorded one
    #[arg(long, requires = "exec")]
    keep_going: bool,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

impl Replay {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        if self.program.mcp || !self.program.command.is_empty() {
            return self.answer_program(place, out);
        }
        let query = Query { filter: self.filters.into(), ..Query::default() };
        let call = api::Replay {
            node: self.node.into(),
            from: self.from.map(Into::into),
            results: self.exec.is_some(),
        };
        if let Some(command) = self.exec {
            // A server does not wait while a program works, so the steps are all fetched first.
            let mut steps = Vec::new();
            place.each(&call, |step| step.map(|step| steps.extend(query.matches(&step).then_some(step))))?;
            return redo_all(steps, &Program(command), self.keep_going, self.json, out);
        }
        let mut has_printed = false;
        let mut print = |step: Node| match self.json.wanted {
            true => out.verbatim(step.to_json() + "\n"),
            false => {
                out.line(node_text::heading(&step))?;
                [Field::Input, Field::Output]
                    .into_iter()
                    .try_for_each(|field| node_text::print_payload(&step, field, out))
            }
        };
        place.print_each(&call, |step| {
            if !query.matches(&step) {
                return Ok(());
            }
            has_printed = true;
            print(step)
        })?;
        if !has_printed {
            note(NO_MATCH);
        }
        Ok(())
    }

    fn answer_program(&self, place: &Place, out: &mut Output) -> Outcome {
        let options = ReplayOptions {
            take: self.take.map_or(Take::Latest, Take::Number),
            ignored: &self.ignore,
            fork: self.fork.as_deref(),
            file: self.file.as_deref(),
        };
        let (status, totals) =
            self.program.run(|| Ok(Session::replay(place.shared(), &self.node, &options)?))?;
        let Some(totals) = totals else { return pass_on(status, &Default::default()) };
        let mut summary = format!("Answered {} from the run {}", counted(totals.answered, "call"), self.node);
        if let Some(fork) = &self.fork {
            WritingOptions::without_json(false).finish(place, Ok(()), out)?;
            summary += &match totals.recorded {
                0 => ", and made no fork, since none was missing".into(),
                recorded => format!(", and recorded {recorded} in the run {fork}"),
            };
        }
        if totals.unused > 0 {
            summary += &format!("; {} never made", counted(totals.unused, "recorded call"));
        }
        note(format_args!("{summary}."));
        if totals.missed > 0 {
            let missed = counted(totals.missed, "call");
            let message = format!(
                "{missed} had no recorded answer; `--ignore PATH` leaves a field out, and `--fork NAME` goes on live"
            );
            return Err(Failure::Error { message, fault: Fault::Check });
        }
        if totals.answered == 0 && totals.recorded == 0 && totals.unused > 0 && status.success() {
            let message = "the program made none of the recorded calls; it must take its API's address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL".into();
            return Err(Failure::Error { message, fault: Fault::Check });
        }
        pass_on(status, &totals)
    }
}

fn redo_all(steps: Vec<Node>, program: &Program, keep_going: bool, json: Json, out: &mut Output) -> Outcome {
    let mut same = 0;
    let mut differing = 0;
    for step in steps {
        let Some(Replayed { step, changes }) = redo(step, |step| program.answer(step))? else {
            continue;
        };
        *if changes.is_empty() { &mut same } else { &mut differing } += 1;
        if json.wanted {
            let step =
                format!(r#"{{"index":{},"id":"{}","same":{}}}"#, step.index, step.id, changes.is_empty());
            out.object_with(&step, "changes", change_text::json(&changes))?;
        } else {
            out.line(format_args!(
                "{:<8}{}",
                if changes.is_empty() { "same" } else { "DIFFERS" },
                node_text::heading(&step)
            ))?;
            change_text::lines(&changes, usize::MAX)
                .try_for_each(|line| out.line(format_args!("    {line}")))?;
        }
        out.flush()?;
        if differing > 0 && !keep_going {
            break;
        }
    }
    if same + differing == 0 {
        return Err(Failure::usage("no step was left to replay; loosen the filters"));
    }
    note(format_args!("{} gave the recorded answer, and {differing} did not.", counted(same, "step")));
    if differing == 0 { Ok(()) } else { Err(Failure::Differs) }
}
