//! What happens around every request: timing it, logging a refusal, and refusing all once the folder has been replaced.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{counters::RequestLabels, routes::is_public, shared::Shared};
use crate::{
    error::{Error, StandbyError},
    http::{
        access_log::{Origin, SessionToken},
        headers::bearer,
        problem::Problem,
    },
    tokens,
};

pub(super) async fn observe(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let origin = Origin::of(request.extensions());
    let claimed = bearer(request.headers()).and_then(tokens::claimed_id).map(str::to_owned);
    let start = Instant::now();
    // A monitor would take a replaced folder's checkpoint for a rollback, and its revoked tokens are still on its disk.
    let mut response = match shared.is_replaced.load(Relaxed) {
        true => Problem::from(Error::from(StandbyError::Replaced)).into_response(),
        false => next.run(request).await,
    };
    let status = response.status();
    if status.is_client_error() || status.is_server_error() {
        let in_session = response.extensions().get().map(|SessionToken(id)| &**id);
        origin.refused(status, in_session.or(claimed.as_deref()));
    }
    if is_public(&origin.route) {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
    let labels = RequestLabels { route: origin.route, status: status.as_u16() };
    shared.counters.request_seconds.get_or_create(&labels).observe(start.elapsed().as_secs_f64());
    response
}
