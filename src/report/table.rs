//! The columns of a table with one row for each node, which CSV and Parquet share.

use crate::{
    node::{Field, Measures, Node, Payload, Time, Value},
    verify::DatedNode,
};

/// A step, with what its `meta` says of it.
pub(crate) struct Row<'a> {
    step: &'a DatedNode,
    node: &'a Node,
    measures: Measures<'a>,
}

impl<'a> Row<'a> {
    pub fn of(step: &'a DatedNode) -> Self {
        Self { step, node: &step.node, measures: step.node.measures() }
    }

    fn fields(&self, is_listed: fn(&Payload) -> bool) -> Vec<String> {
        let listed = Field::ALL.into_iter().filter(|&field| is_listed(&self.node.payloads[field]));
        listed.map(|field| field.name().into()).collect()
    }
}

/// The type of a column, with the function that gives its cell in a row.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    Count(fn(&Row<'_>) -> Option<u64>),
    Number(fn(&Row<'_>) -> Option<f64>),
    Time(fn(&Row<'_>) -> Option<Time>),
    Text(for<'a> fn(&Row<'a>) -> Option<&'a str>),
    /// The node's id, as text.
    Id,
    Json(for<'a> fn(&Row<'a>) -> Option<&'a Value<'static>>),
    Words(fn(&Row<'_>) -> Vec<String>),
}

pub(crate) const COLUMNS: [(&str, Column); 27] = [
    ("index", Column::Count(|row| Some(row.node.index.0))),
    ("time", Column::Time(|row| row.step.times.claimed)),
    ("sealed_at", Column::Time(|row| row.step.times.sealed)),
    ("outside_time", Column::Time(|row| row.step.times.outside)),
    ("run", Column::Text(|row| Some(&row.node.header.run))),
    ("agent", Column::Text(|row| row.node.header.agent.as_deref())),
    ("writer", Column::Text(|row| row.node.header.writer.as_deref())),
    ("writer_name", Column::Text(|row| row.step.writer_name.as_deref())),
    ("kind", Column::Text(|row| Some(&row.node.header.kind))),
    ("name", Column::Text(|row| row.node.header.name.as_deref())),
    ("status", Column::Text(|row| Some(row.node.header.status.name()))),
    ("input", Column::Json(|row| row.node.input())),
    ("output", Column::Json(|row| row.node.output())),
    ("meta", Column::Json(|row| row.node.meta())),
    ("model", Column::Text(|row| row.measures.model)),
    ("input_tokens", Column::Count(|row| row.measures.input_tokens)),
    ("cached_tokens", Column::Count(|row| row.measures.cached_tokens)),
    ("output_tokens", Column::Count(|row| row.measures.output_tokens)),
    ("cost", Column::Number(|row| row.measures.cost)),
    ("seconds", Column::Number(|row| row.measures.seconds)),
    ("withheld", Column::Words(|row| row.fields(|payload| *payload == Payload::Withheld))),
    ("erased", Column::Words(|row| row.fields(|payload| payload.erased_by().is_some()))),
    ("key", Column::Text(|row| row.node.header.key.as_deref())),
    ("within", Column::Text(|row| row.node.header.within.as_deref())),
    ("source", Column::Text(|row| row.node.source.as_deref())),
    ("id", Column::Id),
    ("parents", Column::Words(|row| row.node.parents.iter().map(ToString::to_string).collect())),
];
