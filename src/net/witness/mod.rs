//! Both ends of c2sp.org/tlog-witness.

mod ask;
mod serve;
mod store;

pub(crate) use ask::check_not_behind_witness;
pub use ask::{Asked, ask_witnesses};
pub use serve::WitnessServer;
pub use store::WitnessStore;

const ADD_CHECKPOINT: &str = "/add-checkpoint";
