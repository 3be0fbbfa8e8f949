//! Pages, an agent's long-term memory. Each is a path with a chain of versions, and each version is a node.

mod folder;
mod merge;
mod page;
mod read;
mod write;

pub use folder::{
    checkout::CheckedOut,
    state::PageFolder,
    store::{PageAuthor, PageStore},
};
pub use page::{Page, PageTier};
pub use read::{diff, get, history, list, with_text};
pub use write::{Author, PageChange, PageOutcome, PageWritten, restore, restore_all, write};
