//! What a request is, and who answers it.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::item::Item;
use crate::{
    error::{Error, NetworkError, Result},
    log::{FolderReader, FolderWriter, Location},
    node::{Index, Node},
    tokens::Rights,
};

/// A request. Its fields are its parameters over HTTP.
pub trait Call: Default + Serialize + DeserializeOwned + Send + 'static {
    /// Where a server takes it.
    const PATH: &str;
    /// Whether it changes something, and so is a POST.
    const CHANGES: bool = false;
    /// Whether it appends to the log.
    const WRITES: bool = Self::CHANGES;
    /// Whether it has any number of answers, and not one.
    const IS_LIST: bool = false;
    /// One answer.
    type Item: Item;

    /// What a token must allow.
    fn needs(&self) -> Rights {
        Rights::HEADERS
    }

    /// Takes over its waiting: for how many nodes, and for how long.
    fn take_wait(&mut self) -> Option<(u64, Duration)> {
        None
    }

    /// Answers it.
    fn run(&self, at: &Local<'_>, emit: Emit<'_, Self::Item>) -> Result<()>;
}

/// Takes answers, and damage that only some of them are lost to. It returns false once it has had enough.
pub struct Emit<'a, T>(pub &'a mut dyn FnMut(Result<T>) -> bool);

impl<T> Emit<'_, T> {
    pub(super) fn one(self, item: T) -> Result<()> {
        self.all([Ok(item)])
    }

    pub(crate) fn all(self, items: impl IntoIterator<Item = Result<T>>) -> Result<()> {
        for item in items {
            let item = match item {
                Err(error) if !error.is_damage() => return Err(error),
                item => item,
            };
            if !self.0(item) {
                break;
            }
        }
        Ok(())
    }
}

/// Whatever answers calls.
pub trait Answers {
    /// Gives each answer to a request to `emit`.
    #[doc(hidden)]
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()>;

    /// Gives each answer, or damage in place of some, to `take`, until that fails.
    fn each<C: Call, E: From<Error>>(
        &self,
        call: &C,
        mut take: impl FnMut(Result<C::Item>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut failure = None;
        let answered =
            self.answer(call, Emit(&mut |item| take(item).map_err(|error| failure = Some(error)).is_ok()));
        failure.map_or(answered.map_err(E::from), Err)
    }

    /// All the answers.
    fn all<C: Call>(&self, call: &C) -> Result<Vec<C::Item>> {
        let mut items = Vec::new();
        self.each(call, |item| item.map(|item| items.push(item))).map(|()| items)
    }

    /// Returns the answer to a request that has exactly one.
    #[doc(hidden)]
    fn one<C: Call>(&self, call: &C) -> Result<C::Item> {
        self.all(call)?
            .pop()
            .ok_or_else(|| Error::from(NetworkError::InvalidParameters(format!("{} had no answer", C::PATH))))
    }
}

/// What the sender of a request may see, and who it is.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub sees_payloads: bool,
    /// The id of its token, if it came through a server.
    pub token: Option<&'a str>,
}

/// Answers selections from a reader that is at hand, and so as of that reader's last refresh.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    /// The log.
    pub(crate) log: &'a Location,
    /// What is read.
    pub(crate) reader: &'a FolderReader,
    /// What is appended with.
    pub(crate) writer: Option<&'a FolderWriter>,
    /// If not, nodes come with their payloads withheld.
    pub(crate) sees_payloads: bool,
    /// The id of the token with which it is asked, if it is a server that is.
    pub(crate) token: Option<&'a str>,
    /// Collects cosignatures, when a checkpoint that is about to be handed out lacks some.
    pub(crate) ask_witnesses: &'a dyn Fn(&FolderReader),
}

impl<'a> Local<'a> {
    /// One that reads everything, and neither appends nor asks a witness.
    pub fn new(log: &'a Location, reader: &'a impl AsRef<FolderReader>) -> Self {
        let reader = reader.as_ref();

        Self { log, reader, writer: None, token: None, sees_payloads: true, ask_witnesses: &|_| {} }
    }

    pub(super) fn writer(&self) -> Result<&FolderWriter> {
        self.writer.ok_or_else(|| {
            Error::from(NetworkError::InvalidParameters("the log was opened only for reading".into()))
        })
    }

    /// These nodes, as far as the caller may see them. Only copies come with their seeds.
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
        // Without the secret, a call that can do with headers gets those, and any other says what is missing.
        let has_use = !self.reader.is_locked() || call.needs().allow(Rights::PAYLOADS);
        call.run(&Self { sees_payloads: self.sees_payloads && has_use, ..*self }, emit)
    }
}
