//! Crashes and faults on a simulated disk. `docs/guarantees.md` says how to run this long, or for one seed.
#![allow(clippy::unwrap_used)]

mod action;
mod copies;
mod dice;
mod failover;
mod machine;
mod media;
mod model;
mod threads;
mod world;

use std::{
    collections::BTreeSet,
    fs,
    num::NonZero,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use stepseal::log::Select;

use self::{
    action::{Action, Deed},
    dice::Dice,
    machine::{Fault, Faults, Machine},
    world::World,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

fn random_schedule(machine: Machine, seed: u64) {
    let mut dice = Dice::new(!seed);
    let (segment_size, odds) = (dice.pick(&[1, 400, 2000, 20_000]), dice.pick(&[3, 6, 15]));
    // Frequent faults pile up, and a single one reaches the end of a long action.
    let faults = |dice: &mut Dice| match dice.below(4) {
        0 => Faults::None,
        1 => Faults::After(dice.below(120), dice.pick(&Fault::ALL)),
        _ => Faults::OneIn(odds),
    };
    let at_first = faults(&mut dice);
    let mut world = World::new(machine, dice, segment_size, at_first);
    // Merging and evicting epochs begin only in a log with some history.
    if seed.is_multiple_of(4) {
        world.step(Action::Nights(4), Faults::None);
        if world.dice.one_in(2) {
            world.step(Action::Archive { evict: seed.is_multiple_of(8) }, Faults::None);
        }
        world.step(Action::Nights(4), Faults::None);
    }
    for _ in 0..4 + world.dice.below(16) {
        let (action, faults) = (Action::random(&mut world.dice), faults(&mut world.dice));
        world.step(action, faults);
    }
    world.finish();
}

/// Each is the calm steps that set a scene, and then the step to be struck.
const SCRIPTS: [(&[Action], Action); 28] = {
    use Action::*;
    const fn append(count: u64) -> Action {
        Append { writer: 0, count, bytes: 100 }
    }
    const PULL: Action = Pull { compacts: false };
    [
        (&[], append(3)),
        (&[append(1)], Append { writer: 1, count: 3, bytes: 9000 }),
        (&[append(2), Backup], Seal(0)),
        (&[append(2)], CloseSegment(0)),
        (&[append(1), Seal(0), append(4), Seal(0), append(4)], Close(0)),
        (&[append(2), append(1), PowerCut], Open(0)),
        (&[append(2), CloseSegment(0)], Compact(Select::Closed)),
        (&[append(2), Compact(Select::All)], Archive { evict: true }),
        (&[append(2), Backup], Rotate { loses_key: false }),
        (&[append(2)], Backup),
        (&[append(2), Archive { evict: false }], Restore),
        (&[append(2), Backup, append(1), Seal(0)], RepairCopy { damages: true }),
        (&[append(2), Backup, append(1), Compact(Select::All)], RepairCopy { damages: false }),
        (&[append(2), Snapshot(0), append(1)], Snapshot(0)),
        (&[append(2), append(1)], Erase(1)),
        (&[append(2), Archive { evict: true }], Erase(0)),
        (&[append(2), Seal(0), PULL, Erase(1)], PULL),
        (&[append(2), Snapshot(0)], PULL),
        (&[append(2), Seal(0), PULL, append(1), CloseSegment(0), append(1), Seal(0)], PULL),
        (&[append(2), Seal(0), PULL, append(1), Archive { evict: true }, append(1), Seal(0)], PULL),
        (&[append(2), Page(0)], Page(1)),
        (&[append(2)], Hold(0)),
        (&[append(1), Adopt(0)], Adopt(1)),
        (&[append(2), Archive { evict: true }, Restore], Promote { replica: false, catches_up: false }),
        (&[append(2), Seal(0), PULL, append(1)], Promote { replica: true, catches_up: false }),
        (
            &[append(2), Archive { evict: true }, CopyFolder],
            Meddle { deed: Deed::FinishErasures, has_own_keys: true },
        ),
        (&[append(2), Archive { evict: false }], DamageSettings),
        (&[append(2), Hold(0)], Migrate),
    ]
};

/// Scripts in which segments are merged or epochs evicted. They are long, so only a sample of their operations is struck.
const MERGING_SCRIPTS: [(&[Action], Action); 7] = {
    use Action::*;
    const EVICT: Action = Merge { archives: true };
    const COMPACT: Action = Merge { archives: false };
    const PULL: Action = Pull { compacts: false };
    [
        (&[Nights(8)], COMPACT),
        (&[Nights(7), EVICT, Nights(2)], EVICT),
        (&[Nights(9), EVICT], Erase(3)),
        (&[Nights(3), PULL, Erase(1), Nights(6), EVICT], PULL),
        (&[Nights(9), EVICT], Restore),
        (&[Nights(5), EVICT, Backup, Nights(4), EVICT], RepairCopy { damages: true }),
        (
            &[Nights(7), EVICT, Nights(2), Backup, EVICT, Promote { replica: false, catches_up: false }],
            Erase(0),
        ),
    ]
};

/// Stops a merge or an eviction of epochs just after its file is in place, and then relies on that file.
fn renamed_schedule(machine: Machine, seed: u64) {
    let (scene, action) = MERGING_SCRIPTS[seed as usize % 2];
    let mut world = set_scene(machine, seed, scene);
    let (path, next) =
        [("-000000000016.cold", Action::Compact(Select::Closed)), ("log/epochs", Action::Nights(1))]
            [seed as usize % 2];
    let fault = world.dice.pick(&[Fault::Kill, Fault::PowerCut]);
    world.step(action, Faults::AfterRenameTo(path, fault));
    assert!(world.machine.state().struck > 0, "nothing was renamed to {path}");
    world.step(next, Faults::None);
    world.step(Action::PowerCut, Faults::None);
    world.finish();
}

/// Kills the process that creates a log or repairs its settings just after those are in place, and then relies on them.
fn renamed_settings_schedule(machine: Machine, seed: u64) {
    let kill = Faults::AfterRenameTo("log.json", Fault::Kill);
    let is_repair = seed % 2 == 1;
    let mut world =
        World::new(machine, Dice::new(seed), 1 << 14, if is_repair { Faults::None } else { kill });
    if is_repair {
        world.step(Action::Append { writer: 0, count: 1, bytes: 100 }, Faults::None);
        world.step(Action::DamageSettings, kill);
    }
    assert!(world.machine.state().struck > 0, "nothing was renamed to log.json");
    world.step(Action::Append { writer: 0, count: 1, bytes: 100 }, Faults::None);
    world.step(Action::PowerCut, Faults::None);
    world.finish();
}

#[test]
fn merging_can_fail_anywhere() {
    on_all_cores(0..40, |seed| {
        require(seed, &format!("seed {seed}"), |machine| renamed_schedule(machine, seed)).state().struck > 0
    });
    let stride = setting("STEPSEAL_STRIDE").unwrap_or(11);
    for (scene, action) in MERGING_SCRIPTS {
        on_all_cores(0..u64::from(u32::MAX), |n| {
            // A short read or write strikes nothing, so it cannot show where the action ends.
            let (operation, fault) = ((n * stride / 4) as usize, Fault::ALL[n as usize % 4]);
            let machine =
                require(n, &format!("{action:?} with {fault:?} at operation {operation}"), |machine| {
                    let mut world = set_scene(machine, n, scene);
                    world.step(action, Faults::After(operation, fault));
                    if fault == Fault::Kill {
                        world.step(action, Faults::None);
                    }
                    world.finish();
                });
            machine.state().struck > 0
        });
    }
}

fn set_scene(machine: Machine, seed: u64, scene: &[Action]) -> World {
    let mut world = World::new(machine, Dice::new(seed), 1 << 14, Faults::None);
    scene.iter().for_each(|&action| world.step(action, Faults::None));
    world
}

/// Every other one is a script cut short, which reaches the moments that chance seldom does.
fn mixed_schedule(machine: Machine, seed: u64) {
    if seed % 16 == 6 {
        return renamed_schedule(machine, seed / 16);
    }
    if seed % 64 == 30 {
        return renamed_settings_schedule(machine, seed / 64);
    }
    if seed.is_multiple_of(2) {
        return random_schedule(machine, seed / 2);
    }
    let (scene, action) = SCRIPTS[seed as usize / 2 % SCRIPTS.len()];
    let mut world = set_scene(machine, seed, scene);
    let longest = world.dice.pick(&[40, 400]);
    let operation = world.dice.below(longest);
    world.step(action, Faults::After(operation, Fault::PowerCut));
    world.finish();
}

/// Runs a schedule on a new machine, and says whether all its checks held.
fn passes(seed: u64, prepare: impl Fn(&mut machine::State), schedule: impl Fn(Machine)) -> (bool, Machine) {
    stepseal::limit_threads(NonZero::<usize>::MIN);
    let machine = Machine::new(seed);
    prepare(&mut machine.state());
    (panic::catch_unwind(AssertUnwindSafe(|| schedule(machine.clone()))).is_ok(), machine)
}

/// Runs a schedule that must pass. One that does not is run again, to show what it did.
fn require(seed: u64, name: &str, schedule: impl Fn(Machine)) -> Machine {
    let (passed, machine) = passes(seed, |_| {}, &schedule);
    if !passed {
        let (_, again) = passes(seed, |state| state.trace = Some(Vec::new()), &schedule);
        panic!("{}\n{name} failed", again.state().trace.take().unwrap().join("\n"));
    }
    machine
}

/// Does `work` for each number on all cores, until it returns false.
fn on_all_cores(numbers: Range<u64>, work: impl Fn(u64) -> bool + Sync) {
    let next = AtomicU64::new(numbers.start);
    let drain = || {
        let mut numbers =
            std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|n| *n < numbers.end));
        let finished = panic::catch_unwind(AssertUnwindSafe(|| numbers.all(&work)));
        next.fetch_max(u64::MAX / 2, Relaxed);
        finished.unwrap_or_else(|failure| panic::resume_unwind(failure));
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(drain))
    });
}

