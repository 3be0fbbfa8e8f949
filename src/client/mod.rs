//! The client of a log's server.

mod remote;

pub use remote::Client;
