//! Machines that share one standby store, and what may happen between any two of their requests to it.

use std::{
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
};

use stepseal::{Log, Settings, disk::Disk, keys, log::Env, node::Time, standby};

use super::{
    bucket::{Bucket, Fate, Link, Network},
    promises::Promises,
    site::Site,
};
use crate::{
    dice::Dice,
    machine::{Machine, Process},
};

pub const STANDBY: &str = "s3://standby/log";
const HALF_A_SECOND: i64 = 500_000_000;

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Fleet {
    /// The two machines that take the log from each other, and a third that takes it over at the end.
    pub machines: [Machine; 3],
    /// What runs on each. A site is locked while it acts.
    pub sites: [Mutex<Site>; 3],
    pub is_cut_off: [AtomicBool; 3],
    pub bucket: Mutex<Bucket>,
    pub promises: Mutex<Promises>,
    pub segment_size: u64,
    pub waits_for_standby: bool,
    /// One in this many requests meets a fault, and as many are overtaken by another action. `None` is calm.
    pub odds: Mutex<Option<usize>>,
    pub trace: Mutex<Vec<String>>,
    dice: Mutex<Dice>,
    clock: Arc<AtomicI64>,
}

impl Fleet {
    /// Returns a fleet whose first machine has a new log with a standby store, and whose others have its key.
    pub fn new(seed: u64) -> Arc<Self> {
        let mut dice = Dice::new(!seed);
        let fleet = Arc::new(Self {
            machines: [0, 1, 2].map(|number| Machine::new(seed.wrapping_mul(3) + number)),
            sites: [0, 1, 2].map(|number| Site::new(number).into()),
            is_cut_off: Default::default(),
            bucket: Mutex::default(),
            promises: Mutex::default(),
            segment_size: dice.pick(&[600, 3000, 1 << 20]),
            waits_for_standby: dice.one_in(2),
            odds: Mutex::default(),
            trace: Mutex::default(),
            dice: dice.into(),
            clock: Arc::default(),
        });
        let log = locked(&fleet.sites[0]).log(&fleet);
        let encrypt = fleet.roll(|dice| dice.one_in(5));
        log.create(&Settings { segment_size: fleet.segment_size, encrypt, ..Settings::default() }).unwrap();
        standby::set_url(&log, Some(STANDBY), standby::Leave::AfterClosing).unwrap();
        fleet.hand_out_key(0, &keys::export(&log).unwrap());
        fleet
    }

    pub fn roll<T>(&self, roll: impl FnOnce(&mut Dice) -> T) -> T {
        roll(&mut locked(&self.dice))
    }

    pub fn note(&self, line: String) {
        locked(&self.trace).push(line);
    }

    /// Starts a process on a machine, and returns it with the log in `dir` as it sees it.
    pub fn log_at(self: &Arc<Self>, number: usize, dir: &str) -> (Process, Log) {
        let machine = self.machines[number].clone();
        let process = machine.spawn();
        let network = Arc::new(Cable { fleet: Arc::downgrade(self), number, process: process.clone() });
        let clock = self.clock.clone();
        let env = Env {
            disk: Arc::new(process.clone()),
            clock: Arc::new(move || Time(clock.fetch_add(HALF_A_SECOND, Relaxed))),
            random: Arc::new(move |bytes| machine.state().dice.fill(bytes)),
            tick: None,
            connect: Arc::new(move |url, _| Ok(Arc::new(Link { url: url.into(), network: network.clone() }))),
            ..Env::default()
        };
        (process, Log::at(dir).with_key_dir("/keys").with_env(env))
    }

    /// Imports a key on every machine but the one that exported it.
    pub fn hand_out_key(self: &Arc<Self>, from: usize, exported: &str) {
        for number in (0..3).filter(|&number| number != from) {
            let log = self.log_at(number, "/unused").1;
            self.machines[number].calmly(|| keys::import(&log, exported)).unwrap();
        }
    }

    /// Lets one of the writes that are on their way arrive, if there is any.
    pub fn deliver_late_write(&self) {
        let mut bucket = locked(&self.bucket);
        if let count @ 1.. = bucket.late.len() {
            let write = bucket.late.swap_remove(self.roll(|dice| dice.below(count)));
            bucket.apply(write);
            self.note("      a late write arrives".into());
        }
    }

    /// Lets something else happen while a machine waits for the store.
    fn meanwhile(self: &Arc<Self>, waiting: usize, url: &str) {
        match self.roll(|dice| dice.below(4)) {
            0 => self.deliver_late_write(),
            // This also shows that nobody asks the standby store under the write lock.
            1 if url == STANDBY => Site::append_beside(self, waiting),
            _ => {
                if let Ok(mut other) = self.sites[1 - waiting].try_lock() {
                    other.do_something(self);
                }
            }
        }
    }
}

/// The network as one process sees it.
struct Cable {
    fleet: Weak<Fleet>,
    number: usize,
    process: Process,
}

impl Network for Cable {
    fn begin(&self, url: &str, request: &str) -> Fate {
        let Some(fleet) = self.fleet.upgrade() else { return Fate::Dropped };
        let odds = *locked(&fleet.odds);
        let strikes = || odds.is_some_and(|odds| fleet.roll(|dice| dice.one_in(odds)));
        let is_alive = || self.process.list(Path::new("/")).is_ok();
        if is_alive() && strikes() {
            fleet.meanwhile(self.number, url);
        }
        let fate = if !is_alive() || fleet.is_cut_off[self.number].load(Relaxed) {
            Fate::Dropped
        } else if strikes() {
            fleet.roll(|dice| dice.pick(&[Fate::Dropped, Fate::ReplyLost, Fate::Late, Fate::SentTwice]))
        } else {
            Fate::Answered
        };
        fleet.note(format!("      {}: {request} in {url}: {fate:?}", self.number));
        fate
    }

    fn with_bucket(&self, work: &mut dyn FnMut(&mut Bucket)) {
        if let Some(fleet) = self.fleet.upgrade() {
            work(&mut locked(&fleet.bucket));
        }
    }
}
