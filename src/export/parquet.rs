//! Nodes as a Parquet file, one row group at a time.

use std::{
    io::{self, Write},
    mem,
    sync::Arc,
};

use bytes::Bytes;
use parquet::{
    basic::{Compression, ZstdLevel},
    column::writer::ColumnWriter,
    data_type::ByteArray,
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};

use crate::{
    parallel::Task,
    report::table::{COLUMNS, Column, Row},
    verify::DatedNode,
};

/// The size of the texts with which a row group ends. One row group is filled while the one before is compressed.
const GROUP_BYTES: usize = 32 << 20;
const GROUP_ROWS: usize = 122_880;

/// The encoder of the file, whose buffer is emptied after each row group.
type Encoder = SerializedFileWriter<Vec<u8>>;

pub(super) struct ParquetWriter<W> {
    out: W,
    /// The work on the previous row group, which hands the encoder back. It is `None` after a failure.
    encoding: Option<Task<Result<Encoder, ParquetError>>>,
    columns: [Cells; COLUMNS.len()],
    rows: usize,
}

/// The cells of one column in a row group. Only the values of the column's type are used.
#[derive(Default)]
struct Cells {
    /// For each cell or item of a list, 1 if it has a value, and 0 for a null or an empty list.
    definitions: Vec<i16>,
    /// In a column of lists, 0 where a row starts, and 1 for each further item.
    repetitions: Vec<i16>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    /// The texts, end to end, and the offset at which each ends.
    texts: Vec<u8>,
    ends: Vec<usize>,
}

impl<W: Write> ParquetWriter<W> {
    pub fn new(out: W) -> Self {
        let mut properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        let mut fields = String::new();
        for (name, column) in COLUMNS {
            fields += &match column {
                Column::Count(_) => format!("optional int64 {name};"),
                Column::Number(_) => format!("optional double {name};"),
                Column::Time(_) => format!("optional int64 {name} (TIMESTAMP(NANOS, true));"),
                Column::Text(_) | Column::Id => format!("optional binary {name} (STRING);"),
                Column::Json(_) => format!("optional binary {name} (JSON);"),
                Column::Words(_) => {
                    format!(
                        "required group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
                    )
                }
            };
            // Hardly any two of these cells are alike, and their order says nothing.
            if matches!(column, Column::Json(_) | Column::Id) {
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_statistics_enabled(name.into(), EnabledStatistics::None);
            }
        }
        let schema =
            parse_message_type(&format!("message nodes {{ {fields} }}")).expect("the columns are constants");
        let file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()));
        Self { out, encoding: Some(Task::done(file)), columns: Default::default(), rows: 0 }
    }

    pub fn write(&mut self, step: &DatedNode) -> io::Result<()> {
        let row = Row::of(step);
        for ((_, column), cells) in COLUMNS.into_iter().zip(&mut self.columns) {
            let added = match column {
                Column::Count(cell) => cell(&row).map(|count| cells.integers.push(count as i64)),
                Column::Number(cell) => cell(&row).map(|number| cells.floats.push(number)),
                Column::Time(cell) => cell(&row).map(|time| cells.integers.push(time.0)),
                Column::Text(cell) => cell(&row).map(|text| cells.add_text(text)),
                Column::Id => Some(step.node.id.to_hex()).map(|id| cells.add_text(id.as_str())),
                Column::Json(cell) => cell(&row).map(|value| {
                    value.write_json(None, &mut cells.texts);
                    cells.ends.push(cells.texts.len());
                }),
                Column::Words(cell) => {
                    cells.add_list(&cell(&row));
                    continue;
                }
            };
            cells.definitions.push(added.is_some().into());
        }
        self.rows += 1;
        let bytes: usize = self.columns.iter().map(|cells| cells.texts.len()).sum();
        if bytes >= GROUP_BYTES || self.rows == GROUP_ROWS {
            self.end_group()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.rows > 0 {
            self.end_group()?;
        }
        let file = self.await_encoder()?;
        self.out.write_all(&file.into_inner()?)
    }

    fn end_group(&mut self) -> io::Result<()> {
        let mut file = self.await_encoder()?;
        let columns = mem::take(&mut self.columns);
        self.rows = 0;
        self.encoding = Some(Task::spawn(move || encode_group(columns, &mut file).map(|()| file)));
        Ok(())
    }

    /// Waits until the previous row group is encoded, writes it out, and returns the encoder.
    fn await_encoder(&mut self) -> io::Result<Encoder> {
        let encoding = self.encoding.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        let mut file = encoding.join()?;
        self.out.write_all(&mem::take(file.inner_mut()))?;
        Ok(file)
    }
}

fn encode_group(columns: [Cells; COLUMNS.len()], file: &mut Encoder) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    for cells in columns {
        let mut column = group.next_column()?.expect("the schema has each of the columns");
        cells.write_to(column.untyped())?;
        column.close()?;
    }
    group.close().map(drop)
}

impl Cells {
    fn add_text(&mut self, text: &str) {
        self.texts.extend_from_slice(text.as_bytes());
        self.ends.push(self.texts.len());
    }

    fn add_list(&mut self, words: &[String]) {
        for n in 0..words.len().max(1) {
            self.repetitions.push((n > 0).into());
            self.definitions.push((!words.is_empty()).into());
        }
        for word in words {
            self.add_text(word);
        }
    }

    fn write_to(self, column: &mut ColumnWriter<'_>) -> Result<usize, ParquetError> {
        let definitions = Some(&self.definitions[..]);
        match column {
            ColumnWriter::Int64ColumnWriter(column) => column.write_batch(&self.integers, definitions, None),
            ColumnWriter::DoubleColumnWriter(column) => column.write_batch(&self.floats, definitions, None),
            ColumnWriter::ByteArrayColumnWriter(column) => {
                let mut rest = Bytes::from(self.texts);
                let starts = [0].iter().chain(&self.ends);
                let texts = starts.zip(&self.ends).map(|(start, end)| rest.split_to(end - start).into());
                let repetitions = Some(&self.repetitions[..]).filter(|levels| !levels.is_empty());
                column.write_batch(&texts.collect::<Vec<ByteArray>>(), definitions, repetitions)
            }
            _ => unreachable!("the schema has no other type"),
        }
    }
}
