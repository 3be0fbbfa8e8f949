//! Answering a program's calls from the steps that it recorded earlier.

mod file;
mod matching;
mod outcomes;
mod queues;
mod takes;

pub use file::NodeFile;
pub use matching::{Caller, Nearest, Recording, Signature};
pub use takes::{Purpose, Take, TakeFilter};
