//! The light client: checks checkpoints and proofs with a public key alone. Nothing here does I/O.
//!
//! Text is first parsed, which proves nothing, and then verified against a key that the caller trusts.
//!
//! ```
//! use stepseal::verify::{InclusionProof, VerifierKey};
//!
//! let key: VerifierKey = include_str!("../../spec/vectors/key.vkey").parse()?;
//! let proof: InclusionProof = include_str!("../../spec/vectors/revealed.tlog-proof").parse()?;
//! let proven = proof.verify(&key)?;
//! assert_eq!(proven.node.header.kind, "tool_call");
//! # Ok::<(), stepseal::verify::VerifyError>(())
//! ```

pub(crate) mod bundle;
pub(crate) mod carried;
pub(crate) mod checkpoint;
pub(crate) mod citation;
mod consistency;
mod cosignature;
pub(crate) mod disclosure;
pub(crate) mod error;
mod evidence;
mod fork;
pub(crate) mod inclusion;
mod key;
pub(crate) mod lines;
mod options;
mod policy;
mod signature;
pub(crate) mod snapshot;
pub(crate) mod state;
pub(crate) mod time;
mod verdict;

pub use bundle::{
    Bundle, BundleFile, MAX_BUNDLE_BYTES, ProvenBundle, Shown, Whole,
    period::{
        DatedNode, ErasureUse, PeriodFile, ProvenPeriod, Tally, TokenUse, each_in_periods, verify_periods,
    },
};
pub use checkpoint::{Checkpoint, VerifiedCheckpoint};
pub use citation::{Citation, Citations};
pub use consistency::{ConsistencyProof, ProvenExtension};
pub use cosignature::{Cosignature, WitnessKey};
pub use error::VerifyError;
pub use evidence::Evidence;
pub use fork::{ForkProof, ProvenFork};
pub use inclusion::{InclusionProof, ProvenNode};
pub use key::{Trusted, VerifierKey};
pub use lines::MAX_PROOF_BYTES;
pub use options::VerifyOptions;
pub use policy::Policy;
pub use snapshot::{Entry, Snapshot, Sort, Subject};
pub use state::{ProvenState, StateProof, Stated};
pub use time::{
    TimestampRoots,
    anchor::{Anchor, OutsideTime},
    times::{Discrepancy, Times},
};
pub use verdict::Verdict;
