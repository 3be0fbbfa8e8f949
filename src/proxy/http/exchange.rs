//! One request and its response, from the program to the upstream or the recording and back.

use std::{io, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::Response,
};
use futures_util::stream;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{
    capture::Capture,
    playback::Playback,
    request::call_of,
    upstream::{Provider, Upstreams},
};
use crate::{
    error::{Error, Result},
    http::{connection::unreachable, media_types::JSON},
    node::Value,
    proxy::{
        call::{Call, Decision, Interruption, Outcome},
        session::Session,
    },
};

/// The size limit of a request's body, which is held in memory. It is that of the largest file that the providers take.
const MAX_BODY_BYTES: usize = 513 << 20;
/// The most of a response that is held back until it is durable, unless it is a stream.
const MAX_HELD_BYTES: usize = 16 << 20;
/// How long a client gets to read what it has been sent, before its connection is broken.
const BEFORE_BREAKING: Duration = Duration::from_millis(50);
/// The headers that are about one connection, and are not passed on to the next.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
];

/// Answers a request for a provider's `target` through `reply`, and returns when the response has ended.
pub(in crate::proxy) async fn run(
    session: &Session,
    upstreams: &Upstreams,
    (provider, target): (Provider, &str),
    request: Request,
    reply: oneshot::Sender<Response>,
) {
    let mut client = Client::Waiting(reply);
    let (mut head, body) = request.into_parts();
    let Some(url) = upstreams.url(provider, target) else {
        return client.refuse(StatusCode::BAD_REQUEST, "the path leads out of the upstream's base URL").await;
    };
    if head.headers.contains_key(header::UPGRADE) && head.headers.contains_key(header::SEC_WEBSOCKET_KEY) {
        return client.refuse(StatusCode::UPGRADE_REQUIRED, "WebSockets cannot be recorded; use HTTP").await;
    }
    let Ok(body) = axum::body::to_bytes(body, MAX_BODY_BYTES).await else {
        return client
            .refuse(StatusCode::PAYLOAD_TOO_LARGE, "the request is over 513 MiB, or was cut short")
            .await;
    };
    let answer = async {
        let call = call_of(&head, (provider, target), &body, &session.secrets)?;
        match session.begin(call.clone()).await? {
            Decision::Answer(outcome) => play(&outcome, &mut client).await?,
            Decision::Miss(why) => client.refuse(StatusCode::BAD_REQUEST, &why).await,
            Decision::Forward(ticket) => {
                drop_hop_by_hop(&mut head.headers);
                // A stream must be read as it goes by, to find its last event.
                head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
                let request =
                    upstreams.client(provider)?.request(head.method, url).headers(head.headers).body(body);
                Forwarding { session, call, ticket }.run(request, provider, &mut client).await?;
            }
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = answer.await {
        crate::error::warn("a call was failed, since it could not be recorded or replayed", &error);
        client.refuse(StatusCode::BAD_GATEWAY, &error.to_string()).await;
    }
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|names| names.to_str().ok());
    let named: Vec<_> = named.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

async fn play(outcome: &Outcome, client: &mut Client) -> Result<()> {
    let Some(Playback { status, headers, chunks, breaks_after }) = Playback::of(outcome)? else {
        client.refuse(StatusCode::BAD_REQUEST, "the answer to this call was too large to record").await;
        return Ok(());
    };
    if let Some(status) = status {
        client.begin(status, headers);
        client.send(chunks).await;
    }
    if let Some(time) = breaks_after {
        let _ = timeout(time, client.leaves()).await;
        client
            .refuse(StatusCode::GATEWAY_TIMEOUT, "in the recording, the program stopped waiting for this")
            .await;
    }
    Ok(())
}

/// A call that is durable, and is being made.
struct Forwarding<'a> {
    session: &'a Session,
    call: Call,
    ticket: u64,
}

impl Forwarding<'_> {
    async fn record(&self, capture: Capture, interrupted_by: Option<Interruption>) -> Result<()> {
        self.session.end(self.ticket, capture.outcome(&self.call, interrupted_by)?).await
    }

    async fn run(
        self,
        request: reqwest::RequestBuilder,
        provider: Provider,
        client: &mut Client,
    ) -> Result<()> {
        let sent = tokio::select! {
            sent = request.send() => sent,
            () = client.leaves() => return self.record(Capture::default(), Some(Interruption::Client)).await,
        };
        // The error's own text has the URL, and so perhaps a credential.
        let mut response = sent.unwrap_or_else(|error| {
            let message = unreachable(provider.variable(), &error.without_url()).to_string();
            own_error(StatusCode::BAD_GATEWAY, &message).into()
        });
        let status = response.status();
        let mut headers = response.headers().clone();
        drop_hop_by_hop(&mut headers);
        let mut capture = Capture::new(status, headers.clone());
        // A client may act on the status alone, so only a stream's head goes out before its end is durable.
        let is_json = super::body::text_of(&headers, header::CONTENT_TYPE).contains("json");
        let is_open_ended = status == StatusCode::OK && !is_json && response.content_length().is_none();
        let mut room = MAX_HELD_BYTES;
        if capture.is_stream() || is_open_ended {
            room = 0;
            client.begin(status, headers.clone());
        }

        let mut held = Vec::new();
        let interrupted_by = loop {
            let chunk = tokio::select! {
                chunk = response.chunk() => chunk,
                () = client.leaves() => break Some(Interruption::Client),
            };
            let Ok(Some(chunk)) = chunk else { break chunk.err().map(|_| Interruption::Upstream) };
            let is_end = capture.feed(&chunk);
            room = room.saturating_sub(chunk.len());
            held.push(chunk);
            if is_end {
                break None;
            }
            if room == 0 {
                client.begin(status, headers.clone());
                client.send(std::mem::take(&mut held)).await;
            }
        };
        self.record(capture, interrupted_by).await?;
        client.begin(status, headers);
        client.send(held).await;
        match interrupted_by {
            Some(_) => client.break_off().await,
            None => pass_on_the_rest(response, client).await,
        }
        Ok(())
    }
}

