//! A log over HTTP: the server, its client, and witnesses. Callers block; the runtime stays in here.

mod client;
mod listen;
mod problem;
mod readers;
mod server;
mod viewer;
mod witness;

pub use client::{Client, is_url};
pub use listen::{Limits, Listen, Security};
pub use server::{Route, Server};
pub use viewer::Viewer;
pub use witness::{Asked, WitnessServer, WitnessStore, ask_witnesses};

const JSON: &str = "application/json";
const JSON_LINES: &str = "application/x-ndjson";
const MESSAGE_PACK: &str = "application/vnd.msgpack";
pub(crate) use witness::check_not_behind_witness;
