//! Appends: each request is parsed where it arrives, and joins the writer's group commit.

use std::sync::Arc;

use axum::{
    extract::{Request as HttpRequest, State},
    response::Response,
};
use tokio::task::spawn_blocking;

use super::{body::receive, calls::Encoding, shared::Shared};
use crate::{
    http::problem::Problem,
    ingest::bulk::{BatchTarget, read_batches},
    log::write::sequencer::{CommitRequest, OnRefusal},
    tokens::{Grant, Rights},
};

/// The largest body that is parsed on the request's own task. A larger one goes to a blocking thread.
const SMALL_BYTES: usize = 32 << 10;

pub(super) async fn append(
    State(shared): State<Arc<Shared>>,
    request: HttpRequest,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let Grant { rights, sender, .. } = shared.authorise(&head.headers, Rights::APPEND)?;
    let received = receive(&shared, &head.headers, body).await?;
    let bytes = received.bytes;
    let target = BatchTarget::Of(shared.folder.clone(), Some(sender));
    let batches = match bytes.len() <= SMALL_BYTES {
        true => read_batches(&bytes, &target),
        false => spawn_blocking(move || read_batches(&bytes, &target)).await.map_err(Problem::interrupted)?,
    };
    let mut request = CommitRequest::new(batches?, OnRefusal::DropAll);
    if request.batches.iter().any(|batch| batch.has_erased) {
        // The log records nodes that arrive erased as erasures of its own, which needs all rights.
        shared.authorise(&head.headers, Rights::ALL)?;
    }
    request.is_blind = !rights.allow(Rights::PAYLOADS);
    request.reservation = Some(Box::new(received.share));
    let writer = match shared.log.open_writer() {
        Some(writer) => writer,
        None => {
            let opening = shared.clone();
            spawn_blocking(move || opening.log.writer()).await.map_err(Problem::interrupted)??
        }
    };
    // A client that goes away meanwhile finds its nodes when it retries.
    let receipts = writer.submit_request(request).await?;
    shared.size.raise_past(&receipts);
    Ok(Encoding::wanted(&head.headers).respond(&receipts, true)?)
}
