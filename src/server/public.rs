//! The routes that need no token: checkpoints, tiles, the health check and the OpenAPI description.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

use super::shared::{Shared, is_only_readable};
use crate::{
    http::{blocking::blocking, media_types::JSON, problem::Problem},
    object_store::site::headers_for,
    publish,
};

pub(super) async fn tiles(State(shared): State<Arc<Shared>>, uri: Uri) -> Result<Response, Problem> {
    let path = uri.path().trim_start_matches('/').to_owned();
    let reading = shared.clone();
    let (media_type, caching) = headers_for(&path);
    let found = blocking(&shared.public_reads, move || {
        reading.log.readers.reading(|reader| publish::read(reader, &path))
    })
    .await
    .map_err(without_details)?;
    Ok(match found {
        Some(bytes) => {
            ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, caching)], bytes).into_response()
        }
        None => (
            [(header::CACHE_CONTROL, "no-store")],
            Problem::new(StatusCode::NOT_FOUND, "no checkpoint has that tile yet"),
        )
            .into_response(),
    })
}

/// Answers `/healthz`. It fails if the log is damaged or cannot be appended to, except that a log which is served
/// read-only need not accept appends.
pub(super) async fn health(State(shared): State<Arc<Shared>>) -> Result<&'static str, Problem> {
    let checking = shared.clone();
    let check = move || {
        match checking.log.writer().and_then(|writer| writer.check_health()) {
            Err(error) if checking.is_read_only && is_only_readable(&error) => {}
            writes => writes?,
        }
        checking.log.readers.reading(|reader| reader.damage().map_or(Ok("ok\n"), Err))
    };
    blocking(&shared.public_reads, check).await.map_err(without_details)
}

pub(super) async fn description() -> Response {
    ([(header::CONTENT_TYPE, JSON)], include_str!("../../spec/openapi.json")).into_response()
}

/// Replaces any problem but a 429 with a generic 503, because error messages name the log's files.
fn without_details(problem: Problem) -> Problem {
    if problem.status == StatusCode::TOO_MANY_REQUESTS { problem } else { Problem::interrupted(()) }
}
