//! Pages as a folder of files.
//!
//! A hidden file there says which version each file was when it was last synced or checked out. That tells an edit
//! from a stale copy, and a deleted file from a page that was written since.

pub(super) mod checkout;
pub(super) mod state;
pub(super) mod store;
mod sync;
