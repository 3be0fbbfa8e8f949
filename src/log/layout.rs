//! The names of the files in a log's folder.

/// The default name of a log's folder, which [`Log::nearest`](crate::Log::nearest) looks for.
pub const DEFAULT_FOLDER: &str = ".stepseal";
pub(crate) const CONFIG: &str = "log.json";
/// A second copy of `log.json`, from which a repair restores a damaged original.
pub(crate) const SPARE_CONFIG: &str = "log.json.spare";
/// The name of a copy's `log.json` until the copy is finished. It lets an interrupted copy restart in the same folder.
pub(crate) const UNFINISHED: &str = "unfinished-copy.json";
pub(crate) const SEGMENTS: &str = "segments";
pub(crate) const EPOCHS: &str = "epochs";
/// The sizes and times of the epochs whose records were evicted.
pub(crate) const EPOCH_TIMES: &str = "epoch-times";
/// The age that the log was last pruned by, which merging takes as a hint.
pub(crate) const PRUNING: &str = "pruning";
/// The age that segments were last evicted by, which merging takes as a hint.
pub(crate) const EVICTING: &str = "evicting";
/// An empty file that shows that compaction had to pass over a damaged segment.
pub(crate) const UNCOMPACTED: &str = "uncompacted";
/// A file that is deleted to make room when the disk is full.
pub(crate) const RESERVE: &str = "reserve";
pub(crate) const MARK: &str = "durable";
pub(crate) const INDEX: &str = "index";
/// The folder with notes of how far other logs were last read.
pub(crate) const SEEN: &str = "seen";
/// A replica's note of when it last heard from its source.
pub(crate) const PULLED: &str = "pulled";
pub(crate) const SET_ASIDE: &str = "set-aside";
pub(crate) const LOCK: &str = "lock";
pub(crate) const LOCK_QUEUE: &str = "lock-queue";
pub(crate) const LOCK_COMPACT: &str = "lock-compact";
/// The lock file that is held from reading the log's state to appending a snapshot, so that snapshots are in the order
/// of their sizes.
pub(crate) const LOCK_SNAPSHOT: &str = "lock-snapshot";
pub(crate) const LOCK_TOKENS: &str = "lock-tokens";
/// The folder with a file for each of the server's tokens.
pub(crate) const TOKENS: &str = "tokens";
/// The folder with a file for each log that this one synchronises with.
pub(crate) const PEERS: &str = "peers";
/// The folder with what a primary knows of its standby store.
pub(crate) const STANDBY: &str = "standby";
pub(crate) const LOCK_STANDBY: &str = "lock-standby";

/// The locks, hints and caches that a command may add to an empty log without first syncing its folder.
pub(crate) const DISPOSABLE: [&str; 10] =
    [LOCK_COMPACT, LOCK_SNAPSHOT, LOCK_STANDBY, LOCK_TOKENS, EVICTING, INDEX, MARK, PRUNING, PULLED, SEEN];
