use serde::Serialize;

use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        output::Output,
        place::Place,
        writing::{Who, WritingOptions},
    },
    node::counted,
};

/// Put a run under a legal hold, which blocks erasing and pruning it; or list the holds
#[derive(clap::Args)]
#[non_exhaustive]
pub struct Hold {
    /// The run to hold, with its causes, all that ran within it, and its later nodes [default: list the holds in force]
    #[arg(requires = "why")]
    run: Option<String>,
    #[command(flatten)]
    why: Why,
    #[command(flatten)]
    who: Who,
    #[command(flatten)]
    options: WritingOptions,
}

#[derive(clap::Args)]
#[group(id = "why", requires = "run")]
struct Why {
    /// The reason for placing or releasing the hold, which is recorded in the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Release the run's legal hold instead of placing one
    #[arg(long)]
    release: bool,
}

/// A hold or its receipt, with the number of nodes that the hold covers.
#[derive(Serialize)]
struct Covering<T> {
    #[serde(flatten)]
    hold: T,
    nodes: u64,
}

impl Hold {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let erasures = place.erasures();
        let Some(run) = &self.run else { return self.list(place, out) };
        let reason = self.why.reason.unwrap_or_default();
        let by = self.who.name();
        if self.why.release {
            return self.options.one_node(place, erasures.release(run, &reason, Some(&by))?, out);
        }
        let receipt = erasures.hold(run, &reason, Some(&by))?;
        let nodes = erasures.count_held(run)?;
        note(format_args!(
            "The hold covers {}: the run, its causes and all that ran within them. It will cover later ones too.",
            counted(nodes, "node")
        ));
        match self.options.json.wanted {
            true => self.options.finish(place, out.json(&Covering { hold: receipt, nodes }), out),
            false => self.options.one_node(place, receipt, out),
        }
    }

    fn list(&self, place: &Place, out: &mut Output) -> Outcome {
        out.list("holds", &place.erasures().holds()?, |hold, out| {
            let nodes = place.erasures().count_held(&hold.run)?;
            if self.options.json.wanted {
                return out.json(&Covering { hold: hold.clone(), nodes });
            }
            let time = hold.time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
            let by = hold.by.as_deref().unwrap_or("-");
            out.line(format_args!(
                "@{:<4} {time}{}  by {by}  {}",
                hold.record,
                hold.run,
                counted(nodes, "node")
            ))
        })
    }
}
