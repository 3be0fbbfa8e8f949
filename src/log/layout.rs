//! The names of the files in a log's folder.

/// The name of the folder that [`Location::nearest`] looks for.
pub const DEFAULT_FOLDER: &str = ".stepseal";
pub(crate) const CONFIG: &str = "log.json";
/// The same again, from which `repair` brings a damaged `log.json` back.
pub(crate) const SPARE_CONFIG: &str = "log.json.spare";
/// A copy's `log.json` until it is finished. It lets the same work be started again in the folder.
pub(crate) const UNFINISHED: &str = "unfinished-copy.json";
pub(crate) const SEGMENTS: &str = "segments";
pub(crate) const EPOCHS: &str = "epochs";
pub(crate) const MARK: &str = "durable";
pub(crate) const INDEX: &str = "index";
pub(crate) const SET_ASIDE: &str = "set-aside";
pub(crate) const LOCK: &str = "lock";
pub(crate) const LOCK_QUEUE: &str = "lock-queue";
pub(crate) const LOCK_COMPACT: &str = "lock-compact";
