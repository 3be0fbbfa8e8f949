//! The route that imports a file of another tool's history, and running the importer for it and for OTLP.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    response::Response,
};

use super::{
    append::MEMORY_PER_BYTE,
    body::{Received, receive},
    calls::{Encoding, parameters},
    shared::Shared,
};
use crate::{
    api::routes::ImportOptions,
    error::{Error, Result},
    http::problem::Problem,
    import::{Imported, Importer},
    ingest::Input,
    tokens::{Grant, Rights},
};

/// The rights needed to import a file. They include reading payloads, because only those distinguish a file that has
/// grown from another file of the same name.
pub(super) const NEEDS: Rights = Rights::APPEND.with(Rights::PAYLOADS);
/// How long an import waits for its turn before it gets a 429. Exporters give up after ten seconds, but retry after a
/// 429.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn file(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let (grant, _share) = shared.admit(&head.headers, NEEDS).await?;
    let options = parameters(&head.uri)?;
    let received = receive(&shared, &grant.id, &head.headers, body).await?;
    let (imported, _) = import(shared, grant, options, received, |text| Ok((text, None))).await?;
    Ok(Encoding::wanted(&head.headers).respond(&[imported], false)?)
}

/// A body as text and, if its invalid items are to be left out, the errors of those that have been so far.
pub(super) type Prepared = (Vec<u8>, Option<Vec<Error>>);

/// Imports a body once it is its turn. Returns the result, and the errors of the items that were left out.
pub(super) async fn import(
    shared: Arc<Shared>,
    Grant { rights, sender, .. }: Grant,
    ImportOptions { name, format }: ImportOptions,
    received: Received,
    prepare: fn(Vec<u8>) -> Result<Prepared>,
) -> Result<(Imported, Vec<Error>), Problem> {
    let turn = tokio::time::timeout(QUEUE_TIMEOUT, shared.importing.clone().lock_owned())
        .await
        .map_err(|_| Problem::busy())?;
    let memory = shared.reserve_for_append(received.bytes.len() * MEMORY_PER_BYTE).await?;
    let work = move || {
        let _turn = (turn, memory);
        let _share = received.share;
        let (text, rejected) = prepare(received.bytes)?;
        let input = Input::bytes(&name, text);
        let writer = shared.log.writer()?.on_behalf_of(sender);
        let mut importer =
            Importer::with(&writer, shared.log.readers.take()?, format, !rights.allow(Rights::PAYLOADS));
        importer.rejected = rejected.as_ref().map(|_| Vec::new());
        let imported =
            importer.import(input, Some(&name), &mut |receipts, _| shared.size.raise_past(receipts));
        shared.log.readers.give_back(importer.reader);
        Ok::<_, Error>((imported?, rejected.into_iter().chain(importer.rejected).flatten().collect()))
    };
    Ok(tokio::task::spawn_blocking(work).await.map_err(Problem::interrupted)??)
}
