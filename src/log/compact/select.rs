//! Choosing the segments to compact or archive.

use crate::log::age::Age;

/// A choice of segments to work on. It always selects whole segments, starting from the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    /// Every closed segment.
    Closed,
    /// The closed segments whose last epoch was sealed at least this long ago.
    OlderThan(Age),
    /// The closed segments that end with this epoch or an earlier one.
    ThroughEpoch(u64),
    /// Every segment. In the primary, the active segment is sealed and closed first, which needs the signing key. In a
    /// copy or a replica, the active segment is left out.
    All,
}
