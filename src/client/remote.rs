//! Sending requests and steps to a server.

use std::sync::{
    Arc, Mutex,
    atomic::{
        AtomicUsize,
        Ordering::{Acquire, Release},
    },
};
use std::{collections::VecDeque, io::Read};

use bytes::Bytes;
use reqwest::{blocking::Response, header};

use crate::{
    api::{
        Answers,
        call::{Call, Emit},
        item::{Item, decode, encode},
        node_encoding::encode_fields,
        routes::{APPEND, IMPORT, ImportOptions},
    },
    error::{Error, ExchangeError, Fault, InputError, NetworkError, Result},
    http::{
        Limits,
        connection::{Connection, unreachable},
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
        Env, Pending, Receipt,
        write::{
            pending::Reply,
            sequencer::{CommitOutcome, CommitRequest, OnRefusal},
        },
    },
    node::{Step, value::token},
    parallel::locked,
    worker::Worker,
};

/// The maximum size of a response that is read whole. It fits the largest segment, plus a commit that overruns it.
const MAX_ANSWER_BYTES: u64 = 8 << 30;
const PIECE_BYTES: u64 = 256 << 10;
/// The size up to which queued appends are sent in one request.
const MAX_JOINED_BYTES: usize = 1 << 20;

/// A client of one log's server. Except for [`Self::submit_all`], its methods must not be called from async code.
pub(crate) struct Client {
    session: Arc<Session>,
    /// The worker that sends queued appends, in order.
    sender: Worker,
    /// The number of queued appends that have not finished.
    queued: Arc<AtomicUsize>,
    unsent: Arc<Mutex<VecDeque<Append>>>,
}

/// A queued append: its encoded steps, how many they are, and where its outcome goes.
struct Append {
    body: Vec<u8>,
    steps: usize,
    reply: Reply,
}

/// A connection, and the token that goes with its requests.
struct Session {
    connection: Connection,
    token: Option<String>,
}

impl Client {
    /// Returns a client of the server at `url`. It makes no request yet.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        let token = token.map(str::trim).filter(|token| !token.is_empty()).map(Into::into);
        let session = Session { connection: Connection::new(url)?, token };
        Ok(Self {
            session: session.into(),
            sender: Worker::default(),
            queued: Arc::default(),
            unsent: Arc::default(),
        })
    }

    pub fn url(&self) -> &str {
        self.session.connection.url()
    }

    /// Fetches the checkpoint or tile at `path`, or returns `None` if there is none. No token is sent.
    pub fn public(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.session.connection.public(path)
    }

    /// Returns the text of the latest checkpoint, which a server gives to anyone.
    pub fn checkpoint(&self) -> Result<String> {
        let text =
            self.public("checkpoint")?.ok_or_else(|| ExchangeError::NoCheckpoint(self.url().into()))?;
        Ok(String::from_utf8_lossy(&text).into())
    }

    /// Appends the nodes in `input` to the server's log, as [`append_nodes`](crate::ingest::append_nodes) does to a
    /// local log.
    pub fn append_nodes(
        &self,
        input: Input,
        skip: u64,
        on_commit: OnCommit<'_>,
    ) -> Result<Summary, Box<ImportError>> {
        append_by(
            BatchTarget::Remote(Env::default()),
            &|request| self.commit_request(&request),
            input,
            skip,
            on_commit,
        )
    }

    /// Appends all the steps or none, after any that are queued.
    pub fn commit<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Vec<Receipt>> {
        if self.queued.load(Acquire) > 0 {
            return self.submit_all(steps).wait();
        }
        self.session.append(body_of(steps))
    }

    /// Queues an append of all the steps or none, and returns without waiting for it. The appends that queue up while a
    /// request is under way go in the next one together, and so share the server's sync.
    pub fn submit_all<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Pending<Vec<Receipt>> {
        let mut count = 0;
        let body = body_of(steps.into_iter().inspect(|_| count += 1));
        let (reply, pending) = Pending::new();
        self.queued.fetch_add(1, Release);
        let mut unsent = locked(&self.unsent);
        unsent.push_back(Append { body, steps: count, reply });
        if unsent.len() == 1 {
            let session = self.session.clone();
            let queued = self.queued.clone();
            let unsent = self.unsent.clone();
            self.sender.run(move || {
                for appends in std::iter::from_fn(|| take_joinable(&unsent)) {
                    let outcomes = session.append_each(&appends);
                    queued.fetch_sub(appends.len(), Release);
                    for (append, outcome) in appends.into_iter().zip(outcomes) {
                        let _ = append.reply.send(outcome);
                    }
                }
            });
        }
        pending
    }

    /// Blocks until every queued append has been sent to the server and has succeeded or failed.
    pub fn drain(&self) {
        self.sender.finish();
    }

    /// Sends one commit request. A server takes all of a batch or none, so with [`OnRefusal::KeepEarlier`] the steps
    /// before a refused step are sent again by themselves.
    fn commit_request(&self, request: &CommitRequest) -> CommitOutcome {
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
        let query = query_of(&ImportOptions { name: name.map_or_else(|| input.stem(), Into::into), format })?;
        let body = input.read_whole(Limits::default().body_bytes as u64, "a server")?;
        Imported::decode(
            &self
                .session
                .connection
                .read(self.session.request(IMPORT, &query, Some(body.into()))?, MAX_ANSWER_BYTES)?,
        )
    }
}

