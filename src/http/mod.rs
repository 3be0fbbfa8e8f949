//! The HTTP code shared by the server, its client, the viewer and witnesses. Its callers block, and need no async
//! runtime of their own.

mod accept;
pub(crate) mod access_log;
pub(crate) mod blocking;
pub(crate) mod connection;
mod crowd;
pub(crate) mod headers;
pub(crate) mod limits;
pub(crate) mod listen;
pub(crate) mod media_types;
pub(crate) mod memory;
pub(crate) mod problem;
mod retry;
pub(crate) mod servers;
pub(crate) mod shares;
mod tls;

pub use connection::is_url;
pub use limits::Limits;
pub use listen::{Listen, Security};
