//! One writer for all the formats that have a line or a row for each node.

use std::{
    io::{self, Write},
    path::Path,
    str::FromStr,
};

#[cfg(feature = "parquet")]
use super::parquet::ParquetWriter;
use crate::{
    error::{Error, Result, SettingError},
    node::Node,
    report::CsvWriter,
    verify::DatedNode,
};

/// A format with a line or a row for each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// JSON Lines, which another log reads back to the same ids.
    #[default]
    Nodes,
    /// A table for a spreadsheet.
    Csv,
    /// A table with typed columns.
    #[cfg(feature = "parquet")]
    Parquet,
}

impl Format {
    /// Returns the format that a file's extension names, or else JSON Lines. It fails for the extension of a format that is not
    /// written, such as `.xlsx` or `.gz`.
    pub fn of_file(path: &Path) -> Result<Self> {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            named @ ("csv" | "parquet" | "tsv" | "xls" | "xlsx" | "ods" | "arrow" | "gz" | "zst" | "zip") => {
                named.parse()
            }
            _ => Ok(Self::Nodes),
        }
    }

    /// Returns whether a file that starts with these bytes is an export in any of the formats.
    pub fn is_start(bytes: &[u8]) -> bool {
        ["{\"index\":", "\u{feff}index,", "PAR1"].iter().any(|start| bytes.starts_with(start.as_bytes()))
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "nodes" => Ok(Self::Nodes),
            "csv" => Ok(Self::Csv),
            #[cfg(feature = "parquet")]
            "parquet" => Ok(Self::Parquet),
            _ => Err(SettingError::UnknownChoice {
                what: "formats".into(),
                choices: "nodes, csv, parquet".into(),
            }
            .into()),
        }
    }
}

/// A writer of nodes in one [`Format`]. Its memory does not grow with their number.
pub struct NodeWriter<W: Write>(Encoder<W>);

enum Encoder<W: Write> {
    Nodes(W),
    Csv(CsvWriter<W>),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetWriter<W>>),
}

impl<W: Write> NodeWriter<W> {
    /// Returns a writer that has written nothing yet.
    pub fn new(format: Format, out: W) -> Self {
        Self(match format {
            Format::Nodes => Encoder::Nodes(out),
            Format::Csv => Encoder::Csv(CsvWriter::new(out)),
            #[cfg(feature = "parquet")]
            Format::Parquet => Encoder::Parquet(ParquetWriter::new(out).into()),
        })
    }

    /// Writes a node's line or row.
    pub fn write(&mut self, step: &DatedNode) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Nodes(out) => {
                let mut line = Vec::new();
                write_line(&step.node, &mut line);
                out.write_all(&line)
            }
            Encoder::Csv(csv) => csv.write(step),
            #[cfg(feature = "parquet")]
            Encoder::Parquet(parquet) => parquet.write(step),
        }
    }

    /// Writes the end of the file, without which a Parquet file cannot be read.
    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Encoder::Nodes(_) => Ok(()),
            Encoder::Csv(csv) => csv.finish(),
            #[cfg(feature = "parquet")]
            Encoder::Parquet(parquet) => parquet.finish(),
        }
    }
}

pub(super) fn write_line(node: &Node, out: &mut Vec<u8>) {
    node.write_json(true, out);
    out.push(b'\n');
}
