//! The HTTP server for a log. `spec/openapi.json` describes its routes.

pub(crate) mod append;
mod auth;
mod body;
mod calls;
mod counters;
mod health;
pub(crate) mod import;
mod metrics;
mod observe;
mod options;
mod otlp;
mod public;
mod routes;
mod shared;
mod start;

pub use options::ServerOptions;
pub use routes::Route;
pub use start::Server;
