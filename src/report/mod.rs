//! Checking the files that an auditor is given, and saying what they prove: in words, as a table and as a sample.
//! Nothing here opens a file, so the command and the page in a browser share it all.

mod caveat;
pub(crate) mod check;
mod command;
mod csv;
mod describe;
#[cfg(feature = "html")]
pub(crate) mod figures;
mod file;
pub(crate) mod findings;
mod proven;
mod sample;
pub(crate) mod table;

pub use caveat::Caveat;
pub use check::{Keep, Outcome, check, check_all, each_node};
pub use command::command_line;
pub use csv::CsvWriter;
pub use file::{EvidenceFile, MAX_ROOTS_BYTES, Source, add_roots, read_text};
pub use findings::Findings;
pub use proven::{Basis, Cited, ColdContents, Dated, Proven};
pub use sample::Sample;
