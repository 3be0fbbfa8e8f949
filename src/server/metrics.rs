//! Metrics for Prometheus.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

use super::{counters::RequestLabels, shared::Shared};
use crate::{
    http::{blocking::blocking, problem::Problem},
    tokens::Rights,
};

/// Runs a request, and records how long it took until the response began.
pub(super) async fn count(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let start = Instant::now();
    let response = next.run(request).await;
    let labels = RequestLabels { route, status: response.status().as_u16() };
    shared.counters.request_seconds.get_or_create(&labels).observe(start.elapsed().as_secs_f64());
    response
}

/// Answers `/metrics` with the log's and the server's metrics, in Prometheus's text format.
pub(super) async fn report(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    shared.authorise(&headers, Rights::HEADERS)?;
    let readers = shared.log.readers.clone();
    let read = move || readers.reading(|reader| Ok((reader.size(), reader.latest_epoch())));
    let (size, epoch) = blocking(&shared.reads, read).await?;
    let body_bytes = shared.limits.total_body_bytes - shared.body_bytes.available_permits();
    let failing_witnesses = shared.log.failing_witnesses.load(Relaxed);

    let mut registry = Registry::with_prefix("stepseal");
    for (name, help, value) in [
        ("nodes", "Nodes in the log", size.0),
        ("sealed_nodes", "Nodes under the latest checkpoint", epoch.checkpoint.size().0),
        ("epoch", "The latest epoch's number", epoch.number),
        (
            "sealed_timestamp_seconds",
            "When the latest epoch was sealed",
            (epoch.time.0 / 1_000_000_000).max(0) as u64,
        ),
        ("failing_witnesses", "Witnesses that did not cosign when last asked", failing_witnesses),
        ("body_bytes", "The bodies of requests in progress", body_bytes as u64),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    let commits = shared.log.open_writer().map_or(0, |writer| writer.commits());
    registry.register("commits", "Syncs that appends have shared", ConstCounter::new(commits));
    registry.register(
        "request_seconds",
        "Time until an answer began",
        shared.counters.request_seconds.clone(),
    );

    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map_err(Problem::interrupted)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
