//! Sending HTTP requests to a server, a static host or a witness.

use std::{io::Read, net::IpAddr, time::Duration};

use reqwest::{
    StatusCode, Url,
    blocking::{RequestBuilder, Response},
};

use super::{problem::Problem, retry::send_with_retries};
use crate::{
    error::{Error, Fault, NetworkError, Result},
    node::Value,
    object_store::site,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for a server that sends nothing. A search of a large log can be silent for minutes.
const TIMEOUT: Duration = Duration::from_secs(600);
const TILE_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns whether a location starts with `http://` or `https://`, in any letter case.
pub fn is_url(place: &str) -> bool {
    place
        .split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_ascii_lowercase()))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Returns the error for a failed request, with its root cause, such as a refused connection. The HTTP library's own
/// message leaves that cause out.
pub(crate) fn unreachable(url: &str, error: &(impl std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    Error::Network(NetworkError::Unreachable { place: url.into(), cause: root.unwrap_or(error).to_string() })
}

/// A connection to a server, a static host or a witness. It must not be used from async code.
pub(crate) struct Connection {
    pub http: reqwest::blocking::Client,
    url: String,
    /// Whether a token may be sent on this connection: it uses TLS or loopback, or `STEPSEAL_PLAIN_HTTP` is `1`.
    pub is_private: bool,
}

impl Connection {
    /// Returns a connection to `url`, without making a request. It fails unless `url` is an HTTP or HTTPS URL with no
    /// credentials, query or fragment.
    pub fn new(url: &str) -> Result<Self> {
        let is_bare = |url: &Url| {
            url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        // The error does not quote the URL, which may hold a password.
        let bad = || Error::from(NetworkError::InvalidUrl);
        let parsed = Url::parse(url).ok().filter(|parsed| is_url(url) && is_bare(parsed)).ok_or_else(bad)?;
        let is_loopback = is_loopback(&parsed);
        let url = parsed.as_str().trim_end_matches('/').to_owned();
        let is_tls = parsed.scheme() == "https";

        let mut builder =
            reqwest::blocking::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
        if is_loopback {
            builder = builder.no_proxy();
        }
        if !is_tls {
            // Loading the system's certificates takes longer than most commands.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.https_only(is_tls).build().map_err(|error| unreachable(&url, &error))?;
        let is_private = is_tls
            || is_loopback
            || std::env::var_os("STEPSEAL_PLAIN_HTTP").is_some_and(|value| value == "1");
        Ok(Self { http, url, is_private })
    }

    /// Returns the base URL, without a trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns the request for the checkpoint or tile at `path`, which has no token.
    pub fn public_request(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}/{path}", self.url)).timeout(TILE_TIMEOUT)
    }

    /// Reads the response to a [`Self::public_request`].
    pub fn public_answer(&self, path: &str, response: Response) -> Result<Option<Vec<u8>>> {
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            // This may be a missing object in a bucket that may not be listed, but says nothing against the log.
            StatusCode::FORBIDDEN => {
                let cause = "it answered 403 Forbidden, so the file is not public or does not exist".into();
                Err(NetworkError::Unreachable { place: format!("{}/{path}", self.url), cause }.into())
            }
            _ => self.read(self.accepted(response)?, site::MAX_BYTES).map(Some),
        }
    }

    /// Posts to `url` with no token and no retries. Returns the response's status and body, even for an error status.
    pub fn post(
        &self,
        url: &str,
        media_type: Option<&str>,
        body: Vec<u8>,
        time_limit: Duration,
    ) -> Result<(StatusCode, Vec<u8>)> {
        let mut request = self.http.post(url).body(body).timeout(time_limit);
        if let Some(media_type) = media_type {
            request = request.header(reqwest::header::CONTENT_TYPE, media_type);
        }
        let response = request.send().map_err(|error| unreachable(&self.url, &error))?;
        Ok((response.status(), self.read(response, 64 << 10)?))
    }

    pub fn accepted(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.read(response, 1 << 20)?;
        let problem = Value::from_json_bytes(&body).and_then(|value| value.decode::<Problem>());
        let message = || {
            let hint = if status == StatusCode::NOT_FOUND {
                "; a published log has only hashes, and no nodes"
            } else {
                ""
            };
            format!("{} answered {status}{hint}", self.url)
        };
        Err(problem.map_or_else(
            |_| Error::Network(NetworkError::Reported { message: message(), fault: Fault::System }),
            Error::from,
        ))
    }

    pub fn read(&self, response: Response, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        response.take(limit).read_to_end(&mut bytes).map_err(|error| unreachable(&self.url, &error))?;
        Ok(bytes)
    }

    /// Sends a request, and retries it while the server is busy. It fails if the server cannot be reached.
    pub fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        send_with_retries(request).map_err(|error| unreachable(&self.url, &error))
    }
}
