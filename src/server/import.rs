//! The routes that import OTLP/HTTP traces and files of other tools' histories. Both use the importer.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use super::{
    append::MEMORY_PER_BYTE,
    body::{Received, receive, text_of},
    calls::{Encoding, parameters},
    shared::Shared,
};
use crate::{
    api::{item, routes::ImportOptions},
    error::{Error, Fault, InputError, Result, warn},
    http::{media_types::JSON, problem::Problem},
    import::{Format, Imported, Importer},
    ingest::Input,
    node::{Value, invalid::Invalid},
    tokens::{Grant, Rights},
};

/// The rights needed to import a file. They include reading payloads, because only those distinguish a file that has
/// grown from another file of the same name.
pub(super) const NEEDS: Rights = Rights::APPEND.with(Rights::PAYLOADS);
const PROTOBUF: &str = "application/x-protobuf";
/// How long an import waits for its turn before it gets a 429. Exporters give up after ten seconds, but retry after a
/// 429.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn file(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let (grant, _share) = shared.admit(&head.headers, NEEDS).await?;
    let options = parameters(&head.uri)?;
    let received = receive(&shared, &grant.id, &head.headers, body).await?;
    Ok(Encoding::wanted(&head.headers)
        .respond(&[import(shared, grant, options, received, Ok).await?], false)?)
}

pub(super) async fn traces(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let media_type = text_of(&head.headers, header::CONTENT_TYPE);
    let is_protobuf = media_type.starts_with(PROTOBUF);

    let imported = async {
        let (grant, _share) = shared.admit(&head.headers, Rights::APPEND).await?;
        if !is_protobuf && !media_type.starts_with(JSON) {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("OTLP is sent as {PROTOBUF} or {JSON}"),
            ));
        }
        let received = receive(&shared, &grant.id, &head.headers, body).await?;
        let options = ImportOptions { name: "otlp".into(), format: Some(Format::Otlp) };
        import(shared, grant, options, received, if is_protobuf { protobuf_as_json } else { Ok }).await
    };
    // An answer has the request's encoding. Success is an empty message, and failure a google.rpc.Status.
    let (message, mut response) = match imported.await {
        Ok(_) => (None, StatusCode::OK.into_response()),
        Err(problem) => {
            // An exporter drops a batch that gets these statuses, and few exporters show why.
            if let StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::PAYLOAD_TOO_LARGE =
                problem.status
            {
                let error = InputError::Stopped { message: problem.error.clone(), fault: Fault::Input };
                warn("refused a batch of spans", &error.into());
            }
            (Some(problem.error.clone()), problem.into_response())
        }
    };
    let mut body = Vec::new();
    match (is_protobuf, message) {
        (true, message) => {
            message.iter().for_each(|message| prost::encoding::string::encode(2, message, &mut body))
        }
        (false, None) => body.extend(b"{}"),
        (false, Some(message)) => body.extend(format!(r#"{{"message":{}}}"#, Value::from(message)).bytes()),
    }
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static(if is_protobuf { PROTOBUF } else { JSON }),
    );
    response.map(|_| body.into())
}

fn protobuf_as_json(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let request =
        ExportTraceServiceRequest::decode(&bytes[..]).map_err(|error| Invalid::Shape(error.to_string()))?;
    Ok(Value::built(&item::encode(&request)?).to_string().into())
}

async fn import(
    shared: Arc<Shared>,
    Grant { rights, sender, .. }: Grant,
    ImportOptions { name, format }: ImportOptions,
    received: Received,
    as_text: fn(Vec<u8>) -> Result<Vec<u8>>,
) -> Result<Imported, Problem> {
    let turn = tokio::time::timeout(QUEUE_TIMEOUT, shared.importing.clone().lock_owned())
        .await
        .map_err(|_| Problem::busy())?;
    let memory = shared.reserve_for_append(received.bytes.len() * MEMORY_PER_BYTE).await?;
    let work = move || {
        let _turn = (turn, memory);
        let _share = received.share;
        let input = Input::bytes(&name, as_text(received.bytes)?);
        let writer = shared.log.writer()?.on_behalf_of(sender);
        let mut importer =
            Importer::with(&writer, shared.log.readers.take()?, format, !rights.allow(Rights::PAYLOADS));
        let imported =
            importer.import(input, Some(&name), &mut |receipts, _| shared.size.raise_past(receipts));
        shared.log.readers.give_back(importer.reader);
        Ok::<_, Error>(imported?)
    };
    Ok(tokio::task::spawn_blocking(work).await.map_err(Problem::interrupted)??)
}
