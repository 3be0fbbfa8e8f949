//! Recording and replaying a program's calls to model APIs and MCP servers, from outside the program.
//!
//! A [`Session`] is one execution of the program. A [`Proxy`] takes its HTTP requests on loopback, and [`relay_mcp`] the messages
//! between it and an MCP server. `docs/record.md` says which nodes those become.
//!
//! ```
//! use std::{process::Command, sync::Arc};
//!
//! use stepseal::{Service, proxy::{Proxy, Session, Upstreams}};
//!
//! # let folder = tempfile::tempdir()?;
//! # let log = stepseal::Log::at(folder.path().join("log")).with_key_dir(folder.path().join("keys"));
//! # log.create_if_missing()?;
//! let session = Session::record(Arc::new(Service::open(&log)), "trip")?;
//! let proxy = Proxy::start(session, Upstreams::from_env()?)?;
//! let status = Command::new("true").envs(proxy.variables()).status()?;
//! assert_eq!(proxy.finish(status)?.recorded, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call;
mod causes;
mod conversation;
mod http;
mod mcp;
mod recorder;
mod replayer;
mod secrets;
mod server;
mod session;

pub use http::upstream::Upstreams;
pub use mcp::{relay::relay_mcp, tape::Tape};
pub use replayer::ReplayOptions;
pub use server::Proxy;
pub use session::{Session, Totals};
