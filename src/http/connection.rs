//! Asking a server, a static host or a witness over HTTP.

use std::time::Duration;

use crate::error::{Error, NetworkError};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it may be silent. A search of a large log is, for a while.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(600);
pub(crate) const TILE_TIMEOUT: Duration = Duration::from_secs(30);
/// A busy server is asked again after 50 ms, and then after twice as long each time.
pub(crate) const RETRIES: u32 = 9;

/// Whether a place is to be reached over HTTP.
pub fn is_url(place: &str) -> bool {
    place
        .split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_ascii_lowercase()))
}

/// The library's own message leaves out the root cause, such as a refused connection.
pub(crate) fn unreachable(url: &str, error: &(impl std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    Error::Network(NetworkError::Unreachable { place: url.into(), cause: root.unwrap_or(error).to_string() })
}
