//! Standing between an MCP client and a server, or in for the server.
//!
//! One thread reads the client and one the server, and the caller's handles their messages in the order of their arrival. The
//! server is started only for the first call that is really made, so a replay never starts it.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, ExitStatus},
    sync::mpsc::{self, Sender},
    thread,
};

use super::{
    message::{Exchange, Message, json_of},
    tape::Tape,
};
use crate::{
    disk::error::DiskError,
    error::{Result, warn},
    import::part::Part,
    node::{Value, limits},
    proxy::call::{Decision, Interruption, Outcome},
};

/// The size limit of one message.
const MAX_LINE_BYTES: u64 = limits::PAYLOAD_BYTES as u64;

/// A message from the client or the server, or `None` when that side has closed its output.
enum Event {
    Client(Option<Message>),
    Server(Option<Message>),
}

/// A call that the server is working on.
struct OpenCall {
    request: Message,
    ticket: u64,
    exchange: Exchange,
}

/// The rest of a recorded answer, which waits for the client to answer a request in it.
struct Playing {
    awaited: Option<String>,
    rest: VecDeque<Value<'static>>,
    ends_server: bool,
}

struct Relay<'a> {
    tape: &'a Tape,
    instance: String,
    output: &'a mut dyn Write,
    start_server: &'a mut dyn FnMut() -> Result<Child>,
    events: Sender<Event>,
    /// The server, and the queue of the thread that writes to it.
    server: Option<(Child, Option<Sender<Vec<u8>>>)>,
    open: Vec<OpenCall>,
    playing: Vec<Playing>,
    /// The messages that began the connection while the recording stood in for the server, which a fork sends again.
    handshake: Vec<Message>,
    /// The id of the `initialize` that was sent again, and the messages that wait for its response.
    catching_up: Option<(Option<String>, Vec<Vec<u8>>)>,
    /// Whether a replay has come to where the recorded server ended.
    has_ended: bool,
}

/// Passes the messages of an MCP client on `input` and `output` to a server and back, or answers them from a recording, until
/// either side ends. Returns the server's exit status, which is success if it was never started.
///
/// `command` is the server's command line, which tells several servers apart. `start_server` starts it, with pipes for its
/// standard input and output. It fails if that does, or if a message cannot be recorded and has no answer to fail in its place.
pub fn relay_mcp(
    tape: &Tape,
    command: &[impl AsRef<Path>],
    start_server: &mut dyn FnMut() -> Result<Child>,
    input: impl Read + Send + 'static,
    output: &mut dyn Write,
) -> Result<ExitStatus> {
    let (events, arrived) = mpsc::channel();
    read_messages(input, Event::Client, events.clone());
    // Folders differ between machines. The hash is too short to confirm a guess at a password among the words.
    let words =
        command.iter().filter_map(|word| word.as_ref().file_name()).map(|word| word.as_encoded_bytes());
    let instance = format!("mcp/{:.6}", blake3::hash(&words.collect::<Vec<_>>().join(&0)).to_hex());
    let mut relay = Relay {
        tape,
        instance,
        output,
        start_server,
        events,
        server: None,
        open: Vec::new(),
        playing: Vec::new(),
        handshake: Vec::new(),
        catching_up: None,
        has_ended: false,
    };
    let mut ended_by = Interruption::Upstream;
    for event in arrived {
        match (event, &mut relay.server) {
            (Event::Client(Some(message)), _) => relay.take_from_client(message)?,
            (Event::Server(Some(message)), _) => relay.take_from_server(message)?,
            (Event::Client(None), Some(_)) => ended_by = Interruption::Client,
            (Event::Client(None) | Event::Server(None), _) => break,
        }
        if relay.has_ended {
            break;
        }
        // The server's input is closed after the client's, once it has had all that was waiting.
        if let (Interruption::Client, Some((_, queue)), None) =
            (ended_by, &mut relay.server, &relay.catching_up)
        {
            *queue = None;
        }
    }
    while let Some(call) = relay.open.pop() {
        relay.interrupt(call, ended_by)?;
    }
    let Some((mut server, _)) = relay.server else { return Ok(ExitStatus::default()) };
    Ok(server.wait().map_err(DiskError::at("wait for", Path::new("the server")))?)
}