#[test]
fn random_schedules_lose_nothing_and_sign_no_fork() {
    let (first, count) =
        (setting("STEPSEAL_SEED").unwrap_or(0), setting("STEPSEAL_SCHEDULES").unwrap_or(400));
    let faults = AtomicU64::new(0);
    on_all_cores(first..first + count, |seed| {
        let machine = require(seed, &format!("seed {seed}"), |machine| random_schedule(machine, seed));
        faults.fetch_add(machine.state().struck as u64, Relaxed);
        true
    });
    println!("{count} schedules, {faults:?} faults");
}

#[test]
fn a_seed_always_does_the_same() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| {
            passes(seed, |state| state.trace = Some(Vec::new()), |machine| random_schedule(machine, seed)).1
        });
        assert!(
            first.state().trace == second.state().trace && first.state().trace.as_ref().unwrap().len() > 50
        );
    }
}

#[test]
fn every_operation_of_each_action_can_fail() {
    let kinds = Fault::ALL.len();
    for (scene, action) in SCRIPTS {
        let operations = AtomicU64::new(0);
        on_all_cores(0..u64::from(u32::MAX), |n| {
            let (operation, kind) = (n as usize / kinds, n as usize % kinds);
            let (faults, is_past_the_end) =
                (Faults::After(operation, Fault::ALL[kind]), std::cell::Cell::new(false));
            // What a killed process left unsynced looks finished to the next, until the power goes.
            for retry in 0..if Fault::ALL[kind] == Fault::Kill { 5 } else { 1 } {
                let (seed, name) = (
                    n + (retry << 32),
                    format!("{action:?} with {:?} at operation {operation}", Fault::ALL[kind]),
                );
                require(seed, &name, |machine| {
                    let mut world = set_scene(machine, seed, scene);
                    world.step(action, faults);
                    is_past_the_end
                        .set(world.machine.state().struck == 0 && Fault::ALL[kind] != Fault::Short);
                    [action, Action::PowerCut]
                        .into_iter()
                        .filter(|_| retry > 0)
                        .for_each(|next| world.step(next, Faults::None));
                    world.finish();
                });
            }
            operations.fetch_max(operation as u64, Relaxed);
            !is_past_the_end.get()
        });
        println!("{action:?}: {operations:?} operations");
        assert!(operations.into_inner() > 5);
    }
}

