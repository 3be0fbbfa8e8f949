//! What the benchmarks have in common.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use stepseal::{Log, Settings};

pub fn new_log(folder: &Path, name: &str) -> Log {
    let log = Log::at(folder.join(name)).with_key_dir(folder.join("keys"));
    log.create(&Settings::default()).map(|()| log).unwrap()
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed().as_secs_f64()
}

/// Prints each figure's median. Peers take turns inside a round, so a drift in the machine's speed touches all.
pub fn report<const N: usize>(names: [&str; N], rounds: usize, round: impl FnMut(usize) -> [f64; N]) {
    let all: Vec<_> = (0..rounds).map(round).collect();
    for (n, name) in names.into_iter().enumerate() {
        let mut figures: Vec<_> = all.iter().map(|round| round[n]).collect();
        figures.sort_by(f64::total_cmp);
        println!("{:10.2}  {name}", figures[rounds / 2]);
    }
}

/// How long each call took, sorted.
pub struct Waits(Vec<Duration>, Duration);

impl Waits {
    /// Of so many threads that each call what `connect` gives them, again and again, with a new key each time.
    pub fn of<F: FnMut(&str)>(
        name: &str,
        threads: usize,
        time: Duration,
        connect: impl Fn() -> F + Sync,
    ) -> Self {
        let (end, connect) = (Instant::now() + time, &connect);
        let client = move |client| {
            let (mut append, mut waits) = (connect(), Vec::new());
            while let Some(start) = Some(Instant::now()).filter(|&now| now < end) {
                append(&format!("{name}/{threads}/{client}/{}", waits.len()));
                waits.push(start.elapsed());
            }
            waits
        };
        let mut waits: Vec<_> = thread::scope(|scope| {
            let clients: Vec<_> = (0..threads).map(|n| scope.spawn(move || client(n))).collect();
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
        });
        waits.sort();
        Self(waits, time + end.elapsed())
    }

    pub fn count(&self) -> f64 {
        self.0.len() as f64
    }

    pub fn rate(&self) -> f64 {
        self.count() / self.1.as_secs_f64()
    }

    pub fn milliseconds_at(&self, percent: usize) -> f64 {
        self.0[self.0.len() * percent / 100].as_secs_f64() * 1e3
    }
}
