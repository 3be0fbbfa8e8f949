//! A server's log on standard error: one line with a time for each event, in JSON unless that is a terminal.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use super::logging::{Logged, subscribe};
use crate::node::{Value, printable};

/// The number of lines that may wait to be written. More are dropped and counted, so that a reader of standard error who
/// stalls stops no request.
const MAX_WAITING: usize = 1 << 16;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

enum Entry {
    Line(String),
    /// A request to answer once all earlier lines are written.
    Flush(mpsc::Sender<()>),
}

/// The queue of a server's log. Dropping it waits briefly for the lines in it to be written.
pub(super) struct ServerLog(SyncSender<Entry>);

impl ServerLog {
    /// Sends the library's events to the log from now on.
    pub fn start() -> Self {
        let is_terminal = io::stderr().is_terminal();
        let line_of = move |event: &Logged| if is_terminal { as_text(event) } else { as_json(event) } + "\n";
        let (queue, entries) = mpsc::sync_channel(MAX_WAITING);
        let dropped = Arc::new(AtomicU64::new(0));
        let (events, counted) = (queue.clone(), dropped.clone());
        subscribe(move |event| {
            if events.try_send(Entry::Line(line_of(&event))).is_err() {
                counted.fetch_add(1, Relaxed);
            }
        });
        thread::spawn(move || {
            // There is nowhere left to report a failure to.
            let write = |line: &str| _ = io::stderr().write_all(line.as_bytes());
            for entry in entries {
                if let count @ 1.. = dropped.swap(0, Relaxed) {
                    let fields = vec![("lines", count.into())];
                    write(&line_of(&Logged {
                        is_warning: true,
                        message: "lines dropped".into(),
                        error: None,
                        fields,
                    }));
                }
                match entry {
                    Entry::Line(line) => write(&line),
                    Entry::Flush(done) => _ = done.send(()),
                }
            }
        });
        Self(queue)
    }
}

impl Drop for ServerLog {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::channel();
        if self.0.try_send(Entry::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

fn as_json(event: &Logged) -> String {
    let level = if event.is_warning { "warning" } else { "info" };
    let mut fields: Vec<(_, Value<'_>)> = vec![
        ("time", format!("{:.3}", jiff::Timestamp::now()).into()),
        ("level", level.into()),
        ("message", event.message.as_str().into()),
    ];
    fields.extend(event.error.as_deref().map(|error| ("error", error.into())));
    let fields: Vec<_> =
        fields.iter().chain(&event.fields).map(|(name, value)| format!("\"{name}\":{value}")).collect();
    format!("{{{}}}", fields.join(","))
}

fn as_text(event: &Logged) -> String {
    let level = if event.is_warning { "warning: " } else { "" };
    let fields: String = event.fields.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    printable(&format!("{:.0} {level}{}{fields}", jiff::Timestamp::now(), event.text())).into()
}
