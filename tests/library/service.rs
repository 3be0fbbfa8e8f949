//! The queue of appends, and the sealing that goes on behind a writer.

use std::{
    fs,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use stepseal::{
    Error, Index, Log, Service, Step,
    error::{FolderError, LookupError},
    log::Env,
};

use crate::{
    support::{Fixture, numbered, seeded_env},
    warnings::warnings_during,
};

const TICK: Duration = Duration::from_millis(5);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Awaits a future with no runtime.
fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future.into_future());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn ticking(fixture: &Fixture) -> Log {
    fixture.log.clone().with_env(Env { tick: Some(TICK), ..seeded_env(2) })
}

fn sealed(fixture: &Fixture) -> u64 {
    fixture.log.reader().unwrap().latest_epoch().checkpoint.size().0
}

fn comes_to_be_sealed(fixture: &Fixture, size: u64) -> bool {
    (0..6000).any(|_| {
        thread::sleep(TICK);
        sealed(fixture) == size
    })
}

#[test]
fn queued_appends_keep_their_order_whether_waited_on_awaited_or_dropped() {
    let fixture = Fixture::new();
    let service = Service::open(&ticking(&fixture));
    let queued: Vec<_> = (0..300).map(|n| service.submit(Step::new("x").key(n.to_string()))).collect();
    for (n, pending) in (0..).zip(queued) {
        match n % 3 {
            0 => assert_eq!(pending.wait().unwrap().index, Index(n)),
            1 => assert_eq!(block_on(pending).unwrap().index, Index(n)),
            _ => drop(pending),
        }
    }
    service.close().unwrap();
    assert!(
        fixture.nodes().into_iter().map(|node| node.header.key.unwrap()).eq((0..300).map(|n| n.to_string()))
    );
    assert_eq!(sealed(&fixture), 300);
}

#[test]
fn a_refused_append_fails_only_its_own_handle() {
    let fixture = Fixture::new();
    let service = Service::open(&ticking(&fixture));
    let before = service.submit(Step::new("x"));
    let refused = service.submit_all([Step::new("x"), Step::new("x").parents(["nobody"])]);
    let after = service.submit(Step::new("x"));
    assert!(matches!(block_on(refused), Err(Error::Refused { .. })));
    assert_eq!([before, after].map(|pending| pending.wait().unwrap().index), [Index(0), Index(1)]);
}

#[test]
fn errors_say_which_layer_failed() {
    let missing = Fixture::empty().service().submit(Step::new("x")).wait();
    assert!(matches!(missing, Err(Error::Folder(FolderError::NoLog { .. }))));
    assert!(matches!(
        Fixture::new().service().node("nobody"),
        Err(Error::Lookup(LookupError::NoNode { .. }))
    ));
}

#[test]
fn an_idle_writer_seals() {
    let fixture = Fixture::new();
    let writer = ticking(&fixture).writer().unwrap();
    writer.append(numbered(0)).unwrap();
    assert!(comes_to_be_sealed(&fixture, 1));
}

#[test]
fn a_running_writer_obeys_the_sealing_interval() {
    let fixture = Fixture::new();
    fixture.log.set_seal_every(None).unwrap();
    let writer = ticking(&fixture).writer().unwrap();
    writer.append(numbered(0)).unwrap();
    thread::sleep(40 * TICK);
    assert_eq!(sealed(&fixture), 0);

    fixture.log.set_seal_every(Some("2s".parse().unwrap())).unwrap();
    assert!(comes_to_be_sealed(&fixture, 1));
}

#[test]
fn a_dropped_writer_that_cannot_seal_says_so() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    writer.append(numbered(0)).unwrap();
    fs::remove_dir_all(fixture.root.path().join("keys")).unwrap();
    let heard = warnings_during(|| drop(writer));
    assert!(heard.len() == 1 && heard[0].starts_with("the log was not sealed: "), "{heard:?}");
}
