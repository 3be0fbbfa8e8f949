//! The RFC 6962 Merkle tree over node ids: roots, proofs and their checks. Nothing here does I/O.

mod check;
pub(crate) mod hash;
#[cfg(all(feature = "store", target_arch = "x86_64"))]
mod kernel;
mod many;
mod prove;
pub(crate) mod size;
pub mod sparse;
pub(crate) mod subtrees;
pub mod tiles;
mod tree;

pub use check::{BadProof, check_consistency, check_inclusion};
pub use hash::Hash;
#[cfg(feature = "store")]
pub(crate) use hash::{GROUP, KEPT_LEVEL, fold};
pub use many::{check_many, prove_many};
#[cfg(feature = "net")]
pub(crate) use prove::siblings_of;
pub use prove::{first_difference, prove_consistency, prove_inclusion, root};
pub use size::TreeSize;
pub use subtrees::Subtrees;
pub use tree::Tree;
#[cfg(feature = "store")]
pub(crate) use tree::{kept_count, kept_position, root_of_group};
