//! Repeating a command's work, for `--follow`.

use std::{thread, time::Duration};

use super::{
    failure::{Failure, Outcome},
    notes::note,
};
use crate::{error::Fault, log::Age};

#[derive(clap::Args)]
pub struct Following {
    /// Keep repeating the command until a check fails or it is stopped
    #[arg(long, short)]
    pub follow: bool,
    /// How long --follow waits between repeats, such as 30s or 5m
    #[arg(long, value_name = "INTERVAL", default_value = "1s", requires = "follow")]
    every: Age,
}

impl Following {
    /// Runs `work` once or, with `--follow`, until it fails. While following, a system fault, such as a server that is
    /// down, is only a warning, and `work` is tried again.
    pub fn repeat(&self, mut work: impl FnMut() -> Outcome) -> Outcome {
        let mut told = None;
        loop {
            match work() {
                outcome if !self.follow => return outcome,
                Err(Failure::Error { message, fault: Fault::System }) => {
                    if told.replace(message.clone()).is_none_or(|told| told != message) {
                        note(format_args!("warning: {message}; trying again"));
                    }
                }
                outcome => told = outcome.map(|()| None)?,
            }
            thread::sleep(Duration::from(self.every).max(Duration::from_millis(100)));
        }
    }
}
