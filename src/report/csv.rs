//! Steps as CSV, for a spreadsheet.

use std::io::{self, Write};

use wide::u8x16;

use super::table::{COLUMNS, Column, Row};
use crate::{node::printable, verify::DatedNode};

/// A writer of one row of CSV for each step, with payloads as JSON. Stored text never becomes a spreadsheet's formula.
pub struct CsvWriter<W: Write> {
    out: W,
    has_names: bool,
    /// The buffers for one row and for one cell, which are kept from row to row.
    line: Vec<u8>,
    cell: Vec<u8>,
}

impl<W: Write> CsvWriter<W> {
    /// Returns a writer that has written nothing yet. The column names go before the first row.
    pub fn new(out: W) -> Self {
        Self { out, has_names: false, line: Vec::new(), cell: Vec::new() }
    }

    /// Writes a step's row.
    pub fn write(&mut self, step: &DatedNode) -> io::Result<()> {
        self.write_names()?;
        let row = Row::of(step);
        self.line.clear();
        for (_, column) in COLUMNS {
            self.cell.clear();
            write_text(column, &row, step, &mut self.cell)?;
            write_cell(&self.cell, &mut self.line);
            self.line.push(b',');
        }
        self.line.pop();
        self.line.push(b'\n');
        self.out.write_all(&self.line)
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

/// Appends the text of a row's cell in one column, which is nothing if the cell has no value.
fn write_text(column: Column, row: &Row<'_>, step: &DatedNode, out: &mut Vec<u8>) -> io::Result<()> {
    match column {
        Column::Count(cell) => cell(row).map_or(Ok(()), |count| write!(out, "{count}")),
        Column::Number(cell) => cell(row).map_or(Ok(()), |number| write!(out, "{number}")),
        // pandas reads a column of times only if all have the same form.
        Column::Time(cell) => cell(row).map_or(Ok(()), |time| write!(out, "{time:.9}")),
        Column::Text(cell) => out.write_all(printable(cell(row).unwrap_or_default()).as_bytes()),
        Column::Id => out.write_all(step.node.id.to_hex().as_str().as_bytes()),
        Column::Json(cell) => {
            if let Some(value) = cell(row) {
                value.write_json(None, out);
            }
            Ok(())
        }
        Column::Words(cell) => out.write_all(cell(row).join(" ").as_bytes()),
    }
}

/// Appends a cell. One that is not empty is quoted, since a spreadsheet may be set to split at semicolons or spaces too. One
/// that it would take for a formula gets an apostrophe.
fn write_cell(cell: &[u8], line: &mut Vec<u8>) {
    if cell.is_empty() {
        return;
    }
    let is_plain = cell[0].is_ascii_alphanumeric() || b"{[\"".contains(&cell[0]);
    let needs_apostrophe = !is_plain && is_formula(&String::from_utf8_lossy(cell));
    line.extend_from_slice(if needs_apostrophe { b"\"'" } else { b"\"" });
    let (blocks, rest) = cell.as_chunks::<16>();
    for block in blocks {
        match u8x16::from_array(*block).simd_eq(u8x16::splat(b'"')).any() {
            true => write_with_quotes_doubled(block, line),
            false => line.extend_from_slice(block),
        }
    }
    write_with_quotes_doubled(rest, line);
    line.push(b'"');
}

fn is_formula(cell: &str) -> bool {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite) && !cell.starts_with('+');
    cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_number
}

/// Appends up to 16 bytes, with each quote twice. JSON has too many quotes for a branch on each to be predictable.
#[inline]
fn write_with_quotes_doubled(bytes: &[u8], line: &mut Vec<u8>) {
    let mut end = line.len();
    line.extend_from_slice(&[b'"'; 32]);
    for &byte in bytes {
        line[end] = byte;
        end += 1 + usize::from(byte == b'"');
    }
    line.truncate(end);
}
