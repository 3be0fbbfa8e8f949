//! The proxy's side of HTTP: passing requests and responses on unchanged, and storing and replaying them.

mod body;
mod capture;
mod events;
pub(super) mod exchange;
mod playback;
mod request;
pub(super) mod upstream;
