//! One log and another: comparing, watching, replicating, adopting and publishing.
//!
//! Nothing that a [`Peer`] says is believed until it leads to a checkpoint that a trusted key has signed.

mod adopt;
mod compare;
mod monitor;
mod peer;
mod publish;
mod pull;

pub use adopt::{AdoptOptions, Adopted};
pub use compare::{Comparison, Relation};
pub use monitor::{Seen, monitor};
pub use peer::Peer;
pub use publish::Published;
pub use pull::Pulled;
