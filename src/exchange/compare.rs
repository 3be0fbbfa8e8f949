//! Comparing two logs to find whether they agree, and where they first differ.

use std::cmp::Ordering;

use serde::Serialize;

use super::{
    peer::Peer,
    step_sets::{Look, StepSets},
};
use crate::{
    api::{Answers, Export, Follow},
    error::{Error, ExchangeError, KeyError, NetworkError, Result},
    history::fingerprint,
    log::FolderReader,
    merkle::{self, size::TreeSize, tiles::TileReader},
    node::{Index, Node},
    verify::{Checkpoint, Evidence, ForkProof, VerifiedCheckpoint, VerifierKey},
};

/// The number of nodes that a comparison returns from each log, starting at the first difference.
const SHOWN: u64 = 5;
/// The number of steps that a comparison returns of those that only one log has.
const LISTED: usize = 20;

/// How the local log relates to the log that it is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// The two logs have the same history.
    Same,
    /// The local log has all of the other log, and more.
    Ahead,
    /// The other log has all of the local log, and more.
    Behind,
    /// The two logs differ at some position, so neither extends the other.
    Diverged,
}

/// The result of comparing two logs' sealed nodes: how the logs relate, and where they first differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// The relation of the local log to the other log.
    pub relation: Relation,
    /// Whether the logs were compared by their steps' contents, since they were recorded separately and so have
    /// different ids.
    pub is_by_steps: bool,
    /// Whether the relation is proven. If not, it rests only on the sizes, since a lone checkpoint cannot show what it
    /// extends.
    pub is_proven: bool,
    /// The sizes of the local log and of the other log, in that order.
    pub sizes: [TreeSize; 2],
    /// The indexes of the first difference in the local log and in the other log, if they can be determined.
    pub parting: Option<[Index; 2]>,
    /// The first few nodes of each log from the first difference on, the local log's first. The other log's nodes are
    /// not verified, and are absent if the peer does not give them.
    pub nodes: [Vec<Node>; 2],
    /// If one log has adopted steps of the other's, the number of steps that only the local log has, and the number that only
    /// the other log has. `nodes` then has the first few of each, and the order of the steps does not count.
    pub only: Option<[u64; 2]>,
    /// The proof of a fork, if one key signed both diverging histories.
    pub fork: Option<ForkProof>,
}

impl Comparison {
    fn of_sizes(ours: &Checkpoint, theirs: &Checkpoint) -> Self {
        let relation = relation_of(ours.size().cmp(&theirs.size()));
        let sizes = [ours.size(), theirs.size()];
        Self {
            relation,
            is_by_steps: false,
            is_proven: true,
            sizes,
            parting: None,
            nodes: Default::default(),
            only: None,
            fork: None,
        }
    }

    /// Returns this comparison of sizes with the relation that follows from the steps that only one log has.
    fn with_sets(self, look: &Look<'_>, sets: &StepSets) -> Result<Self> {
        let only = [sets.only_here.count(), sets.only_there.count()];
        let relation = match only {
            [(1..), (1..)] => Relation::Diverged,
            [here, there] => relation_of(here.cmp(&there)),
        };
        let firsts = sets.only_here.iter().next().zip(sets.only_there.iter().next());
        let parting = firsts.map(|(here, there)| [Index(here), Index(there)]);
        let nodes = look.first_of(sets, LISTED)?;
        Ok(Self { relation, is_by_steps: true, parting, nodes, only: Some(only), ..self })
    }
}

/// The result of comparing two logs step by step: one is a prefix of the other, or they diverge.
enum StepOrder {
    /// One log's steps begin with all of the other's. The ordering is `Greater` if the local log has more.
    Prefix(Ordering),
    /// The indexes of the first steps that differ, in the local log and in the other log.
    Parted([Index; 2]),
}

fn relation_of(order: Ordering) -> Relation {
    match order {
        Ordering::Equal => Relation::Same,
        Ordering::Greater => Relation::Ahead,
        Ordering::Less => Relation::Behind,
    }
}

/// Compares the local log's sealed nodes with a peer's. It fetches a number of tiles that is logarithmic in the size.
/// Logs that were recorded separately are compared step by step, which also fetches nodes. If one has adopted steps of the
/// other's, they are compared as sets, which costs only what is new since the last comparison.
///
/// The peer's checkpoint must be signed by one of `keys` or, if `keys` is empty, by one of the local log's keys. It
/// fails if that is not so, or if the peer is unreachable, contradicts its checkpoint, or withholds nodes that are
/// needed.
pub fn compare(reader: &FolderReader, peer: &Peer, keys: &[VerifierKey]) -> Result<Comparison> {
    let own_keys = reader.keys()?;
    let ours = reader.latest_epoch().checkpoint;
    let theirs = peer.checkpoint(if keys.is_empty() { &own_keys } else { keys })?;
    let by_size = Comparison::of_sizes(&ours, &theirs);
    if theirs.size() <= ours.size() && reader.root(theirs.size())? == theirs.root() {
        return Ok(by_size);
    }
    let look = Look { reader, size: ours.size(), peer, theirs: &theirs };
    let is_separate = !own_keys.contains(theirs.key());
    if is_separate && let Some(sets) = look.resume().map_err(needing_steps)? {
        return by_size.with_sets(&look, &sets);
    }
    let tree = peer.tree(&theirs)?;
    let Some(index) = merkle::first_difference(reader, &tree, ours.size().min(theirs.size()))? else {
        return Ok(by_size);
    };
    if is_separate && let Some(sets) = look.begin(index).map_err(needing_steps)? {
        return by_size.with_sets(&look, &sets);
    }
    let (comparison, parting) = match is_separate {
        false => {
            let fork = match theirs.size() <= ours.size() {
                true => ForkProof::between(&theirs, &ours, reader),
                false => ForkProof::between(&ours, &theirs, &tree),
            };
            (
                Comparison { fork: fork?.filter(|proof| proof.verify(theirs.key()).is_ok()), ..by_size },
                [index; 2],
            )
        }
        true => match compare_steps(reader, index, ours.size(), (peer, &theirs, &tree))? {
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

/// Compares the two logs' steps from `start` on, and returns which log has more or where they first differ.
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
    let export = Export { from: start.0, to: Some(theirs.size().0), ..Export::default() };
    let mut verdict = None;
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
    compared.map_err(needing_steps)?;
    verdict.map_or_else(|| Ok(StepOrder::Prefix(ours.next().transpose()?.is_some().cmp(&false))), Ok)
}

/// Adds to a peer's refusal to give its nodes why they are needed.
fn needing_steps(error: Error) -> Error {
    match error {
        Error::Network(
            NetworkError::Reported { .. } | NetworkError::NeedsToken(_) | NetworkError::TokenInClear(_),
        )
        | Error::Key(KeyError::SecretMissing(_))
        | Error::Exchange(ExchangeError::OnlyHashes(_)) => {
            let message = format!(
                "the two logs were recorded separately, so only their steps can be compared: {error}"
            );
            NetworkError::Reported { message, fault: error.fault() }.into()
        }
        error => error,
    }
}

/// Compares the local log with a checkpoint, or with the checkpoint in a proof. This cannot tell where they differ.
///
/// It fails unless the checkpoint is signed by one of `keys` or, if `keys` is empty, by one of the local log's keys. It
/// also fails if the checkpoint is seen to be of a log that was recorded separately.
pub fn compare_with_checkpoint(
    reader: &FolderReader,
    evidence: &Evidence,
    keys: &[VerifierKey],
) -> Result<Comparison> {
    let own_keys = reader.keys()?;
    let ours = reader.latest_epoch().checkpoint;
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
