//! Cold segments stored away from their log: in a folder or an S3-compatible store, or as single files.
//!
//! [`Log::archive`](crate::Log::archive) uploads and evicts segments, [`backup::restore`](crate::backup::restore)
//! rebuilds a log from its archive, and [`audit::run_deep`](crate::audit::run_deep) checks a log together with its
//! archive. [`each_node`] and [`audit::check_archive`](crate::audit::check_archive) use an archive without its log.
//!
//! ```
//! use stepseal::{Index, Step, archive::ArchiveOptions, log::Select};
//!
//! # let folder = tempfile::tempdir()?;
//! # let at = |name| folder.path().join(name);
//! # let new_log = |name| {
//! #     let log = stepseal::Log::at(at(name)).with_key_dir(at("keys"));
//! #     log.create_if_missing().map(|_| log)
//! # };
//! let log = new_log("log")?;
//! log.writer()?.append(Step::new("message").output("Hello"))?;
//! let vault = at("vault");
//! log.archive(&ArchiveOptions { url: vault.to_str(), select: Select::All, evict: true, progress: &|_, _| {} })?;
//! assert_eq!(log.reader()?.node(Index(0))?.output(), Some(&"Hello".into()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod anchors;
pub(crate) mod claim;
mod cold_file;
pub(crate) mod epochs;
pub(crate) mod job;
pub(crate) mod merge;
mod nodes;
pub(crate) mod objects;
pub(crate) mod place;
pub(crate) mod settings;
pub(crate) mod upload;
pub(crate) mod url;

pub use cold_file::{ColdFile, ProvenRange};
pub use job::{ArchiveOptions, Archived};
pub use nodes::{each_node, is_archive};
pub use place::{forget, other_urls, set_url};
