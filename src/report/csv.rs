//! Steps as CSV, for a spreadsheet.

use std::io::{self, Write};

use crate::{
    node::{Field, Payload, Time, printable},
    verify::DatedNode,
};

type Column = (&'static str, fn(&DatedNode) -> Option<String>);

const COLUMNS: [Column; 21] = [
    ("index", |step| Some(step.node.index.to_string())),
    ("time", |step| time(step.times.claimed)),
    ("sealed_at", |step| time(step.times.sealed)),
    ("outside_time", |step| time(step.times.outside)),
    ("run", |step| text(Some(&step.node.header.run))),
    ("agent", |step| text(step.node.header.agent.as_deref())),
    ("writer", |step| text(step.node.header.writer.as_deref())),
    ("writer_name", |step| text(step.writer_name.as_deref())),
    ("kind", |step| text(Some(&step.node.header.kind))),
    ("name", |step| text(step.node.header.name.as_deref())),
    ("status", |step| Some(step.node.header.status.name().into())),
    ("input", |step| step.node.input().map(ToString::to_string)),
    ("output", |step| step.node.output().map(ToString::to_string)),
    ("meta", |step| step.node.meta().map(ToString::to_string)),
    ("withheld", |step| fields(step, |payload| *payload == Payload::Withheld)),
    ("erased", |step| fields(step, |payload| payload.erased_by().is_some())),
    ("key", |step| text(step.node.header.key.as_deref())),
    ("within", |step| text(step.node.header.within.as_deref())),
    ("source", |step| text(step.node.source.as_deref())),
    ("id", |step| Some(step.node.id.to_string())),
    ("parents", |step| Some(step.node.parents.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))),
];

/// A writer of one row of CSV for each step, with payloads as JSON. Stored text never becomes a spreadsheet's formula.
pub struct CsvWriter<W: Write> {
    out: W,
    has_names: bool,
}

impl<W: Write> CsvWriter<W> {
    /// Returns a writer that has written nothing yet. The column names go before the first row.
    pub fn new(out: W) -> Self {
        Self { out, has_names: false }
    }

    /// Writes a step's row.
    pub fn write(&mut self, step: &DatedNode) -> io::Result<()> {
        self.write_names()?;
        writeln!(
            self.out,
            "{}",
            COLUMNS.map(|(_, cell)| quoted(&inert(cell(step).unwrap_or_default()))).join(",")
        )
    }

    /// Writes the column names if there was no row.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_names()
    }

    /// Writes the column names once, after a byte-order mark, without which Excel misreads UTF-8.
    fn write_names(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_names, true) {
            writeln!(self.out, "\u{feff}{}", COLUMNS.map(|(name, _)| name).join(","))?;
        }
        Ok(())
    }
}

/// Quotes a cell that is not empty, since a spreadsheet may be set to split at semicolons or spaces too.
fn quoted(cell: &str) -> String {
    if cell.is_empty() { String::new() } else { format!("\"{}\"", cell.replace('"', "\"\"")) }
}

/// Puts an apostrophe before a cell that a spreadsheet would take for a formula. A plain number is none.
fn inert(cell: String) -> String {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite) && !cell.starts_with('+');
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula && !is_number { format!("'{cell}") } else { cell }
}

fn text(text: Option<&str>) -> Option<String> {
    text.map(|text| printable(text).into())
}

fn time(time: Option<Time>) -> Option<String> {
    time.map(|time| time.to_string())
}

fn fields(step: &DatedNode, is_listed: fn(&Payload) -> bool) -> Option<String> {
    let listed = Field::ALL.into_iter().filter(|&field| is_listed(&step.node.payloads[field]));
    Some(listed.map(Field::name).collect::<Vec<_>>().join(" "))
}
