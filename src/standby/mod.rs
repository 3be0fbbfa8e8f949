//! The standby store, which receives every commit before it is signed, so that another machine can take over without a fork.
//!
//! Once [`set_url`] has named one, every writer seals through it. The module `promotion` takes over from it.
//!
//! ```
//! use stepseal::{Step, standby};
//!
//! # let folder = tempfile::tempdir()?;
//! # let log = stepseal::Log::at(folder.path().join("log")).with_key_dir(folder.path().join("keys"));
//! # log.create_if_missing()?;
//! # let url = folder.path().join("standby").display().to_string();
//! standby::set_url(&log, Some(&url), standby::Leave::AfterClosing)?;
//! let writer = log.writer()?;
//! writer.wait_for_standby();
//! writer.append(Step::new("payment"))?;
//! assert_eq!(standby::status(&*log.reader()?)?.map(|status| status.nodes.0), Some(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod offload;
mod place;
mod status;

pub use place::{Leave, set_url, url};
pub use status::{StandbyStatus, status};

pub use crate::log::standby::notes::StandbyFailure;
