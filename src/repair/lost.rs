//! What a repair could not recover of a damaged `log.json`.

use std::fmt;

/// A setting that was lost with a damaged `log.json`. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LostSetting {
    /// The settings were taken from the copy at this place, so any changes since that copy was made are lost.
    LaterChanges(String),
    /// The copy at this place lacks the masks, the witnesses and the intervals, so those are the defaults now.
    Changeable(String),
    /// The archive's URL is lost, if the log had one.
    Archive,
    /// A replica's source, keys and own archive are lost. It now follows the log at this place.
    ReplicaSource(String),
    /// The folder's role is lost, so it is now a copy.
    Role,
}

impl fmt::Display for LostSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LaterChanges(place) => {
                write!(f, "The settings are as {place} has them, so any later change is lost")
            }
            Self::Changeable(place) => write!(
                f,
                "The masks, the witnesses, seal-every and compact-after are lost, since {place} does not have them"
            ),
            Self::Archive => f.write_str("If the log has an archive, name it again"),
            Self::ReplicaSource(source) => write!(
                f,
                "This replica's source, keys and own archive are lost; it now follows {source}, under the key of its last epoch"
            ),
            Self::Role => f.write_str("The folder's role is lost, so it is now a copy"),
        }
    }
}
