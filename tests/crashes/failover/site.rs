//! What an operator and the clients do on one machine. The operator is careless: any machine may be promoted at any time.

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use stepseal::{
    Error, Index, Log, Result, Step, Writer,
    erasure::{self, Selection},
    error::{ConsistencyError, Fault, FolderError, StandbyError},
    exchange::{self, Peer},
    keys::{self, RotateOptions},
    log::Role,
    masking::Mask,
    promotion::{self, PromoteOptions},
    standby::{self, Leave},
    verify::VerifyError,
};

use super::fleet::{Fleet, STANDBY, locked};
use crate::machine::{self, Faults, Process};

#[derive(Clone, Copy, Debug)]
enum Action {
    Append,
    /// A client sends an earlier step again.
    Retry,
    Seal,
    CloseSegment,
    /// Closed segments go to the archive, and garbage is collected.
    Offload,
    Erase,
    AddMask,
    Rotate,
    TakeOver,
    /// The folder becomes or stays a replica of the other machine's.
    Follow,
    Kill,
    PowerCut,
    /// The log's folder is lost, and the key folder is not.
    LoseFolder,
    TogglePartition,
}

/// The actions of a folder that takes itself for the primary, and those of any other.
const ACTIONS: [&[(Action, usize)]; 2] = {
    use Action::*;
    [
        &[
            (Append, 12),
            (Retry, 2),
            (Seal, 10),
            (CloseSegment, 2),
            (Offload, 2),
            (Erase, 1),
            (AddMask, 1),
            (Rotate, 1),
            (TakeOver, 1),
            (Follow, 1),
            (Kill, 1),
            (PowerCut, 1),
            (LoseFolder, 1),
            (TogglePartition, 1),
        ],
        &[(TakeOver, 10), (Follow, 8), (Append, 1), (PowerCut, 1), (LoseFolder, 1), (TogglePartition, 1)],
    ]
};

pub struct Site {
    number: usize,
    folders_lost: u64,
    files_named: u64,
    writer: Option<(Process, Writer)>,
}

fn step(number: u64) -> Step<'static> {
    Step::new("step").key(number.to_string()).run(number.to_string()).output(format!("{number:100}"))
}

impl Site {
    pub fn new(number: usize) -> Self {
        Self { number, folders_lost: 0, files_named: 0, writer: None }
    }

    fn dir(&self) -> String {
        format!("/data/{}-{}", self.number, self.folders_lost)
    }

    pub fn log(&self, fleet: &Arc<Fleet>) -> Log {
        fleet.log_at(self.number, &self.dir()).1
    }

    /// Does a random action, during which the process may die or the power fail. It may fail, but raise no alarm.
    pub fn do_something(&mut self, fleet: &Arc<Fleet>) {
        let machine = &fleet.machines[self.number];
        let is_primary =
            self.log(fleet).reader().and_then(|reader| reader.role()).ok() == Some(Role::Primary);
        let choices =
            ACTIONS[usize::from(!is_primary)].iter().flat_map(|&(action, weight)| vec![action; weight]);
        let (action, faults) = fleet.roll(|dice| {
            let fault = dice.pick(&[machine::Fault::Kill, machine::Fault::PowerCut]);
            let longest = dice.pick(&[60, 200, 1000]);
            let faults =
                if dice.one_in(4) { Faults::After(dice.below(longest), fault) } else { Faults::None };
            (dice.pick(&choices.collect::<Vec<_>>()), faults)
        });
        fleet.note(format!("{}: {action:?}", self.number));
        machine.state().faults = faults;
        let struck = machine.state().struck;
        let done = self.act(fleet, action);
        machine.calm();
        fleet.note(format!("{}: {action:?} gave {done:?}", self.number));
        if machine.state().is_off {
            machine.reboot();
        }
        if machine.state().struck > struck {
            self.stop_writer(fleet);
        }
        match done {
            // The other machine is out of date.
            Err(Error::Consistency(ConsistencyError::RolledBack { .. }))
                if matches!(action, Action::Follow) => {}
            Err(error) => assert!(!is_alarm(&error), "a false alarm: {error}"),
            Ok(()) => {}
        }
    }

    fn act(&mut self, fleet: &Arc<Fleet>, action: Action) -> Result<()> {
        let log = self.log(fleet);
        match action {
            Action::Append => {
                let count = 1 + fleet.roll(|dice| dice.below(3)) as u64;
                append(fleet, self.writer(fleet)?, new_steps(fleet, count))
            }
            Action::Retry => {
                let last = locked(&fleet.promises).steps.saturating_sub(1);
                append(fleet, self.writer(fleet)?, vec![step(last)])
            }
            Action::Seal => self.writer(fleet)?.seal().map(drop),
            Action::CloseSegment => self.writer(fleet)?.close_segment(),
            Action::Offload => standby::set_url(&log, Some(STANDBY), Leave::AfterClosing),
            Action::Erase => erase_last_step(fleet, &log),
            Action::AddMask => {
                let name = format!("m{}", locked(&fleet.trace).len());
                log.add_mask(Mask { name: name.clone(), pattern: Some("secret".into()) })?;
                locked(&fleet.promises).masks.push(name);
                Ok(())
            }
            Action::Rotate => {
                let export = |exported: &str| {
                    fleet.hand_out_key(self.number, exported);
                    Ok(())
                };
                keys::rotate_with(&log, &RotateOptions { export: Some(&export), ..Default::default() })
                    .map(drop)
            }
            Action::TakeOver => self.take_over(fleet),
            Action::Follow => match fleet.sites[1 - self.number].try_lock().map(|other| other.log(fleet)) {
                Ok(source) => {
                    let keys = source.reader()?.keys()?;
                    match self.follow(fleet, &source) {
                        // The other machine has rotated its key meanwhile, and this one was not given the new key.
                        Err(Error::Verify(VerifyError::Unsigned)) if source.reader()?.keys()? != keys => {
                            Ok(())
                        }
                        followed => followed,
                    }
                }
                Err(_) => Ok(()),
            },
            Action::Kill | Action::PowerCut | Action::LoseFolder => {
                self.stop_writer(fleet);
                match action {
                    Action::PowerCut => fleet.machines[self.number].reboot(),
                    Action::LoseFolder => self.folders_lost += 1,
                    _ => {}
                }
                Ok(())
            }
            Action::TogglePartition => {
                fleet.is_cut_off[self.number].fetch_not(Relaxed);
                Ok(())
            }
        }
    }

