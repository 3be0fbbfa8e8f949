//! Threads that each append one node of 1 KB and wait for it, against one-row commits in SQLite.

use std::{sync::Mutex, time::Duration};

use stepseal::Step;

use crate::{
    chain::Chain,
    timing::{Waits, new_log, report},
};

const EACH: Duration = Duration::from_millis(700);

pub fn measure() {
    let (folder, output) = (tempfile::tempdir().unwrap(), &"x".repeat(1000));
    // Small commits are fastest with the default size of page.
    let chain = &Mutex::new(Chain::open(folder.path().join("chain"), 4 << 10));
    // Each has a log of its own, so that the many leave no work for the one.
    let writers =
        ["one", "many"].map(|name| new_log(folder.path(), name).without_compaction().writer().unwrap());
    let names = [
        "one thread: times as fast as SQLite",
        "one thread: µs a node",
        "64 threads: times as fast as SQLite",
        "64 threads: nodes a second",
        "64 threads: ms at p50",
        "64 threads: ms at p99",
    ];
    report(names, 11, |round| {
        let name = &round.to_string();
        let theirs =
            Waits::of(name, 1, EACH, || |key: &str| chain.lock().unwrap().add(key, output.as_bytes())).rate();
        let [one, many] = [(&writers[0], 1), (&writers[1], 64)].map(|(writer, threads)| {
            let append =
                |key: &str| _ = writer.append(Step::new("tool_call").key(key).output(&**output)).unwrap();
            let waits = Waits::of(name, threads, EACH, || append);
            writer.seal().map(|_| waits).unwrap()
        });
        [
            one.rate() / theirs,
            1e6 / one.rate(),
            many.rate() / theirs,
            many.rate(),
            many.milliseconds_at(50),
            many.milliseconds_at(99),
        ]
    });
}
