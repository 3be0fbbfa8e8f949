//! Sending requests and steps to a server.

use std::{io::Read, net::IpAddr, thread, time::Duration};

use bytes::Bytes;
use reqwest::{
    StatusCode, Url,
    blocking::{RequestBuilder, Response},
    header,
};

use crate::{
    api::{
        Answers, Call, Emit, Item,
        item::{Fields, decode, encode},
        routes::{APPEND, IMPORT, ImportOptions},
    },
    error::{Error, Fault, InputError, NetworkError, Result},
    http::{
        Limits,
        connection::{CONNECT_TIMEOUT, RETRIES, TILE_TIMEOUT, TIMEOUT, unreachable},
        is_url,
        media_types::MESSAGE_PACK,
        problem::Problem,
    },
    import::{self, Format, Imported},
    ingest::{
        ImportError, Input, OnCommit, Summary,
        bulk::{BatchTarget, append_by},
        split::Splitter,
    },
    log::{
        Env, Receipt,
        write::sequencer::{CommitOutcome, CommitRequest, OnRefusal},
    },
    node::{Step, Value, value::token},
    object_store::site,
};

/// The largest segment, and a commit that overruns it.
const MAX_ANSWER_BYTES: u64 = 8 << 30;

/// A connection to a server. It must not be used from async code.
pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
    token: Option<String>,
    /// Whether a token may go there.
    is_private: bool,
}

impl Client {
    /// One for the server at `url`. It makes no request yet.
    ///
    /// A token goes over plain HTTP only to this machine, unless `STEPSEAL_PLAIN_HTTP` is `1`.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        let is_bare = |url: &Url| {
            url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        // It is not repeated, since it may hold a password.
        let bad = || Error::from(NetworkError::InvalidUrl);
        let parsed = Url::parse(url).ok().filter(|parsed| is_url(url) && is_bare(parsed)).ok_or_else(bad)?;
        let host = parsed.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let (url, is_tls) = (parsed.as_str().trim_end_matches('/').to_owned(), parsed.scheme() == "https");

        let mut builder =
            reqwest::blocking::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
        if is_loopback {
            builder = builder.no_proxy();
        }
        if !is_tls {
            // Loading the system's certificates takes longer than most commands.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.https_only(is_tls).build().map_err(|error| unreachable(&url, &error))?;
        let is_private = is_tls
            || is_loopback
            || std::env::var_os("STEPSEAL_PLAIN_HTTP").is_some_and(|value| value == "1");
        Ok(Self {
            http,
            url,
            token: token.map(str::trim).filter(|token| !token.is_empty()).map(Into::into),
            is_private,
        })
    }

    /// Where it is.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A checkpoint or a tile, unless there is none at that path. No token is sent.
    pub fn public(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let response = self.send(|| self.http.get(format!("{}/{path}", self.url)).timeout(TILE_TIMEOUT))?;
        match response.status() {
            // A bucket that may not be listed says 403 of what it lacks.
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => Ok(None),
            _ => self.read(self.accepted(response)?, site::MAX_BYTES).map(Some),
        }
    }

    /// As [`append_nodes`](crate::import::append_nodes), to the server's log.
    pub fn append_nodes(
        &self,
        input: Input,
        skip: u64,
        on_commit: OnCommit<'_>,
    ) -> Result<Summary, Box<ImportError>> {
        append_by(
            BatchTarget::Remote(Env::default()),
            &|request| self.submit(&request),
            input,
            skip,
            on_commit,
        )
    }

    /// As [`Writer::commit`](crate::Writer::commit), to the server's log.
    pub fn commit<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Vec<Receipt>> {
        let steps = steps.into_iter().map(|step| encode(&Fields::of_step(&step)));
        let (body, mut receipts) = (steps.collect::<Result<Vec<_>>>()?.concat(), Vec::new());
        let mut keep = |receipt: Result<Receipt>| receipt.map(|receipt| receipts.push(receipt)).is_ok();
        self.read_list(self.request(APPEND, "", Some(body.into()))?, Emit(&mut keep)).map(|()| receipts)
    }

    /// A server takes all of a batch or none, so the steps before a refused one are sent again alone.
    fn submit(&self, request: &CommitRequest) -> CommitOutcome {
        let post = |count| {
            self.commit(request.steps().take(count).map(|step| step.step()).collect::<Result<Vec<_>, _>>()?)
        };
        match post(usize::MAX) {
            Ok(receipts) => CommitOutcome { receipts, ..CommitOutcome::default() },
            Err(error @ Error::Refused { position: position @ 1.., .. })
                if request.on_refusal == OnRefusal::KeepEarlier =>
            {
                post(position).map_or_else(CommitOutcome::failed, |receipts| CommitOutcome {
                    receipts,
                    ..CommitOutcome::failed(error)
                })
            }
            Err(error) => CommitOutcome::failed(error),
        }
    }

