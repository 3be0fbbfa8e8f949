use stepseal::{
    Log, Reader,
    history::{Difference, RunDiff, diff_nodes},
    node::{abridged, printable},
};

use crate::{
    change_text,
    failure::{Failure, Outcome},
    output::{Json, Output, counted, note},
    reading,
};

/// Unless all is asked for, two runs take no more than this of the screen.
const COLUMNS: usize = 120;
const LINES_OF_FIRST: usize = 6;
const LATER_DIFFERENCES: usize = 10;
/// How much of each side of a change fits on a line.
const SIDE_CHARS: usize = 32;

/// Show where two runs part, or how two nodes differ
#[derive(clap::Args)]
pub struct Diff {
    /// A run or a node
    #[arg(value_name = "A")]
    before: String,
    /// Another
    #[arg(value_name = "B")]
    after: String,
    /// Show every difference between two runs in full
    #[arg(long)]
    all: bool,
    /// Compare two runs' heads as nodes
    #[arg(long)]
    heads: bool,
    #[command(flatten)]
    json: Json,
}

impl Diff {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let are_runs = !self.heads && reader.head(&self.before)?.and(reader.head(&self.after)?).is_some();
        let is_same = if are_runs { self.runs(&reader, out)? } else { self.nodes(&reader, out)? };
        if !is_same {
            return Err(Failure::Differs);
        }
        note(if are_runs {
            "The two runs took the same steps. Their meta is not compared."
        } else {
            "The two nodes say the same."
        });
        Ok(())
    }

    fn nodes(&self, reader: &Reader, out: &mut Output) -> Outcome<bool> {
        let node = |name| reader.node(reader.through_forks(reader.resolve(name)?)?);
        let changes = diff_nodes(&node(&self.before)?, &node(&self.after)?);
        match self.json.wanted {
            true => changes.iter().try_for_each(|change| out.verbatim(change.to_json() + "\n"))?,
            false => change_text::lines(&changes, usize::MAX).try_for_each(|line| out.line(line))?,
        }
        Ok(changes.is_empty())
    }

    fn runs(&self, reader: &Reader, out: &mut Output) -> Outcome<bool> {
        let RunDiff { steps, common, differences, parting } = reader.diff_runs(&self.before, &self.after)?;
        let (first, later) = differences.split_at(parting);
        if self.json.wanted || first.is_empty() {
            for &difference in &differences {
                out.json_with(&difference, "changes", &change_text::json(&reader.changes_in(difference)?))?;
            }
            return Ok(first.is_empty());
        }
        out.line(format_args!("- {} ({})", self.before, counted(steps[0] as u64, "step")))?;
        out.line(format_args!("+ {} ({})", self.after, counted(steps[1] as u64, "step")))?;
        out.line(format_args!("They part after {} in common:", counted(common as u64, "step")))?;
        first
            .iter()
            .try_for_each(|&difference| self.print(reader, difference, LINES_OF_FIRST / parting, out))?;
        if !later.is_empty() {
            out.line(format_args!("Then {}:", counted(later.len() as u64, "more difference")))?;
        }
        let (shown, left) =
            later.split_at(if self.all { later.len() } else { later.len().min(LATER_DIFFERENCES) });
        shown.iter().try_for_each(|&difference| self.print(reader, difference, 0, out))?;
        if !left.is_empty() {
            out.line(format_args!("… and {} more, which `--all` shows.", left.len()))?;
        }
        Ok(false)
    }

    /// Prints a difference's heading, and so many lines of detail below it, or else the first beside it.
    fn print(&self, reader: &Reader, difference: Difference, most_lines: usize, out: &mut Output) -> Outcome {
        let (places, index) = match (difference.before, difference.after) {
            (Some(before), Some(after)) => (format!("~ @{before} @{after}"), before),
            (Some(before), None) => (format!("- @{before}"), before),
            (None, Some(after)) => (format!("+ @{after}"), after),
            (None, None) => return Ok(()),
        };
        let (node, changes) = (reader.node(index)?, reader.changes_in(difference)?);
        let mut details: Vec<_> =
            change_text::lines(&changes, if self.all { usize::MAX } else { SIDE_CHARS }).collect();
        details.extend(changes.is_empty().then(|| node.preview(usize::MAX)).filter(|said| !said.is_empty()));

        let heading = format!("{places}  {}", node.header.title());
        let mut print = |line: String| match self.all {
            true => out.line(line),
            false => out.line(abridged(&printable(line.trim_end()), COLUMNS - 1)),
        };
        if most_lines == 0 && !self.all {
            return print(format!("{heading}  {}", details.first().map_or("", String::as_str)));
        }
        if details.len() > most_lines && !self.all {
            let more = format!("… and {} more changes", details.len() + 1 - most_lines);
            details.splice(most_lines - 1.., [more]);
        }
        [heading].into_iter().chain(details.iter().map(|line| format!("    {line}"))).try_for_each(print)
    }
}
