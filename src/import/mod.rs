//! Reading users' files into a log: our own nodes, and other tools' histories.
//!
//! ```
//! use stepseal::import::{Importer, Input};
//!
//! # let folder = tempfile::tempdir()?;
//! # let at = |name| folder.path().join(name);
//! # let new_log = |name| {
//! #     let log = stepseal::Log::at(at(name)).with_key_dir(at("keys"));
//! #     log.create_if_missing().map(|_| log)
//! # };
//! let writer = new_log("log")?.writer()?;
//! let chat = Input::bytes("chat.json", r#"[{"role": "user", "content": "Hello"}]"#);
//! let imported = Importer::new(&writer, None)?.import(chat, None, &mut |_, _| {})?;
//! assert_eq!(imported.summary.added, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chat;
pub(crate) mod chunk;
mod claude_code;
mod codex;
mod folder;
mod format;
mod importer;
mod input;
mod lines;
pub(crate) mod nodes;
mod order;
mod otlp;
mod part;
mod records;
mod responses;
mod sink;
pub(crate) mod split;
mod swe_agent;
mod thread;
mod vek;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use folder::Event;
pub use format::Format;
pub use importer::{Gap, Imported, Importer, Unfinished};
pub use input::{Checkable, Input, WHOLE_FILE_BYTES};
pub use nodes::append_nodes;
pub use split::RECORD_BYTES;

use crate::{
    log::{self, Fault, Receipt, Refusal},
    node::Repairs,
};

/// What reading one input has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Nodes that were new.
    pub added: u64,
    /// Nodes that were in the log already.
    pub duplicates: u64,
    /// How many of those are only assumed to be, since the payloads to compare with are erased or masked.
    pub assumed: u64,
    /// New nodes in which a masking rule replaced something.
    pub masked: u64,
    /// New nodes in which one would have, had they not been copies that must keep their ids.
    pub unmasked_copies: u64,
    /// Nodes that the caller asked to pass over.
    pub skipped: u64,
    /// Conversations in a chat history.
    pub conversations: u64,
    /// How much text was read.
    pub bytes: u64,
    /// What had to be changed.
    #[serde(flatten)]
    pub repairs: Repairs,
}

impl Summary {
    fn count(&mut self, receipts: &[Receipt]) {
        let duplicates = receipts.iter().filter(|receipt| receipt.duplicate).count() as u64;
        self.duplicates += duplicates;
        self.assumed += receipts.iter().filter(|receipt| receipt.assumed).count() as u64;
        self.masked += receipts.iter().filter(|receipt| receipt.masked).count() as u64;
        self.unmasked_copies += receipts.iter().filter(|receipt| receipt.unmasked_copy).count() as u64;
        self.added += receipts.len() as u64 - duplicates;
    }
}

/// Called after each commit with its receipts, which are durable, and the summary so far.
pub type OnCommit<'a> = &'a mut dyn FnMut(&[Receipt], &Summary);

/// Where an input went wrong, why, and what went in before.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ImportError {
    /// The input's name.
    pub input: String,
    /// The file that was read with it, if the fault is there.
    pub subagent_file: Option<String>,
    /// Where in it, unless the fault is not the input's.
    pub place: Option<Place>,
    /// What went wrong.
    pub cause: log::Error,
    /// What is in the log, and stays there.
    pub kept: Summary,
    /// Whether the nodes' keys were made from the input's name, so that it can simply be read again.
    named_by_input: bool,
    /// Whether it got as far as knowing the input's format.
    is_recognised: bool,
}

impl ImportError {
    /// Whether a different file was imported under the same name.
    pub fn is_name_taken(&self) -> bool {
        self.named_by_input
            && matches!(self.cause, log::Error::Refused { refusal: Refusal::KeyTaken { .. }, .. })
    }
}

/// A place in an input, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In text.
    Line(u64),
    /// Among nodes, in MessagePack, which has no lines.
    Node(u64),
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some(Place::Line(line)) => {
                write!(f, "{}, line {line}: ", self.subagent_file.as_ref().unwrap_or(&self.input))?
            }
            Some(Place::Node(node)) => write!(f, "{}, node {node}: ", self.input)?,
            None => {}
        }
        match &self.cause {
            log::Error::Refused { refusal: Refusal::KeyTaken { key, .. }, .. } if self.named_by_input => {
                write!(
                    f,
                    "a different file was imported under this name (they differ at {key:?}); import this one with `--as NAME`"
                )?
            }
            cause => write!(f, "{cause}")?,
        }
        let done = self.kept.added + self.kept.duplicates + self.kept.skipped;
        let kept = format!("\nNodes from {} now in the log: {done}", self.input);
        match (self.cause.fault(), self.named_by_input) {
            (Fault::Input, _) if done == 0 => write!(f, "\nNothing from {} was added.", self.input),
            (_, true) => write!(f, "{kept}. Importing it again adds only the rest."),
            (Fault::Input, false) => {
                write!(
                    f,
                    "{kept}. To go on without duplicates, mend it and append it again with `--skip {done}`."
                )
            }
            (_, false) => write!(
                f,
                "{kept}, and perhaps those of the commit that failed. \
                 Run `stepseal seal`, count them with `stepseal log`, and append it again with `--skip`."
            ),
        }
    }
}
