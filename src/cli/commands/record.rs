use crate::{
    cli::{
        child::{Program, pass_on},
        failure::Outcome,
        notes::note,
        output::Output,
        place::Place,
        writing::WritingOptions,
    },
    node::counted,
    proxy::Session,
};

/// Run a program, and record its calls to OpenAI's and Anthropic's APIs, or a client's calls to an MCP server
#[derive(clap::Args)]
#[command(mut_arg("command", |command| command.required(true)))]
pub struct Record {
    /// The run to record a new take of [default: record/TIME]
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
    /// Do not compact the closed segments that are due for compaction
    #[arg(long)]
    no_compact: bool,
    #[command(flatten)]
    program: Program,
}

impl Record {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let run = self.run.unwrap_or_else(|| format!("record/{:.0}", jiff::Timestamp::now()));
        let options = WritingOptions::without_json(self.no_compact);
        let (status, totals) = self.program.run(|| {
            self.program.check_exists()?;
            options.prepare(place, true)?;
            Ok(Session::record(place.shared(), &run)?)
        })?;
        let Some(totals) = totals else { return pass_on(status, &Default::default()) };
        options.finish(place, Ok(()), out)?;
        note(format_args!("Recorded {} in the run {run}.", counted(totals.recorded, "call")));
        if totals.recorded == 0 && !self.program.mcp {
            note(
                "A program is recorded only if it takes its API's address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL.",
            );
        }
        pass_on(status, &totals)
    }
}
