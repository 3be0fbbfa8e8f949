//! The handle for an append that is under way.

use std::pin::Pin;

use super::sequencer::Receipt;
use crate::error::Result;

const PANICKED: &str = "the thread that was committing these steps panicked";

/// The sending end of the channel that delivers a commit's outcome to a [`Pending`].
pub(crate) type Reply = oneshot::Sender<Result<Vec<Receipt>>>;

/// An append that has been queued. Call [`wait`](Self::wait), or `.await` it under any async runtime, to learn its
/// outcome. Dropping the handle does not cancel the append.
#[must_use = "only the handle tells whether the append succeeded"]
pub struct Pending<T> {
    outcome: oneshot::Receiver<Result<Vec<Receipt>>>,
    take: fn(Vec<Receipt>) -> T,
}

impl Pending<Vec<Receipt>> {
    pub(crate) fn new() -> (Reply, Self) {
        let (reply, outcome) = oneshot::channel();
        (reply, Self { outcome, take: |receipts| receipts })
    }

    /// Returns a handle whose outcome is known already.
    pub(crate) fn ready(outcome: Result<Vec<Receipt>>) -> Self {
        let (reply, pending) = Self::new();
        let _ = reply.send(outcome);
        pending
    }

    /// Converts the handle of a one-step commit into a handle that yields that step's receipt.
    pub(crate) fn single(self) -> Pending<Receipt> {
        Pending { outcome: self.outcome, take: |receipts| receipts[0] }
    }
}

impl<T> Pending<T> {
    /// Blocks until the steps are on the disk, and returns the outcome. It fails if a step is invalid or refused, the
    /// folder is no longer the primary, or a file cannot be read or written.
    /// [`FolderWriter::commit`](crate::log::FolderWriter::commit) says which failures may leave the steps in the log.
    pub fn wait(self) -> Result<T> {
        self.outcome.recv().expect(PANICKED).map(self.take)
    }
}

impl<T: 'static> IntoFuture for Pending<T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.outcome.await.expect(PANICKED).map(self.take) })
    }
}
