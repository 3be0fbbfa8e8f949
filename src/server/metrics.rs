//! Counts for Prometheus, in its text format.

use std::{
    collections::BTreeMap,
    fmt::Write,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::shared::Shared;
use crate::{
    http::{blocking::blocking, problem::Problem},
    parallel::locked,
    tokens::Rights,
};

#[derive(Default)]
pub(super) struct Metrics {
    /// How many there were and their seconds until the answer began, by route and status.
    requests: Mutex<BTreeMap<(String, u16), (u64, f64)>>,
    pub commits: AtomicU64,
    pub failing_witnesses: AtomicU64,
}

pub(super) async fn count(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    // The route and not the path, so that no client can make up labels.
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let start = Instant::now();
    let response = next.run(request).await;
    let mut requests = locked(&shared.metrics.requests);
    let (count, seconds) = requests.entry((route, response.status().as_u16())).or_default();
    (*count, *seconds) = (*count + 1, *seconds + start.elapsed().as_secs_f64());
    response
}

pub(super) async fn report(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    shared.authorise(&headers, Rights::HEADERS)?;
    let reading = shared.clone();
    let (size, epoch) =
        blocking(&shared.reads, move || reading.reading(|reader| Ok((reader.size(), reader.latest_epoch()))))
            .await?;
    let (Metrics { requests, commits, failing_witnesses }, mut text) = (&shared.metrics, String::new());
    for (name, kind, help, value) in [
        ("nodes", "gauge", "Nodes in the log.", size.0),
        ("sealed_nodes", "gauge", "Nodes under the latest checkpoint.", epoch.checkpoint.size().0),
        ("epoch", "gauge", "The latest epoch's number.", epoch.number),
        (
            "sealed_timestamp_seconds",
            "gauge",
            "When it was sealed.",
            (epoch.time.0 / 1_000_000_000).max(0) as u64,
        ),
        ("commits_total", "counter", "Syncs that appends have shared.", commits.load(Relaxed)),
        (
            "failing_witnesses",
            "gauge",
            "Witnesses that did not cosign when last asked.",
            failing_witnesses.load(Relaxed),
        ),
        (
            "body_bytes",
            "gauge",
            "The bodies of requests in progress.",
            (shared.limits.total_body_bytes - shared.body_bytes.available_permits()) as u64,
        ),
    ] {
        let _ = write!(
            text,
            "# HELP stepseal_{name} {help}\n# TYPE stepseal_{name} {kind}\nstepseal_{name} {value}\n"
        );
    }
    text += "# HELP stepseal_request_seconds Time until an answer began.\n# TYPE stepseal_request_seconds summary\n";
    for ((route, status), (count, seconds)) in locked(requests).iter() {
        let labels = format!(r#"{{route="{route}",status="{status}"}}"#);
        let _ = write!(
            text,
            "stepseal_request_seconds_sum{labels} {seconds}\nstepseal_request_seconds_count{labels} {count}\n"
        );
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
