//! What the server, its client, the viewer and witnesses need of HTTP. Callers block, and the runtime stays in here.

pub(crate) mod bearer;
pub(crate) mod blocking;
pub(crate) mod connection;
pub(crate) mod listen;
pub(crate) mod media_types;
pub(crate) mod problem;

pub use connection::is_url;
pub use listen::{Limits, Listen, Security};
