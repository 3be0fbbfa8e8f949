//! Threads that each append one node of 1 KB and wait for it, against one-row commits in SQLite and entries in okaywal.

use std::{sync::Mutex, time::Duration};

use okaywal::{LogVoid, WriteAheadLog};
use stepseal::Step;

use crate::{
    chain::Chain,
    syncs,
    timing::{Waits, new_log, report},
};

const EACH: Duration = Duration::from_millis(700);
const ROUNDS: usize = 9;

pub fn measure() {
    for threads in [1, 64] {
        println!("threads: {threads}");
        race(threads);
    }
}

fn race(threads: usize) {
    let folder = tempfile::tempdir().unwrap();
    let output = &"x".repeat(1000);
    // Small commits are fastest with the default size of page.
    let chain = &Mutex::new(Chain::open(folder.path().join("chain"), 4 << 10));
    // This log discards its entries at each checkpoint, and then writes over their file.
    let wal = &WriteAheadLog::recover(folder.path().join("wal"), LogVoid).unwrap();
    let writer = &new_log(folder.path(), "log").writer().unwrap();

    let to_sqlite = |key: &str| chain.lock().unwrap().add(key, output.as_bytes());
    let to_okaywal = |_: &str| {
        let mut entry = wal.begin_entry().unwrap();
        entry.write_chunk(output.as_bytes()).unwrap();
        entry.commit().unwrap();
    };
    let to_stepseal =
        |key: &str| _ = writer.append(Step::new("tool_call").key(key).output(&**output)).unwrap();
    let names = [
        "times as fast as SQLite",
        "times as fast as okaywal",
        "nodes a second",
        "ms at p50",
        "ms at p99",
        "appends for each sync",
        "appends for each sync, okaywal",
        "appends for each sync, SQLite",
    ];
    report(names, ROUNDS, |round| {
        let name = &round.to_string();
        let (sqlite, sqlite_syncs) = syncs::counted(|| Waits::of(name, 1, EACH, || to_sqlite));
        let (okaywal, okaywal_syncs) = syncs::counted(|| Waits::of(name, threads, EACH, || to_okaywal));
        let (ours, our_syncs) = syncs::counted(|| Waits::of(name, threads, EACH, || to_stepseal));
        writer.seal().unwrap();
        [
            ours.rate() / sqlite.rate(),
            ours.rate() / okaywal.rate(),
            ours.rate(),
            ours.milliseconds_at(50),
            ours.milliseconds_at(99),
            ours.count() / our_syncs,
            okaywal.count() / okaywal_syncs,
            sqlite.count() / sqlite_syncs,
        ]
    });
}
