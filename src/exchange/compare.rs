//! Whether two logs agree, and where they do not.

use std::cmp::Ordering;

use serde::Serialize;

use super::peer::Peer;
use crate::{
    api::{Answers, Export, Follow},
    error::{Error, ExchangeError, KeyError, NetworkError, Result},
    history::fingerprint,
    log::FolderReader,
    merkle::{self, size::TreeSize, tiles::TileReader},
    node::{Index, Node},
    verify::{Checkpoint, Evidence, ForkProof, VerifiedCheckpoint, VerifierKey},
};

/// How many nodes of each side are given from a divergence on.
const SHOWN: u64 = 5;

/// How this log stands to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// Neither has more.
    Same,
    /// This one has all of the other, and more.
    Ahead,
    /// The other has all of this one, and more.
    Behind,
    /// Each has something where the other has something else.
    Diverged,
}

/// What comparing two logs' sealed nodes has shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// How this one stands to the other.
    pub relation: Relation,
    /// Whether that is of their steps, since they were recorded separately and so have different ids.
    pub is_by_steps: bool,
    /// If not, only the sizes say so: a lone checkpoint cannot show what it extends.
    pub is_proven: bool,
    /// This one's size, and the other's.
    pub sizes: [TreeSize; 2],
    /// Where this one and the other first differ, if that can be told.
    pub parting: Option<[Index; 2]>,
    /// The first nodes of each from there on. The other's are as it gives them, if it does.
    pub nodes: [Vec<Node>; 2],
    /// The evidence, if one key signed both.
    pub fork: Option<ForkProof>,
}

impl Comparison {
    fn of_sizes(ours: &Checkpoint, theirs: &Checkpoint) -> Self {
        let (relation, sizes) = (relation_of(ours.size().cmp(&theirs.size())), [ours.size(), theirs.size()]);
        Self {
            relation,
            is_by_steps: false,
            is_proven: true,
            sizes,
            parting: None,
            nodes: Default::default(),
            fork: None,
        }
    }
}

/// How the steps of two logs line up.
enum StepOrder {
    /// One log's steps begin with all of the other's. This says which has more.
    Prefix(Ordering),
    /// These are the first two steps that differ.
    Parted([Index; 2]),
}

fn relation_of(order: Ordering) -> Relation {
    match order {
        Ordering::Equal => Relation::Same,
        Ordering::Greater => Relation::Ahead,
        Ordering::Less => Relation::Behind,
    }
}

/// Compares with another log, whose checkpoint one of `keys`, or else of this log's, must have signed.
/// It fetches a number of tiles that is logarithmic in the size.
pub fn compare(reader: &FolderReader, peer: &Peer, keys: &[VerifierKey]) -> Result<Comparison> {
    let own_keys = reader.keys()?;
    let (ours, theirs) =
        (reader.latest_epoch().checkpoint, peer.checkpoint(if keys.is_empty() { &own_keys } else { keys })?);
    let by_size = Comparison::of_sizes(&ours, &theirs);
    if theirs.size() <= ours.size() && reader.root(theirs.size())? == theirs.root() {
        return Ok(by_size);
    }
    let tree = peer.tree(&theirs)?;
    let Some(index) = merkle::first_difference(reader, &tree, ours.size().min(theirs.size()))? else {
        return Ok(by_size);
    };
    let (comparison, parting) = match own_keys.contains(theirs.key()) {
        true => {
            let fork = match theirs.size() <= ours.size() {
                true => ForkProof::between(&theirs, &ours, reader),
                false => ForkProof::between(&ours, &theirs, &tree),
            };
            (
                Comparison { fork: fork?.filter(|proof| proof.verify(theirs.key()).is_ok()), ..by_size },
                [index; 2],
            )
        }
        false => match compare_steps(reader, index, ours.size(), (peer, &theirs, &tree))? {
            StepOrder::Prefix(order) => {
                return Ok(Comparison { relation: relation_of(order), is_by_steps: true, ..by_size });
            }
            StepOrder::Parted(parting) => (Comparison { is_by_steps: true, ..by_size }, parting),
        },
    };
    let nodes = [
        reader.nodes_from(parting[0]).take(SHOWN as usize).filter_map(Result::ok).collect(),
        // Without a token there are only hashes, which is answer enough.
        peer.all(&Follow { from: parting[1].0, wait: 0, limit: Some(SHOWN) }).unwrap_or_default(),
    ];
    Ok(Comparison { relation: Relation::Diverged, parting: Some(parting), nodes, ..comparison })
}

/// Which has more steps from `start` on, or else the first two that differ.
fn compare_steps(
    reader: &FolderReader,
    start: Index,
    size: TreeSize,
    (peer, theirs, tree): (&Peer, &VerifiedCheckpoint, &TileReader<'_, Peer>),
) -> Result<StepOrder> {
    let step =
        |node: Node| Ok::<_, Error>(fingerprint(&node)?.map(|(fingerprint, _)| (node.index, fingerprint)));
    let mut ours =
        reader.nodes_at((start.0..size.0).map(Index)).filter_map(|node| node.and_then(step).transpose());
    let (export, mut verdict) =
        (Export { from: start.0, to: Some(theirs.size().0), ..Export::default() }, None);
    let compared = peer.proven_nodes(&export, tree, |node| {
        let Some((their_index, their_step)) = step(node)? else { return Ok(true) };
        verdict = match ours.next().transpose()? {
            Some((index, own_step)) => {
                (own_step != their_step).then_some(StepOrder::Parted([index, their_index]))
            }
            None => Some(StepOrder::Prefix(Ordering::Less)),
        };
        Ok(verdict.is_none())
    });
    if let Err(
        error @ (Error::Network(
            NetworkError::Reported { .. } | NetworkError::NeedsToken(_) | NetworkError::TokenInClear(_),
        )
        | Error::Key(KeyError::SecretMissing(_))
        | Error::Exchange(ExchangeError::OnlyHashes(_))),
    ) = &compared
    {
        let message =
            format!("the two logs were recorded separately, so only their steps can be compared: {error}");
        return Err(NetworkError::Reported { message, fault: error.fault() }.into());
    }
    compared?;
    verdict.map_or_else(|| Ok(StepOrder::Prefix(ours.next().transpose()?.is_some().cmp(&false))), Ok)
}

/// Compares with a checkpoint, or the one in a proof. That cannot tell where they differ.
pub fn compare_with_checkpoint(
    reader: &FolderReader,
    evidence: &Evidence,
    keys: &[VerifierKey],
) -> Result<Comparison> {
    let (own_keys, ours) = (reader.keys()?, reader.latest_epoch().checkpoint);
    let theirs = evidence.checkpoint().verify(if keys.is_empty() { &own_keys } else { keys })?;
    let by_size = Comparison::of_sizes(&ours, &theirs);
    if theirs.size() > ours.size() {
        let extends = |hashes: &[_]| merkle::check_consistency(hashes, ours.tree(), theirs.tree()).is_ok();
        let is_proven =
            extends(&[]) || matches!(evidence, Evidence::Consistency(proof) if extends(&proof.hashes));
        return Ok(Comparison { is_proven, ..by_size });
    }
    match ForkProof::between(&theirs, &ours, reader)? {
        None => Ok(by_size),
        Some(_) if !own_keys.contains(theirs.key()) && !reader.is_reproducible() => {
            Err(ExchangeError::RecordedSeparately.into())
        }
        Some(proof) => Ok(Comparison {
            relation: Relation::Diverged,
            fork: proof.verify(theirs.key()).is_ok().then_some(proof),
            ..by_size
        }),
    }
}
