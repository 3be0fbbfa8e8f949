//! The HTTP code shared by the server, its client, the viewer and witnesses. Its callers block, and need no async
//! runtime of their own.

pub(crate) mod blocking;
pub(crate) mod connection;
pub(crate) mod headers;
pub(crate) mod listen;
pub(crate) mod media_types;
pub(crate) mod problem;
mod retry;

pub use connection::is_url;
pub use listen::{Limits, Listen, Security};
