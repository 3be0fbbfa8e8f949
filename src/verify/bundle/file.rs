//! Checking a bundle of a run, of a node's causes or of a descent, as it is read.

use std::io::{Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use super::{
    magic::Magic,
    packed::{Packed, Shown},
    values::{CHANGED, Values},
};
use crate::{
    merkle::{self, Tree, hash::Hash},
    node::{Field, Header, Index, Node, NodeId, erasure::Erasures, hash, header::has_writer},
    verify::{
        carried::Carried,
        checkpoint::{Checkpoint, VerifiedCheckpoint},
        citation::Citations,
        disclosure::{ShownNode, hashes_in, parents_in},
        error::VerifyError,
        inclusion::{erasures_in, mark_erased},
        key::{Trusted, VerifierKey},
        snapshot::Entry,
        state::{Claim, Stated},
    },
};

/// The maximum size in bytes of a bundle that is not of a period. Checking one keeps two hashes for each node.
pub const MAX_BUNDLE_BYTES: usize = 1 << 30;
/// The most nodes that are decoded and kept before the bundle's proof has been checked.
const MAX_UNPROVEN_NODES: usize = 1000;

/// A file that claims that some nodes are in a log, and that they are a whole run, a node with all its causes, or an
/// ancestor and its descendant.
pub struct BundleFile<R> {
    input: R,
    checkpoint: Checkpoint,
}

/// A node on the path from an ancestor to a descendant: its content hash, and its parents that are off the path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hop(pub(super) ByteArray<32>, pub(super) ByteBuf);

/// The relation that a bundle proves among its nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "bundle", rename_all = "lowercase")]
pub enum Whole {
    /// The nodes are a whole run, according to the log's snapshot.
    Run(Box<Stated>),
    /// The nodes are the last node and all its causes.
    Causes,
    /// The bundle has two nodes, and the first is an ancestor of the second.
    Descent {
        /// The number of nodes on the path between the ancestor and the descendant.
        between: usize,
    },
}

/// The result of verifying a bundle: its nodes, the relation proven among them, and the checkpoint that covers them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenBundle {
    /// The nodes that were kept, oldest first, with the payloads that were revealed. The first and the last node are
    /// always among them.
    pub nodes: Vec<Node>,
    /// The number of nodes in the bundle.
    pub count: u64,
    /// How many of all the nodes' inputs, outputs and metadata are revealed, withheld and erased.
    pub shown: [Shown; 3],
    /// The proven relation among the nodes.
    pub whole: Whole,
    /// The checkpoint whose tree holds the nodes.
    pub checkpoint: VerifiedCheckpoint,
    /// The other logs' steps that the bundle's nodes cite.
    pub citations: Citations,
    outside_causes: usize,
}

impl ProvenBundle {
    /// Returns the number of distinct parents that are not in the bundle, such as nodes that a run inherited or merged.
    pub fn outside_causes(&self) -> usize {
        self.outside_causes
    }
}

/// One of a bundle's nodes as it is read, before the proof is checked.
struct Visit<'a> {
    /// The node's place in the bundle, and the bundle's number of nodes.
    place: usize,
    count: usize,
    index: Index,
    id: NodeId,
    parents: &'a [NodeId],
    shown: ShownNode<'a>,
}

impl Visit<'_> {
    fn to_node(&self) -> Result<Node, VerifyError> {
        self.shown.to_node(self.index, self.id, self.parents)
    }
}

/// What is remembered of a bundle's nodes for checking its proof and its claim.
#[derive(Default)]
struct Members {
    ids: Vec<NodeId>,
    leaves: Vec<(Index, Hash)>,
    /// For each node, whether it is a later node's parent.
    is_cause: Vec<bool>,
    /// For each node, whether each of its payloads is withheld.
    is_withheld: Vec<[bool; 3]>,
    revealed: [u64; 3],
    outside: Vec<[u8; 32]>,
    /// The run of the first node, and whether another node has a different one.
    run: Option<String>,
    has_other_run: bool,
    last_parents: Vec<NodeId>,
    citations: Citations,
}

/// What one reading of a whole bundle has shown.
struct Checked {
    members: Members,
    whole: Whole,
    erasures: Erasures,
}

impl<R: Read + Seek> BundleFile<R> {
    /// Reads the start of a bundle without verifying it. It fails if the file is too large, is of a period or in a
    /// newer format, or starts wrongly.
    pub fn open(mut input: R) -> Result<Self, VerifyError> {
        let (_, checkpoint, _) = start(&mut input)?;
        if input.seek(SeekFrom::End(0))? > MAX_BUNDLE_BYTES as u64 {
            return Err(VerifyError::Malformed("it is larger than any bundle can be"));
        }
        Ok(Self { input, checkpoint })
    }