/// The place of every sync in the library's source.
fn syncs_in(dir: &Path) -> BTreeSet<String> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let in_file = |path: &Path| {
        let source = fs::read_to_string(path).unwrap();
        // The wrappers in `disk` pass their callers' places on.
        let is_sync = |line: &str| {
            (line.contains(".sync()") || line.contains(".sync_dir("))
                && !line.contains("DiskError::at(\"sync\"")
        };
        let lines = (1..).zip(source.lines()).filter(|(_, line)| is_sync(line));
        lines.map(|(number, _)| format!("{}:{number}", path.display())).collect()
    };
    paths.flat_map(|path| if path.is_dir() { syncs_in(&path) } else { in_file(&path) }).collect()
}

#[test]
#[ignore = "it prints the failures that it provokes; CI runs it"]
fn leaving_out_any_one_sync_is_caught() {
    let mut uncaught = syncs_in(Path::new("src"));
    // This disk only forwards the syncs of others.
    uncaught.retain(|site| !site.starts_with("src/disk/sparing.rs:"));
    assert!(uncaught.len() > 8);
    uncaught.retain(|site| {
        let caught_at = AtomicU64::new(u64::MAX);
        on_all_cores(0..setting("STEPSEAL_SCHEDULES").unwrap_or(20_000), |seed| {
            let passed = passes(
                seed,
                |state| state.skipped_sync = Some(site.clone()),
                |machine| mixed_schedule(machine, seed),
            )
            .0;
            // The same schedule must pass with the sync in, or its failure shows nothing.
            if !passed {
                require(seed, &format!("seed {seed}"), |machine| mixed_schedule(machine, seed));
                caught_at.fetch_min(seed, Relaxed);
            }
            passed
        });
        println!("without {site}: caught at seed {caught_at:?}");
        caught_at.into_inner() == u64::MAX
    });
    assert!(uncaught.is_empty(), "nothing needs {uncaught:?}");
}
