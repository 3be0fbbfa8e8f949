//! The binary's wiring and wording. Its logic is tested through the library.
#![allow(clippy::unwrap_used)]

mod archives;
mod audits;
mod commands;
mod copies;
mod damage;
mod docs;
mod fleets;
mod format_1;
mod format_2;
mod guards;
mod hints;
mod history;
mod lists;
mod loads;
mod privacy;
mod processes;
mod servers;
#[path = "../support/shell.rs"]
mod shell;
mod verdicts;

use self::shell::{BINARY, Shell};