    /// Returns the checkpoint that the bundle carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Verifies the bundle, and keeps at most `keep` of its nodes, half from each end, but at least two.
    ///
    /// It fails if no trusted key signed the checkpoint, if a node is malformed or not in the log, if an erasure record
    /// does not verify, or if the nodes together are not what the bundle claims.
    pub fn verify(&mut self, keys: impl Trusted, keep: usize) -> Result<ProvenBundle, VerifyError> {
        let checkpoint = self.checkpoint.verify(keys)?;
        let each_end = (keep / 2).max(1);
        let mut read = |max_kept: usize| {
            let mut nodes = Vec::new();
            let checked = self.check(Some(checkpoint.key()), |visit| {
                let is_kept = visit.place < each_end || visit.count - visit.place <= each_end;
                if is_kept && visit.count.min(keep) <= max_kept {
                    nodes.push(visit.to_node()?);
                }
                Ok::<_, VerifyError>(())
            })?;
            Ok::<_, VerifyError>((checked, nodes))
        };
        let (Checked { mut members, whole, erasures }, mut nodes) = match read(MAX_UNPROVEN_NODES)? {
            (_, nodes) if nodes.is_empty() => read(usize::MAX)?,
            read => read,
        };
        for node in &mut nodes {
            mark_erased(node, &erasures);
        }
        let count = members.ids.len() as u64;
        let shown = Field::ALL.map(|field| members.shown(field, &erasures));
        let citations = std::mem::take(&mut members.citations);
        Ok(ProvenBundle {
            nodes,
            count,
            shown,
            whole,
            checkpoint,
            citations,
            outside_causes: members.outside_causes(),
        })
    }

    /// Checks the bundle, and then reads it again to pass each node to `take`. Without `keys`, no signature is checked,
    /// so anyone may have made the nodes. It fails as [`Self::verify`] does, or as soon as `take` fails.
    pub fn each_node<E: From<VerifyError>>(
        &mut self,
        keys: &[VerifierKey],
        mut take: impl FnMut(Node) -> Result<(), E>,
    ) -> Result<(), E> {
        let checkpoint = (!keys.is_empty()).then(|| self.checkpoint.verify(keys)).transpose()?;
        let signer = checkpoint.as_ref().map(VerifiedCheckpoint::key);
        let erasures = self.check(signer, |_| Ok::<_, VerifyError>(()))?.erasures;
        let checked = self.check(signer, |visit| {
            let mut node = visit.to_node()?;
            mark_erased(&mut node, &erasures);
            take(node)
        });
        checked.map(drop)
    }

    /// Reads and checks the whole bundle, and calls `visit` with each of its nodes but a run's snapshot.
    fn check<E: From<VerifyError>>(
        &mut self,
        signer: Option<&VerifierKey>,
        mut visit: impl FnMut(&Visit<'_>) -> Result<(), E>,
    ) -> Result<Checked, E> {
        let (magic, _, mut values) = start(&mut self.input)?;
        let claim: Option<Claim> = values.decode()?;
        let hops: Option<Vec<Hop>> = values.decode()?;
        let all = values.list()? as usize;
        let count = all.saturating_sub(claim.iter().len());
        let mut members = Members::default();
        let mut snapshot = None;
        let mut has_writers = false;
        let mut parents = Vec::new();
        for place in 0..all {
            let packed = Packed::decode(values.next()?)?;
            let index = members.place(&packed, &mut parents)?;
            let found = Visit {
                place,
                count,
                index,
                id: packed.shown.id(&parents)?,
                parents: &parents,
                shown: packed.shown,
            };
            has_writers |= has_writer(packed.shown.header);
            members.leaves.push((index, Hash::leaf(&found.id.0)));
            if place < count {
                members.add(&found, packed.outside)?;
                visit(&found)?;
            } else {
                snapshot = Some(found.to_node()?);
            }
        }
        let hashes: ByteBuf = values.decode()?;
        let carried: Vec<Carried> = values.decode()?;
        values.finish()?;
        if has_writers != (magic == Magic::WithWriters) {
            return Err(VerifyError::Malformed("the bundle's format is not that of its nodes").into());
        }

        merkle::check_many(&hashes_in(&hashes)?, &members.leaves, self.checkpoint.tree())
            .map_err(VerifyError::NotIncluded)?;
        members.leaves.truncate(count);
        let erasures = erasures_in(&carried, signer, self.checkpoint.origin())?;
        let whole = match (claim.zip(snapshot), hops) {
            (Some((claim, snapshot)), None) => members.check_run(claim.check(&snapshot, signer)?),
            (None, None) => members.check_causes(),
            (None, Some(hops)) => members.check_descent(&hops),
            (Some(_), Some(_)) => Err(VerifyError::Malformed("the bundle makes two claims")),
        }?;
        Ok(Checked { members, whole, erasures })
    }
}

/// Reads a bundle from its start up to its checkpoint, and returns the values that follow.
fn start<R: Read + Seek>(input: &mut R) -> Result<(Magic, Checkpoint, Values<&mut R>), VerifyError> {
    let magic = Magic::read(input)?.ok_or(VerifyError::Unrecognised)?;
    if magic == Magic::Period {
        return Err(VerifyError::Unsuitable(
            "this is a bundle of a period, which cannot be used here".into(),
        ));
    }
    let mut values = Values::new(input, MAX_BUNDLE_BYTES);
    if values.list()? != 6 {
        return Err(CHANGED);
    }
    let checkpoint = Checkpoint::parse_exact(&values.decode::<String>()?)?;
    Ok((magic, checkpoint, values))
}

impl Members {
    /// Returns the index of the next node, and puts its parents in `parents`.
    fn place(&mut self, packed: &Packed<'_>, parents: &mut Vec<NodeId>) -> Result<Index, VerifyError> {
        let earlier = |back| {
            let place = self.ids.len().checked_sub(back)?;
            self.is_cause[place] = true;
            Some(self.ids[place])
        };
        packed.parents(earlier, parents)?;
        let after = self.leaves.last().map_or(Some(0), |(last, _)| last.0.checked_add(1));
        after.and_then(|after| after.checked_add(packed.gap)).map(Index).ok_or(CHANGED)
    }

