//! Faults under group commit and background work. The seed fixes the settings and the dice, and not the threads' order.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use stepseal::{Log, Settings, error::Fault, log::Env, node::Time};

use crate::{
    dice::Dice,
    machine::{Faults, Machine},
    model::Model,
    setting,
    world::log_at,
};

const LOG: &str = "/data/log";
const ROUNDS: usize = 4;
const THREADS_EACH: usize = 4;
const COMMITS_EACH: usize = 12;

/// The log for a process whose writer seals, merges indexes and compacts on threads of its own.
fn with_background_work(machine: &Machine) -> Log {
    let ((process, log), random) = (log_at(machine, LOG), machine.clone());
    log.with_env(Env {
        disk: Arc::new(process),
        clock: Arc::new(|| Time(0)),
        random: Arc::new(move |bytes| random.state().dice.fill(bytes)),
        tick: Some(Duration::from_micros(300)),
        ..Env::default()
    })
}

/// One process's life: its threads share a writer, and each appends until it meets a failure.
fn run_process(machine: &Machine, model: &Mutex<Model>) {
    let Ok(writer) = with_background_work(machine).writer() else { return };
    let append = |thread: usize| {
        for n in 0..COMMITS_EACH {
            let commit = model.lock().unwrap().next_commit(1 + (n as u64 % 3), 40 * thread + 1);
            match writer.commit(commit.steps()) {
                Ok(receipts) => model.lock().unwrap().acknowledge(&receipts),
                Err(error) => return assert_ne!(error.fault(), Fault::Input, "{error}"),
            }
            // A pause lets the writer seal.
            thread::sleep(Duration::from_micros(if n % 4 == 3 { 1000 } else { 0 }));
        }
    };
    thread::scope(|scope| {
        for thread in 0..THREADS_EACH {
            scope.spawn(move || append(thread));
        }
    });
    if let Ok(epoch) = writer.close() {
        model.lock().unwrap().release(&epoch.checkpoint);
    }
}

#[test]
fn threads_and_background_work_lose_nothing_under_faults() {
    let first = setting("STEPSEAL_SEED").unwrap_or(0);
    let (mut struck, mut nodes) = (0, 0);
    for seed in first..first + setting("STEPSEAL_THREADED").unwrap_or(30) {
        println!("seed {seed}");
        let (machine, mut dice) = (Machine::new(seed), Dice::new(!seed));
        let (log, model) = (|| log_at(&machine, LOG).1, Mutex::new(Model::default()));
        log()
            .create(&Settings { segment_size: dice.pick(&[400, 2000, 20_000]), ..Settings::default() })
            .unwrap();
        machine.state().has_threads = true;
        for _ in 0..ROUNDS {
            machine.state().faults = Faults::OneIn(dice.pick(&[40, 150, 600]));
            thread::scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| run_process(&machine, &model));
                }
            });
            machine.calm();
            if machine.state().is_off || dice.one_in(2) {
                machine.reboot();
            }
            model.lock().unwrap().check(&machine, &log());
        }
        nodes += log().writer().unwrap().close().unwrap().checkpoint.size().0;
        model.lock().unwrap().check(&machine, &log());
        struck += machine.state().struck;
    }
    println!("{struck} faults among {nodes} nodes");
    assert!(struck > 0 && nodes > 0);
}
