//! The routes that need no token: checkpoints, tiles and the OpenAPI description.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

use super::shared::Shared;
use crate::{
    http::{blocking::Lane, media_types::JSON, problem::Problem},
    object_store::site::headers_for,
    publish,
};

pub(super) async fn tiles(State(shared): State<Arc<Shared>>, uri: Uri) -> Result<Response, Problem> {
    let path = uri.path().trim_start_matches('/').to_owned();
    let reading = shared.clone();
    let (media_type, caching) = headers_for(&path);
    let place = shared.lanes.enter(Lane::Public, "").await?;
    let read = place.run(move |_| reading.log.readers.reading(|reader| publish::read(reader, &path)));
    // Error messages name the log's files.
    let found = read.await.map_err(Problem::interrupted)?;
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

pub(super) async fn description() -> Response {
    ([(header::CONTENT_TYPE, JSON)], include_str!("../../spec/openapi.json")).into_response()
}
