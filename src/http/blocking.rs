//! Admitting a request's blocking work, and stopping it when nobody waits for it any more.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    body::{Body, Bytes},
    http::{HeaderValue, header},
    response::Response,
};
use futures_util::stream;

use super::{
    limits::Limits,
    memory::{MemoryWatch, Read},
    problem::Problem,
    shares::{Share, Shares},
};
use crate::error::Result;

/// The size of the pieces in which a large answer is sent.
const PIECE_BYTES: usize = 64 << 10;

/// A sort of work. Each has its own limit, so that readers who stall hold up no change, and no check of the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    List,
    Answer,
    /// A change, or a short report on the server's state.
    Control,
    /// A read that needs no token.
    Public,
}

/// The limits on the blocking work that a server has in progress.
pub(crate) struct Lanes {
    lanes: [Shares; 4],
    memory: Arc<MemoryWatch>,
}

/// A request's admission to a [`Lane`], which lasts until every clone of it is dropped.
#[derive(Clone)]
pub(crate) struct Place {
    pub read: Arc<Read>,
    _share: Arc<Share>,
}

impl Lanes {
    pub fn new(limits: &Limits) -> Self {
        let for_tokens = || Shares::new(limits.reads, (limits.reads / 4).max(2));
        Self {
            lanes: [for_tokens(), for_tokens(), for_tokens(), Shares::new(limits.reads, limits.reads)],
            memory: MemoryWatch::start(limits.memory_bytes),
        }
    }

    /// Admits work for the token with this id, or fails with status 429 if there is no room within a second.
    pub async fn enter(&self, lane: Lane, token: &str) -> Result<Place, Problem> {
        let share = self.lanes[lane as usize].take_one(token).await?;
        let read = match lane {
            Lane::List | Lane::Answer => self.memory.begin(token)?,
            Lane::Control | Lane::Public => Read::unwatched(token).into(),
        };
        Ok(Place { read, _share: share.into() })
    }
}

impl Place {
    /// Runs blocking work on a thread of its own. If the client leaves meanwhile, the read's flag is set.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Read) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let _waiting = self.waiting();
        let place = self.clone();
        let done = tokio::task::spawn_blocking(move || {
            let place = place;
            work(&place.read)
        });
        done.await
            .map_err(Problem::interrupted)?
            .map_err(|error| self.read.shortage().unwrap_or_else(|| error.into()))
    }

    /// Returns a guard that stops the read when it is dropped, as the HTTP server does if the client disconnects.
    pub fn waiting(&self) -> Waiting {
        Waiting(self.read.clone())
    }

    /// Makes a response that is in memory keep this place until it has been sent, so that clients who never read cannot pile
    /// up large answers.
    pub async fn keep_while_sending(self, response: Response) -> Result<Response, Problem> {
        let (mut head, body) = response.into_parts();
        let mut rest = axum::body::to_bytes(body, usize::MAX).await.map_err(Problem::interrupted)?;
        if rest.len() <= PIECE_BYTES {
            return Ok(Response::from_parts(head, rest.into()));
        }
        head.headers.insert(header::CONTENT_LENGTH, HeaderValue::from(rest.len()));
        let pieces = std::iter::from_fn(move || {
            let place = &self;
            let piece: Bytes = rest.split_to(rest.len().min(PIECE_BYTES));
            match place.read.shortage() {
                _ if piece.is_empty() => None,
                Some(problem) => Some(Err(problem.error)),
                None => Some(Ok(piece)),
            }
        });
        Ok(Response::from_parts(head, Body::from_stream(stream::iter(pieces))))
    }
}

/// A guard that lives as long as a request is being answered. Dropping it sets the flag by which work on another thread
/// stops.
pub(crate) struct Waiting(Arc<Read>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Relaxed);
    }
}
