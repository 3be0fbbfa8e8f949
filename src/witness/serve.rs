//! A witness over HTTP.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    ask::ADD_CHECKPOINT,
    store::{Decision, Declined, MAX_BYTES, WitnessStore},
};
use crate::{
    error::{Result, warn},
    http::{Listen, listen::Listening},
    verify::ConsistencyProof,
};

/// A running HTTP server that cosigns checkpoints as a witness.
pub struct WitnessServer(Listening);

impl WitnessServer {
    /// Starts a server for the witness in `store`.
    ///
    /// It fails if the address or the TLS settings in `listen` cannot be used.
    pub fn start(store: WitnessStore, listen: &Listen) -> Result<Self> {
        let time_limit = listen.limits.time_limit;
        let add = async move |State(store), body: Body| match timeout(time_limit, to_bytes(body, MAX_BYTES))
            .await
        {
            Ok(Ok(body)) => on_a_thread(store, move |store| add_checkpoint(store, &body)).await,
            Ok(Err(_)) => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
            Err(_) => StatusCode::REQUEST_TIMEOUT.into_response(),
        };
        let routes =
            Router::new().route(ADD_CHECKPOINT, post(add)).route("/{origin}/checkpoint", get(latest));
        listen.bind()?.serve(routes.with_state(Arc::new(store))).map(Self)
    }

    /// Returns the URL at which the server can be reached.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// Reads the TLS files again, for new connections, and returns whether the server has any. If that fails, the old
    /// certificate stays in use.
    pub fn reload_tls(&self) -> Result<bool> {
        self.0.reload_tls()
    }

    /// Stops the server, after finishing the requests in progress.
    pub fn stop(self) {
        self.0.stop();
    }
}

fn add_checkpoint(store: &WitnessStore, body: &[u8]) -> Result<Response> {
    let request = match String::from_utf8_lossy(body).parse::<ConsistencyProof>() {
        Ok(request) => request,
        Err(error) => return Ok((StatusCode::BAD_REQUEST, format!("{error}\n")).into_response()),
    };
    Ok(match store.add(&request)? {
        Decision::Cosigned(cosigned) => cosigned
            .to_string()
            .split_inclusive('\n')
            .next_back()
            .unwrap_or_default()
            .to_owned()
            .into_response(),
        Decision::Declined(Declined::UnknownLog) => {
            (StatusCode::NOT_FOUND, "this witness does not know that log\n").into_response()
        }
        Decision::Declined(Declined::Unsigned) => {
            (StatusCode::FORBIDDEN, "the log's key did not sign that checkpoint\n").into_response()
        }
        Decision::Declined(Declined::Backwards) => {
            (StatusCode::BAD_REQUEST, "the old size is above the checkpoint's\n").into_response()
        }
        Decision::Declined(Declined::OtherStart(size)) => {
            (StatusCode::CONFLICT, [(header::CONTENT_TYPE, "text/x.tlog.size")], format!("{size}\n"))
                .into_response()
        }
        Decision::Declined(Declined::Inconsistent) => {
            let origin = request.checkpoint.origin();
            let size = request.checkpoint.size();
            let message = format!(
                "refused a checkpoint of {origin} with {size} nodes, which was not shown to extend the last"
            );
            tracing::warn!("{message}");
            (StatusCode::UNPROCESSABLE_ENTITY, message + "\n").into_response()
        }
    })
}

async fn latest(State(store): State<Arc<WitnessStore>>, Path(origin_hash): Path<String>) -> Response {
    let found = move |store: &WitnessStore| {
        Ok(store
            .latest(&origin_hash)?
            .map(|last| last.to_string())
            .ok_or(StatusCode::NOT_FOUND)
            .into_response())
    };
    on_a_thread(store, found).await
}

async fn on_a_thread(
    store: Arc<WitnessStore>,
    work: impl FnOnce(&WitnessStore) -> Result<Response> + Send + 'static,
) -> Response {
    let answer = spawn_blocking(move || {
        work(&store).inspect_err(|error| warn("a request was not answered", error)).ok()
    })
    .await;
    answer.ok().flatten().unwrap_or_else(|| StatusCode::SERVICE_UNAVAILABLE.into_response())
}
