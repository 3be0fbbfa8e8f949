//! Appends: each request is parsed where it arrives, and one thread commits all that are waiting with one sync.

use std::sync::{Arc, atomic::Ordering::Relaxed, mpsc::Receiver};

use axum::{
    extract::{Request as HttpRequest, State},
    response::Response,
};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    task::spawn_blocking,
};

use super::{body::receive, calls::Encoding, shared::Shared};
use crate::{
    http::problem::Problem,
    ingest::bulk::read_batches,
    log::write::sequencer::{CommitOutcome, CommitRequest, OnRefusal},
    tokens::Rights,
};

/// A larger body is parsed on a thread of its own.
const SMALL_BYTES: usize = 32 << 10;

pub(super) struct Job {
    request: CommitRequest,
    reply: oneshot::Sender<(CommitRequest, CommitOutcome)>,
    share: OwnedSemaphorePermit,
}

pub(super) async fn append(
    State(shared): State<Arc<Shared>>,
    request: HttpRequest,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let rights = shared.authorise(&head.headers, Rights::APPEND)?;
    let received = receive(&shared, &head.headers, body).await?;
    let (bytes, parser) = (received.bytes, shared.clone());
    let batches = match bytes.len() <= SMALL_BYTES {
        true => read_batches(&bytes, &shared.recipe),
        false => spawn_blocking(move || read_batches(&bytes, &parser.recipe))
            .await
            .map_err(Problem::interrupted)?,
    };
    let (mut request, (reply, replied)) =
        (CommitRequest::new(batches?, OnRefusal::DropAll), oneshot::channel());
    if request.batches.iter().any(|batch| batch.has_erased) {
        // The log records those as erasures of its own.
        shared.authorise(&head.headers, Rights::ALL)?;
    }
    request.is_blind = !rights.allow(Rights::PAYLOADS);
    shared
        .queue
        .try_send(Some(Job { request, reply, share: received.share }))
        .map_err(|_| Problem::busy())?;

    let (request, mut outcome) = replied.await.map_err(Problem::interrupted)?;
    if !outcome.to_compare.is_empty() {
        // The archive is waited for here, and not by the thread that commits for everyone.
        let again =
            move || shared.writer().map_or_else(CommitOutcome::failed, |writer| writer.submit(request));
        outcome = spawn_blocking(again).await.map_err(Problem::interrupted)?;
    }
    outcome.error.map_or(Ok(()), Err)?;
    Ok(Encoding::wanted(&head.headers).respond(&outcome.receipts, true)?)
}

pub(super) fn keep_committing(shared: &Shared, queue: &Receiver<Option<Job>>) {
    let mut is_open = true;
    while is_open && let Ok(first) = queue.recv() {
        let waiting = [first].into_iter().chain(queue.try_iter()).inspect(|job| is_open &= job.is_some());
        let (requests, replies): (Vec<_>, Vec<_>) =
            waiting.flatten().map(|job| (job.request, (job.reply, job.share))).unzip();
        if requests.is_empty() {
            continue;
        }
        let outcomes = match shared.writer() {
            Ok(writer) => writer.submit_together(requests),
            Err(error) => {
                requests.into_iter().map(|request| (request, CommitOutcome::failed(error.clone()))).collect()
            }
        };
        let receipts = outcomes.iter().flat_map(|(_, outcome)| &outcome.receipts);
        shared.note_size(receipts.map(|receipt| receipt.index.0 + 1).max().unwrap_or(0));
        shared.metrics.commits.fetch_add(1, Relaxed);
        outcomes
            .iter()
            .filter_map(|(_, outcome)| outcome.error.as_ref())
            .for_each(|error| shared.note_write_failure(error));
        // A client that has gone away finds its nodes when it retries.
        replies.into_iter().zip(outcomes).for_each(|((reply, _), outcome)| _ = reply.send(outcome));
    }
}
