//! A small handle for each group of a [`Service`](super::Service)'s methods. Each turns typed arguments into a request.

pub(super) mod erasure;
pub(super) mod history;
pub(super) mod pages;
pub(super) mod proofs;
pub(super) mod snapshots;
pub(super) mod tokens;
