//! Appends: each request is parsed where it arrives, and joins the writer's group commit.

use std::sync::Arc;

use axum::{
    extract::{Request as HttpRequest, State},
    http::StatusCode,
    response::Response,
};
use tokio::task::spawn_blocking;

use super::{
    body::{Received, receive},
    calls::Encoding,
    shared::Shared,
};
use crate::{
    http::problem::Problem,
    ingest::bulk::{BatchTarget, read_batches},
    log::write::sequencer::{CommitRequest, OnRefusal},
    tokens::{Grant, Rights},
};

/// The largest body, and the most nodes, of an append that is parsed on the request's own task and waits for no memory.
const SMALL_BYTES: usize = 32 << 10;
const SMALL_NODES: usize = 256;
/// The memory that a node takes while it is committed, besides its bytes.
const MEMORY_PER_NODE: usize = 400;
/// The memory that a body can take for each of its bytes, which it does if its nodes are as small as nodes can be.
pub(super) const MEMORY_PER_BYTE: usize = 48;

pub(super) async fn append(
    State(shared): State<Arc<Shared>>,
    request: HttpRequest,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let (Grant { id, rights, sender }, _share) = shared.admit(&head.headers, Rights::APPEND).await?;
    let Received { bytes, share, .. } = receive(&shared, &id, &head.headers, body).await?;
    let target = BatchTarget::Of(shared.folder.clone(), Some(sender));
    let max_nodes = shared.limits.append_nodes();
    let small = if bytes.len() <= SMALL_BYTES { read_batches(&bytes, &target, SMALL_NODES)? } else { None };
    let (batches, memory) = match small {
        Some(batches) => (batches, None),
        None => {
            let memory = shared.reserve_for_append(bytes.len() * MEMORY_PER_BYTE).await?;
            let parse = move || read_batches(&bytes, &target, max_nodes).map(|batches| (batches, memory));
            let (batches, mut memory) = spawn_blocking(parse).await.map_err(Problem::interrupted)??;
            let batches = batches.ok_or_else(|| too_many(max_nodes))?;
            let needed: usize =
                batches.iter().map(|batch| 3 * batch.bytes() + MEMORY_PER_NODE * batch.len()).sum();
            drop(memory.split(memory.num_permits().saturating_sub(needed)));
            (batches, Some(memory))
        }
    };
    let mut request = CommitRequest::new(batches, OnRefusal::DropAll);
    if request.batches.iter().any(|batch| batch.has_erased) {
        // The log records nodes that arrive erased as erasures of its own, which needs all rights.
        shared.authorise(&head.headers, Rights::ALL)?;
    }
    request.is_blind = !rights.allow(Rights::PAYLOADS);
    request.reservation = Some(Box::new((share, memory)));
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

fn too_many(max_nodes: usize) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body has over {max_nodes} nodes; split it"))
}
