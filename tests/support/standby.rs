//! Logs with a standby store in a folder, and the machines that take them over.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use stepseal::{
    Log, Result, keys,
    promotion::{self, PromoteOptions, Promotion},
    standby::{self, Leave},
};

use super::{Fixture, tiers::gated};

impl Fixture {
    pub fn standby_url(&self) -> String {
        self.root.path().join("standby").display().to_string()
    }

    pub fn with_standby(self) -> Self {
        standby::set_url(&self.log, Some(&self.standby_url()), Leave::AfterClosing).unwrap();
        self
    }

    /// A log that is not there yet, on a machine that has the current key.
    pub fn successor(&self, name: &str) -> Log {
        let log = self.elsewhere(name);
        keys::import(&log, &keys::export(&self.log).unwrap()).unwrap();
        log
    }

    pub fn hand_over_to(&self, log: &Log) -> Result<Promotion> {
        promotion::promote(log, &PromoteOptions { from: Some(&self.standby_url()), ..Default::default() })
    }

    /// Returns a switch that, while it is on, makes every request to a store fail.
    pub fn outage_switch(&mut self) -> Arc<AtomicBool> {
        let is_down = Arc::new(AtomicBool::new(false));
        let seen = is_down.clone();
        self.log = gated(&self.log, move |_| match seen.load(Relaxed) {
            true => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(()),
        });
        is_down
    }
}
