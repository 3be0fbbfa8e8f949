//! Steps as CSV, for a spreadsheet.

use std::io::{self, Write};

use super::table::{COLUMNS, Column, Row};
use crate::{node::printable, verify::DatedNode};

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
        let row = Row::of(step);
        let mut line = Vec::with_capacity(1024);
        for (_, column) in COLUMNS {
            let cell = match column {
                Column::Count(cell) => cell(&row).map(|count| count.to_string().into()),
                Column::Number(cell) => cell(&row).map(|number| number.to_string().into()),
                Column::Time(cell) => cell(&row).map(|time| time.to_string().into()),
                Column::Text(cell) => cell(&row).map(printable),
                Column::Id => Some(step.node.id.to_string().into()),
                Column::Json(cell) => cell(&row).map(|value| value.to_string().into()),
                Column::Words(cell) => Some(cell(&row).join(" ").into()),
            };
            write_cell(&cell.unwrap_or_default(), &mut line);
            line.push(b',');
        }
        line.pop();
        line.push(b'\n');
        self.out.write_all(&line)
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

/// Appends a cell. One that is not empty is quoted, since a spreadsheet may be set to split at semicolons or spaces too. One
/// that it would take for a formula gets an apostrophe.
fn write_cell(cell: &str, line: &mut Vec<u8>) {
    if cell.is_empty() {
        return;
    }
    let is_number = || cell.parse::<f64>().is_ok_and(f64::is_finite) && !cell.starts_with('+');
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    line.extend_from_slice(if is_formula && !is_number() { b"\"'" } else { b"\"" });
    for byte in cell.bytes() {
        line.push(byte);
        if byte == b'"' {
            line.push(byte);
        }
    }
    line.push(b'"');
}
