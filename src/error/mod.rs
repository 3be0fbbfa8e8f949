//! What can go wrong. [`Error`] has one variant for each layer, which callers can match on.

mod archive;
mod consistency;
mod erasure;
mod exchange;
mod fault;
mod folder;
mod history;
mod input;
mod key;
mod lookup;
mod network;
mod page;
mod proof;
mod refusal;
mod role;
mod setting;
pub(crate) mod top;
pub(crate) mod warning;

pub use archive::ArchiveError;
pub use consistency::ConsistencyError;
pub use erasure::{EpochTime, ErasureError};
pub use exchange::ExchangeError;
pub use fault::Fault;
pub use folder::FolderError;
pub use history::HistoryError;
pub use input::InputError;
pub use key::KeyError;
pub use lookup::LookupError;
pub use network::NetworkError;
pub use page::PageError;
pub use proof::ProofError;
pub use refusal::Refusal;
pub use role::RoleError;
pub use setting::SettingError;
pub use top::{Error, Result};
pub(crate) use warning::warn;
