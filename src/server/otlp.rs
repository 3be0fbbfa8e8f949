//! OTLP/HTTP: the routes for traces and logs, their two encodings, and partial success.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use opentelemetry_proto::tonic::{
    collector::{logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest},
    logs::v1::LogRecord,
    trace::v1::Span,
};
use prost::{Message, bytes::Bytes};
use serde::Serialize;

use super::{
    body::{receive, text_of},
    import::{Prepared, import},
    shared::Shared,
};
use crate::{
    api::{item, routes::ImportOptions},
    error::{Error, Fault, InputError, Result, warn},
    http::{media_types::JSON, problem::Problem},
    import::Format,
    node::{Value, invalid::Invalid},
    tokens::Rights,
};

const PROTOBUF: &str = "application/x-protobuf";
/// The scope of the spans of Node.js's OpenAI instrumentation, whose content comes as logs. A process that ends sends its spans
/// just before those, so they wait this long in order to be stored with their content.
const SENDS_LOGS_LATER: (&str, Duration) =
    ("@opentelemetry/instrumentation-openai", Duration::from_millis(200));

/// One of the signals that the server takes.
struct Signal {
    /// The field of a JSON response that counts the items which were left out.
    rejected_field: &'static str,
    as_json: fn(Vec<u8>) -> Result<Prepared>,
}

pub(super) async fn traces(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let as_json = protobuf_as_json::<ExportTraceServiceRequest, Span>;
    export(shared, request, Signal { rejected_field: "rejectedSpans", as_json }).await
}

pub(super) async fn logs(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let as_json = protobuf_as_json::<ExportLogsServiceRequest, LogRecord>;
    export(shared, request, Signal { rejected_field: "rejectedLogRecords", as_json }).await
}

async fn export(shared: Arc<Shared>, request: Request, signal: Signal) -> Response {
    let (head, body) = request.into_parts();
    let media_type = text_of(&head.headers, header::CONTENT_TYPE);
    let is_protobuf = media_type.starts_with(PROTOBUF);

    let imported = async {
        let (grant, _share) = shared.admit(&head.headers, Rights::APPEND).await?;
        if !is_protobuf && !media_type.starts_with(JSON) {
            let message = format!("OTLP is sent as {PROTOBUF} or {JSON}");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let received = receive(&shared, &grant.id, &head.headers, body).await?;
        let (scope, delay) = SENDS_LOGS_LATER;
        if head.uri.path().ends_with("traces")
            && memchr::memmem::find(&received.bytes, scope.as_bytes()).is_some()
        {
            tokio::time::sleep(delay).await;
        }
        let options = ImportOptions { name: "otlp".into(), format: Some(Format::Otlp) };
        let prepare = if is_protobuf { signal.as_json } else { |json| Ok((json, Some(Vec::new()))) };
        match import(shared, grant, options, received, prepare).await? {
            (imported, rejected) if imported.summary.added + imported.summary.duplicates > 0 => Ok(rejected),
            (_, rejected) => rejected.into_iter().next().map_or(Ok(Vec::new()), |error| Err(error.into())),
        }
    };
    // An answer has the request's encoding. A failure is a google.rpc.Status.
    let mut protobuf = Vec::new();
    let (json, response) = match imported.await {
        Ok(rejected) if rejected.is_empty() => ("{}".into(), StatusCode::OK.into_response()),
        Ok(rejected) => {
            warn("left part of a batch of telemetry out", &rejected[0]);
            let partial =
                PartialSuccess { rejected: rejected.len() as i64, message: rejected[0].to_string() };
            prost::encoding::message::encode(1, &partial, &mut protobuf);
            let fields = format!(
                r#""{}":"{}","errorMessage":{}"#,
                signal.rejected_field,
                partial.rejected,
                Value::from(partial.message)
            );
            (format!(r#"{{"partialSuccess":{{{fields}}}}}"#), StatusCode::OK.into_response())
        }
        Err(problem) => {
            // An exporter drops a batch that gets these statuses, and few exporters show why.
            if let StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::PAYLOAD_TOO_LARGE =
                problem.status
            {
                let error = InputError::Stopped { message: problem.error.clone(), fault: Fault::Input };
                warn("refused a batch of telemetry", &error.into());
            }
            prost::encoding::string::encode(2, &problem.error, &mut protobuf);
            (format!(r#"{{"message":{}}}"#, Value::from(&*problem.error)), problem.into_response())
        }
    };
    let (media_type, body) = if is_protobuf { (PROTOBUF, protobuf) } else { (JSON, json.into_bytes()) };
    let mut response = response.map(|_| body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(media_type));
    response
}

/// The partial success of either signal.
#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = 1)]
    rejected: i64,
    #[prost(string, tag = 2)]
    message: String,
}

/// A request of either signal, with its spans or log records still encoded.
#[derive(Message)]
struct Envelope {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<Group>,
}

/// A resource with its scopes, or a scope with its items, which have the same fields.
#[derive(Message)]
struct Group {
    #[prost(bytes = "bytes", tag = 1)]
    about: Bytes,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    members: Vec<Bytes>,
    #[prost(string, tag = 3)]
    schema_url: String,
}

/// Converts a request `R` to JSON, without those of its items `I` that cannot be decoded.
fn protobuf_as_json<R, I>(bytes: Vec<u8>) -> Result<Prepared>
where
    R: Message + Default + Serialize,
    I: Message + Default,
{
    let malformed = |error: prost::DecodeError| Error::from(Invalid::Shape(error.to_string()));
    let mut rejected = Vec::new();
    let request = match R::decode(&bytes[..]) {
        Ok(request) => request,
        Err(_) => {
            let mut envelope = Envelope::decode(&bytes[..]).map_err(malformed)?;
            for encoded in envelope.resources.iter_mut().flat_map(|resource| &mut resource.members) {
                let mut scope = Group::decode(encoded.clone()).map_err(malformed)?;
                scope.members.retain(|item| {
                    I::decode(item.clone()).map_err(|error| rejected.push(malformed(error))).is_ok()
                });
                *encoded = scope.encode_to_vec().into();
            }
            R::decode(&envelope.encode_to_vec()[..]).map_err(malformed)?
        }
    };
    Ok((Value::built(&item::encode(&request)?).to_string().into(), Some(rejected)))
}
