//! Commits that are under way, and a socket that tells an event loop when any has ended.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use pyo3::prelude::*;
use stepseal::{Receipt, Result, Service};

use crate::{
    draft::{Draft, give_receipts, steps_of},
    locked, raised,
};

/// A commit that was queued, and that can be polled or waited for.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Commit {
    drafts: Vec<Py<Draft>>,
    state: Mutex<State>,
}

enum State {
    Queued(Pin<Box<dyn Future<Output = Result<Vec<Receipt>>> + Send>>),
    Ended(Result<Vec<Receipt>>),
}

impl Commit {
    pub fn submit(py: Python<'_>, service: &Service, drafts: Vec<Py<Draft>>) -> Self {
        let outcome = py.detach(|| service.submit_all(steps_of(&drafts))).into_future();
        Self { drafts, state: Mutex::new(State::Queued(outcome)) }
    }

    fn poll(&self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let mut state = locked(&self.state);
        loop {
            match &mut *state {
                State::Queued(outcome) => {
                    *state = State::Ended(std::task::ready!(outcome.as_mut().poll(context)))
                }
                State::Ended(Ok(receipts)) => {
                    give_receipts(&self.drafts, receipts);
                    return Poll::Ready(Ok(()));
                }
                State::Ended(Err(error)) => return Poll::Ready(Err(error.clone())),
            }
        }
    }
}

#[pymethods]
impl Commit {
    /// Returns whether the commit has ended. If it has not, `wakeup` becomes readable when it does.
    fn has_ended(&self, wakeup: &Wakeup) -> bool {
        self.poll(&mut Context::from_waker(&wakeup.waker)).is_ready()
    }

    /// Blocks until the steps are on the disk, and gives each draft its receipt.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        if let State::Ended(outcome) = &*locked(&self.state) {
            return outcome.clone().map(drop).map_err(raised);
        }
        py.detach(|| pollster::block_on(std::future::poll_fn(|context| self.poll(context)))).map_err(raised)
    }
}

/// A socket that becomes readable when a commit ends. The thread that commits can signal it without the GIL.
#[pyclass(frozen, module = "stepseal._native")]
pub struct Wakeup {
    sockets: Arc<Sockets>,
    waker: Waker,
}

struct Sockets {
    reader: UnixStream,
    writer: UnixStream,
    is_signalled: AtomicBool,
}

impl Wake for Sockets {
    fn wake(self: Arc<Self>) {
        // At most one byte is ever unread, and the reading end is open, so this neither blocks nor fails.
        if !self.is_signalled.swap(true, SeqCst) {
            let _ = (&self.writer).write_all(&[0]);
        }
    }
}

#[pymethods]
impl Wakeup {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        let sockets = Arc::new(Sockets { reader, writer, is_signalled: AtomicBool::new(false) });
        Ok(Self { waker: sockets.clone().into(), sockets })
    }

    fn fileno(&self) -> i32 {
        self.sockets.reader.as_raw_fd()
    }

    /// Takes the signal. Commits must be polled after this call, or one that ends meanwhile would be missed.
    fn clear(&self) {
        if (&self.sockets.reader).read_exact(&mut [0]).is_ok() {
            self.sockets.is_signalled.store(false, SeqCst);
        }
    }
}
