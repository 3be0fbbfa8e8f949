//! Pages as a folder of files.
//!
//! A hidden file in the folder records each file's version at its last sync or checkout. That distinguishes an edit
//! from a stale copy, and a deleted file from a page that was written since.

pub(super) mod checkout;
pub(super) mod state;
pub(super) mod store;
mod sync;
