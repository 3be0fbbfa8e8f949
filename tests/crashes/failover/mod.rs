//! Two machines and one standby store, with kills, power cuts, partitions, and replies that are lost or late.

mod bucket;
mod fleet;
mod promises;
mod site;

use std::{
    num::NonZero,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use stepseal::audit;

use self::fleet::{Fleet, locked};
use crate::{on_all_cores, setting};

fn stir(fleet: &Arc<Fleet>) {
    for _ in 0..fleet.roll(|dice| 6 + dice.below(20)) {
        // Frequent faults pile up, and rare ones reach the end of a takeover, which makes dozens of requests.
        *locked(&fleet.odds) = Some(fleet.roll(|dice| dice.pick(&[3, 8, 40, 200])));
        let number = fleet.roll(|dice| dice.below(2));
        locked(&fleet.sites[number]).do_something(fleet);
        match fleet.roll(|dice| dice.below(4)) {
            0 => fleet.deliver_late_write(),
            1 => fleet.is_cut_off[number].store(false, Relaxed),
            _ => {}
        }
    }
    *locked(&fleet.odds) = None;
    for is_cut_off in &fleet.is_cut_off {
        is_cut_off.store(false, Relaxed);
    }
}

/// Checks that a machine can take over and seal, whatever state its folder was left in.
fn recover(fleet: &Arc<Fleet>, number: usize) {
    fleet.note(format!("{number} recovers"));
    let mut site = locked(&fleet.sites[number]);
    site.take_over(fleet).unwrap();
    let writer = site.writer(fleet).unwrap();
    writer.commit(site::new_steps(fleet, 1)).unwrap();
    writer.seal().unwrap();
    locked(&fleet.promises).check(&site.log(fleet), &fleet.machines);
}

/// Lets a third machine take over, with nothing but the store and the keys, and checks what it then has.
fn finish(fleet: &Arc<Fleet>) {
    fleet.note("the third machine takes over".into());
    let mut last = locked(&fleet.sites[2]);
    last.take_over(fleet).unwrap();
    while !locked(&fleet.bucket).late.is_empty() {
        fleet.deliver_late_write();
    }
    let writer = last.writer(fleet).unwrap();
    writer.commit(site::new_steps(fleet, 1)).unwrap();
    let checkpoint = writer.seal().unwrap().checkpoint;
    let log = last.log(fleet);

    // Both others go on as before, until they learn that they were replaced. Then they can follow.
    for number in 0..2 {
        fleet.note(format!("{number} rejoins"));
        let mut site = locked(&fleet.sites[number]);
        let sealed = site.writer(fleet).and_then(|writer| {
            writer.commit(site::new_steps(fleet, 1))?;
            writer.seal()
        });
        locked(&fleet.promises).check(&log, &fleet.machines);
        assert!(sealed.is_err(), "a replaced primary has sealed");
        site.follow(fleet, &log).unwrap();
        assert_eq!(site.log(fleet).reader().unwrap().latest_epoch().checkpoint.tree(), checkpoint.tree());
    }
    audit::run_deep(&log, &Default::default()).unwrap();
}

/// Runs a schedule, and returns its fleet and the message of the check that failed, if one did.
fn run(seed: u64, ignores_conditions: bool) -> (Arc<Fleet>, Option<String>) {
    stepseal::limit_threads(NonZero::<usize>::MIN);
    let fleet = Fleet::new(seed);
    locked(&fleet.bucket).ignores_conditions = ignores_conditions;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        stir(&fleet);
        if let number @ (0 | 1) = seed % 4 {
            recover(&fleet, number as usize);
        }
        finish(&fleet);
    }));
    let failure = outcome.err().map(|cause| cause.downcast_ref::<String>().cloned().unwrap_or_default());
    for site in &fleet.sites {
        locked(site).stop_writer(&fleet);
    }
    (fleet, failure)
}

#[test]
fn failovers_never_fork_the_log_or_lose_what_was_promised() {
    let first = setting("STEPSEAL_SEED").unwrap_or(0);
    let count = setting("STEPSEAL_SCHEDULES").unwrap_or(1000);
    let takeovers = AtomicU64::new(0);
    let receipts = AtomicU64::new(0);
    on_all_cores(first..first + count, |seed| {
        let (fleet, failure) = run(seed, false);
        assert!(failure.is_none(), "{}\nseed {seed} failed: {failure:?}", locked(&fleet.trace).join("\n"));
        let promises = locked(&fleet.promises);
        takeovers.fetch_add(promises.takeovers, Relaxed);
        receipts.fetch_add(promises.receipts.len() as u64, Relaxed);
        true
    });
    println!("{count} schedules, {takeovers:?} takeovers, {receipts:?} receipts that waited");
    assert!(count < 100 || takeovers.into_inner() > 2 * count && receipts.into_inner() > count / 2);
}

#[test]
fn a_replica_that_lost_power_before_it_marked_its_last_epoch_catches_up_from_the_archive() {
    assert_eq!(run(32163, false).1, None);
}

#[test]
#[ignore = "it prints the failures that it provokes; CI runs it"]
fn leaving_out_the_conditional_write_is_caught() {
    let is_fork = |failure: String| failure.contains("a signed tree of size");
    let caught = (0..200).find(|&seed| run(seed, true).1.is_some_and(is_fork));
    assert_eq!(run(caught.expect("no schedule forked"), false).1, None);
}
