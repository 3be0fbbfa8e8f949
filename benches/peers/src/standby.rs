//! A server under 64 clients, with no standby store, with one whose replies take 50 ms, and waiting for that one.

use std::{io, ops::Range, sync::Arc, thread, time::Duration};

use bytes::Bytes;
use stepseal::{
    Service,
    http::Listen,
    log::Env,
    object_store::{self, Store},
    server::{Server, ServerOptions},
    standby::{self, Leave},
    tokens::TokenRole,
};

use crate::{
    serve::poster,
    timing::{Waits, new_log, report},
};

/// Long enough for several segments to be closed and archived.
const EACH: Duration = Duration::from_secs(10);
const LATENCY: Duration = Duration::from_millis(50);

/// A store in a folder, whose every reply is late.
struct Distant(Arc<dyn Store>);

fn late<T>(reply: T) -> T {
    thread::sleep(LATENCY);
    reply
}

impl Store for Distant {
    fn size(&self, name: &str) -> io::Result<u64> {
        late(self.0.size(name))
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        late(self.0.read(name, range))
    }

    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>> {
        late(self.0.list(is_wanted))
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<()> {
        late(self.0.create(name, contents))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        late(self.0.remove(name))
    }

    fn remove_all(&self, names: &[String], newest: &str) -> io::Result<()> {
        late(self.0.remove_all(names, newest))
    }

    fn read_tagged(&self, name: &str, max_bytes: u64) -> io::Result<(Bytes, String)> {
        late(self.0.read_tagged(name, max_bytes))
    }

    fn replace(&self, name: &str, contents: Bytes, expected: Option<&str>) -> io::Result<Option<String>> {
        late(self.0.replace(name, contents, expected))
    }
}

fn serve(has_standby: bool, waits_for_standby: bool) -> Waits {
    let folder = tempfile::tempdir().unwrap();
    let log = new_log(folder.path(), "log").with_env(Env {
        connect: Arc::new(|url, disk| Ok(Arc::new(Distant(object_store::connect(url, disk)?)))),
        ..Env::default()
    });
    let store = folder.path().join("standby");
    standby::set_url(&log, store.to_str().filter(|_| has_standby), Leave::AfterClosing).unwrap();
    let token = Service::open(&log).tokens().create(&[TokenRole::Append], None).unwrap().token;
    let options = ServerOptions { snapshot_every: Some(Duration::from_secs(60)), waits_for_standby };
    let server =
        Server::start_with(&log, &Listen { address: "0".into(), ..Listen::default() }, &options).unwrap();
    let address = server.url().trim_start_matches("http://");
    let output = "x".repeat(1000);
    let waits = Waits::of("", 64, EACH, || poster(address, &token, &output));
    server.stop().unwrap();
    waits
}

pub fn measure() {
    let names = [
        "rate with a standby store, over that without",
        "ms at p99 with one",
        "rate when waiting for it, over that without",
        "nodes a second when waiting",
        "ms at p50 when waiting",
    ];
    report(names, 3, |_| {
        let plain = serve(false, false).rate();
        let [with, waiting] = [false, true].map(|waits| serve(true, waits));
        [
            with.rate() / plain,
            with.milliseconds_at(99),
            waiting.rate() / plain,
            waiting.rate(),
            waiting.milliseconds_at(50),
        ]
    });
}
