//! What a check that has passed does not show.

use std::fmt;

/// A limitation of a check that has passed, or a finding that needs attention all the same. It displays as whole
/// sentences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caveat {
    /// The evidence rests on a snapshot, which only an audit can test.
    SnapshotIsClaim,
    /// A run, tag or page that the verdict denies may exist under a name that looks alike.
    NamesAreExact,
    /// A period is complete by the clock of the log's owner, who could have sealed its steps in another one.
    OwnersClock,
    /// Tokens' names are the word of the log's owner.
    WritersAreClaims,
    /// The evidence has cosignatures or timestamps that the verifier had no means to check.
    UncheckedTimes,
    /// A key was given that signed nothing in the evidence.
    UnusedKey,
    /// The log had an earlier key that was not given.
    KeyNotGiven,
    /// A cited step is signed by another log's key, and nothing else is.
    Citations,
    /// The key of a cited step was not given, so only the citing log says whose it is.
    CitedKeyNotGiven,
    /// Some payloads that an erasure record covers are still stored.
    UnfinishedErasure,
    /// The log's settings differ from their spare copy.
    EditedSettings,
    /// The payloads are encrypted and the secret is missing, so they were checked only by their hashes.
    SecretMissing,
    /// The archive was not asked for the payloads of evicted nodes.
    EvictedUnread,
    /// An archive was checked without its log, which snapshots and the owner's records need.
    ArchiveAlone,
    /// No trusted key was given, so a replaced log would pass.
    KeyFromLog,
    /// No old checkpoint was given, so a log that was cut short would pass.
    NoOldCheckpoint,
    /// A damaged index file was ignored.
    DamagedIndex,
    /// The newest nodes are not signed yet.
    Unsealed,
    /// The log ends in an unfinished commit.
    TornTail,
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SnapshotIsClaim => "A snapshot is the key holder's signed claim, and says nothing of later nodes. An audit of the log tests it.",
            Self::NamesAreExact => "Names are compared letter for letter, so one that only looks the same is not ruled out. A bundle of a period shows every name.",
            Self::OwnersClock => "The period is by the times at which the log says that it sealed the steps. A step that was sealed later is in a later period, whatever time it claims, so check that one together with this.",
            Self::WritersAreClaims => "Which token wrote a step, and whose token that is, are the signed word of the log's owner.",
            Self::UncheckedTimes => "It has times from witnesses or a timestamp authority that you did not name, and those were not checked.",
            Self::UnusedKey => "A key that you gave signed nothing here. So nothing shows that it was ever this log's, or that what it signed is still in the log.",
            Self::KeyNotGiven => "The log names an earlier key that you did not give. If you trusted another key before, this is not the history that it signed.",
            Self::Citations => "A cited step is vouched for by the key beside it. All else, including that it was cited, is vouched for by this log's key.",
            Self::CitedKeyNotGiven => "A cited step's key that you did not give could be anyone's, even the citing log's own.",
            Self::UnfinishedErasure => "An erasure is unfinished.",
            Self::EditedSettings => "log.json differs from log.json.spare, so it was edited or is damaged. Compare the two, and copy the right one over the other.",
            Self::SecretMissing => "The payloads are encrypted and their secret is not here. Their hashes were checked, but not that they decrypt.",
            Self::EvictedUnread => "Only the ids of evicted nodes were checked.",
            Self::ArchiveAlone => "Snapshots were not worked out again, and holds and retention were not looked at. An audit of a restored log does both.",
            Self::KeyFromLog => "The key is the one that the log names.",
            Self::NoOldCheckpoint => "To rule out a log that was cut short or signed anew, give an old checkpoint.",
            Self::DamagedIndex => "An index file is damaged. It is never believed, and is rebuilt when next needed.",
            Self::Unsealed => "No signature covers the nodes that are not sealed.",
            Self::TornTail => "The log ends in a write that a crash interrupted. It was not read; the next writer clears it.",
        })
    }
}
