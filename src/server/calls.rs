//! Answering any [`Call`] over HTTP. A long answer is streamed as it is produced.

use std::{mem, sync::Arc};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, time::timeout};

use super::{
    body::{receive, text_of},
    shared::Shared,
};
use crate::{
    api::{
        Rendered,
        call::{Access, Call, Emit},
        item::{self, Item},
        lists::GetStatus,
    },
    error::Result,
    http::{
        access_log::Origin,
        blocking::Lane,
        media_types::{JSON, JSON_LINES, MESSAGE_PACK},
        problem::Problem,
    },
    node::Value,
    tokens::Rights,
};

/// The number of buffered bytes at which part of a streamed list is sent. An error before the first part still gets its
/// own HTTP status.
const PIECE_BYTES: usize = 64 << 10;
const SEPARATOR: &[u8] = b",\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// JSON, in which a list is one array.
    Json,
    JsonLines,
    /// MessagePack, in which a list is one value after another.
    MessagePack,
}

impl Encoding {
    pub fn wanted(headers: &HeaderMap) -> Self {
        match text_of(headers, header::ACCEPT) {
            accepted if accepted.contains("msgpack") => Self::MessagePack,
            accepted if accepted.contains("ndjson") => Self::JsonLines,
            _ => Self::Json,
        }
    }

    pub fn respond<T: Item>(self, items: &[T], is_list: bool) -> Result<Response> {
        let mut written = Written::new(self, is_list);
        items.iter().try_for_each(|item| written.item(item))?;
        Ok(self.response::<T>(written.finish().into()))
    }

    /// Appends one answer. An item of an array starts with [`SEPARATOR`].
    fn render<T: Item>(self, is_array: bool, item: &T, out: &mut Vec<u8>) -> Result<()> {
        if self == Self::MessagePack || T::MEDIA_TYPE.is_some() {
            match item.encode()? {
                encoded if out.is_empty() => *out = encoded,
                encoded => out.extend_from_slice(&encoded),
            }
        } else if is_array {
            out.extend_from_slice(SEPARATOR);
            item.write_json(out)?;
        } else {
            item.write_json(out)?;
            out.push(b'\n');
        }
        Ok(())
    }

    fn response<T: Item>(self, body: Body) -> Response {
        let media_type = T::MEDIA_TYPE.unwrap_or([JSON, JSON_LINES, MESSAGE_PACK][self as usize]);
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        (headers, body).into_response()
    }
}

/// The encoded part of a response that has not been sent yet.
struct Written {
    encoding: Encoding,
    is_array: bool,
    count: u64,
    bytes: Vec<u8>,
}

impl Written {
    fn new(encoding: Encoding, is_list: bool) -> Self {
        let is_array = is_list && encoding == Encoding::Json;
        Self { encoding, is_array, count: 0, bytes: if is_array { b"[".into() } else { Vec::new() } }
    }

    fn item<T: Item>(&mut self, item: &T) -> Result<()> {
        let mut bytes = Vec::new();
        self.encoding.render(self.is_array, item, &mut bytes)?;
        self.add(Rendered { bytes, count: 1 });
        Ok(())
    }

    fn problem(&mut self, problem: &Problem) -> Result<()> {
        self.item(&Value::from_msgpack(&item::encode(problem)?)?)
    }

    fn add(&mut self, Rendered { bytes, count }: Rendered) {
        if self.is_array && self.count == 0 && count > 0 {
            self.bytes.extend_from_slice(&bytes[SEPARATOR.len()..]);
        } else if self.bytes.is_empty() {
            self.bytes = bytes;
        } else {
            self.bytes.extend_from_slice(&bytes);
        }
        self.count += count;
    }

    fn finish(mut self) -> Vec<u8> {
        self.bytes.extend(if self.is_array { &b"]\n"[..] } else { b"" });
        self.bytes
    }
}

pub(super) fn parameters<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(
        uri.query().unwrap_or_default().as_bytes(),
    ))
    .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.to_string()))
}

fn from_body<C: Call>(bytes: &[u8]) -> Result<C> {
    let value = match bytes.first() {
        None => Value::from_json("{}"),
        Some(0x80..=0x8f | 0xde | 0xdf) => Value::from_msgpack(bytes),
        Some(_) => Value::from_json_bytes(bytes),
    };
    item::decode(value?.as_msgpack())
}