    pub fn writer(&mut self, fleet: &Arc<Fleet>) -> Result<&Writer> {
        if self.writer.is_none() {
            let (process, log) = fleet.log_at(self.number, &self.dir());
            let writer = log.writer()?;
            if fleet.waits_for_standby {
                writer.wait_for_standby();
            }
            locked(&fleet.promises).open_folders[self.number] = Some(self.dir());
            self.writer = Some((process, writer));
        }
        Ok(&self.writer.as_ref().unwrap().1)
    }

    pub fn stop_writer(&mut self, fleet: &Fleet) {
        locked(&fleet.promises).open_folders[self.number] = None;
        if let Some((process, _)) = self.writer.take() {
            process.kill();
        }
    }

    /// Appends from a second process, which then dies. That is left out if it would have to wait for the first.
    pub fn append_beside(fleet: &Arc<Fleet>, number: usize) {
        let Some(dir) = locked(&fleet.promises).open_folders[number].clone() else { return };
        let (process, log) = fleet.log_at(number, &dir);
        let appended = fleet.machines[number].calmly(|| {
            let status = standby::status(&*log.reader()?)?;
            if status.is_none_or(|status| status.spare_bytes <= 6 * fleet.segment_size) {
                return Ok(());
            }
            let writer = log.writer()?;
            let committed = writer.commit(new_steps(fleet, 1));
            process.kill();
            committed.map(drop)
        });
        fleet.note(format!("   {number}: a second process appends: {appended:?}"));
    }

    fn new_file(&mut self) -> String {
        self.files_named += 1;
        format!("/aside-{}", self.files_named)
    }

    pub fn take_over(&mut self, fleet: &Arc<Fleet>) -> Result<()> {
        self.stop_writer(fleet);
        let file = self.new_file();
        let options =
            PromoteOptions { from: Some(STANDBY), set_aside: Some(file.as_ref()), ..Default::default() };
        promotion::promote(&self.log(fleet), &options)?;
        locked(&fleet.promises).takeovers += 1;
        Ok(())
    }

    pub fn follow(&mut self, fleet: &Arc<Fleet>, source: &Log) -> Result<()> {
        self.stop_writer(fleet);
        let log = self.log(fleet);
        let peer = Peer::of(source)?;
        let keys = source.reader()?.keys()?;
        match log.reader().and_then(|reader| reader.role()) {
            Ok(Role::Replica) => exchange::pull(&log, &peer, &keys, &|_, _| {}).map(drop),
            Ok(_) => exchange::rejoin(&log, &peer, &keys, Path::new(&self.new_file()), &|_, _| {}).map(drop),
            Err(Error::Folder(FolderError::NoLog(_) | FolderError::Unfinished(_))) => {
                // What a stopped takeover or clone has left is not worth keeping.
                self.folders_lost += 1;
                let cloned = exchange::clone_log(&self.log(fleet), &peer, &keys, &|_, _| {});
                self.folders_lost += u64::from(cloned.is_err() && self.log(fleet).reader().is_err());
                cloned.map(drop)
            }
            Err(error) => Err(error),
        }
    }
}

/// Returns whether an error accuses a machine or the store of something that neither does here.
fn is_alarm(error: &Error) -> bool {
    use StandbyError::{NoRecord, OtherWriter, RolledBack};
    error.fault() == Fault::Check
        || matches!(error, Error::Standby(NoRecord(_) | OtherWriter(_) | RolledBack(_)))
}

pub fn new_steps(fleet: &Fleet, count: u64) -> Vec<Step<'static>> {
    let mut promises = locked(&fleet.promises);
    promises.steps += count;
    (promises.steps - count..promises.steps).map(step).collect()
}

fn append(fleet: &Fleet, writer: &Writer, steps: Vec<Step<'_>>) -> Result<()> {
    let receipts = writer.commit(steps)?;
    if fleet.waits_for_standby {
        locked(&fleet.promises).receipts.extend(receipts.iter().map(|receipt| receipt.id));
    }
    Ok(())
}

fn erase_last_step(fleet: &Fleet, log: &Log) -> Result<()> {
    let nodes: Vec<_> = log.reader()?.nodes_from(Index(0)).collect::<Result<_>>()?;
    if let Some(node) = nodes.iter().rfind(|node| node.header.kind == "step" && node.output().is_some()) {
        erasure::erase(
            log,
            &Selection { nodes: vec![node.id.to_string()], ..Selection::default() },
            "asked",
            None,
        )?;
        locked(&fleet.promises).erased.push(node.id);
    }
    Ok(())
}
