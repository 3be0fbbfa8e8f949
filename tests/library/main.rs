//! The library's behaviour, through its public interface.
#![allow(clippy::unwrap_used)]

mod append;
mod archive;
mod audit;
mod backup;
mod chat;
mod cold;
mod compact;
mod concurrency;
mod damage;
mod fuzzed;
mod golden;
mod index;
mod input;
mod keys;
mod merkle;
mod proofs;
mod recovery;
mod repair;
mod rotation;
#[path = "../support/mod.rs"]
mod support;
mod values;