/// Passes on whatever follows a stream's last event.
async fn pass_on_the_rest(mut response: reqwest::Response, client: &mut Client) {
    loop {
        let chunk = tokio::select! {
            biased;
            chunk = response.chunk() => chunk,
            () = client.leaves() => return,
        };
        match chunk {
            Ok(Some(chunk)) => client.send(vec![chunk]).await,
            Ok(None) => return,
            Err(_) => return client.break_off().await,
        }
    }
}

/// Returns an error of the proxy's own, in a form that the SDKs of both providers read.
fn own_error(status: StatusCode, message: &str) -> axum::http::Response<String> {
    let message = Value::from(format!("stepseal: {message}"));
    let body = format!(r#"{{"type":"error","error":{{"type":"stepseal_error","message":{message}}}}}"#);
    let response = axum::http::Response::builder().status(status).header(header::CONTENT_TYPE, JSON);
    response.body(body).expect("the head is constant")
}

/// The program's end of an exchange. Dropping it ends the response.
enum Client {
    Waiting(oneshot::Sender<Response>),
    Reading(mpsc::Sender<io::Result<Bytes>>),
}

impl Client {
    /// Sends the response's head, unless that has been done.
    fn begin(&mut self, status: StatusCode, headers: HeaderMap) {
        if let Self::Waiting(_) = self {
            let (chunks, mut sent) = mpsc::channel(16);
            let mut response =
                Response::new(Body::from_stream(stream::poll_fn(move |context| sent.poll_recv(context))));
            *response.status_mut() = status;
            *response.headers_mut() = headers;
            if let Self::Waiting(reply) = std::mem::replace(self, Self::Reading(chunks)) {
                // A client that has left is noticed at the next wait.
                let _ = reply.send(response);
            }
        }
    }

    async fn send(&self, chunks: Vec<Bytes>) {
        if let Self::Reading(body) = self {
            for chunk in chunks {
                let _ = body.send(Ok(chunk)).await;
            }
        }
    }

    /// Waits until the program has closed its connection.
    async fn leaves(&mut self) {
        match self {
            Self::Waiting(reply) => reply.closed().await,
            Self::Reading(body) => body.closed().await,
        }
    }

    /// Closes the connection in the middle of the response.
    async fn break_off(&mut self) {
        if let Self::Reading(body) = self {
            sleep(BEFORE_BREAKING).await;
            let _ = body.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
        }
    }

    /// Answers with an error or, if the response has begun, breaks it off.
    async fn refuse(&mut self, status: StatusCode, message: &str) {
        if let Self::Reading(_) = self {
            return self.break_off().await;
        }
        let (head, body) = own_error(status, message).into_parts();
        self.begin(head.status, head.headers);
        self.send(vec![body.into()]).await;
    }
}
