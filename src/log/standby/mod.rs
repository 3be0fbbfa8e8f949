//! What a standby store holds, and what a primary remembers of it. `spec/standby.md` has the formats and the protocol.

pub(crate) mod head;
pub(crate) mod notes;
pub(crate) mod pieces;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod store;
