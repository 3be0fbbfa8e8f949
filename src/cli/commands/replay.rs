use crate::{
    api::{self, Answers},
    cli::{
        change_text,
        failure::{Failure, Outcome},
        filters::Filters,
        node_text,
        notes::note,
        output::{Json, Output},
        place::Place,
    },
    history::{Program, Query, Replayed, redo},
    node::{Field, Node, counted},
};

/// Print the steps that led to a node in causal order, or run them again through a command and compare the results
#[derive(clap::Args)]
pub struct Replay {
    /// The node at which the replay ends
    node: String,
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
        place.print_each(&call, |step| match self.json.wanted {
            _ if !query.matches(&step) => Ok(()),
            true => out.verbatim(step.to_json() + "\n"),
            false => {
                out.line(node_text::heading(&step))?;
                [Field::Input, Field::Output]
                    .into_iter()
                    .try_for_each(|field| node_text::print_payload(&step, field, out))
            }
        })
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
