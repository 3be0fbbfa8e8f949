//! Why a setting or an option is not accepted.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Why a setting or an option is not accepted.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum SettingError {
    /// The text is not a length of time.
    #[error("an age is like 90s, 15min, 12h, 30d or 2w; write months and years in days")]
    InvalidAge,
    /// An age ends in a bare `m`, which could mean minutes or months. The string is the number before the `m`.
    #[error("{0}m could be minutes or months; write {0}min, or write months in days, as in 180d")]
    AmbiguousAge(String),
    /// A value is not one of the choices that an option accepts.
    #[error("the {what} are {choices}")]
    UnknownChoice { what: String, choices: String },
    /// The existing log differs from a requested setting that is fixed when a log is created.
    #[error("the log that is there {0}, which cannot be changed")]
    Unchangeable(String),
    /// A log cannot be both encrypted and reproducible.
    #[error("a reproducible log's payloads can be guessed from their hashes, so it cannot be encrypted")]
    EncryptedAndReproducible,
    /// The segment size is out of range.
    #[error("the segment size must be between 1 byte and 4 GiB")]
    SegmentSize,
    /// The origin is empty, too long, or has a character that a checkpoint does not allow.
    #[error("an origin has 1 to 1024 bytes and no spaces or plus signs, like example.com/agents")]
    InvalidOrigin,
    /// The masking rules would exceed their limits.
    #[error("a log has at most {masks} masks, with {bytes} bytes of patterns")]
    TooManyMasks { masks: usize, bytes: usize },
    /// A masking rule's name is empty, too long, or has a character that is not allowed.
    #[error("a mask's name has 1 to 64 letters, digits, `-` and `_`")]
    MaskName,
    /// A masking rule's pattern is not a regular expression.
    #[error("the pattern of the mask {name:?} is wrong: {cause}")]
    MaskPattern { name: String, cause: String },
    /// A masking rule has no pattern, and is not a built-in one.
    #[error("{0:?} needs a pattern; the built-in masks are credentials, emails and cards")]
    MaskNeedsPattern(String),
    /// The witnesses would exceed their limits.
    #[error("a log has at most {0} witnesses, 8 of them with ML-DSA keys, and URLs of at most 512 bytes")]
    TooManyWitnesses(usize),
    /// A witness was opened with a name that differs from the one stored in its folder.
    #[error("the witness in {dir} is called {name:?}")]
    WitnessRenamed { dir: PathBuf, name: String },
    /// A new token has no role, or too long a name.
    #[error("a token needs a role, and a name of at most {0} bytes")]
    InvalidToken(usize),
    /// A new token's agents are empty, too long or not printable, or the token is an administrator's.
    #[error(
        "a token's agents are printable names of at most {0} bytes in all, and an admin token cannot be limited"
    )]
    InvalidTokenAgents(usize),

    /// Writers were to be recorded in a reproducible log.
    #[error("a reproducible log records no writers, since they would change its root")]
    WritersInReproducible,

    /// A person's name in a record would pass for a token's id.
    #[error("a name cannot look like a token's id; only the server says which token acted")]
    ImitatesToken,

    /// A new snapshot's name is empty, too long, or looks like a node's index or id.
    #[error("a snapshot's name has 1 to {0} bytes, and is no @INDEX or id")]
    SnapshotName(usize),
    /// A new snapshot's name is taken.
    #[error("there is a snapshot {0:?} already; give this one another name")]
    SnapshotExists(String),
}
