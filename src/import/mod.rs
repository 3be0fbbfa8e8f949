//! Importing other tools' agent histories into a log. [`ingest`](crate::ingest) reads Stepseal's own format.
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

mod atif;
pub(crate) mod chat;
mod claude_code;
mod codex;
mod content;
mod folder;
pub(crate) mod format;
mod gemini;
mod importer;
pub(crate) mod labels;
pub(crate) mod lines;
mod order;
mod otlp;
pub(crate) mod part;
pub(crate) mod pieces;
mod records;
mod responses;
mod sameness;
mod sink;
mod swe_agent;
mod thread;
mod vek;

pub use crate::ingest::Input;

#[cfg(feature = "net")]
pub(crate) use claude_code::files::has_subagent_files;
pub use folder::Event;
pub use format::Format;
pub use importer::{Imported, Importer};
pub use sink::{Gap, Unfinished};
