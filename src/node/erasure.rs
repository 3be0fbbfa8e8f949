//! Erasure records: nodes whose headers alone say which payloads of which nodes may be erased.

use std::{collections::BTreeMap, ops::Range};

use super::{
    header::Header,
    id::{Index, NodeId},
    payloads::{Field, Payloads},
};

pub(crate) const KIND: &str = "stepseal.erasure";
/// The suffix that follows the log's id in the run name of its erasure records.
pub(crate) const RUN_SUFFIX: &str = "/erasure";

/// A set of payloads, with one bit for each. The lowest bit is `input`.
pub(crate) type Fields = u8;

pub(crate) fn bit(field: Field) -> Fields {
    1 << field as u8
}

pub(crate) fn each(fields: Fields) -> impl Iterator<Item = Field> + Clone {
    Field::ALL.into_iter().filter(move |&field| fields & bit(field) != 0)
}

/// The payloads to erase: ascending, disjoint ranges of node indexes, each with its set of payloads.
#[cfg(feature = "store")]
#[derive(Clone, Debug, Default)]
pub(crate) struct ErasureSet(pub Vec<(Range<u64>, Fields)>);

#[cfg(feature = "store")]
impl ErasureSet {
    /// Adds a node's payloads to the set. `index` must be greater than every index added before.
    pub fn push(&mut self, index: u64, fields: Fields) {
        match self.0.last_mut() {
            _ if fields == 0 => {}
            Some((nodes, same)) if nodes.end == index && *same == fields => nodes.end += 1,
            _ => self.0.push((index..index + 1, fields)),
        }
    }

    pub fn nodes(&self) -> u64 {
        self.0.iter().map(|(nodes, _)| nodes.end - nodes.start).sum()
    }

    /// Returns the `name` and `within` header fields of each erasure record that is needed to describe this set.
    pub fn spelled(&self) -> Vec<(String, String)> {
        let mut records = Vec::<(String, String)>::new();
        for fields in 1..8 {
            let name = each(fields).map(Field::name).collect::<Vec<_>>().join(",");
            for (nodes, _) in self.0.iter().filter(|(_, own)| *own == fields) {
                let first = nodes.start;
                let last = nodes.end - 1;
                let stretch = if first == last { first.to_string() } else { format!("{first}-{last}") };
                match records.last_mut() {
                    Some((own, list))
                        if *own == name && list.len() + stretch.len() < super::limits::HEADER_TEXT_BYTES =>
                    {
                        list.extend([",", &stretch]);
                    }
                    _ => records.push((name.clone(), stretch)),
                }
            }
        }
        records
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Erasure {
    #[cfg(feature = "store")]
    pub index: Index,
    pub id: NodeId,
    fields: Fields,
    nodes: Vec<Range<u64>>,
}

impl Erasure {
    /// Parses the erasure record in `header`. Returns `None` unless the header is a well-formed erasure record whose
    /// run is `run`.
    pub fn read(index: Index, id: NodeId, header: &Header<'_>, run: &str) -> Option<Self> {
        let names = header.name.as_deref().filter(|_| header.kind == KIND && header.run == run)?.split(',');
        let fields = names
            .map(|name| Field::ALL.into_iter().find(|field| field.name() == name))
            .try_fold(0, |all, field| Some(all | bit(field?)))?;
        let number = |digits: &str| {
            digits.parse::<u64>().ok().filter(|number| *number < index.0 && number.to_string() == digits)
        };
        let stretch = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(number(first)?..number(last)? + 1).filter(|nodes| !nodes.is_empty())
        };
        Some(Self {
            #[cfg(feature = "store")]
            index,
            id,
            fields,
            nodes: header.within.as_deref()?.split(',').map(stretch).collect::<Option<_>>()?,
        })
    }

    #[cfg(feature = "store")]
    pub fn touches(&self, nodes: &Range<u64>) -> bool {
        self.nodes.iter().any(|own| own.start < nodes.end && nodes.start < own.end)
    }
}

/// A set of erasure records, which finds for any payload the first record that covers it.
#[derive(Clone, Default)]
pub(crate) struct Erasures {
    pub records: Vec<Erasure>,
    /// For each payload, the covered ranges of nodes. Each range's start maps to its end and its record's id. No two
    /// ranges overlap.
    covered: Payloads<BTreeMap<u64, (u64, NodeId)>>,
}

impl Erasures {
    pub fn add(&mut self, record: Erasure) {
        for (field, nodes) in
            each(record.fields).flat_map(|field| record.nodes.iter().map(move |nodes| (field, nodes)))
        {
            let covered = &mut self.covered[field];
            let mut start = nodes.start;
            while start < nodes.end {
                start = match covered.range(..=start).next_back() {
                    Some((_, &(end, _))) if start < end => end,
                    _ => {
                        let end = covered.range(start..nodes.end).next().map_or(nodes.end, |(&next, _)| next);
                        covered.insert(start, (end, record.id));
                        end
                    }
                };
            }
        }
        self.records.push(record);
    }

    #[inline]
    pub fn by(&self, index: u64, field: Field) -> Option<NodeId> {
        self.covered[field]
            .range(..=index)
            .next_back()
            .filter(|(_, (end, _))| index < *end)
            .map(|(_, &(_, id))| id)
    }

    /// Returns, for each payload of node `index`, the id of the record that erases it.
    #[inline]
    pub fn of(&self, index: u64) -> Payloads<Option<NodeId>> {
        if self.records.is_empty() {
            Payloads::default()
        } else {
            Payloads(Field::ALL.map(|field| self.by(index, field)))
        }
    }

    /// Returns the records that cover any of `nodes` and are not in `carried`.
    #[cfg(feature = "store")]
    pub fn beyond(&self, carried: &Self, nodes: &Range<u64>) -> impl Iterator<Item = &Erasure> + use<'_> {
        let (carried, nodes): (foldhash::HashSet<_>, _) =
            (carried.records.iter().map(|record| record.id).collect(), nodes.clone());
        self.records.iter().filter(move |record| record.touches(&nodes) && !carried.contains(&record.id))
    }

    #[cfg(feature = "store")]
    #[inline]
    pub fn fields_of(&self, index: u64) -> Fields {
        super::hash::presence(&self.of(index))
    }
}
