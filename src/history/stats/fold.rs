//! Visiting the steps that are to be counted, on all cores.

use crate::{
    error::{Error, Result},
    history::query::{Query, map_query},
    log::{FolderReader, Link},
    node::{Index, Node, Payload, Payloads},
    parallel::{pieces, try_each_in_order},
};

/// The number of nodes that a thread reads at a time, when they are given by index.
const PIECE_NODES: usize = 2048;

/// Whose payloads are read for counting. The other steps are counted by their headers alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// No payload is read.
    Headers,
    /// The payloads on this disk are read, and the archive is not used.
    Local,
    /// Every payload is read.
    All,
}

/// The rows that counting gave, and the first damage that kept some steps from being counted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Counted<T> {
    /// The rows, which lack the damaged steps.
    pub rows: Vec<T>,
    /// The first damage that was met, if any.
    pub damage: Option<Error>,
}

impl<T> Counted<T> {
    /// Returns the rows. It fails if there was damage.
    pub fn whole(self) -> Result<Vec<T>> {
        self.damage.map_or(Ok(self.rows), Err)
    }
}

/// A pass over some steps. `add` puts steps in a part on any thread, and `merge` gets the parts in the order of the log.
pub(super) struct Fold<'a, A> {
    reader: &'a FolderReader,
    /// The index below which only headers are read.
    payloads_from: u64,
    add: &'a (dyn Fn(&mut A, &Node) + Sync),
    merge: &'a mut dyn FnMut(A),
    damage: Option<Error>,
}

impl<'a, A: Default + Send> Fold<'a, A> {
    pub fn new(
        reader: &'a FolderReader,
        reading: Reading,
        add: &'a (dyn Fn(&mut A, &Node) + Sync),
        merge: &'a mut dyn FnMut(A),
    ) -> Result<Self> {
        let payloads_from = match reading {
            Reading::Headers => u64::MAX,
            Reading::Local => reader.evicted_end()?,
            Reading::All => 0,
        };
        Ok(Self { reader, payloads_from, add, merge, damage: None })
    }

    /// Visits the steps that match a query, and returns the first damage. A query that tests payloads reads all of them.
    pub fn over(mut self, query: &Query) -> Result<Option<Error>> {
        if query.needs_payloads() {
            self.payloads_from = 0;
        }
        if let Some(run) = &query.run {
            let members = self.reader.run(run)?;
            return self.over_indexes(&members, query);
        }
        let among = query.indexes();
        let split = among.start.max(self.payloads_from.min(among.end).min(self.reader.size().0));
        let pieces = pieces(among.start..split, PIECE_NODES as u64);
        self.visit(pieces.map(|piece| piece.map(Index).collect()), query)?;
        if self.payloads_from == u64::MAX {
            return Ok(self.damage);
        }
        let Self { reader, add, merge, mut damage, .. } = self;
        let part_of = |nodes: Vec<Node>| {
            let mut part = A::default();
            for node in nodes.iter().filter(|node| node.header.is_in_a_run()) {
                add(&mut part, node);
            }
            part
        };
        map_query(reader, &Query { among: Some(split..among.end), ..query.clone() }, part_of, |part| {
            part.map(&mut *merge).or_else(|error| note_damage(error, &mut damage)).map(|()| true)
        })?;
        Ok(damage)
    }

    /// Visits the steps at these ascending indexes that match a query, and returns the first damage.
    pub fn over_indexes(mut self, indexes: &[Index], query: &Query) -> Result<Option<Error>> {
        self.visit(indexes.chunks(PIECE_NODES).map(<[_]>::to_vec), query)?;
        Ok(self.damage)
    }

    fn visit(&mut self, pieces: impl Iterator<Item = Vec<Index>> + Send, query: &Query) -> Result<()> {
        let &mut Self { reader, payloads_from, add, .. } = self;
        let read = |indexes: Vec<Index>| {
            let (by_header, whole) =
                indexes.split_at(indexes.partition_point(|index| index.0 < payloads_from));
            let links: Vec<_> = match reader.links_at(by_header) {
                Ok(links) => links.into_iter().map(Ok).collect(),
                Err(_) => by_header.iter().map(|&index| reader.link(index)).collect(),
            };
            let whole = (!whole.is_empty()).then(|| reader.nodes_at(whole.iter().copied()));
            let mut part = A::default();
            let mut damage = None;
            for node in links.into_iter().map(|link| link.map(headed)).chain(whole.into_iter().flatten()) {
                match node {
                    Ok(node) if node.header.is_in_a_run() && query.matches(&node) => add(&mut part, &node),
                    Ok(_) => {}
                    Err(error) => note_damage(error, &mut damage)?,
                }
            }
            Ok((part, damage))
        };
        try_each_in_order(pieces, read, |(part, damage)| {
            (self.merge)(part);
            self.damage = self.damage.take().or(damage);
            Ok(())
        })
    }
}

/// Keeps an error in `first` if it is the first damage, and returns it if it is no damage.
pub(super) fn note_damage(error: Error, first: &mut Option<Error>) -> Result<()> {
    if !error.is_damage() {
        return Err(error);
    }
    first.get_or_insert(error);
    Ok(())
}

/// Returns a node with a link's header, and without its parents and payloads.
fn headed(Link { index, id, header, source, .. }: Link) -> Node {
    let payloads = Payloads([const { Payload::Withheld }; 3]);
    Node { index, id, header, parents: Vec::new(), payloads, seed: None, remains: None, source }
}
