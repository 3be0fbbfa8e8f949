//! Making checkpoints, proofs and bundles.

use crate::{
    api::{
        bundles::GetBundle,
        call::Answers,
        proofs::{GetCheckpoint, ProveNode, ProveSince},
        snapshots::ProveState,
    },
    error::{Error, Result},
    history::{Filter, Period, PeriodBound},
    merkle::TreeSize,
    node::{Field, NodeRef},
    service::backend::Backend,
    verify::{Checkpoint, ConsistencyProof, InclusionProof, Sort, StateProof},
};

/// A handle for getting checkpoints, proofs and bundles from a [`Service`](crate::Service)'s log. If necessary, its
/// methods first seal the log and ask the witnesses to cosign.
#[derive(Clone, Copy)]
pub struct Proofs<'a>(pub(in crate::service) &'a Backend);

/// The checkpoint against which a proof is made.
#[derive(Clone, Debug)]
pub enum ProofTarget {
    /// The checkpoint of the epoch with this number.
    Epoch(u64),
    /// This checkpoint, which one of the log's keys must have signed.
    Checkpoint(Box<Checkpoint>),
}

impl ProofTarget {
    fn text(&self) -> String {
        match self {
            Self::Epoch(number) => number.to_string(),
            Self::Checkpoint(checkpoint) => checkpoint.without_times().to_string(),
        }
    }
}

/// Which nodes a bundle holds.
#[derive(Clone, Debug)]
pub enum BundleOf {
    /// A run's own nodes, with the proof that none is missing.
    Run {
        /// The name of the run to bundle.
        run: String,
        /// The snapshot as of which the run is taken. By default it is a new one.
        snapshot: Option<String>,
    },
    /// Every node that was sealed in a period, with the proof that none is missing.
    Period(Period),
    /// A node and all its causes.
    Causes(NodeRef),
    /// Two nodes, with the proof that one led to the other.
    Path {
        /// The earlier node, which must be a direct or indirect cause of `to`.
        from: NodeRef,
        /// The later node, which `from` is proven to have led to.
        to: NodeRef,
    },
}

impl Proofs<'_> {
    /// Returns the latest sealed checkpoint, with its cosignatures. A server asks for no token. It fails if there is no
    /// log.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let text = match self.0 {
            Backend::Folder(_) => self.0.one(&GetCheckpoint { size: None })?,
            #[cfg(feature = "net")]
            Backend::Server(client) => client.checkpoint()?,
        };
        Ok(text.parse()?)
    }

    /// Returns the checkpoint of exactly this size, which is signed now if no epoch ended there. It fails if the log is
    /// smaller.
    pub fn checkpoint_of_size(&self, size: TreeSize) -> Result<Checkpoint> {
        Ok(self.0.one(&GetCheckpoint { size: Some(size.0) })?.parse()?)
    }

    /// Proves that a node is in the log, and shows only the payloads in `reveal`. Without `at`, the proof is against a
    /// checkpoint that covers the node. It fails if `at` does not cover it.
    pub fn inclusion(
        &self,
        node: impl Into<NodeRef>,
        reveal: &[Field],
        at: Option<&ProofTarget>,
    ) -> Result<InclusionProof> {
        let call =
            ProveNode { node: node.into().into(), reveal: reveal.into(), at: at.map(ProofTarget::text) };
        Ok(self.0.one(&call)?.parse()?)
    }

    /// Proves that the log extends the checkpoint `old`. Without `at`, the proof is against a checkpoint that covers
    /// every node or, in a copy or a replica, the latest one. It fails if the log does not extend `old`.
    pub fn consistency(&self, old: &Checkpoint, at: Option<&ProofTarget>) -> Result<ConsistencyProof> {
        Ok(self
            .0
            .one(&ProveSince { since: old.without_times().to_string(), at: at.map(ProofTarget::text) })?
            .parse()?)
    }

    /// Proves what a run, tag or page was at a snapshot, or that there was none. It chooses the snapshot, and fails,
    /// as [`Snapshots::covering`](crate::service::Snapshots::covering) does.
    pub fn state(
        &self,
        sort: Sort,
        name: &str,
        snapshot: Option<&str>,
        reveal: &[Field],
    ) -> Result<StateProof> {
        let call =
            ProveState { sort, name: name.into(), at: snapshot.map(Into::into), reveal: reveal.into() };
        Ok(self.0.one(&call)?.parse()?)
    }

    /// Returns the bytes of a bundle file, which shows the payloads in `reveal` of the nodes that pass `filter`. It
    /// fails if the filter lets no node pass, or if the bundle would be too large.
    pub fn bundle(&self, of: BundleOf, reveal: &[Field], filter: &Filter) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_bundle(of, reveal, filter, |piece| {
            bytes.extend_from_slice(piece);
            Ok::<_, Error>(())
        })?;
        Ok(bytes)
    }

    /// Makes a bundle as [`Self::bundle`] does, and passes its bytes to `write` in pieces, so that it is never in memory
    /// whole. It also fails as soon as `write` does. After a failure, the pieces so far are of no use.
    pub fn write_bundle<E: From<Error>>(
        &self,
        of: BundleOf,
        reveal: &[Field],
        filter: &Filter,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let call = GetBundle { reveal: reveal.into(), filter: filter.clone(), ..GetBundle::default() };
        let call = match of {
            BundleOf::Run { run, snapshot } => GetBundle { run: Some(run), at: snapshot, ..call },
            BundleOf::Period(Period { from, to }) => {
                let [(from, from_checkpoint), (to, to_checkpoint)] = [from, to].map(spell_bound);
                GetBundle { period: Some(format!("{from}..{to}")), from_checkpoint, to_checkpoint, ..call }
            }
            BundleOf::Causes(node) => GetBundle { causes: Some(node.into()), ..call },
            BundleOf::Path { from, to } => {
                GetBundle { causes: Some(to.into()), path_from: Some(from.into()), ..call }
            }
        };
        self.0.each(&call, |piece| write(&piece?))
    }
}

/// Returns a bound as one side of `FROM..TO`, or else as a checkpoint's text.
fn spell_bound(bound: Option<PeriodBound>) -> (String, Option<String>) {
    match bound {
        None => (String::new(), None),
        Some(PeriodBound::Time(time)) => (time.to_string(), None),
        Some(PeriodBound::Epoch(number)) => (number.to_string(), None),
        Some(PeriodBound::Checkpoint(checkpoint)) => {
            (String::new(), Some(checkpoint.without_times().to_string()))
        }
    }
}
