//! The proxy's side of the Model Context Protocol, on a server's standard input and output.

mod message;
pub(super) mod relay;
pub(super) mod tape;