    fn add(&mut self, node: &Visit<'_>, outside: &[[u8; 32]]) -> Result<(), VerifyError> {
        let header = Header::decode(node.shown.header)?;
        self.citations.add_shown(node.index, &header, &node.shown);
        let run = header.run;
        self.has_other_run |= *self.run.get_or_insert_with(|| run.to_string()) != run;
        self.ids.push(node.id);
        self.is_cause.push(false);
        self.is_withheld.push(node.shown.payloads.map(|shown| matches!(shown, Some((_, None)))));
        for (revealed, shown) in self.revealed.iter_mut().zip(node.shown.payloads) {
            *revealed += u64::from(matches!(shown, Some((_, Some(_)))));
        }
        self.outside.extend(outside);
        node.parents.clone_into(&mut self.last_parents);
        Ok(())
    }

    fn shown(&self, field: Field, erasures: &Erasures) -> Shown {
        let mut shown = Shown { revealed: self.revealed[field as usize], ..Shown::default() };
        for ((index, _), _) in
            self.leaves.iter().zip(&self.is_withheld).filter(|(_, own)| own[field as usize])
        {
            match erasures.by(index.0, field) {
                Some(_) => shown.erased += 1,
                None => shown.withheld += 1,
            }
        }
        shown
    }

    fn outside_causes(mut self) -> usize {
        self.ids.sort_unstable();
        self.outside.sort_unstable();
        self.outside.dedup();
        self.outside.iter().filter(|&&id| self.ids.binary_search(&NodeId(id)).is_err()).count()
    }

    fn check_run(&self, stated: Stated) -> Result<Whole, VerifyError> {
        let mut tree = Tree::default();
        for &(_, leaf) in &self.leaves {
            tree.push(leaf, drop);
        }
        let is_the_run = stated.entry == Some(Entry::Run { nodes: tree.size().0, root: tree.root() })
            && !self.has_other_run
            && self.run.as_ref() == Some(&stated.subject.name)
            && self.leaves.last().is_some_and(|(last, _)| last.0 < stated.snapshot.size.0);
        match is_the_run {
            true => Ok(Whole::Run(stated.into())),
            false => Err(VerifyError::NotWhole("they are not those that the snapshot has for the run")),
        }
    }

    fn check_causes(&self) -> Result<Whole, VerifyError> {
        if !self.outside.is_empty() {
            return Err(VerifyError::NotWhole("a cause is missing"));
        }
        match self.is_cause.iter().rev().skip(1).all(|&is_cause| is_cause) {
            true => Ok(Whole::Causes),
            false => Err(VerifyError::NotWhole("one is no cause of the last")),
        }
    }

    fn check_descent(&self, hops: &[Hop]) -> Result<Whole, VerifyError> {
        let [ancestor, _] = self.ids[..] else { return Err(VerifyError::NotWhole("a descent has two ends")) };
        let reached = hops.iter().try_fold(ancestor, |id, Hop(content, others)| {
            let mut parents: Vec<NodeId> = parents_in(others)?;
            parents.insert(parents.partition_point(|other| *other < id), id);
            Ok::<_, VerifyError>(hash::id(content, &parents))
        })?;
        match self.last_parents.contains(&reached) {
            true => Ok(Whole::Descent { between: hops.len() }),
            false => Err(VerifyError::NotWhole("the way from the first does not lead to the second")),
        }
    }
}