impl Answers for Client {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        let response = match C::CHANGES {
            true => self.session.request(C::PATH, "", Some(encode(call)?.into())),
            false => self.session.request(C::PATH, &query_of(call)?, None),
        }?;
        if C::IS_LIST && C::Item::MEDIA_TYPE.is_some() {
            self.session.read_pieces(response, emit)
        } else if C::IS_LIST {
            self.session.read_list(response, emit)
        } else {
            emit.all([C::Item::decode(&self.session.connection.read(response, MAX_ANSWER_BYTES)?)])
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.drain();
    }
}

/// Takes the first unsent append and as many after it as fit in one request, or returns `None` if there is none.
fn take_joinable(unsent: &Mutex<VecDeque<Append>>) -> Option<Vec<Append>> {
    let mut unsent = locked(unsent);
    let mut appends = vec![unsent.pop_front()?];
    let mut bytes = appends[0].body.len();
    while let Some(next) = unsent.pop_front_if(|next| bytes + next.body.len() <= MAX_JOINED_BYTES) {
        bytes += next.body.len();
        appends.push(next);
    }
    Some(appends)
}

impl Session {
    /// Sends appends in one request, and returns the outcome of each. A server that refuses a request takes none of it,
    /// so each half is then sent again by itself.
    fn append_each(&self, appends: &[Append]) -> Vec<Result<Vec<Receipt>>> {
        let bodies: Vec<_> = appends.iter().map(|append| &append.body[..]).collect();
        match self.append(bodies.concat()) {
            Ok(receipts) => {
                let mut receipts = receipts.into_iter();
                appends.iter().map(|append| Ok(receipts.by_ref().take(append.steps).collect())).collect()
            }
            Err(error) if error.fault() == Fault::Input && appends.len() > 1 => {
                let (first, second) = appends.split_at(appends.len() / 2);
                [self.append_each(first), self.append_each(second)].concat()
            }
            Err(error) => vec![Err(error); appends.len()],
        }
    }

    fn append(&self, body: Vec<u8>) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        let mut keep = |receipt: Result<Receipt>| receipt.map(|receipt| receipts.push(receipt)).is_ok();
        self.read_list(self.request(APPEND, "", Some(body.into()))?, Emit(&mut keep))?;
        Ok(receipts)
    }

    fn request(&self, path: &str, query: &str, body: Option<Bytes>) -> Result<Response> {
        let Some(token) = &self.token else {
            return Err(NetworkError::NeedsToken(self.connection.url().into()).into());
        };
        if !self.connection.is_private {
            return Err(NetworkError::TokenInClear(self.connection.url().into()).into());
        }
        let url = format!("{}{path}?{query}", self.connection.url());
        let request = || {
            let post =
                |body| self.connection.http.post(&url).header(header::CONTENT_TYPE, MESSAGE_PACK).body(body);
            body.clone()
                .map_or_else(|| self.connection.http.get(&url), post)
                .bearer_auth(token)
                .header(header::ACCEPT, MESSAGE_PACK)
        };
        self.connection.accepted(self.connection.send(request)?)
    }

    /// Passes on an answer of raw bytes in pieces, as they arrive.
    fn read_pieces<T: Item>(&self, mut response: Response, emit: Emit<'_, T>) -> Result<()> {
        emit.all(std::iter::from_fn(|| {
            let mut piece = Vec::new();
            match response.by_ref().take(PIECE_BYTES).read_to_end(&mut piece) {
                Ok(0) => None,
                Ok(_) => Some(T::decode(&piece)),
                Err(error) => Some(Err(unreachable(self.connection.url(), &error))),
            }
        }))
    }

    fn read_list<T: Item>(&self, response: Response, emit: Emit<'_, T>) -> Result<()> {
        let mut splitter = Splitter::new(response, 64 << 10);
        let mut items = Vec::new().into_iter();
        let mut next_chunk = || {
            let Some(chunk) = splitter.next().map_err(|error| unreachable(self.connection.url(), &error))?
            else {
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
                    message: format!("{} did not answer as Stepseal does", self.connection.url()),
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

fn body_of<'a>(steps: impl IntoIterator<Item = Step<'a>>) -> Vec<u8> {
    let mut body = Vec::new();
    for step in steps {
        body.append(&mut encode_fields(|write| step.write_fields(write)));
    }
    body
}

fn query_of(parameters: &impl serde::Serialize) -> Result<String> {
    serde_html_form::to_string(parameters)
        .map_err(|error| Error::from(NetworkError::InvalidParameters(error.to_string())))
}
