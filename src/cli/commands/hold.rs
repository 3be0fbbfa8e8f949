use crate::cli::{
    failure::Outcome,
    output::Output,
    place::Place,
    writing::{Who, WritingOptions},
};

/// Put a run under a legal hold, which blocks erasing and pruning it; or list the holds
#[derive(clap::Args)]
#[non_exhaustive]
pub struct Hold {
    /// The run, its later nodes included [default: list the holds in force]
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
    /// Why
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End the hold
    #[arg(long)]
    release: bool,
}

impl Hold {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        if let Some(run) = self.run {
            let reason = self.why.reason.unwrap_or_default();
            let by = self.who.name();
            let receipt = match self.why.release {
                true => place.erasures().release(&run, &reason, Some(&by))?,
                false => place.erasures().hold(&run, &reason, Some(&by))?,
            };
            return self.options.one_node(place, receipt, out);
        }
        place.erasures().holds()?.into_iter().try_for_each(|hold| {
            let time = hold.time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
            match self.options.json.wanted {
                true => out.json(&hold),
                false => out.line(format_args!(
                    "@{:<4} {time}{}  by {}",
                    hold.record,
                    hold.run,
                    hold.by.as_deref().unwrap_or("-")
                )),
            }
        })
    }
}
