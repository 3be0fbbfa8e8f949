//! Reading a request's body, within the limits.

use std::{io::Read, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
};
use flate2::read::MultiGzDecoder;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::shared::Shared;
use crate::http::{problem::Problem, shares::Share};

const SLOWEST_BYTES_PER_SECOND: f64 = (64 << 10) as f64;
const INFLATE_BYTES: u64 = 256 << 10;

/// A request's body, which counts against the server's limit on all bodies until `share` is dropped.
pub(super) struct Received {
    pub bytes: Vec<u8>,
    pub share: Share,
    limit: usize,
}

impl Received {
    fn add(&mut self, more: &[u8]) -> Result<(), Problem> {
        if self.bytes.len() + more.len() > self.limit {
            return Err(too_large(self.limit));
        }
        self.share.grow(more.len())?;
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    fn inflated(mut self) -> Result<Self, Problem> {
        let packed = std::mem::take(&mut self.bytes);
        let mut decoder = MultiGzDecoder::new(&packed[..]);
        let mut piece = Vec::new();
        let not_gzip =
            |cause| Problem::new(StatusCode::BAD_REQUEST, format!("the body is not gzip: {cause}"));
        while decoder.by_ref().take(INFLATE_BYTES).read_to_end(&mut piece).map_err(not_gzip)? > 0 {
            self.add(&piece)?;
            piece.clear();
        }
        self.share.shrink_to(self.bytes.len());
        Ok(self)
    }
}

fn too_large(limit: usize) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over {limit} bytes, after decompression; split it"),
    )
}

pub(super) fn text_of(headers: &HeaderMap, name: header::HeaderName) -> String {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim().to_ascii_lowercase()
}

/// Reads and decompresses a request's whole body. It fails if the body exceeds the server's limits, arrives too slowly,
/// is cut short, or has any compression but valid gzip.
pub(super) async fn receive(
    shared: &Shared,
    token: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Received, Problem> {
    let limit = shared.limits.body_bytes;
    let time_limit = shared.limits.time_limit;
    let is_packed = match &*text_of(headers, header::CONTENT_ENCODING) {
        "" | "identity" => false,
        "gzip" => true,
        _ => {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the only compression that is taken is gzip",
            ));
        }
    };
    if text_of(headers, header::CONTENT_LENGTH).parse().is_ok_and(|length: u64| length > limit as u64) {
        return Err(too_large(limit));
    }
    let mut received = Received { bytes: Vec::new(), share: shared.body_bytes.empty(token), limit };
    let mut pieces = body.into_data_stream();
    let start = Instant::now();
    loop {
        let earned = Duration::from_secs_f64(received.bytes.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        match timeout_at((start + earned).min(Instant::now()) + time_limit, pieces.next()).await {
            Ok(Some(Ok(piece))) => received.add(&piece)?,
            Ok(Some(Err(_))) => return Err(Problem::new(StatusCode::BAD_REQUEST, "the body was cut short")),
            Ok(None) if is_packed => {
                return tokio::task::spawn_blocking(|| received.inflated())
                    .await
                    .map_err(Problem::interrupted)?;
            }
            Ok(None) => return Ok(received),
            Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")),
        }
    }
}
