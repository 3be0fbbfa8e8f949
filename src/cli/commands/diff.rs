use crate::{
    api::{Compared, RunsCompared, StepDiff},
    cli::{
        change_text,
        failure::{Failure, Outcome},
        notes::note,
        output::{Json, Output},
        place::Place,
    },
    history::Difference,
    node::{abridged, counted, printable},
};

/// The maximum width of a line in a diff of two runs. Like `LINES_OF_FIRST` and `LATER_DIFFERENCES`, it does not apply
/// with `--all`.
const COLUMNS: usize = 120;
const LINES_OF_FIRST: usize = 6;
const LATER_DIFFERENCES: usize = 10;
/// How many characters of each side of a change are shown on a line.
const SIDE_CHARS: usize = 32;

/// Show where two runs diverge, or how two nodes differ
#[derive(clap::Args)]
pub struct Diff {
    /// The first run or node to compare
    #[arg(value_name = "A")]
    before: String,
    /// The second run or node to compare
    #[arg(value_name = "B")]
    after: String,
    /// Show every difference between two runs in full
    #[arg(long)]
    all: bool,
    /// Compare only the heads of two runs, as nodes, instead of every step
    #[arg(long)]
    heads: bool,
    #[command(flatten)]
    json: Json,
}

impl Diff {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let limit = (!self.all && !self.json.wanted).then_some(LATER_DIFFERENCES);
        let Compared { runs, differences, .. } = match self.heads {
            true => place.history().diff_nodes(&*self.before, &*self.after)?,
            false => place.history().diff(&*self.before, &*self.after, limit)?,
        };
        if differences.is_empty() {
            note(match runs {
                Some(_) => "The two runs took the same steps. Their meta is not compared.",
                None => "The two nodes say the same.",
            });
            return Ok(());
        }
        let changes = &differences[0].changes;
        match (runs, self.json.wanted) {
            (None, true) => changes.iter().try_for_each(|change| out.verbatim(change.to_json() + "\n")),
            (None, false) => change_text::lines(changes, usize::MAX).try_for_each(|line| out.line(line)),
            (Some(_), true) => {
                differences.iter().try_for_each(|&StepDiff { before, after, ref changes, .. }| {
                    out.json_with(&Difference { before, after }, "changes", &change_text::json(changes))
                })
            }
            (Some(runs), false) => self.runs(runs, &differences, out),
        }?;
        Err(Failure::Differs)
    }

    fn runs(&self, runs: RunsCompared, shown: &[StepDiff], out: &mut Output) -> Outcome {
        let RunsCompared { steps, common, parting, differences } = runs;
        let (first, later) = shown.split_at(parting.min(shown.len()));
        out.line(format_args!("- {} ({})", self.before, counted(steps[0] as u64, "step")))?;
        out.line(format_args!("+ {} ({})", self.after, counted(steps[1] as u64, "step")))?;
        out.line(format_args!("They part after {} in common:", counted(common as u64, "step")))?;
        first.iter().try_for_each(|step| self.print(step, LINES_OF_FIRST / parting, out))?;
        if differences > parting {
            out.line(format_args!("Then {}:", counted((differences - parting) as u64, "more difference")))?;
        }
        later.iter().try_for_each(|step| self.print(step, 0, out))?;
        match differences.saturating_sub(shown.len()) {
            0 => Ok(()),
            left => out.line(format_args!("… and {left} more, which `--all` shows.")),
        }
    }

    /// Prints a difference's heading, with up to `max_lines` lines of detail below it. If `max_lines` is 0, the first
    /// detail goes beside the heading. With `--all`, every detail is printed.
    fn print(&self, step: &StepDiff, max_lines: usize, out: &mut Output) -> Outcome {
        let places = match (step.before, step.after) {
            (Some(before), Some(after)) => format!("~ @{before} @{after}"),
            (Some(before), None) => format!("- @{before}"),
            (None, Some(after)) => format!("+ @{after}"),
            (None, None) => return Ok(()),
        };
        let mut details: Vec<_> =
            change_text::lines(&step.changes, if self.all { usize::MAX } else { SIDE_CHARS }).collect();
        details.extend(step.said.clone().filter(|said| !said.is_empty()));

        let heading = format!("{places}  {}", step.title);
        let mut print = |line: String| match self.all {
            true => out.line(line),
            false => out.line(abridged(&printable(line.trim_end()), COLUMNS - 1)),
        };
        if max_lines == 0 && !self.all {
            return print(format!("{heading}  {}", details.first().map_or("", String::as_str)));
        }
        if details.len() > max_lines && !self.all {
            let more = format!("… and {} more changes", details.len() + 1 - max_lines);
            details.splice(max_lines - 1.., [more]);
        }
        [heading].into_iter().chain(details.iter().map(|line| format!("    {line}"))).try_for_each(print)
    }
}
