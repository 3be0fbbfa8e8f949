//! The traits for requests and for the types that answer them.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use super::emit::Emit;
use super::{
    emit::{Render, Rendered},
    item::Item,
};
use crate::{
    error::{Error, NetworkError, Result},
    log::{FolderReader, FolderWriter, Location, write::sender::Sender},
    node::{Index, Node},
    tokens::Rights,
};

/// A request to a log. The type's fields are the request's HTTP parameters.
pub trait Call: Default + Serialize + DeserializeOwned + Send + 'static {
    /// The URL path at which a server accepts the request.
    const PATH: &str;
    /// Whether the request is sent as a POST, as every request that changes something is.
    const CHANGES: bool = false;
    /// Whether the request appends to the log, and so needs a writer.
    const WRITES: bool = Self::CHANGES;
    /// Whether the request has any number of answers, rather than exactly one.
    const IS_LIST: bool = false;
    /// The type of one answer.
    type Item: Item;

    /// Returns the rights that a token must have to make the request.
    fn needs(&self) -> Rights {
        Rights::HEADERS
    }

    /// Returns whether the answers depend on payloads, for a caller who may see those.
    fn shows_payloads(&self) -> bool {
        Self::Item::HAS_PAYLOADS || self.needs().allow(Rights::PAYLOADS)
    }

    /// Removes the wait from a long-polling request, so that the caller can do the waiting. Returns the log size to
    /// wait for and the time limit, or `None` if the request never waits.
    fn take_wait(&mut self) -> Option<(u64, Duration)> {
        None
    }

    /// Runs the request against a local log, and passes each answer to `emit`. It fails if the parameters are invalid,
    /// or if the log cannot be read or written as the request needs.
    fn run(&self, at: &Local<'_>, emit: Emit<'_, Self::Item>) -> Result<()>;
}

/// A source of answers to requests, such as a local log or a server.
pub trait Answers {
    /// Passes each answer to a request to `emit`. It fails if the request cannot be answered.
    #[doc(hidden)]
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()>;

    /// Passes each answer to a request to `take`, with a damage error in place of any answers that were lost. It fails
    /// if the request cannot be answered, or as soon as `take` fails.
    fn each<C: Call, E: From<Error>>(
        &self,
        call: &C,
        mut take: impl FnMut(Result<C::Item>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut failure = None;
        let answered = self
            .answer(call, Emit::Each(&mut |item| take(item).map_err(|error| failure = Some(error)).is_ok()));
        failure.map_or(answered.map_err(E::from), Err)
    }

    /// Renders the answers to a request, on all cores where that helps, and passes the result to `take` in pieces. Otherwise it
    /// is like [`Self::each`].
    fn each_rendered<C: Call, E: From<Error>>(
        &self,
        call: &C,
        render: Render<'_, C::Item>,
        mut take: impl FnMut(Result<Rendered>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut failure = None;
        let mut take = |some| take(some).map_err(|error| failure = Some(error)).is_ok();
        let answered = self.answer(call, Emit::Rendered(render, &mut take));
        failure.map_or(answered.map_err(E::from), Err)
    }

    /// Returns all the answers to a request. It fails if the request cannot be answered, or if any answer is lost to
    /// damage.
    fn all<C: Call>(&self, call: &C) -> Result<Vec<C::Item>> {
        let mut items = Vec::new();
        self.each(call, |item| item.map(|item| items.push(item))).map(|()| items)
    }

    /// Returns the answer to a request that has exactly one. It fails if the request fails or gives no answer.
    #[doc(hidden)]
    fn one<C: Call>(&self, call: &C) -> Result<C::Item> {
        self.all(call)?
            .pop()
            .ok_or_else(|| Error::from(NetworkError::InvalidParameters(format!("{} had no answer", C::PATH))))
    }
}

/// The identity of a request's sender, and whether the sender may see payloads.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub sees_payloads: bool,
    /// The id of the sender's token, if the request came through a server.
    pub token: Option<&'a str>,
    /// What that token means for the steps that the request appends.
    pub sender: Option<&'a Sender>,
    /// A flag that is set once the sender has stopped waiting for the answer.
    pub has_left: Option<&'a Arc<AtomicBool>>,
}

/// Answers requests from an open reader, and so as of that reader's last refresh.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    /// The location of the log that the requests are about.
    pub(crate) log: &'a Location,
    /// The reader from which requests are answered.
    pub(crate) reader: &'a FolderReader,
    /// The writer for requests that append, or `None` if the log was opened only for reading.
    pub(crate) writer: Option<&'a FolderWriter>,
    /// Whether the caller may see payloads. If not, nodes are returned with their payloads withheld.
    pub(crate) sees_payloads: bool,
    /// The id of the caller's token, if the request came through a server.
    pub(crate) token: Option<&'a str>,
    /// A callback that collects cosignatures, for when a checkpoint that is about to be handed out lacks some.
    pub(crate) ask_witnesses: &'a dyn Fn(&FolderReader),
    /// A callback that gets a timestamp, for when evidence that is about to be handed out lacks one.
    pub(crate) ask_timestamp: &'a dyn Fn(&FolderReader),
}

impl<'a> Local<'a> {
    /// Creates a `Local` that may read everything, and that holds no writer and asks no witness.
    pub fn new(log: &'a Location, reader: &'a impl AsRef<FolderReader>) -> Self {
        let reader = reader.as_ref();

        Self {
            log,
            reader,
            writer: None,
            token: None,
            sees_payloads: true,
            ask_witnesses: &|_| {},
            ask_timestamp: &|_| {},
        }
    }

    pub(super) fn writer(&self) -> Result<&FolderWriter> {
        self.writer.ok_or_else(|| {
            Error::from(NetworkError::InvalidParameters("the log was opened only for reading".into()))
        })
    }

    /// Returns the nodes at these indexes, with their payloads withheld unless the caller may see them. Seeds are left
    /// out, because only copies of nodes need them.
    pub(crate) fn nodes<'b>(
        &'b self,
        indexes: impl IntoIterator<Item = Index> + 'b,
    ) -> Box<dyn Iterator<Item = Result<Node>> + 'b> {
        match self.sees_payloads {
            true => Box::new(self.reader.nodes_at(indexes).map(|node| node.map(without_seed))),
            false => Box::new(
                indexes.into_iter().map(|index| self.reader.without_payloads(self.reader.link(index)?)),
            ),
        }
    }
}

pub(super) fn without_seed(node: Node) -> Node {
    Node { seed: None, remains: None, ..node }
}

impl Answers for Local<'_> {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        // If the log is encrypted and its secret is missing, a request that needs only headers gets headers. Any other
        // request goes on to fail with an error that says what is missing.
        let has_use = !self.reader.is_locked() || call.needs().allow(Rights::PAYLOADS);
        call.run(&Self { sees_payloads: self.sees_payloads && has_use, ..*self }, emit)
    }
}
