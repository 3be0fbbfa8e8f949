//! An embedded, append-only Merkle log of what AI agents did and why.
//!
//! Each step is a node that names its causes. A Merkle tree over the nodes is signed at the end of every
//! epoch, so anyone who has the public key can check that a step is in the log, and that the log only grew.
#![cfg_attr(feature = "store", doc = concat!("\n```\n", include_str!("../examples/record_and_prove.rs"), "```\n"))]
//!
//! | to | start at |
//! | --- | --- |
//! | record | `Log`, `Writer` and `Step` |
//! | read and prove | `Reader` |
//! | trace, diff, tag and merge | `history` |
//! | check a proof or a bundle | [`verify::Evidence`] |
//! | import, archive, or meet another log | `import`, `archive` and `exchange`, each with an example |
//! | use a folder and a server alike, or append from async code | `Service` |
//! | tell one failure from another | `error` |
//!
//! | features | what is built |
//! | --- | --- |
//! | none | the light client: [`verify`], [`merkle`] and [`node`], which do no I/O |
//! | `report`, `html` | verdicts in words, tables and samples too, and with `html` the auditor's report |
//! | `cold` | `report`, and checking a cold file on its own |
//! | `store` | `cold` and the embedded engine too, with no async runtime |
//! | `history` | the importers, the history verbs, pages, erasing, exchange with other logs and `Service` too |
//! | `s3` | archives in an S3-compatible store, on top of `store` |
//! | `net` | the server, its client, witnesses and the viewer, on top of `history` and `html` |
//! | default | the `stepseal` command too |

#![cfg_attr(
    all(feature = "cold", not(feature = "store")),
    allow(unused_imports, reason = "the modules that read segments export what only the engine uses")
)]
#![cfg_attr(
    all(feature = "report", not(feature = "history")),
    allow(dead_code, reason = "the core has crate-private helpers that only the history features call")
)]

#[cfg(feature = "history")]
mod align;
#[cfg(feature = "store")]
pub mod anchors;
#[cfg(feature = "history")]
pub mod api;
#[cfg(feature = "store")]
pub mod archive;
#[cfg(feature = "store")]
pub mod audit;
#[cfg(feature = "store")]
pub mod backup;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "net")]
mod client;
#[cfg(feature = "cold")]
pub mod cold_evidence;
#[cfg(feature = "cold")]
pub mod disk;
#[cfg(feature = "store")]
pub mod erasure;
#[cfg(feature = "store")]
pub mod error;
#[cfg(feature = "store")]
mod escapes;
#[cfg(feature = "history")]
pub mod exchange;
#[cfg(feature = "history")]
pub mod export;
#[cfg(feature = "history")]
pub mod history;
#[cfg(feature = "html")]
pub mod html;
#[cfg(feature = "net")]
pub mod http;
#[cfg(feature = "history")]
pub mod import;
#[cfg(feature = "store")]
pub mod ingest;
#[cfg(feature = "store")]
pub mod keys;
#[cfg(any(feature = "history", feature = "html"))]
mod lanes;
#[cfg(feature = "store")]
pub mod log;
#[cfg(feature = "store")]
pub mod masking;
pub mod merkle;
pub mod node;
#[cfg(feature = "cold")]
pub mod object_store;
#[cfg(feature = "history")]
pub mod pages;
#[cfg(feature = "cold")]
mod parallel;
#[cfg(feature = "history")]
pub mod promotion;
#[cfg(feature = "net")]
pub mod proxy;
#[cfg(feature = "store")]
pub mod publish;
#[cfg(feature = "store")]
pub mod repair;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "history")]
mod search;
#[cfg(feature = "cold")]
pub mod segment;
#[cfg(feature = "net")]
pub mod server;
#[cfg(feature = "store")]
pub mod service;
#[cfg(feature = "store")]
pub mod snapshot;
#[cfg(feature = "store")]
pub mod standby;
#[cfg(feature = "history")]
pub mod tokens;
pub mod verify;
#[cfg(feature = "net")]
pub mod viewer;
#[cfg(feature = "store")]
pub mod witness;
#[cfg(feature = "store")]
mod worker;

#[cfg(feature = "store")]
pub use error::{Error, Result};
#[cfg(feature = "store")]
pub use log::{Receipt, Settings};
pub use merkle::TreeSize;
#[cfg(feature = "store")]
pub use node::Step;
pub use node::{Field, Index, Node, NodeId, Value};
#[cfg(feature = "store")]
pub use parallel::limit_threads;
#[cfg(feature = "history")]
pub use service::Service;
#[cfg(feature = "store")]
pub use service::{Log, Reader, Writer};
