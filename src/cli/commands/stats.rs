use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    api::GetStats,
    cli::{
        failure::Outcome,
        filters::{Filters, NO_MATCH},
        notes::note,
        output::{Json, Output},
        place::Place,
    },
    history::{self, GroupBy, Totals},
    node::printable,
};

/// Add up steps, failures, tokens, recorded costs and durations
#[derive(clap::Args)]
pub struct Stats {
    /// Count only this run's own steps [default: all]
    run: Option<String>,
    /// Give a row for each of these; several may be joined by commas, as in day,model
    #[arg(long, value_name = "GROUP", value_delimiter = ',', value_parser = group_parser())]
    by: Vec<GroupBy>,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

fn group_parser() -> impl TypedValueParser<Value = GroupBy> {
    PossibleValuesParser::new(GroupBy::ALL.map(GroupBy::name)).try_map(|name| name.parse())
}

impl Stats {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let call = GetStats { by: self.by, run: self.run, filter: self.filters.into() };
        let mut rows = Vec::new();
        let mut all = Totals::default();
        let counted = place.print_each(&call, |row| {
            all.add(&row.totals);
            rows.push(row);
            Ok(())
        });
        if self.json.wanted {
            rows.iter().try_for_each(|row| out.json(row))?;
        } else if all.steps > 0 {
            print_table(&rows, &all, &call.by, out)?;
        }
        out.flush()?;
        all.caveat().into_iter().for_each(note);
        if counted.is_ok() && all.steps == 0 {
            note(if call.filter.is_empty() { "There are no steps to count." } else { NO_MATCH });
        }
        counted
    }
}

/// Prints the rows under their headings, and then their total. The labels come last, since they may be of any width.
fn print_table(rows: &[history::Stats], all: &Totals, by: &[GroupBy], out: &mut Output) -> Outcome {
    let labels =
        |label: &dyn Fn(GroupBy) -> String| by.iter().map(|&by| label(by)).collect::<Vec<_>>().join("  ");
    let mut lines =
        vec![(Totals::HEADINGS.map(|heading| Some(heading.into())), labels(&|by| by.name().into()))];
    for row in rows {
        lines.push((row.totals.cells(), labels(&|by| printable(row.label(by).unwrap_or("(none)")).into())));
    }
    if rows.len() > 1 {
        lines.push((all.cells(), "(all)".into()));
    }
    let shown: Vec<_> =
        all.cells().iter().enumerate().filter_map(|(n, cell)| cell.as_ref().map(|_| n)).collect();
    let width =
        |n: usize| lines.iter().flat_map(|(cells, _)| &cells[n]).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = shown.iter().map(|&n| width(n).unwrap_or(0)).collect();
    for (cells, label) in &lines {
        let cell =
            |(&n, &width): (&usize, &usize)| format!("{:>width$}  ", cells[n].as_deref().unwrap_or("-"));
        out.line((shown.iter().zip(&widths).map(cell).collect::<String>() + label).trim_end())?;
    }
    Ok(())
}
