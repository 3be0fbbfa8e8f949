//! The library's behaviour, through its public interface.
#![allow(clippy::unwrap_used)]

mod adopt;
mod append;
mod archive;
mod audit;
mod backup;
mod bundles;
mod chat;
mod cold;
mod compact;
mod compare;
mod concurrency;
mod damage;
mod diff;
mod encrypt;
mod erase;
mod erase_often;
mod folders;
mod fuzzed;
mod golden;
mod golden_privacy;
mod golden_state;
mod headers;
mod history;
mod holds;
mod index;
mod input;
mod keys;

mod masks;
mod merge;
mod merkle;
mod migrate;
mod model_calls;
mod otlp;
mod pages;
mod proofs;
mod query;
mod recovery;
mod repair;
mod replay;
mod replica;
mod retention;
mod roles;
mod rotation;
mod service;
mod spellings;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod tiles;
mod transcripts;
mod values;
mod warnings;
