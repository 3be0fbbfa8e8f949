//! An embedded, append-only Merkle log of what AI agents did and why.
//!
//! Each step is a node that names its causes. A Merkle tree over the nodes is signed at the end of every
//! epoch, so anyone who has the public key can check that a step is in the log, and that the log only grew.
#![cfg_attr(feature = "store", doc = concat!("\n```\n", include_str!("../examples/record_and_prove.rs"), "```\n"))]
//!
//! | to | start at |
//! | --- | --- |
//! | record | `Log`, `Writer` and `Step` |
//! | read, trace, diff and prove | `Reader` |
//! | check a proof or a bundle | [`verify::Evidence`] |
//! | import, archive, or meet another log | `import`, `archive` and `exchange`, each with an example |
//! | ask a folder and a server alike | `api` |
//!
//! | features | what is built |
//! | --- | --- |
//! | none | the light client: [`verify`], [`merkle`] and [`node`], which do no I/O |
//! | `store` | the embedded engine too, with no async runtime |
//! | `s3` | archives in an S3-compatible store too |
//! | `net` | the server, its client, witnesses, the viewer and reports too |
//! | default | the `stepseal` command too |

pub mod merkle;
pub mod node;
pub mod verify;

#[cfg(feature = "store")]
pub mod api;
#[cfg(feature = "store")]
pub mod archive;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "store")]
pub mod disk;
#[cfg(feature = "store")]
pub mod exchange;
#[cfg(feature = "store")]
pub mod history;
#[cfg(feature = "net")]
pub mod html;
#[cfg(feature = "store")]
pub mod import;
#[cfg(feature = "store")]
pub mod log;
#[cfg(feature = "net")]
pub mod net;
#[cfg(feature = "store")]
mod parallel;
#[cfg(feature = "store")]
pub mod segment;
#[cfg(feature = "store")]
mod stores;

pub use merkle::TreeSize;
pub use node::{Field, Index, Node, NodeId, Value};
#[cfg(feature = "store")]
pub use {
    log::{Error, Log, Reader, Receipt, Result, Settings, Writer},
    node::Step,
    parallel::limit_threads,
};