pub(super) async fn answer<C: Call>(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let (grant, _share) = shared.admit(&head.headers, C::default().needs()).await?;
    let received =
        if C::CHANGES { Some(receive(&shared, &grant.id, &head.headers, body).await?) } else { None };
    let mut call: C =
        received.as_ref().map_or_else(|| parameters(&head.uri), |body| Ok(from_body(&body.bytes)?))?;
    if let Some((wanted, time_limit)) = call.take_wait() {
        let _ = timeout(
            time_limit,
            shared.size.0.subscribe().wait_for(|size| size.is_none_or(|size| size >= wanted)),
        )
        .await;
    }
    // The parameters may ask for more, and the token may have been revoked during the wait.
    let grant = shared.authorise(&head.headers, call.needs())?;

    let lane = match C::PATH {
        _ if C::CHANGES => Lane::Control,
        GetStatus::PATH => Lane::Control,
        _ if C::IS_LIST => Lane::List,
        _ => Lane::Answer,
    };
    let place = shared.lanes.enter(lane, &grant.id).await?;
    let sees_payloads = grant.rights.allow(Rights::PAYLOADS);
    if sees_payloads && call.shows_payloads() {
        Origin::of(&head.extensions).reads_payloads(&grant.id);
    }
    let encoding = Encoding::wanted(&head.headers);
    let (pieces, mut made) = mpsc::channel(2);
    let waiting = place.waiting();
    let working = place.clone();
    tokio::task::spawn_blocking(move || {
        let access = Access {
            sees_payloads,
            token: Some(&grant.id),
            sender: Some(&grant.sender),
            has_left: Some(&working.read.is_stopped),
        };
        let written = Written::new(encoding, C::IS_LIST && C::Item::MEDIA_TYPE.is_none());
        make(&call, &shared, access, written, &pieces);
        drop((working, received));
    });
    let first = made.recv().await.ok_or_else(|| Problem::interrupted(()))?;
    let (first, is_last) = first.map_err(|problem| place.read.shortage().unwrap_or(problem))?;
    if is_last {
        return place.keep_while_sending(encoding.response::<C::Item>(first.into())).await;
    }
    // An answer that stops before its last piece must not look whole.
    let rest = stream::unfold(Some((made, waiting)), async |made| match made {
        None => None,
        Some((mut made, waiting)) => Some(match made.recv().await {
            Some(Ok((piece, is_last))) => (Ok(piece), (!is_last).then_some((made, waiting))),
            _ => (Err(std::io::Error::other("the answer was interrupted")), None),
        }),
    });
    Ok(encoding.response::<C::Item>(Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
}

/// Runs a call, and sends its encoded answer to `pieces`, each piece with a flag that says whether it is the last.
fn make<C: Call>(
    call: &C,
    shared: &Shared,
    access: Access<'_>,
    mut written: Written,
    pieces: &mpsc::Sender<Result<(Vec<u8>, bool), Problem>>,
) {
    let is_raw = C::Item::MEDIA_TYPE.is_some();
    let mut has_begun = false;
    let mut failure = None;
    let Written { encoding, is_array, .. } = written;
    let render = |item: &C::Item, out: &mut Vec<u8>| encoding.render(is_array, item, out);
    let mut emit = |items: Result<Rendered>| {
        failure = match items {
            Ok(items) => {
                written.add(items);
                None
            }
            // A client that parses one JSON array expects items of one type, so damage ends the array.
            Err(damage) if written.is_array || !C::IS_LIST || is_raw => Some(damage),
            Err(damage) => written.problem(&damage.into()).err(),
        };
        let is_due = C::IS_LIST && written.bytes.len() >= PIECE_BYTES;
        has_begun |= is_due;
        failure.is_none()
            && !pieces.is_closed()
            && (!is_due || pieces.blocking_send(Ok((mem::take(&mut written.bytes), false))).is_ok())
    };
    let outcome = shared.log.answer(call, access, Emit::Rendered(&render, &mut emit));
    let last = match outcome.err().or(failure) {
        None => Ok(written.finish()),
        // An array is left open, so that it does not parse.
        Some(error) if has_begun && !is_raw => {
            written.problem(&error.into()).map(|()| written.bytes).map_err(Problem::from)
        }
        Some(error) => Err(error.into()),
    };
    let _ = pieces.blocking_send(last.map(|bytes| (bytes, true)));
}