fn read_messages(
    input: impl Read + Send + 'static,
    event: fn(Option<Message>) -> Event,
    events: Sender<Event>,
) {
    thread::spawn(move || {
        let mut input = BufReader::new(input);
        loop {
            let mut line = Vec::new();
            let length = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
            if length as u64 == MAX_LINE_BYTES {
                tracing::warn!(
                    "an MCP message is over {} MiB, so the connection is closed",
                    MAX_LINE_BYTES >> 20
                );
            }
            let message = (1..MAX_LINE_BYTES).contains(&(length as u64)).then(|| Message::new(line));
            let is_end = message.is_none();
            if events.send(event(message)).is_err() || is_end {
                return;
            }
        }
    });
}

impl Relay<'_> {
    fn take_from_client(&mut self, message: Message) -> Result<()> {
        match (message.method(), message.id()) {
            // How often a client asks this depends on time alone.
            (Some("ping"), Some(_)) if self.server.is_none() => {
                self.reply(&message.response("result", Part::from(&Value::from_json("{}")?)));
            }
            (Some("ping"), Some(_)) => self.send(message.line),
            (Some(_), Some(_)) => return self.take_request(message),
            (Some("notifications/initialized"), _) if self.server.is_none() => self.handshake.push(message),
            (Some("notifications/initialized"), _) => self.send(message.line),
            (Some("notifications/cancelled"), _) => {
                let id = json_of(message.part().get("params").get("requestId"));
                if let Some(place) = self.open.iter().position(|call| call.request.id() == id) {
                    let call = self.open.remove(place);
                    self.interrupt(call, Interruption::Client)?;
                }
                self.send(message.line);
            }
            (None, id @ Some(_)) => self.take_response(message, id)?,
            _ => {
                self.note(&message)?;
                self.send(message.line);
            }
        }
        Ok(())
    }

    fn take_request(&mut self, request: Message) -> Result<()> {
        match self.tape.begin(request.call(&self.instance)) {
            Ok(Decision::Forward(ticket)) => {
                if self.server.is_none() {
                    self.start()?;
                }
                self.send(request.line.clone());
                self.open.push(OpenCall { request, ticket, exchange: Exchange::default() });
            }
            Ok(Decision::Answer(outcome)) => {
                self.play(Self::recorded_answer(&request, &outcome)?);
                if request.method() == Some("initialize") && !outcome.has_failed {
                    self.handshake = vec![request];
                }
            }
            Ok(Decision::Miss(why)) => self.reply(&request.refusal(&why)),
            Err(error) => {
                warn("a call was failed, since it could not be recorded", &error);
                self.reply(&request.refusal(&error.to_string()));
            }
        }
        Ok(())
    }

    /// Takes the client's answer to a request of the server's.
    fn take_response(&mut self, response: Message, id: Option<String>) -> Result<()> {
        if let Some(place) = self.playing.iter().position(|playing| playing.awaited == id) {
            let playing = self.playing.remove(place);
            self.play(playing);
            return Ok(());
        }
        let has_asked = |call: &&mut OpenCall| {
            call.exchange.messages.iter().any(|sent| json_of(Part::from(sent).get("id")) == id)
        };
        match self.open.iter_mut().find(has_asked) {
            Some(call) => call.exchange.messages.push(response.value),
            None => self.note(&response)?,
        }
        self.send(response.line);
        Ok(())
    }

    fn take_from_server(&mut self, message: Message) -> Result<()> {
        let id = message.id();
        if message.method().is_none() && id.is_some() {
            if let Some((_, waiting)) = self.catching_up.take_if(|(awaited, _)| *awaited == id) {
                waiting.into_iter().for_each(|line| self.send(line));
                return Ok(());
            }
            if let Some(place) = self.open.iter().position(|call| call.request.id() == id) {
                let OpenCall { request, ticket, exchange } = self.open.remove(place);
                if let Err(error) =
                    exchange.outcome(message.part()).and_then(|outcome| self.tape.end(ticket, outcome))
                {
                    warn("a call was failed, since its answer could not be recorded", &error);
                    self.reply(&request.refusal(&error.to_string()));
                    return Ok(());
                }
            }
        } else if message.method() != Some("ping") {
            let named = self.open.iter().position(|call| message.is_about(&call.request));
            let is_working = |call: &OpenCall| call.request.method() != Some("subscriptions/listen");
            match named.or(self.open.iter().rposition(is_working)).filter(|_| message.method().is_some()) {
                Some(place) => self.open[place].exchange.messages.push(message.value),
                None => self.note(&message)?,
            }
        }
        self.write(&message.line);
        Ok(())
    }

    fn note(&self, message: &Message) -> Result<()> {
        let is_empty = message.line.trim_ascii().is_empty()
            || message.part().get("result").value().is_some_and(|result| result.to_string() == "{}");
        if is_empty { Ok(()) } else { self.tape.note(message.note()) }
    }

    fn interrupt(&self, call: OpenCall, side: Interruption) -> Result<()> {
        let exchange = Exchange { interrupted_by: Some(side), ..call.exchange };
        self.tape.end(call.ticket, exchange.outcome(Part::default())?)
    }

    /// Returns all that the server sent for a recorded call, addressed to `request`.
    fn recorded_answer(request: &Message, outcome: &Outcome) -> Result<Playing> {
        let exchange: Exchange = outcome.meta.get("mcp").unwrap_or(Value::null()).decode()?;
        let of_server = exchange.messages.iter().map(Part::from).filter(|sent| sent.get("method").is_there());
        let mut rest: VecDeque<_> = of_server.map(|sent| request.retarget(sent)).collect();
        match (&exchange.error, exchange.interrupted_by) {
            (_, Some(_)) => {}
            (Some(error), _) => rest.push_back(request.response("error", Part::from(error))),
            (None, _) => rest.push_back(request.response("result", Part::from(&outcome.output))),
        }
        Ok(Playing {
            awaited: None,
            rest,
            ends_server: exchange.interrupted_by == Some(Interruption::Upstream),
        })
    }

    /// Sends a recorded answer on, up to its next request.
    fn play(&mut self, mut playing: Playing) {
        while let Some(next) = playing.rest.pop_front() {
            self.reply(&next);
            if let Some(id) = json_of(Part::from(&next).get("id")).filter(|_| next.get("method").is_some()) {
                return self.playing.push(Playing { awaited: Some(id), ..playing });
            }
        }
        self.has_ended |= playing.ends_server;
    }

    /// Starts the server. After a fork, it first gets the handshake that the recording had answered.
    fn start(&mut self) -> Result<()> {
        let mut server = (self.start_server)()?;
        let (queue, lines) = mpsc::channel::<Vec<u8>>();
        if let (Some(mut input), Some(output)) = (server.stdin.take(), server.stdout.take()) {
            read_messages(output, Event::Server, self.events.clone());
            // A server that has ended is noticed by the end of its output.
            thread::spawn(move || lines.into_iter().try_for_each(|line| input.write_all(&line)));
        }
        self.server = Some((server, Some(queue)));
        for message in std::mem::take(&mut self.handshake) {
            let id = message.id();
            self.send(message.line);
            if id.is_some() {
                self.catching_up = Some((id, Vec::new()));
            }
        }
        Ok(())
    }

    /// Sends a line to the server, if it has been started.
    fn send(&mut self, line: Vec<u8>) {
        match (&mut self.catching_up, &self.server) {
            (Some((_, waiting)), _) => waiting.push(line),
            (None, Some((_, Some(queue)))) => _ = queue.send(line),
            _ => {}
        }
    }

    fn reply(&mut self, message: &Value<'_>) {
        self.write(format!("{message}\n").as_bytes());
    }

    fn write(&mut self, line: &[u8]) {
        // A client that has ended is noticed by the end of its output.
        let _: io::Result<()> = self.output.write_all(line).and_then(|()| self.output.flush());
    }
}