    /// Has the server import one file, as [`Importer::import`](crate::import::Importer::import) would.
    pub fn import(&self, input: Input, name: Option<&str>, format: Option<Format>) -> Result<Imported> {
        if import::has_subagent_files(&input) {
            return Err(InputError::HasSubagents(input.name().into()).into());
        }
        let (query, body) = (
            query_of(&ImportOptions { name: name.map_or_else(|| input.stem(), Into::into), format })?,
            input.read_whole(Limits::default().body_bytes as u64, "a server")?,
        );
        Imported::decode(&self.read(self.request(IMPORT, &query, Some(body.into()))?, MAX_ANSWER_BYTES)?)
    }

    /// Posts text with no token, once, and gives the status and the answer whatever they are.
    pub(crate) fn post_text(
        &self,
        path: &str,
        text: String,
        time_limit: Duration,
    ) -> Result<(StatusCode, String)> {
        let request = self.http.post(format!("{}{path}", self.url)).body(text).timeout(time_limit);
        let response = request.send().map_err(|error| unreachable(&self.url, &error))?;
        Ok((response.status(), String::from_utf8_lossy(&self.read(response, 64 << 10)?).into()))
    }

    fn request(&self, path: &str, query: &str, body: Option<Bytes>) -> Result<Response> {
        let Some(token) = &self.token else {
            return Err(NetworkError::NeedsToken(self.url.clone()).into());
        };
        if !self.is_private {
            return Err(NetworkError::TokenInClear(self.url.clone()).into());
        }
        let url = format!("{}{path}?{query}", self.url);
        let request = || {
            let post = |body| self.http.post(&url).header(header::CONTENT_TYPE, MESSAGE_PACK).body(body);
            body.clone()
                .map_or_else(|| self.http.get(&url), post)
                .bearer_auth(token)
                .header(header::ACCEPT, MESSAGE_PACK)
        };
        self.accepted(self.send(request)?)
    }

    fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let mut pauses = (0..RETRIES).map(|attempt| Duration::from_millis(50 << attempt));
        loop {
            let response = request().send().map_err(|error| unreachable(&self.url, &error))?;
            match pauses.next().filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS) {
                Some(pause) => thread::sleep(pause),
                None => return Ok(response),
            }
        }
    }

    fn accepted(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.read(response, 1 << 20)?;
        let problem = Value::from_json_bytes(&body).and_then(|value| value.decode::<Problem>());
        let message = || {
            let hint = if status == StatusCode::NOT_FOUND {
                "; a published log has only hashes, and no nodes"
            } else {
                ""
            };
            format!("{} answered {status}{hint}", self.url)
        };
        Err(problem.map_or_else(
            |_| Error::Network(NetworkError::Reported { message: message(), fault: Fault::System }),
            Error::from,
        ))
    }

    fn read(&self, response: Response, most: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        response.take(most).read_to_end(&mut bytes).map_err(|error| unreachable(&self.url, &error))?;
        Ok(bytes)
    }

    fn read_list<T: Item>(&self, response: Response, emit: Emit<'_, T>) -> Result<()> {
        let (mut splitter, mut items) = (Splitter::new(response, 64 << 10), Vec::new().into_iter());
        let mut next_chunk = || {
            let Some(chunk) = splitter.next().map_err(|error| unreachable(&self.url, &error))? else {
                return Ok(None);
            };
            let mut rest = &chunk.bytes[..];
            let records = std::iter::from_fn(|| token::value(&mut rest).ok());
            let is_problem = |record: &[u8]| {
                token::entries(record)
                    .and_then(|mut fields| fields.next())
                    .is_some_and(|(name, _)| name == "error")
            };
            let item = |record| {
                if is_problem(record) { Err(decode::<Problem>(record)?.into()) } else { T::decode(record) }
            };
            match chunk.fault.is_none() && chunk.is_msgpack {
                true => Ok(Some(records.map(item).collect::<Vec<_>>())),
                false => Err(NetworkError::Reported {
                    message: format!("{} did not answer as Stepseal does", self.url),
                    fault: Fault::System,
                }
                .into()),
            }
        };
        emit.all(std::iter::from_fn(|| {
            loop {
                if let Some(item) = items.next() {
                    return Some(item);
                }
                items = next_chunk().unwrap_or_else(|error| Some(vec![Err(error)]))?.into_iter();
            }
        }))
    }
}

impl Answers for Client {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        let response = match C::CHANGES {
            true => self.request(C::PATH, "", Some(encode(call)?.into())),
            false => self.request(C::PATH, &query_of(call)?, None),
        }?;
        if C::IS_LIST {
            self.read_list(response, emit)
        } else {
            emit.all([C::Item::decode(&self.read(response, MAX_ANSWER_BYTES)?)])
        }
    }
}

fn query_of(parameters: &impl serde::Serialize) -> Result<String> {
    serde_html_form::to_string(parameters)
        .map_err(|error| Error::from(NetworkError::InvalidParameters(error.to_string())))
}
