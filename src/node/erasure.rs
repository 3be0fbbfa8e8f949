//! Erasure records: nodes whose headers alone say which payloads of which nodes may be erased.

use std::{collections::BTreeMap, ops::Range};

use super::{
    header::Header,
    id::{Index, NodeId},
    payloads::{Field, Payloads},
};

pub(crate) const KIND: &str = "stepseal.erasure";
/// The kind of an erasure summary: a record that restates what several earlier erasure records erased, so that a cold
/// file need not carry those records.
pub(crate) const SUMMARY: &str = "stepseal.erasure-summary";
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
#[cfg(feature = "cold")]
#[derive(Clone, Debug, Default)]
pub(crate) struct ErasureSet(pub Vec<(Range<u64>, Fields)>);

#[cfg(feature = "cold")]
impl ErasureSet {
    /// Adds a node's payloads to the set. `index` must be greater than every index added before.
    pub fn push(&mut self, index: u64, fields: Fields) {
        self.push_all(index..index + 1, fields);
    }

    fn push_all(&mut self, more: Range<u64>, fields: Fields) {
        match self.0.last_mut() {
            _ if fields == 0 => {}
            Some((nodes, same)) if nodes.end == more.start && *same == fields => nodes.end = more.end,
            _ => self.0.push((more, fields)),
        }
    }

    pub fn nodes(&self) -> u64 {
        self.0.iter().map(|(nodes, _)| nodes.end - nodes.start).sum()
    }

    /// Returns the payloads of node `index` that are in the set.
    pub fn fields_of(&self, index: u64) -> Fields {
        let next = self.0.get(self.0.partition_point(|(own, _)| own.end <= index));
        next.filter(|(own, _)| own.start <= index).map_or(0, |&(_, fields)| fields)
    }

    /// Returns whether the set has any of `nodes`.
    pub fn touches(&self, nodes: &Range<u64>) -> bool {
        let next = self.0.get(self.0.partition_point(|(own, _)| own.end <= nodes.start));
        next.is_some_and(|(own, _)| own.start < nodes.end)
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

/// A parsed erasure record, or summary of such records: which payloads of which nodes are erased.
#[derive(Clone, Debug)]
pub(crate) struct Erasure {
    #[cfg(feature = "cold")]
    pub index: Index,
    pub id: NodeId,
    pub is_summary: bool,
    pub fields: Fields,
    pub nodes: Vec<Range<u64>>,
}

impl Erasure {
    /// Parses the erasure record in `header`. Returns `None` unless the header is a well-formed erasure record whose
    /// run is `run`.
    pub fn read(index: Index, id: NodeId, header: &Header<'_>, run: &str) -> Option<Self> {
        let is_summary = header.kind == SUMMARY;
        let is_record = (header.kind == KIND || is_summary) && header.run == run;
        let names = header.name.as_deref().filter(|_| is_record)?.split(',');
        let fields = names
            .map(|name| Field::ALL.into_iter().find(|field| field.name() == name))
            .try_fold(0, |all, field| Some(all | bit(field?)))?;
        let number = |digits: &str| {
            let is_plain = digits == "0" || !digits.starts_with(['0', '+']);
            digits.parse::<u64>().ok().filter(|number| *number < index.0 && is_plain)
        };
        let stretch = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(number(first)?..number(last)? + 1).filter(|nodes| !nodes.is_empty())
        };
        Some(Self {
            #[cfg(feature = "cold")]
            index,
            id,
            is_summary,
            fields,
            nodes: header.within.as_deref()?.split(',').map(stretch).collect::<Option<_>>()?,
        })
    }

    #[cfg(feature = "cold")]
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
    /// Adds an erasure record. Returns the highest index of a node with a payload that no earlier record covered and
    /// this one does, or `None` if there is no such node.
    pub fn add(&mut self, record: Erasure) -> Option<u64> {
        let mut newest = None;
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
                        newest = newest.max(Some(end - 1));
                        end
                    }
                };
            }
        }
        self.records.push(record);
        newest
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

    /// Returns whether an erasure record covers a payload of any of `nodes`.
    #[cfg(feature = "cold")]
    pub fn touch(&self, nodes: &Range<u64>) -> bool {
        let mut last_starts =
            self.covered.0.iter().filter_map(|covered| covered.range(..nodes.end).next_back());
        last_starts.any(|(_, &(end, _))| nodes.start < end)
    }

    /// Returns whether these records cover all that `record` covers among `nodes`.
    #[cfg(feature = "cold")]
    pub fn cover(&self, record: &Erasure, nodes: &Range<u64>) -> bool {
        let is_covered = |field: Field, mut part: Range<u64>| {
            while !part.is_empty() {
                match self.covered[field].range(..=part.start).next_back() {
                    Some((_, &(end, _))) if part.start < end => part.start = end,
                    _ => return false,
                }
            }
            true
        };
        let mut parts = record.nodes.iter().map(|own| own.start.max(nodes.start)..own.end.min(nodes.end));
        parts.all(|part| each(record.fields).all(|field| is_covered(field, part.clone())))
    }

    /// Returns the payloads that these records cover or that are in `more`.
    #[cfg(feature = "cold")]
    pub fn together_with(&self, more: &ErasureSet) -> ErasureSet {
        let own = self.covered.0.iter().flatten().flat_map(|(&start, &(end, _))| [start, end]);
        let mut edges: Vec<_> =
            own.chain(more.0.iter().flat_map(|(nodes, _)| [nodes.start, nodes.end])).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut set = ErasureSet::default();
        for &[start, end] in edges.array_windows() {
            set.push_all(start..end, self.fields_of(start) | more.fields_of(start));
        }
        set
    }

    #[cfg(feature = "cold")]
    #[inline]
    pub fn fields_of(&self, index: u64) -> Fields {
        super::hash::presence(&self.of(index))
    }
}

impl FromIterator<Erasure> for Erasures {
    fn from_iter<I: IntoIterator<Item = Erasure>>(records: I) -> Self {
        let mut all = Self::default();
        for record in records {
            all.add(record);
        }
        all
    }
}
