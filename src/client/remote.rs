//! Sending requests and steps to a server.

use crate::{merkle::size::TreeSize, verify::Checkpoint};
use std::{
    collections::VecDeque,
    io::Read,
    sync::{
        Arc, Mutex,
        atomic::{
            AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::Duration,
};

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
        servers::Servers,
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

/// How long a server other than the current one has to give its checkpoint.
const OTHERS_TIMEOUT: Duration = Duration::from_secs(3);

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

/// A queued append: its steps, and where its outcome goes.
struct Append {
    body: Steps,
    reply: Reply,
}

/// Steps that are encoded for a request.
struct Steps {
    bytes: Vec<u8>,
    count: usize,
    /// Whether the log would store none of them twice, since each has a key or is a copy.
    is_repeatable: bool,
}

/// A log's servers, and the token that goes with the requests to them.
struct Session {
    servers: Servers,
    token: Option<String>,
}

impl Client {
    /// Returns a client of the server at `url`, or of the servers at several that commas separate. It makes no request yet.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        let token = token.map(str::trim).filter(|token| !token.is_empty()).map(Into::into);
        let session = Session { servers: Servers::new(url)?, token };
        Ok(Self {
            session: session.into(),
            sender: Worker::default(),
            queued: Arc::default(),
            unsent: Arc::default(),
        })
    }

    pub fn url(&self) -> &str {
        self.session.servers.name()
    }

    /// Returns how often the client has gone over to another of its servers.
    pub fn switches(&self) -> usize {
        self.session.servers.switches.load(Relaxed)
    }

    /// Fetches the checkpoint or tile at `path`, or returns `None` if there is none. No token is sent.
    pub fn public(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let take = |server: &Connection, response| server.public_answer(path, response);
        self.session.servers.ask(true, |server| server.public_request(path), take)
    }

    /// Asks the other servers for their checkpoints, since the one that last answered may be a replica that lags. Returns the
    /// largest that has over `size` nodes, and prefers its server from now on. It fails if none has and some cannot be asked.
    pub fn find_larger_checkpoint(&self, mut size: TreeSize) -> Result<Option<Checkpoint>> {
        let servers = &self.session.servers;
        let asked = servers.current().url();
        let mut largest = Ok(None);
        for (place, server) in servers.all().iter().enumerate().filter(|(_, server)| server.url() != asked) {
            let answer = server.send(|| server.public_request("checkpoint").timeout(OTHERS_TIMEOUT));
            match answer.and_then(|response| server.public_answer("checkpoint", response)) {
                Ok(text) => {
                    let checkpoint = String::from_utf8_lossy(&text.unwrap_or_default()).parse::<Checkpoint>();
                    if let Some(larger) = checkpoint.ok().filter(|checkpoint| checkpoint.size() > size) {
                        servers.prefer(place);
                        size = larger.size();
                        largest = Ok(Some(larger));
                    }
                }
                Err(error) if !matches!(largest, Ok(Some(_))) => largest = Err(error),
                Err(_) => {}
            }
        }
        largest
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
        let Steps { bytes, is_repeatable, .. } = encode_steps(steps);
        self.session.append(bytes, is_repeatable)
    }

    /// Queues an append of all the steps or none, and returns without waiting for it. The appends that queue up while a
    /// request is under way go in the next one together, and so share the server's sync.
    pub fn submit_all<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Pending<Vec<Receipt>> {
        let body = encode_steps(steps);
        let (reply, pending) = Pending::new();
        self.queued.fetch_add(1, Release);
        let mut unsent = locked(&self.unsent);
        unsent.push_back(Append { body, reply });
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
        let body = input.decompressed()?.read_whole(Limits::default().body_bytes as u64, "a server")?;
        self.session.request((IMPORT, &query), Some(body.into()), true, |server, response| {
            Imported::decode(&server.read(response, MAX_ANSWER_BYTES)?)
        })
    }
}

impl Answers for Client {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        let (query, body) =
            if C::CHANGES { (String::new(), Some(encode(call)?.into())) } else { (query_of(call)?, None) };
        let session = &self.session;
        if !C::IS_LIST {
            let read = |server: &Connection, response| server.read(response, MAX_ANSWER_BYTES);
            return emit.all([C::Item::decode(&session.request(
                (C::PATH, &query),
                body,
                !C::CHANGES,
                read,
            )?)]);
        }
        let response = session.request((C::PATH, &query), body, !C::CHANGES, |_, response| Ok(response))?;
        match C::Item::MEDIA_TYPE {
            Some(_) => session.read_pieces(response, emit),
            None => session.read_list(response, emit),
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
    let mut bytes = appends[0].body.bytes.len();
    while let Some(next) = unsent.pop_front_if(|next| bytes + next.body.bytes.len() <= MAX_JOINED_BYTES) {
        bytes += next.body.bytes.len();
        appends.push(next);
    }
    Some(appends)
}

impl Session {
    /// Sends appends in one request, and returns the outcome of each. A server that refuses a request takes none of it,
    /// so each half is then sent again by itself.
    fn append_each(&self, appends: &[Append]) -> Vec<Result<Vec<Receipt>>> {
        let bodies: Vec<_> = appends.iter().map(|append| &append.body.bytes[..]).collect();
        match self.append(bodies.concat(), appends.iter().all(|append| append.body.is_repeatable)) {
            Ok(receipts) => {
                let mut receipts = receipts.into_iter();
                appends.iter().map(|append| Ok(receipts.by_ref().take(append.body.count).collect())).collect()
            }
            Err(error) if error.fault() == Fault::Input && appends.len() > 1 => {
                let (first, second) = appends.split_at(appends.len() / 2);
                [self.append_each(first), self.append_each(second)].concat()
            }
            Err(error) => vec![Err(error); appends.len()],
        }
    }

    fn append(&self, body: Vec<u8>, is_repeatable: bool) -> Result<Vec<Receipt>> {
        self.request((APPEND, ""), Some(body.into()), is_repeatable, |_, response| {
            let mut receipts = Vec::new();
            let mut keep = |receipt: Result<Receipt>| receipt.map(|receipt| receipts.push(receipt)).is_ok();
            self.read_list(response, Emit::Each(&mut keep))?;
            Ok(receipts)
        })
    }

    /// Sends a POST if there is a `body`, and otherwise a GET, and returns what `take` makes of a successful response.
    fn request<T>(
        &self,
        (path, query): (&str, &str),
        body: Option<Bytes>,
        is_repeatable: bool,
        take: impl Fn(&Connection, Response) -> Result<T>,
    ) -> Result<T> {
        let Some(token) = &self.token else {
            return Err(NetworkError::NeedsToken(self.servers.name().into()).into());
        };
        if let Some(exposed) = self.servers.all().iter().find(|server| !server.is_private) {
            return Err(NetworkError::TokenInClear(exposed.url().into()).into());
        }
        let request = |server: &Connection| {
            let url = format!("{}{path}?{query}", server.url());
            let post = |body| server.http.post(&url).header(header::CONTENT_TYPE, MESSAGE_PACK).body(body);
            body.clone()
                .map_or_else(|| server.http.get(&url), post)
                .bearer_auth(token)
                .header(header::ACCEPT, MESSAGE_PACK)
        };
        self.servers.ask(is_repeatable, request, |server, response| take(server, server.accepted(response)?))
    }

    /// Passes on an answer of raw bytes in pieces, as they arrive.
    fn read_pieces<T: Item>(&self, mut response: Response, emit: Emit<'_, T>) -> Result<()> {
        emit.all(std::iter::from_fn(|| {
            let mut piece = Vec::new();
            match response.by_ref().take(PIECE_BYTES).read_to_end(&mut piece) {
                Ok(0) => None,
                Ok(_) => Some(T::decode(&piece)),
                Err(error) => Some(Err(unreachable(self.servers.current().url(), &error))),
            }
        }))
    }

    fn read_list<T: Item>(&self, response: Response, emit: Emit<'_, T>) -> Result<()> {
        let mut splitter = Splitter::new(response, 64 << 10);
        let mut items = Vec::new().into_iter();
        let mut next_chunk = || {
            let Some(chunk) =
                splitter.next().map_err(|error| unreachable(self.servers.current().url(), &error))?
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
                    message: format!("{} did not answer as Stepseal does", self.servers.current().url()),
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

fn encode_steps<'a>(steps: impl IntoIterator<Item = Step<'a>>) -> Steps {
    let mut encoded = Steps { bytes: Vec::new(), count: 0, is_repeatable: true };
    for step in steps {
        encoded.bytes.append(&mut encode_fields(|write| step.write_fields(write)));
        encoded.count += 1;
        encoded.is_repeatable &= step.header.key.is_some() || step.is_copy();
    }
    encoded
}

fn query_of(parameters: &impl serde::Serialize) -> Result<String> {
    serde_html_form::to_string(parameters)
        .map_err(|error| Error::from(NetworkError::InvalidParameters(error.to_string())))
}
