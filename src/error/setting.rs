//! Why a setting or an option cannot be taken.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Why a setting or an option cannot be taken.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum SettingError {
    /// The text is not a length of time.
    #[error("an age is like 90s, 15m, 12h, 30d or 2w; write months and years in days")]
    InvalidAge,
    /// A name is none of those that an option takes.
    #[error("the {what} are {choices}")]
    UnknownChoice { what: String, choices: String },
    /// The log that exists lacks a fixed setting that was asked for.
    #[error("the log that is there {0}, which cannot be changed")]
    Unchangeable(String),
    /// A log cannot be both encrypted and reproducible.
    #[error("a reproducible log's payloads can be guessed from their hashes, so it cannot be encrypted")]
    EncryptedAndReproducible,
    /// The segment size is out of range.
    #[error("the segment size must be between 1 byte and 4 GiB")]
    SegmentSize,
    /// The origin cannot stand in a checkpoint.
    #[error("an origin has 1 to 1024 bytes and no spaces or plus signs, like example.com/agents")]
    InvalidOrigin,
    /// The masking rules would exceed their limits.
    #[error("a log has at most {masks} masks, with {bytes} bytes of patterns")]
    TooManyMasks { masks: usize, bytes: usize },
    /// A masking rule's name has other characters than it may.
    #[error("a mask's name has 1 to 64 letters, digits, `-` and `_`")]
    MaskName,
    /// A masking rule's pattern is not a regular expression.
    #[error("the pattern of the mask {name:?} is wrong: {cause}")]
    MaskPattern { name: String, cause: String },
    /// A masking rule has no pattern, and is not a built-in one.
    #[error("{0:?} needs a pattern; the built-in masks are credentials, emails and cards")]
    MaskNeedsPattern(String),
    /// The witnesses would exceed their limits.
    #[error("a log has at most {0} witnesses, with URLs of at most 512 bytes")]
    TooManyWitnesses(usize),
    /// A witness was started under another name than it has.
    #[error("the witness in {dir} is called {name:?}")]
    WitnessRenamed { dir: PathBuf, name: String },
    /// A new token has no role, or too long a name.
    #[error("a token needs a role, and a name of at most {0} bytes")]
    InvalidToken(usize),
    /// A new snapshot's name is empty, too long, or would be taken for a node's.
    #[error("a snapshot's name has 1 to {0} bytes, and is no @INDEX or id")]
    SnapshotName(usize),
    /// A new snapshot's name is taken.
    #[error("there is a snapshot {0:?} already; give this one another name")]
    SnapshotExists(String),
}
